// Uses all of c.h from C99. c_client_test.py runs it, with the path of a model that is also
// published as "doubler", and whose output "y" is twice its input "x", f32[N, 3].
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensord/c.h>

static tensord_error_t* error;

static void Check(int holds, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s\n", line, error != NULL ? tensord_error_message(error) : "");
  exit(1);
}
#define CHECK(condition) Check((condition), __LINE__)

static int Failed(int code, const char* words) {
  return error != NULL && tensord_error_code(error) == code &&
         strstr(tensord_error_message(error), words) != NULL;
}

static float values[2][3] = {{1, 9, 2}, {7, 3, 4}};
static const int64_t kShape[] = {2, 3};

static void RunsOperators(const tensord_client_t* client) {
  // The rows in reverse.
  const int64_t strides[] = {-12, 4};
  tensord_tensor_t* x = tensord_tensor_borrow(values[1], tensord_f32, kShape, strides, 2, &error);
  tensord_operator_t* op = tensord_operator_create(client, "max");
  const int64_t axis = 1;
  tensord_operator_set_ints(op, "axis", &axis, 1);
  tensord_operator_set_bool(op, "keep_dims", 1);
  tensord_tensor_t* y = NULL;
  CHECK(tensord_operator_run(op, NULL, &x, 1, &y, 1, &error));
  const float* got = tensord_tensor_data(y);
  CHECK(tensord_tensor_dtype(y) == tensord_f32 && tensord_tensor_size(y) == 8);
  CHECK(tensord_tensor_rank(y) == 2 && tensord_tensor_shape(y)[1] == 1);
  CHECK(got[0] == 7 && got[1] == 9);

  tensord_tensor_t* two[2] = {NULL, NULL};
  CHECK(!tensord_operator_run(op, NULL, &x, 1, two, 2, &error) && two[0] == NULL);
  CHECK(Failed(tensord_invalid_argument, "room for 2 outputs"));
  CHECK(!tensord_operator_run(op, NULL, two, 1, &y, 1, &error));
  CHECK(Failed(tensord_invalid_argument, "input 0 is NULL"));
  tensord_operator_set_float(op, "nonsense", 0.5);
  CHECK(!tensord_operator_run(op, NULL, &x, 1, &y, 1, &error));
  CHECK(Failed(tensord_invalid_argument, "nonsense"));
  tensord_operator_destroy(op);
  tensord_tensor_destroy(x);
  tensord_tensor_destroy(y);
}

static void RunsModel(const tensord_client_t* client, tensord_model_t* model) {
  CHECK(model != NULL && tensord_model_num_inputs(model) == 1);
  CHECK(tensord_model_num_outputs(model) == 1 && tensord_model_output(model, 1) == NULL);
  const tensord_port_t* port = tensord_model_input(model, 0);
  CHECK(strcmp(tensord_port_name(port), "x") == 0 && tensord_port_dtype(port) == tensord_f32);
  CHECK(tensord_port_rank(port) == 2 && tensord_port_shape(port)[0] == -1);

  float doubled[2][3] = {{0}};
  tensord_tensor_t* x = tensord_tensor_allocate(client, tensord_f32, kShape, 2, &error);
  tensord_tensor_t* y = tensord_tensor_borrow(doubled, tensord_f32, kShape, NULL, 2, &error);
  memcpy(tensord_tensor_data(x), values, sizeof(values));
  tensord_options_t* options = tensord_options_create();
  tensord_options_set_priority(options, tensord_priority_background);
  tensord_options_set_timeout_us(options, 60000000);
  CHECK(tensord_model_run(model, options, &x, 1, &y, 1, &error) && doubled[1][2] == 8);
  tensord_options_set_device(options, 256);
  CHECK(!tensord_model_run(model, options, &x, 1, &y, 1, &error));
  CHECK(Failed(tensord_invalid_argument, "device 256"));
  tensord_options_destroy(options);
  tensord_model_destroy(model);
  tensord_tensor_destroy(x);
  tensord_tensor_destroy(y);
}

int main(int argc, char** argv) {
  CHECK(argc == 2 && tensord_connect("unix:/nowhere", NULL) == NULL);
  CHECK(tensord_connect("unix:/nowhere", &error) == NULL && Failed(tensord_unavailable, "start"));
  tensord_client_t* client = tensord_connect(NULL, &error);
  CHECK(client != NULL);
  RunsOperators(client);
  RunsModel(client, tensord_model_load(client, argv[1], tensord_f32, &error));
  RunsModel(client, tensord_model_find(client, "doubler", &error));
  CHECK(tensord_model_find(client, "other", &error) == NULL && Failed(tensord_not_found, "other"));
  CHECK(tensord_model_parse(client, "junk", 4, tensord_f32, &error) == NULL);
  CHECK(Failed(tensord_invalid_argument, ""));
  CHECK(tensord_tensor_allocate(client, 257, kShape, 2, &error) == NULL);
  CHECK(Failed(tensord_invalid_argument, "dtype is 257"));
  tensord_client_destroy(client);
  tensord_error_destroy(error);
  puts("done");
  return 0;
}
