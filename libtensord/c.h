// The C interface of libtensord.so, for C and for other languages' bindings. Its ABI is stable:
// every type is opaque, and a later release only adds functions and constants.
//
// A function that can fail takes `error` last. It then returns NULL or 0, and, unless `error` is
// NULL, stores an error there for the caller to destroy. `*error` must be NULL or an earlier error,
// which is destroyed when it is replaced.
//
// Objects may be destroyed in any order, and destroying NULL does nothing. Any number of threads
// may use an object through a const pointer. Strings and shapes that a function returns last as
// long as their object.
#ifndef TENSORD_C_H_
#define TENSORD_C_H_

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C.
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tensord_error_t tensord_error_t;
typedef struct tensord_client_t tensord_client_t;
typedef struct tensord_tensor_t tensord_tensor_t;
typedef struct tensord_options_t tensord_options_t;
typedef struct tensord_model_t tensord_model_t;
typedef struct tensord_port_t tensord_port_t;
typedef struct tensord_operator_t tensord_operator_t;

// Errors have gRPC's codes. These are the ones that a caller may act on.
enum {
  tensord_cancelled = 1,
  tensord_invalid_argument = 3,
  tensord_deadline_exceeded = 4,
  tensord_not_found = 5,
  tensord_permission_denied = 7,
  tensord_resource_exhausted = 8,
  tensord_unimplemented = 12,
  tensord_unavailable = 14,
};
enum {
  tensord_f32 = 1,
  tensord_f16 = 2,
  tensord_bf16 = 3,
  tensord_f64 = 4,
  tensord_i8 = 5,
  tensord_u8 = 6,
  tensord_i16 = 7,
  tensord_u16 = 8,
  tensord_i32 = 9,
  tensord_u32 = 10,
  tensord_i64 = 11,
  tensord_u64 = 12,
  tensord_bool = 13,
  tensord_complex64 = 14,
};
enum { tensord_device_auto = 0, tensord_device_cpu = 1, tensord_device_gpu = 2 };
enum {
  tensord_priority_normal = 0,
  tensord_priority_realtime = 1,
  tensord_priority_background = 2,
};

int tensord_error_code(const tensord_error_t* error);
const char* tensord_error_message(const tensord_error_t* error);
void tensord_error_destroy(tensord_error_t* error);

// `target` is "unix:PATH" or "HOST:PORT". NULL or "" means $TENSORD_TARGET, or else the system's
// socket. A remote daemon's credentials come from the environment.
tensord_client_t* tensord_connect(const char* target, tensord_error_t** error);
void tensord_client_destroy(tensord_client_t* client);

// Dense, zeroed memory that a local daemon uses in place.
tensord_tensor_t* tensord_tensor_allocate(const tensord_client_t* client, int dtype,
                                          const int64_t* shape, size_t rank,
                                          tensord_error_t** error);
// The caller's memory, which reaches the daemon by one copy. `data` points to element [0, ..., 0].
// `strides` are in bytes, or NULL for a dense tensor. It is written only if it is given as an
// output.
tensord_tensor_t* tensord_tensor_borrow(void* data, int dtype, const int64_t* shape,
                                        const int64_t* strides, size_t rank,
                                        tensord_error_t** error);
// All the bytes of a dma-buf, such as a camera's, as u8. A local daemon uses it and its views in
// place. Import each buffer once, and keep the tensor. The caller keeps `fd`.
tensord_tensor_t* tensord_tensor_import(int fd, tensord_error_t** error);
// A part of a dense tensor's memory, such as a plane. Its element [0, ..., 0] is `offset` bytes in.
// `strides` are as for tensord_tensor_borrow.
tensord_tensor_t* tensord_tensor_view(const tensord_tensor_t* whole, int64_t offset, int dtype,
                                      const int64_t* shape, const int64_t* strides, size_t rank,
                                      tensord_error_t** error);
void tensord_tensor_destroy(tensord_tensor_t* tensor);
int tensord_tensor_dtype(const tensord_tensor_t* tensor);
size_t tensord_tensor_rank(const tensord_tensor_t* tensor);
const int64_t* tensord_tensor_shape(const tensord_tensor_t* tensor);
void* tensord_tensor_data(const tensord_tensor_t* tensor);
// The bytes of its elements, without any gaps.
size_t tensord_tensor_size(const tensord_tensor_t* tensor);

// The options of a run. NULL stands for the defaults: any device, normal priority, no timeout.
// A run refuses values that it does not know.
tensord_options_t* tensord_options_create(void);
void tensord_options_destroy(tensord_options_t* options);
void tensord_options_set_device(tensord_options_t* options, int device);
void tensord_options_set_priority(tensord_options_t* options, int priority);
void tensord_options_set_timeout_us(tensord_options_t* options, int64_t microseconds);

// An ONNX or a TFLite file, or its bytes, which are copied. `precision` is tensord_f32, or
// tensord_f16 to allow half precision. Fails with tensord_unimplemented, naming all that the daemon
// lacks to run the model.
tensord_model_t* tensord_model_load(const tensord_client_t* client, const char* path, int precision,
                                    tensord_error_t** error);
tensord_model_t* tensord_model_parse(const tensord_client_t* client, const void* bytes, size_t size,
                                     int precision, tensord_error_t** error);
// The model that was published under `name`.
tensord_model_t* tensord_model_find(const tensord_client_t* client, const char* name,
                                    tensord_error_t** error);
void tensord_model_destroy(tensord_model_t* model);
size_t tensord_model_num_inputs(const tensord_model_t* model);
size_t tensord_model_num_outputs(const tensord_model_t* model);
// NULL past the last.
const tensord_port_t* tensord_model_input(const tensord_model_t* model, size_t index);
const tensord_port_t* tensord_model_output(const tensord_model_t* model, size_t index);
const char* tensord_port_name(const tensord_port_t* port);
int tensord_port_dtype(const tensord_port_t* port);
// -1 if the file does not say. So is an extent that varies.
int tensord_port_rank(const tensord_port_t* port);
const int64_t* tensord_port_shape(const tensord_port_t* port);

// Waits for the run, and returns 1 if it succeeded. `outputs` holds either a tensor for each
// output, or all NULL: each then becomes a new dense tensor, for the caller to destroy. A given
// tensor whose number of rows depends on the data is narrowed to the rows that hold results.
int tensord_model_run(const tensord_model_t* model, const tensord_options_t* options,
                      tensord_tensor_t* const* inputs, size_t num_inputs,
                      tensord_tensor_t** outputs, size_t num_outputs, tensord_error_t** error);

// One operator. It and its attributes are checked when it runs.
tensord_operator_t* tensord_operator_create(const tensord_client_t* client, const char* name);
void tensord_operator_destroy(tensord_operator_t* op);
void tensord_operator_set_bool(tensord_operator_t* op, const char* name, int value);
void tensord_operator_set_int(tensord_operator_t* op, const char* name, int64_t value);
void tensord_operator_set_float(tensord_operator_t* op, const char* name, double value);
void tensord_operator_set_string(tensord_operator_t* op, const char* name, const char* value);
void tensord_operator_set_ints(tensord_operator_t* op, const char* name, const int64_t* values,
                               size_t count);
void tensord_operator_set_floats(tensord_operator_t* op, const char* name, const double* values,
                                 size_t count);
// As tensord_model_run.
int tensord_operator_run(const tensord_operator_t* op, const tensord_options_t* options,
                         tensord_tensor_t* const* inputs, size_t num_inputs,
                         tensord_tensor_t** outputs, size_t num_outputs, tensord_error_t** error);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)

#endif  // TENSORD_C_H_
