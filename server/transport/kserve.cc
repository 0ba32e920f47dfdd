#include "server/transport/kserve.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/errors.h"
#include "core/text.h"
#include "proto/convert.h"

namespace tensord::kserve {
namespace {

using enum DType;
using Port = ModelDescription::Port;

constexpr Datatype kDatatypes[] = {{kBool, "BOOL", 1},  {kU8, "UINT8", 2},   {kU16, "UINT16", 3},
                                   {kU32, "UINT32", 4}, {kU64, "UINT64", 5}, {kI8, "INT8", 6},
                                   {kI16, "INT16", 7},  {kI32, "INT32", 8},  {kI64, "INT64", 9},
                                   {kF16, "FP16", 10},  {kF32, "FP32", 11},  {kF64, "FP64", 12},
                                   {kBF16, "BF16", 14}};

// A reply is copied whole, and the copy counts against no quota.
constexpr int64_t kMostOutputBytes = int64_t{64} << 20;

StatusOr<ModelDescription> Find(Engine& engine, const std::string& name,
                                const std::string& version) {
  if (version.empty() || version == kVersion) return engine.program_cache().models().Describe(name);
  return Error(StatusCode::kNotFound, "there is no version %s; each model has only version %s",
               Quoted(version), kVersion);
}

Status ApplyParameters(const InferRequest& request, v1::RunRequest& run) {
  for (const auto& [name, number] : request.parameters) {
    if (number == 0) continue;
    if (name == "priority") {
      if (!(number >= 1)) return InvalidArgument("the priority must be a number from 1 up");
      run.set_priority(number == 1 ? v1::REALTIME : number == 2 ? v1::NORMAL : v1::BACKGROUND);
    } else if (name == "timeout") {
      if (!(number > 0)) return InvalidArgument("the timeout must be a number of microseconds");
      run.set_timeout_us(static_cast<int64_t>(std::clamp(number, 1.0, 1e18)));
    } else if (name == "classification" || name == "sequence_id" ||
               name == "shared_memory_region") {
      return Error(StatusCode::kUnimplemented, "the parameter %s is not supported", name);
    }
  }
  return {};
}

// The request's inputs, in the order of the model's.
StatusOr<std::vector<const Tensor*>> AddInputs(const InferRequest& request,
                                               const std::vector<Port>& ports, v1::Call& call) {
  std::map<std::string_view, const Tensor*> given;
  for (const Tensor& input : request.inputs) given.emplace(input.name, &input);
  std::vector<const Tensor*> inputs;
  for (const Port& port : ports) {
    const auto found = given.find(port.name);
    if (found == given.end()) return InvalidArgument("the input %s is missing", Quoted(port.name));
    const Tensor& input = *inputs.emplace_back(found->second);
    if (std::ranges::any_of(input.shape, [](int64_t extent) { return extent < 0; }))
      return InvalidArgument("input %s has a negative extent", Quoted(port.name));
    const StatusOr<TensorInfo> info = TensorInfo::Dense(input.type.dtype, input.shape);
    if (!info.ok()) return info.status().In("input " + Quoted(port.name));
    TD_RETURN_IF_ERROR(port.Check(*info));
    if (info->dense_size() != std::ssize(input.bytes)) {
      return InvalidArgument("input %s is %s, which takes %d bytes; it has %d", Quoted(port.name),
                             info->ToString(), info->dense_size(), input.bytes.size());
    }
    ToProto(*info, *call.add_inputs()->mutable_info());
  }
  if (request.inputs.size() == ports.size()) return inputs;
  return InvalidArgument("%d inputs were given; the model takes %d", request.inputs.size(),
                         ports.size());
}

StatusOr<std::vector<size_t>> ChooseOutputs(const InferRequest& request,
                                            const std::vector<Port>& ports) {
  if (request.outputs.size() > ports.size())
    return InvalidArgument("%d outputs were asked for; the model has %d", request.outputs.size(),
                           ports.size());
  std::vector<size_t> chosen;
  for (const std::string& name : request.outputs) {
    chosen.push_back(std::ranges::find(ports, name, &Port::name) - ports.begin());
    if (chosen.back() == ports.size())
      return InvalidArgument("the model has no output %s", Quoted(name));
  }
  while (request.outputs.empty() && chosen.size() < ports.size()) chosen.push_back(chosen.size());
  return chosen;
}

// Keeps as many rows as the bytes of `count` say.
Status CutToCount(std::string_view count, Tensor& output) {
  int64_t rows = -1;
  if (count.size() == sizeof(rows)) std::memcpy(&rows, count.data(), sizeof(rows));
  if (output.shape.empty() || rows < 0 || rows > output.shape[0])
    return Error(StatusCode::kInternal, "output %s has no sound count of rows",
                 Quoted(output.name));
  if (rows < output.shape[0])
    output.bytes = output.bytes.substr(0, output.bytes.size() / output.shape[0] * rows);
  output.shape[0] = rows;
  return {};
}

}  // namespace

StatusOr<Datatype> DatatypeOf(DType dtype) {
  const auto* found = std::ranges::find(kDatatypes, dtype, &Datatype::dtype);
  if (found != std::end(kDatatypes)) return *found;
  return Error(StatusCode::kUnimplemented, "KServe has no datatype for %s", DTypeName(dtype));
}

StatusOr<Datatype> DatatypeOf(const std::string& name) {
  const auto* found = std::ranges::find(kDatatypes, name, &Datatype::name);
  if (found != std::end(kDatatypes)) return *found;
  return InvalidArgument("the datatype %s is not one of numbers", Quoted(name));
}

StatusOr<ModelInfo> DescribeModel(Engine& engine, const std::string& name,
                                  const std::string& version) {
  TD_ASSIGN_OR_RETURN(const ModelDescription model, Find(engine, name, version));
  ModelInfo info;
  for (const auto& [ports, tensors] :
       {std::pair(&model.inputs, &info.inputs), std::pair(&model.outputs, &info.outputs)}) {
    for (const Port& port : *ports) {
      TD_ASSIGN_OR_RETURN(const Datatype type, DatatypeOf(port.dtype));
      tensors->push_back({port.name, type, port.shape.value_or(Shape{kDynamic})});
    }
  }
  if (!model.metadata.custom.empty()) {
    info.metadata = nlohmann::json(model.metadata.custom)
                        .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }
  return info;
}

StatusOr<std::vector<Tensor>> Inference::Run(const InferRequest& request) {
  TD_ASSIGN_OR_RETURN(const ModelDescription model, Find(engine_, request.model, request.version));
  v1::RunRequest run;
  run.mutable_call()->set_op(std::string(kModelPrefix) + request.model);
  TD_RETURN_IF_ERROR(ApplyParameters(request, run));
  TD_ASSIGN_OR_RETURN(const std::vector<const Tensor*> inputs,
                      AddInputs(request, model.inputs, *run.mutable_call()));
  TD_ASSIGN_OR_RETURN(const std::vector<size_t> chosen, ChooseOutputs(request, model.outputs));
  TD_RETURN_IF_ERROR(call_.Open(run, true));
  if (call_.program().name != model.program)
    return Status(StatusCode::kUnavailable, "the model has just been replaced; call again");
  for (const Tensor* input : inputs) TD_RETURN_IF_ERROR(call_.Receive(input->bytes));
  v1::RunReply reply;
  TD_RETURN_IF_ERROR(call_.Run(reply));

  const std::vector<std::string_view> bytes = call_.InlineOutputs();
  std::vector<Tensor> outputs;
  int64_t total = 0;
  for (const size_t index : chosen) {
    const Port& port = model.outputs[index];
    TD_ASSIGN_OR_RETURN(const TensorInfo info,
                        FromProto(reply.outputs(static_cast<int>(index)).info()));
    TD_ASSIGN_OR_RETURN(const Datatype type, DatatypeOf(info.dtype()));
    Tensor output = {port.name, type, info.shape(), bytes[index]};
    if (info.channels() > 1) output.shape.push_back(info.channels());
    if (port.count_output) TD_RETURN_IF_ERROR(CutToCount(bytes[*port.count_output], output));
    total += std::ssize(output.bytes);
    outputs.push_back(std::move(output));
  }
  if (total <= kMostOutputBytes) return outputs;
  return Error(StatusCode::kOutOfRange, "the outputs have %d bytes; a reply may have %d", total,
               kMostOutputBytes);
}

}  // namespace tensord::kserve
