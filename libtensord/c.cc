// The C interface, as a thin layer over the C++ client. No exception leaves it.
#include "libtensord/c.h"

#include <algorithm>
#include <functional>
#include <span>

#include "client/client.h"
#include "client/model.h"
#include "core/errors.h"

// NOLINTBEGIN(readability-identifier-naming): c.h gives the names.
struct tensord_error_t {
  tensord::Status status;
};
struct tensord_client_t {
  tensord::Client client;
};
struct tensord_tensor_t {
  tensord::Tensor tensor;
};
struct tensord_options_t {
  int device = tensord_device_auto;
  int priority = tensord_priority_normal;
  int64_t timeout_us = 0;
};
struct tensord_port_t {
  tensord::ModelDescription::Port port;
};
struct tensord_model_t {
  tensord::Model model;
  std::vector<tensord_port_t> inputs = {};
  std::vector<tensord_port_t> outputs = {};
};
struct tensord_operator_t {
  tensord::Client client;
  std::string name;
  tensord::Attributes attributes = {};
  tensord::Program program = client.Operator(name);
};
// NOLINTEND(readability-identifier-naming)

namespace tensord {
namespace {

static_assert(tensord_complex64 == static_cast<int>(DType::kComplex64) && kDynamic == -1);

// Returns the value of call(), or reports its error and returns zero.
template <typename T, typename Call>
T Guarded(tensord_error_t** error, const Call& call) noexcept {
  Status status;
  try {
    const StatusOr<T> result = call();
    if (result.ok()) return *result;
    status = result.status();
  } catch (const std::bad_alloc&) {
    status = {StatusCode::kResourceExhausted, "out of memory"};
  } catch (const std::exception& other) {
    status = {StatusCode::kInternal, other.what()};
  }
  if (error != nullptr) delete std::exchange(*error, new (std::nothrow) tensord_error_t{status});
  return T();
}

std::string TextOf(const char* text) { return text == nullptr ? "" : text; }

StatusOr<TensorInfo> InfoOf(int dtype, const int64_t* shape, const int64_t* strides, size_t rank) {
  if (dtype < tensord_f32 || dtype > tensord_complex64)
    return InvalidArgument("the dtype is %d; it must be from 1 to %d", dtype, kAllDTypes.size());
  if (rank > kMaxRank || (shape == nullptr && rank > 0))
    return InvalidArgument("the rank is %d; it must be at most %d, with a shape", rank, kMaxRank);
  const auto type = static_cast<DType>(dtype);
  Shape extents(shape, shape + rank);
  if (std::ranges::any_of(extents, [](int64_t extent) { return extent < 0; }))
    return InvalidArgument("the shape has a negative extent");
  if (strides == nullptr) return TensorInfo::Dense(type, std::move(extents));
  // The offset of element [0, ..., 0] from the lowest byte. Strided refuses a sum that has wrapped.
  uint64_t offset = 0;
  for (size_t i = 0; i < rank; ++i) {
    if (strides[i] < 0 && shape[i] > 0)
      offset -= static_cast<uint64_t>(strides[i]) * (shape[i] - 1);
  }
  return TensorInfo::Strided(type, std::move(extents), {strides, strides + rank},
                             static_cast<int64_t>(offset));
}

StatusOr<Precision> PrecisionOf(int precision) {
  if (precision == tensord_f32) return Precision::kF32;
  if (precision == tensord_f16) return Precision::kF16;
  return InvalidArgument("the precision is %d; it must be tensord_f32 or tensord_f16", precision);
}

StatusOr<tensord_model_t*> Wrap(const StatusOr<Model>& model) {
  TD_RETURN_IF_ERROR(model.status());
  tensord_model_t wrapped = {*model};
  for (const auto& port : model->description().inputs) wrapped.inputs.push_back({port});
  for (const auto& port : model->description().outputs) wrapped.outputs.push_back({port});
  return new tensord_model_t(std::move(wrapped));
}

StatusOr<RunOptions> OptionsOf(const tensord_options_t* options) {
  if (options == nullptr) return RunOptions();
  const auto [device, priority, timeout_us] = *options;
  if (device < 0 || device > tensord_device_gpu || priority < 0 ||
      priority > tensord_priority_background || timeout_us < 0) {
    return InvalidArgument(
        "the options have device %d, priority %d and timeout %d; the first two must be from 0 to "
        "2, and the last not negative",
        device, priority, timeout_us);
  }
  return RunOptions{static_cast<Device>(device), static_cast<Priority>(priority),
                    std::chrono::microseconds(timeout_us)};
}

// `Runnable` is a Model or a Program.
template <typename Runnable>
StatusOr<int> Run(const Runnable& runnable, const tensord_options_t* options,
                  std::span<tensord_tensor_t* const> inputs, std::span<tensord_tensor_t*> outputs) {
  TD_ASSIGN_OR_RETURN(const RunOptions run_options, OptionsOf(options));
  Tensors from;
  Tensors to;
  for (const tensord_tensor_t* input : inputs) {
    if (input == nullptr) return InvalidArgument("input %d is NULL", from.size());
    from.push_back(input->tensor);
  }
  for (const tensord_tensor_t* output : outputs) {
    if (output != nullptr) to.push_back(output->tensor);
  }
  if (!to.empty() && to.size() != outputs.size())
    return InvalidArgument("some outputs are NULL; give all of them, or none");
  TD_ASSIGN_OR_RETURN(RunResult result, runnable.Run(from, to, run_options));
  if (result.outputs.size() != outputs.size()) {
    return InvalidArgument("there is room for %d outputs; the run gives %d", outputs.size(),
                           result.outputs.size());
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (to.empty()) {
      outputs[i] = new tensord_tensor_t{std::move(result.outputs[i])};
    } else if (to[i].info().shape() != result.outputs[i].info().shape()) {
      outputs[i]->tensor = std::move(result.outputs[i]);
    }
  }
  return 1;
}

void Set(tensord_operator_t& op, const char* name, Attribute value) noexcept {
  op.attributes.insert_or_assign(TextOf(name), std::move(value));
  op.program = op.client.Operator(op.name, op.attributes);
}

}  // namespace
}  // namespace tensord

using tensord::Guarded;
using tensord::Model;
using tensord::StatusOr;
using tensord::Tensor;
using tensord::TensorInfo;
using tensord::TextOf;

int tensord_error_code(const tensord_error_t* error) {
  return static_cast<int>(error->status.code());
}
const char* tensord_error_message(const tensord_error_t* error) {
  return error->status.message().c_str();
}
void tensord_error_destroy(tensord_error_t* error) { delete error; }

tensord_client_t* tensord_connect(const char* target, tensord_error_t** error) {
  return Guarded<tensord_client_t*>(error, [&]() -> StatusOr<tensord_client_t*> {
    TD_ASSIGN_OR_RETURN(tensord::Client client, tensord::Client::Connect(TextOf(target)));
    return new tensord_client_t{std::move(client)};
  });
}
void tensord_client_destroy(tensord_client_t* client) { delete client; }

tensord_tensor_t* tensord_tensor_allocate(const tensord_client_t* client, int dtype,
                                          const int64_t* shape, size_t rank,
                                          tensord_error_t** error) {
  return Guarded<tensord_tensor_t*>(error, [&]() -> StatusOr<tensord_tensor_t*> {
    TD_ASSIGN_OR_RETURN(const TensorInfo info, tensord::InfoOf(dtype, shape, nullptr, rank));
    TD_ASSIGN_OR_RETURN(Tensor tensor, client->client.Allocate(info));
    return new tensord_tensor_t{std::move(tensor)};
  });
}
tensord_tensor_t* tensord_tensor_borrow(void* data, int dtype, const int64_t* shape,
                                        const int64_t* strides, size_t rank,
                                        tensord_error_t** error) {
  return Guarded<tensord_tensor_t*>(error, [&]() -> StatusOr<tensord_tensor_t*> {
    TD_ASSIGN_OR_RETURN(const TensorInfo info, tensord::InfoOf(dtype, shape, strides, rank));
    void* memory = data == nullptr ? nullptr : static_cast<std::byte*>(data) - info.offset();
    return new tensord_tensor_t{Tensor::Borrow(memory, info)};
  });
}
tensord_tensor_t* tensord_tensor_import(int fd, tensord_error_t** error) {
  return Guarded<tensord_tensor_t*>(error, [&]() -> StatusOr<tensord_tensor_t*> {
    TD_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Import(fd));
    return new tensord_tensor_t{std::move(tensor)};
  });
}
tensord_tensor_t* tensord_tensor_view(const tensord_tensor_t* whole, int64_t offset, int dtype,
                                      const int64_t* shape, const int64_t* strides, size_t rank,
                                      tensord_error_t** error) {
  return Guarded<tensord_tensor_t*>(error, [&]() -> StatusOr<tensord_tensor_t*> {
    TD_ASSIGN_OR_RETURN(const TensorInfo info, tensord::InfoOf(dtype, shape, strides, rank));
    const TensorInfo& outer = whole->tensor.info();
    if (offset < 0 || offset > outer.total_size())
      return tensord::InvalidArgument("the offset is %d; the tensor has %d bytes", offset,
                                      outer.total_size());
    TD_ASSIGN_OR_RETURN(Tensor view,
                        whole->tensor.View(TensorInfo::Strided(
                            info.dtype(), info.shape(), info.strides(), outer.offset() + offset)));
    return new tensord_tensor_t{std::move(view)};
  });
}
void tensord_tensor_destroy(tensord_tensor_t* tensor) { delete tensor; }
int tensord_tensor_dtype(const tensord_tensor_t* tensor) {
  return static_cast<int>(tensor->tensor.info().dtype());
}
size_t tensord_tensor_rank(const tensord_tensor_t* tensor) { return tensor->tensor.info().rank(); }
const int64_t* tensord_tensor_shape(const tensord_tensor_t* tensor) {
  return tensor->tensor.info().shape().data();
}
void* tensord_tensor_data(const tensord_tensor_t* tensor) {
  return tensor->tensor.data<std::byte>();
}
size_t tensord_tensor_size(const tensord_tensor_t* tensor) {
  return tensor->tensor.info().dense_size();
}

tensord_options_t* tensord_options_create() { return new (std::nothrow) tensord_options_t; }
void tensord_options_destroy(tensord_options_t* options) { delete options; }
void tensord_options_set_device(tensord_options_t* options, int device) {
  options->device = device;
}
void tensord_options_set_priority(tensord_options_t* options, int priority) {
  options->priority = priority;
}
void tensord_options_set_timeout_us(tensord_options_t* options, int64_t microseconds) {
  options->timeout_us = microseconds;
}

tensord_model_t* tensord_model_load(const tensord_client_t* client, const char* path, int precision,
                                    tensord_error_t** error) {
  return Guarded<tensord_model_t*>(error, [&]() -> StatusOr<tensord_model_t*> {
    TD_ASSIGN_OR_RETURN(const tensord::Precision chosen, tensord::PrecisionOf(precision));
    return tensord::Wrap(Model::Load(client->client, TextOf(path), chosen));
  });
}
tensord_model_t* tensord_model_parse(const tensord_client_t* client, const void* bytes, size_t size,
                                     int precision, tensord_error_t** error) {
  return Guarded<tensord_model_t*>(error, [&]() -> StatusOr<tensord_model_t*> {
    TD_ASSIGN_OR_RETURN(const tensord::Precision chosen, tensord::PrecisionOf(precision));
    return tensord::Wrap(
        Model::Parse(client->client, {static_cast<const char*>(bytes), size}, chosen));
  });
}
tensord_model_t* tensord_model_find(const tensord_client_t* client, const char* name,
                                    tensord_error_t** error) {
  return Guarded<tensord_model_t*>(
      error, [&] { return tensord::Wrap(Model::Find(client->client, TextOf(name))); });
}
void tensord_model_destroy(tensord_model_t* model) { delete model; }
size_t tensord_model_num_inputs(const tensord_model_t* model) { return model->inputs.size(); }
size_t tensord_model_num_outputs(const tensord_model_t* model) { return model->outputs.size(); }
const tensord_port_t* tensord_model_input(const tensord_model_t* model, size_t index) {
  return index < model->inputs.size() ? &model->inputs[index] : nullptr;
}
const tensord_port_t* tensord_model_output(const tensord_model_t* model, size_t index) {
  return index < model->outputs.size() ? &model->outputs[index] : nullptr;
}
const char* tensord_port_name(const tensord_port_t* port) { return port->port.name.c_str(); }
int tensord_port_dtype(const tensord_port_t* port) { return static_cast<int>(port->port.dtype); }
int tensord_port_rank(const tensord_port_t* port) {
  return port->port.shape ? static_cast<int>(port->port.shape->size()) : -1;
}
const int64_t* tensord_port_shape(const tensord_port_t* port) {
  return port->port.shape ? port->port.shape->data() : nullptr;
}
int tensord_model_run(const tensord_model_t* model, const tensord_options_t* options,
                      tensord_tensor_t* const* inputs, size_t num_inputs,
                      tensord_tensor_t** outputs, size_t num_outputs, tensord_error_t** error) {
  return Guarded<int>(error, [&] {
    return tensord::Run(model->model, options, {inputs, num_inputs}, {outputs, num_outputs});
  });
}

tensord_operator_t* tensord_operator_create(const tensord_client_t* client, const char* name) {
  return Guarded<tensord_operator_t*>(nullptr, [&] {
    return new tensord_operator_t{client->client, TextOf(name)};
  });
}
void tensord_operator_destroy(tensord_operator_t* op) { delete op; }
void tensord_operator_set_bool(tensord_operator_t* op, const char* name, int value) {
  tensord::Set(*op, name, value != 0);
}
void tensord_operator_set_int(tensord_operator_t* op, const char* name, int64_t value) {
  tensord::Set(*op, name, value);
}
void tensord_operator_set_float(tensord_operator_t* op, const char* name, double value) {
  tensord::Set(*op, name, value);
}
void tensord_operator_set_string(tensord_operator_t* op, const char* name, const char* value) {
  tensord::Set(*op, name, TextOf(value));
}
void tensord_operator_set_ints(tensord_operator_t* op, const char* name, const int64_t* values,
                               size_t count) {
  tensord::Set(*op, name, std::vector<int64_t>(values, values + count));
}
void tensord_operator_set_floats(tensord_operator_t* op, const char* name, const double* values,
                                 size_t count) {
  tensord::Set(*op, name, std::vector<double>(values, values + count));
}
int tensord_operator_run(const tensord_operator_t* op, const tensord_options_t* options,
                         tensord_tensor_t* const* inputs, size_t num_inputs,
                         tensord_tensor_t** outputs, size_t num_outputs, tensord_error_t** error) {
  return Guarded<int>(error, [&] {
    return tensord::Run(op->program, options, {inputs, num_inputs}, {outputs, num_outputs});
  });
}
