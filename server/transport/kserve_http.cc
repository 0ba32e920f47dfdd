#include "server/transport/kserve_http.h"

#include <cmath>
#include <list>
#include <nlohmann/json.hpp>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/element.h"
#include "core/errors.h"
#include "core/text.h"
#include "proto/convert.h"
#include "server/transport/kserve.h"

namespace tensord::kserve {
namespace {

using nlohmann::json;

constexpr int64_t kMostJsonValues = int64_t{1} << 20;  // In a reply.

HttpReply ReplyWith(const json& content) {
  return {.body = content.dump(-1, ' ', false, json::error_handler_t::replace)};
}

// Null unless `object` is one, and has the key.
const json& At(const json& object, const char* key) {
  static const json& null = *new json;
  const auto found = object.find(key);
  return found != object.end() ? *found : null;
}

StatusOr<std::string> TextAt(const json& object, const char* key) {
  if (At(object, key).is_string()) return At(object, key).get<std::string>();
  return InvalidArgument("each tensor's %s must be a string", key);
}

void AddParameters(const json& owner, InferRequest& request) {
  const json& given = At(owner, "parameters");
  if (!given.is_object()) return;
  for (const auto& [name, value] : given.items()) {
    const bool is_unset = value.is_null() || value == false || value == "";
    request.parameters.emplace(name, value.is_number() ? value.get<double>() : is_unset ? 0 : NAN);
  }
}

// Appends a number, or all those in nested lists. False if one is not a value of the type.
bool AppendValues(const json& data, DType dtype, int depth, std::string& bytes) {
  if (data.is_array()) {
    return depth <= kMaxRank && std::all_of(data.begin(), data.end(), [&](const json& part) {
             return AppendValues(part, dtype, depth + 1, bytes);
           });
  }
  std::byte element[sizeof(double)];
  if (dtype == DType::kBool && data.is_boolean()) {
    StoreAs(dtype, data.get<bool>(), element);
  } else if (IsFloat(dtype) && data.is_number()) {
    StoreAs(dtype, data.get<double>(), element);
  } else if (dtype == DType::kU64 && data.is_number_unsigned()) {
    StoreAs(dtype, data.get<uint64_t>(), element);
  } else if (dtype != DType::kU64 && data.is_number_integer()) {
    const auto number = data.get<int64_t>();
    StoreAs(dtype, number, element);
    if (LoadAs<int64_t>(dtype, element) != number || (data.is_number_unsigned() && number < 0))
      return false;
  } else {
    return false;
  }
  bytes.append(reinterpret_cast<const char*>(element), SizeOf(dtype));
  return true;
}

// Takes its bytes from the front of `binary`, or else adds them to `converted`.
StatusOr<Tensor> ReadInput(const json& input, std::string_view& binary,
                           std::list<std::string>& converted) {
  TD_ASSIGN_OR_RETURN(const std::string name, TextAt(input, "name"));
  TD_ASSIGN_OR_RETURN(const std::string datatype, TextAt(input, "datatype"));
  TD_ASSIGN_OR_RETURN(const Datatype type, DatatypeOf(datatype));
  const json& shape = At(input, "shape");
  if (!shape.is_array() ||
      !std::all_of(shape.begin(), shape.end(), std::mem_fn(&json::is_number_integer)))
    return InvalidArgument("the shape of input %s must be a list of integers", Quoted(name));
  Tensor tensor = {name, type, shape.get<Shape>()};
  if (const json& size = At(At(input, "parameters"), "binary_data_size"); !size.is_null()) {
    if (!size.is_number_unsigned() || size.get<uint64_t>() > binary.size()) {
      return InvalidArgument(
          "the binary_data_size of input %s must be at most the %d bytes that are left",
          Quoted(name), binary.size());
    }
    tensor.bytes = binary.substr(0, size.get<size_t>());
    binary.remove_prefix(tensor.bytes.size());
  } else if (AppendValues(At(input, "data"), type.dtype, 0, converted.emplace_back())) {
    tensor.bytes = converted.back();
  } else {
    return InvalidArgument("the data of input %s must be a list of values of %s", Quoted(name),
                           datatype);
  }
  return tensor;
}

json Describe(const Tensor& tensor) {
  return {{"name", tensor.name}, {"datatype", tensor.type.name}, {"shape", tensor.shape}};
}

json Configure(const Tensor& tensor) {
  return {{"name", tensor.name},
          {"data_type", "TYPE_" + std::string(tensor.type.name)},
          {"dims", tensor.shape}};
}

json ListOf(const std::vector<Tensor>& tensors, json (*convert)(const Tensor&)) {
  json list = json::array();
  for (const Tensor& tensor : tensors) list.push_back(convert(tensor));
  return list;
}

// JSON has no NaN or infinity, so each becomes null.
json ValuesOf(const Tensor& tensor) {
  const DType dtype = tensor.type.dtype;
  json values = json::array();
  for (size_t at = 0; at < tensor.bytes.size(); at += SizeOf(dtype)) {
    const auto* element = reinterpret_cast<const std::byte*>(&tensor.bytes[at]);
    values.push_back(dtype == DType::kBool  ? json(LoadAs<bool>(dtype, element))
                     : IsFloat(dtype)       ? json(LoadAs<double>(dtype, element))
                     : dtype == DType::kU64 ? json(LoadAs<uint64_t>(dtype, element))
                                            : json(LoadAs<int64_t>(dtype, element)));
  }
  return values;
}

StatusOr<HttpReply> WriteOutputs(const json& asked, const std::string& model,
                                 const std::vector<Tensor>& outputs) {
  json answer = {{"model_name", model}, {"model_version", kVersion}, {"outputs", json::array()}};
  if (At(asked, "id").is_string()) answer["id"] = At(asked, "id");
  const json& listed = At(asked, "outputs");
  const bool are_binary = At(At(asked, "parameters"), "binary_data_output") == true;
  std::vector<std::string_view> binary;
  int64_t values = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    json& output = answer["outputs"].emplace_back(Describe(outputs[i]));
    const json& wish = At(At(i < listed.size() ? listed[i] : asked, "parameters"), "binary_data");
    if (wish.is_boolean() ? wish == true : are_binary) {
      output["parameters"]["binary_data_size"] = binary.emplace_back(outputs[i].bytes).size();
    } else if ((values += std::ssize(outputs[i].bytes) / SizeOf(outputs[i].type.dtype)) <=
               kMostJsonValues) {
      output["data"] = ValuesOf(outputs[i]);
    } else {
      return Error(StatusCode::kOutOfRange,
                   "the outputs have over %d values; ask for them as binary_data", kMostJsonValues);
    }
  }
  HttpReply reply = ReplyWith(answer);
  if (!binary.empty()) reply.json_length = reply.body.size();
  for (const std::string_view bytes : binary) reply.body += bytes;
  return reply;
}

// At most how much memory a text takes while it is parsed.
int64_t ParsedBytes(std::string_view text) {
  int64_t bytes = 0;
  for (const char c : text)
    bytes += c == '[' || c == '{' || c == ':' ? 128 : c == ',' || c == '"' ? 48 : 1;
  return bytes;
}

StatusOr<HttpReply> Infer(const Caller& caller, Inference& inference, InferRequest request,
                          const HttpRequest& http) {
  size_t length = http.body.size();
  if (!http.json_length.empty() &&
      (!absl::SimpleAtoi(std::string(http.json_length), &length) || length > http.body.size()))
    return InvalidArgument("%s must be at most the body's %d bytes", kJsonLengthHeader,
                           http.body.size());
  if (length > kMaxMessageBytes)
    return Error(StatusCode::kOutOfRange, "the JSON has over %d bytes; send tensors as binary data",
                 kMaxMessageBytes);
  TD_ASSIGN_OR_RETURN(
      const Account::Lease parsed,
      caller.account->Take(Resource::kDaemonBytes, ParsedBytes(http.body.substr(0, length))));
  const json asked = json::parse(http.body.substr(0, length), nullptr, false);
  const json& outputs = At(asked, "outputs");
  if (!At(asked, "inputs").is_array() || !(outputs.is_array() || outputs.is_null()))
    return InvalidArgument(
        "the body must be a JSON object with a list of inputs, and perhaps one of outputs");
  AddParameters(asked, request);
  std::string_view binary = http.body.substr(length);
  std::list<std::string> converted;
  for (const json& input : At(asked, "inputs")) {
    TD_ASSIGN_OR_RETURN(Tensor tensor, ReadInput(input, binary, converted));
    request.inputs.push_back(std::move(tensor));
    AddParameters(input, request);
  }
  if (!binary.empty()) return InvalidArgument("%d bytes follow those of the inputs", binary.size());
  for (const json& output : outputs) {
    TD_ASSIGN_OR_RETURN(request.outputs.emplace_back(), TextAt(output, "name"));
    AddParameters(output, request);
  }
  TD_ASSIGN_OR_RETURN(const std::vector<Tensor> results, inference.Run(request));
  return WriteOutputs(asked, request.model, results);
}

StatusOr<HttpReply> Route(Engine& engine, const Caller& caller, Inference& inference,
                          const HttpRequest& http) {
  const auto unknown = [&] {
    return Error(StatusCode::kNotFound, "there is no %s of %s", Quoted(http.method),
                 Quoted(http.path));
  };
  const bool gets = http.method == "GET" || http.method == "HEAD";
  if (gets && (http.path == "/v2" || http.path == "/v2/"))
    return ReplyWith(
        {{"name", kServerName}, {"version", TENSORD_VERSION}, {"extensions", kExtensions}});
  if (http.method == "POST" && http.path == "/v2/repository/index") {
    json rows = json::array();
    for (const ModelDescription& model : engine.program_cache().models().List())
      rows.push_back({{"name", model.name}, {"version", kVersion}, {"state", "READY"}});
    return ReplyWith(rows);
  }

  // The rest are /v2/models/NAME[/versions/VERSION][/ACTION].
  constexpr std::string_view kModels = "/v2/models/";
  if (!http.path.starts_with(kModels)) return unknown();
  const std::vector<std::string> words =
      absl::StrSplit(std::string(http.path.substr(kModels.size())), '/');
  const size_t named = words.size() > 2 && words[1] == "versions" ? 3 : 1;
  const std::string& name = words[0];
  const std::string version = named == 3 ? words[2] : "";
  const std::string action = words.size() > named ? words[named] : "";
  if (words.size() > named + 1) return unknown();
  if (http.method == "POST" && action == "infer")
    return Infer(caller, inference, {name, version}, http);
  if (!gets) return unknown();
  TD_ASSIGN_OR_RETURN(const ModelInfo model, DescribeModel(engine, name, version));
  if (action == "ready") return ReplyWith({{"name", name}, {"ready", true}});
  json answer = {{"name", name}, {"platform", kServerName}};
  if (action.empty()) {
    answer["versions"] = json::array({kVersion});
    answer["inputs"] = ListOf(model.inputs, Describe);
    answer["outputs"] = ListOf(model.outputs, Describe);
  } else if (action == "config") {
    answer["max_batch_size"] = 0;
    answer["input"] = ListOf(model.inputs, Configure);
    answer["output"] = ListOf(model.outputs, Configure);
    if (!model.metadata.empty()) answer["parameters"]["metadata"]["string_value"] = model.metadata;
  } else {
    return unknown();
  }
  return ReplyWith(answer);
}

}  // namespace

bool IsHealthCheck(std::string_view path) {
  return path == "/v2/health/live" || path == "/v2/health/ready";
}

HttpReply AnswerHttp(Engine& engine, const Caller& caller, const HttpRequest& request,
                     const std::function<bool()>& abandoned) {
  Inference inference(engine, caller, abandoned);
  StatusOr<HttpReply> reply = Route(engine, caller, inference, request);
  return reply.ok() ? *std::move(reply) : ErrorReply(reply.status());
}

HttpReply ErrorReply(const Status& status) {
  using enum StatusCode;
  constexpr std::pair<StatusCode, unsigned> kCodes[] = {
      {kInvalidArgument, 400},   {kFailedPrecondition, 400}, {kUnauthenticated, 401},
      {kPermissionDenied, 403},  {kNotFound, 404},           {kOutOfRange, 413},
      {kResourceExhausted, 429}, {kUnimplemented, 501},      {kUnavailable, 503},
      {kDeadlineExceeded, 504}};
  HttpReply reply = ReplyWith({{"error", status.message()}});
  reply.code = 500;
  for (const auto& [code, number] : kCodes)
    reply.code = code == status.code() ? number : reply.code;
  return reply;
}

}  // namespace tensord::kserve
