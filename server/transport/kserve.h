// What KServe v2 means for the daemon's published models, whatever carries it. kserve_grpc.cc and
// kserve_http.cc call it, on the thread of a request.
#ifndef TENSORD_SERVER_TRANSPORT_KSERVE_H_
#define TENSORD_SERVER_TRANSPORT_KSERVE_H_

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "server/transport/run_call.h"

namespace tensord::kserve {

inline constexpr const char* kServerName = "tensord";
inline constexpr const char* kExtensions[] = {"binary_tensor_data", "model_configuration",
                                              "schedule_policy"};
// Of every model.
inline constexpr const char* kVersion = "1";

struct Datatype {
  DType dtype;
  std::string_view name;  // Such as "FP32".
  int number;             // In a model's configuration.
};
StatusOr<Datatype> DatatypeOf(DType dtype);
StatusOr<Datatype> DatatypeOf(const std::string& name);

// Or its description, in which -1 allows any extent.
struct Tensor {
  std::string name;
  Datatype type;
  Shape shape;
  std::string_view bytes = {};
};

struct ModelInfo {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::string metadata;  // The file's, as both JSON and a Python literal; or empty.
};
// `version` may be empty.
StatusOr<ModelInfo> DescribeModel(Engine& engine, const std::string& name,
                                  const std::string& version);

struct InferRequest {
  std::string model;
  std::string version;
  std::vector<Tensor> inputs = {};
  std::vector<std::string> outputs = {};  // With none, all.
  // Those of the request and of its tensors. A value that is no number is NaN, or 0 if it is false
  // or empty.
  std::multimap<std::string, double> parameters = {};
};

// One request. It holds the memory of the outputs.
class Inference {
 public:
  // `abandoned` is as for RunCall.
  Inference(Engine& engine, const Caller& caller, std::function<bool()> abandoned)
      : engine_(engine), call_(engine, caller, std::move(abandoned)) {}

  StatusOr<std::vector<Tensor>> Run(const InferRequest& request);

 private:
  Engine& engine_;
  RunCall call_;
};

}  // namespace tensord::kserve

#endif  // TENSORD_SERVER_TRANSPORT_KSERVE_H_
