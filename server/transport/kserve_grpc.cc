#include "server/transport/kserve_grpc.h"

#include <cmath>
#include <list>

#include "core/errors.h"
#include "core/text.h"
#include "kserve/kserve.grpc.pb.h"
#include "server/transport/kserve.h"

namespace tensord::kserve {
namespace {

using grpc::ServerContext;
using Parameters = google::protobuf::Map<std::string, inference::Parameter>;

void AddParameters(const Parameters& given, InferRequest& request) {
  for (const auto& [name, value] : given) {
    // All but one of these are zero.
    request.parameters.emplace(
        name, static_cast<double>(value.int64_param()) + static_cast<double>(value.uint64_param()) +
                  value.double_param() +
                  (value.bool_param() || !value.string_param().empty() ? NAN : 0));
  }
}

template <typename T, typename Field>
StatusOr<std::string> BytesOf(const Field& values) {
  std::string bytes;
  for (const auto value : values) {
    const auto element = static_cast<T>(value);
    if constexpr (sizeof(T) < sizeof(value)) {
      if (element != value) return InvalidArgument("%d does not fit its datatype", value);
    }
    bytes.append(reinterpret_cast<const char*>(&element), sizeof(T));
  }
  return bytes;
}

StatusOr<std::string> BytesOf(const inference::Tensor::Contents& contents, DType dtype) {
  switch (dtype) {
    case DType::kBool:
      return BytesOf<bool>(contents.bool_contents());
    case DType::kI8:
      return BytesOf<int8_t>(contents.int_contents());
    case DType::kI16:
      return BytesOf<int16_t>(contents.int_contents());
    case DType::kI32:
      return BytesOf<int32_t>(contents.int_contents());
    case DType::kI64:
      return BytesOf<int64_t>(contents.int64_contents());
    case DType::kU8:
      return BytesOf<uint8_t>(contents.uint_contents());
    case DType::kU16:
      return BytesOf<uint16_t>(contents.uint_contents());
    case DType::kU32:
      return BytesOf<uint32_t>(contents.uint_contents());
    case DType::kU64:
      return BytesOf<uint64_t>(contents.uint64_contents());
    case DType::kF32:
      return BytesOf<float>(contents.fp32_contents());
    case DType::kF64:
      return BytesOf<double>(contents.fp64_contents());
    default:
      return InvalidArgument("its datatype can come only in raw_input_contents");
  }
}

// `converted` keeps the bytes of the inputs that did not come raw.
StatusOr<InferRequest> ReadRequest(const inference::ModelInferRequest& message,
                                   std::list<std::string>& converted) {
  const int raw = message.raw_input_contents_size();
  if (raw != 0 && raw != message.inputs_size())
    return InvalidArgument("there are %d inputs, and %d raw_input_contents", message.inputs_size(),
                           raw);
  InferRequest request = {message.model_name(), message.model_version()};
  AddParameters(message.parameters(), request);
  for (int i = 0; i < message.inputs_size(); ++i) {
    const inference::Tensor& input = message.inputs(i);
    TD_ASSIGN_OR_RETURN(const Datatype type, DatatypeOf(input.datatype()));
    if (raw == 0) {
      StatusOr<std::string> bytes = BytesOf(input.contents(), type.dtype);
      if (!bytes.ok()) return bytes.status().In("input " + Quoted(input.name()));
      converted.push_back(*std::move(bytes));
    }
    request.inputs.push_back({input.name(), type, Shape(input.shape().begin(), input.shape().end()),
                              raw != 0 ? message.raw_input_contents(i) : converted.back()});
    AddParameters(input.parameters(), request);
  }
  for (const auto& output : message.outputs()) {
    request.outputs.push_back(output.name());
    AddParameters(output.parameters(), request);
  }
  return request;
}

void Describe(const Tensor& tensor, inference::Tensor& message) {
  message.set_name(tensor.name);
  message.set_datatype(std::string(tensor.type.name));
  message.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
}

template <typename Message>
void Configure(const Tensor& tensor, Message& message) {
  message.set_name(tensor.name);
  message.set_data_type(tensor.type.number);
  message.mutable_dims()->Add(tensor.shape.begin(), tensor.shape.end());
}

class Service final : public inference::GRPCInferenceService::Service {
 public:
  Service(Engine& engine, Admit admit) : engine_(engine), admit_(std::move(admit)) {}

  // Like gRPC's own health checks, these two need no credentials.
  grpc::Status ServerLive(ServerContext* /*context*/, const inference::Nothing* /*request*/,
                          inference::Answer* reply) override {
    reply->set_yes(true);
    return {};
  }
  grpc::Status ServerReady(ServerContext* context, const inference::Nothing* request,
                           inference::Answer* reply) override {
    return ServerLive(context, request, reply);
  }

  grpc::Status ServerMetadata(ServerContext* context, const inference::Nothing* /*request*/,
                              inference::ServerMetadataResponse* reply) override {
    return admit_(*context, [&](const Caller& /*caller*/) {
      reply->set_name(kServerName);
      reply->set_version(TENSORD_VERSION);
      for (const char* extension : kExtensions) reply->add_extensions(extension);
      return Status();
    });
  }

  grpc::Status RepositoryIndex(ServerContext* context, const inference::Nothing* /*request*/,
                               inference::RepositoryIndexResponse* reply) override {
    return admit_(*context, [&](const Caller& /*caller*/) {
      for (const ModelDescription& model : engine_.program_cache().models().List()) {
        auto& row = *reply->add_models();
        row.set_name(model.name);
        row.set_version(kVersion);
        row.set_state("READY");
      }
      return Status();
    });
  }

  grpc::Status ModelReady(ServerContext* context, const inference::ModelRequest* request,
                          inference::Answer* reply) override {
    return admit_(*context, [&](const Caller& /*caller*/) {
      reply->set_yes(DescribeModel(engine_, request->name(), request->version()).ok());
      return Status();
    });
  }

  grpc::Status ModelMetadata(ServerContext* context, const inference::ModelRequest* request,
                             inference::ModelMetadataResponse* reply) override {
    return WithModel(*context, *request, [&](const ModelInfo& model) {
      reply->set_name(request->name());
      reply->add_versions(kVersion);
      reply->set_platform(kServerName);
      for (const Tensor& input : model.inputs) Describe(input, *reply->add_inputs());
      for (const Tensor& output : model.outputs) Describe(output, *reply->add_outputs());
    });
  }

  grpc::Status ModelConfig(ServerContext* context, const inference::ModelRequest* request,
                           inference::ModelConfigResponse* reply) override {
    return WithModel(*context, *request, [&](const ModelInfo& model) {
      auto& config = *reply->mutable_config();
      config.set_name(request->name());
      config.set_platform(kServerName);
      for (const Tensor& input : model.inputs) Configure(input, *config.add_input());
      for (const Tensor& output : model.outputs) Configure(output, *config.add_output());
      if (!model.metadata.empty())
        (*config.mutable_parameters())["metadata"].set_string_value(model.metadata);
    });
  }

  grpc::Status ModelInfer(ServerContext* context, const inference::ModelInferRequest* message,
                          inference::ModelInferResponse* reply) override {
    return admit_(*context, [&](const Caller& caller) -> Status {
      TD_ASSIGN_OR_RETURN(const Account::Lease held,
                          caller.account->Take(Resource::kDaemonBytes, message->ByteSizeLong()));
      std::list<std::string> converted;
      TD_ASSIGN_OR_RETURN(const InferRequest request, ReadRequest(*message, converted));
      Inference inference(engine_, caller, [context] { return context->IsCancelled(); });
      TD_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, inference.Run(request));
      reply->set_model_name(request.model);
      reply->set_model_version(kVersion);
      reply->set_id(message->id());
      for (const Tensor& output : outputs) {
        Describe(output, *reply->add_outputs());
        reply->add_raw_output_contents()->assign(output.bytes);
      }
      return {};
    });
  }

 private:
  grpc::Status WithModel(ServerContext& context, const inference::ModelRequest& request,
                         const std::function<void(const ModelInfo&)>& answer) {
    return admit_(context, [&](const Caller& /*caller*/) {
      const StatusOr<ModelInfo> model = DescribeModel(engine_, request.name(), request.version());
      if (model.ok()) answer(*model);
      return model.status();
    });
  }

  Engine& engine_;
  const Admit admit_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeGrpcService(Engine& engine, Admit admit) {
  return std::make_unique<Service>(engine, std::move(admit));
}

}  // namespace tensord::kserve
