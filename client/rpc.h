// Rpc wraps each method of the daemon's service in a blocking call, by gRPC or by a local session's
// call sockets, and keeps gRPC's headers out of the rest of the client. A Channel owns one; Client,
// PendingCall and tensorctl reach it there. Thread-safe.
//
// A call whose answer is lost fails with Unavailable, or, for Run, with Aborted.
#ifndef TENSORD_CLIENT_RPC_H_
#define TENSORD_CLIENT_RPC_H_

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "client/target.h"
#include "core/status.h"
#include "tensord/v1/tensord.pb.h"

namespace tensord::internal {

class LocalCalls;

class Rpc {
 public:
  // Ranges of memory that a stream sends or fills, in order, as if they were one.
  using Pieces = std::vector<std::span<std::byte>>;

  // By gRPC. In a process that was forked after gRPC had started, every call fails.
  explicit Rpc(const Target& target);
  // Without gRPC, and so without Tune, Stats and Trace.
  Rpc(const Target& target, std::unique_ptr<LocalCalls> calls);
  ~Rpc();

  // For the calls that neither run, load nor plan anything.
  static constexpr std::chrono::seconds kTimeout{30};

  // Whether a call's answer has been lost. gRPC may then take seconds to notice that the daemon is
  // back, where a new channel finds it at once.
  bool broken() const;

  Status Ping(std::chrono::nanoseconds timeout = kTimeout) const;
  StatusOr<v1::InfoReply> Info() const;
  StatusOr<v1::ListOperatorsReply> ListOperators() const;
  StatusOr<v1::PrepareReply> Prepare(const v1::PrepareRequest& request) const;
  // `constants` are only read.
  StatusOr<v1::PrepareReply> PrepareStream(const v1::PrepareRequest& request,
                                           const Pieces& constants) const;
  StatusOr<v1::PublishReply> Publish(const v1::PublishRequest& request) const;
  StatusOr<v1::ListModelsReply> ListModels() const;
  StatusOr<v1::ValidateReply> Validate(const v1::ValidateRequest& request) const;
  StatusOr<v1::RunReply> Run(const v1::RunRequest& request) const;
  StatusOr<v1::CancelReply> Cancel(const v1::CancelRequest& request) const;
  StatusOr<v1::TuneReply> Tune() const;
  StatusOr<v1::StatsReply> Stats() const;
  // Ends early when `receive` returns false.
  Status Trace(const v1::TraceRequest& request,
               const std::function<bool(const v1::TraceReply&)>& receive) const;
  // Sends `inputs`. When the reply arrives, `place_outputs` says where the outputs' bytes go.
  // `stop` ends a call by gRPC; a run in a session is stopped by Cancel.
  StatusOr<v1::RunReply> RunStream(
      const v1::RunRequest& request, const Pieces& inputs,
      const std::function<StatusOr<Pieces>(const v1::RunReply&)>& place_outputs,
      const std::stop_token& stop) const;

 private:
  struct Impl;
  const std::unique_ptr<Impl> impl_;
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_RPC_H_
