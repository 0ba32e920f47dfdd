#include "client/client.h"

#include "client/connection.h"
#include "client/run.h"
#include "core/errors.h"
#include "core/signature.h"
#include "proto/convert.h"

namespace tensord {

using internal::Channel;
using internal::Connection;
using internal::ProgramSpec;

namespace {

// Connection::Retry, on the connection that this process has in place of `connection`.
template <typename Call>
auto Retry(Connection& connection, Call call) -> decltype(connection.Retry(call)) {
  TD_ASSIGN_OR_RETURN(const std::shared_ptr<Connection> own, connection.InThisProcess());
  return own->Retry(call);
}

}  // namespace

PendingRun::PendingRun(std::unique_ptr<internal::Run> run) : run_(std::move(run)) {}
PendingRun::PendingRun(PendingRun&&) noexcept = default;
PendingRun& PendingRun::operator=(PendingRun&&) noexcept = default;
PendingRun::~PendingRun() = default;

bool PendingRun::Ready() const { return run_->Ready(); }
bool PendingRun::WaitFor(std::chrono::nanoseconds timeout) const {
  return run_->WaitUntil(std::chrono::steady_clock::now() +
                         std::min<std::chrono::nanoseconds>(timeout, std::chrono::hours(24 * 365)));
}
StatusOr<RunResult> PendingRun::Wait() { return run_->Wait(); }
void PendingRun::Cancel() const { run_->Cancel(); }

StatusOr<RunResult> Program::Run(const Tensors& inputs, const Tensors& outputs,
                                 const RunOptions& options) const {
  return internal::Run(connection_, spec_, inputs, outputs, options, internal::Run::Start::kInWait)
      .Wait();
}

PendingRun Program::Submit(const Tensors& inputs, const Tensors& outputs,
                           const RunOptions& options) const {
  return PendingRun(std::make_unique<internal::Run>(connection_, spec_, inputs, outputs, options,
                                                    internal::Run::Start::kInBackground));
}

PendingRun Program::Start(const Tensors& inputs, const Tensors& outputs,
                          const RunOptions& options) const {
  return PendingRun(std::make_unique<internal::Run>(connection_, spec_, inputs, outputs, options,
                                                    internal::Run::Start::kBeforeWait));
}

StatusOr<std::vector<TensorInfo>> Program::Validate(const std::vector<TensorInfo>& inputs,
                                                    Device device) const {
  TD_ASSIGN_OR_RETURN(CallDescription call, Describe(inputs, device));
  if (!call.outputs.empty()) return std::move(call.outputs);
  return Status(StatusCode::kFailedPrecondition,
                "the shapes of the outputs depend on the data, so only a run finds them");
}

StatusOr<CallDescription> Program::Describe(const std::vector<TensorInfo>& inputs,
                                            Device device) const {
  v1::ValidateRequest request;
  v1::Call& call = *request.mutable_call();
  call.set_device(static_cast<v1::Device>(device));
  for (const TensorInfo& input : inputs) ToProto(input, *call.add_inputs()->mutable_info());
  return Retry(*connection_, [&](const Channel& channel) {
    channel.Describe(*spec_, call);
    return channel.Validate(*spec_, request);
  });
}

StatusOr<Client> Client::Connect(const std::string& target, const ClientOptions& options) {
  TD_ASSIGN_OR_RETURN(std::shared_ptr<internal::Connection> connection,
                      internal::Connection::Open(target, options));
  return Client(std::move(connection));
}

StatusOr<Tensor> Client::Allocate(const TensorInfo& info) const {
  TD_ASSIGN_OR_RETURN(const std::shared_ptr<Connection> own, connection_->InThisProcess());
  return own->Allocate(info, true);
}

StatusOr<Tensor> Client::Allocate(DType dtype, Shape shape) const {
  TD_ASSIGN_OR_RETURN(const TensorInfo info, TensorInfo::Dense(dtype, std::move(shape)));
  return Allocate(info);
}

Program Client::Operator(std::string op, Attributes attributes) const {
  std::string key;
  AppendBytes(key, op, Signature(attributes));
  return {connection_, std::make_shared<const ProgramSpec>(
                           ProgramSpec{std::move(key), std::move(op), std::move(attributes)})};
}

StatusOr<Program> Client::Prepare(const Graph& graph) const {
  TD_ASSIGN_OR_RETURN(std::string name, Retry(*connection_, [&](const Channel& channel) {
                        return channel.Prepare(graph);
                      }));
  return Program(connection_, std::make_shared<const ProgramSpec>(
                                  ProgramSpec{.key = std::move(name), .graph = graph}));
}

Status Client::Publish(const Graph& graph, const ModelDescription& description) const {
  v1::PublishRequest request;
  ToProto(description, *request.mutable_model());
  const auto publish = [&](const Channel& channel) -> StatusOr<v1::PublishReply> {
    TD_ASSIGN_OR_RETURN(*request.mutable_model()->mutable_program(), channel.Prepare(graph));
    return channel.rpc().Publish(request);
  };
  return Retry(*connection_, publish).status();
}

Status Client::Unpublish(const std::string& name) const {
  v1::PublishRequest request;
  ToProto({.name = name}, *request.mutable_model());
  return Retry(*connection_, [&](const Channel& channel) { return channel.rpc().Publish(request); })
      .status();
}

StatusOr<std::vector<ModelDescription>> Client::ListModels() const {
  TD_ASSIGN_OR_RETURN(
      const v1::ListModelsReply reply,
      Retry(*connection_, [](const Channel& channel) { return channel.rpc().ListModels(); }));
  std::vector<ModelDescription> models;
  for (const v1::ModelDescription& model : reply.models()) {
    TD_ASSIGN_OR_RETURN(models.emplace_back(), FromProto(model));
  }
  return models;
}

int Client::completion_fd() const {
  const StatusOr<std::shared_ptr<Connection>> own = connection_->InThisProcess();
  return own.ok() ? (*own)->completion_fd() : -1;
}

void Client::ClearCompletions() const {
  if (const auto own = connection_->InThisProcess(); own.ok()) (*own)->ClearCompletions();
}

bool Client::is_local() const { return connection_->pool() != nullptr; }

Status Client::Ping() const {
  TD_ASSIGN_OR_RETURN(const std::shared_ptr<Connection> own, connection_->InThisProcess());
  TD_ASSIGN_OR_RETURN(const std::shared_ptr<Channel> channel,
                      own->LiveChannel(internal::Backoff(own->reconnect_timeout())));
  return channel->rpc().Ping();
}

StatusOr<DaemonInfo> Client::Info() const {
  TD_ASSIGN_OR_RETURN(const v1::InfoReply reply, Retry(*connection_, [](const Channel& channel) {
                        return channel.rpc().Info();
                      }));
  DaemonInfo info = {reply.version(), reply.cpu().threads(), reply.opencl().device()};
  for (const auto& [name, value] : reply.limits()) info.limits[name] = static_cast<int64_t>(value);
  for (const auto& [name, value] : reply.counters())
    info.counters[name] = static_cast<int64_t>(value);
  return info;
}

StatusOr<std::vector<std::string>> Client::ListInstructionSets() const {
  TD_ASSIGN_OR_RETURN(const v1::InfoReply reply, Retry(*connection_, [](const Channel& channel) {
                        return channel.rpc().Info();
                      }));
  const auto& sets = reply.cpu().instruction_sets();
  return std::vector<std::string>(sets.begin(), sets.end());
}

StatusOr<std::vector<OperatorDescription>> Client::ListOperators() const {
  TD_ASSIGN_OR_RETURN(
      const v1::ListOperatorsReply reply,
      Retry(*connection_, [](const Channel& channel) { return channel.rpc().ListOperators(); }));
  std::vector<OperatorDescription> operators;
  for (const v1::OperatorDescription& description : reply.operators())
    operators.push_back(FromProto(description));
  return operators;
}

}  // namespace tensord
