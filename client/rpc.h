#ifndef TENSORD_CLIENT_RPC_H_
#define TENSORD_CLIENT_RPC_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "core/status.h"
#include "tensord/v1/tensord.pb.h"

namespace tensord::internal {

struct Target {
  // From "unix:PATH", a path, or "HOST:PORT"; empty means $TENSORD_TARGET, or else the system's.
  static StatusOr<Target> Parse(std::string text);
  std::string ToString() const { return socket.empty() ? address : "unix:" + socket; }

  std::string socket;  // One of the two is empty.
  std::string address;
};

// The service's calls, blocking. It keeps gRPC's headers out of the rest. Thread-safe.
class Rpc {
 public:
  using Pieces = std::vector<std::span<std::byte>>;

  explicit Rpc(const Target& target);
  ~Rpc();

  Status Ping() const;
  StatusOr<v1::InfoReply> Info() const;
  StatusOr<v1::ListOperatorsReply> ListOperators() const;
  StatusOr<v1::PrepareReply> Prepare(const v1::PrepareRequest& request) const;
  StatusOr<v1::ValidateReply> Validate(const v1::ValidateRequest& request) const;
  StatusOr<v1::RunReply> Run(const v1::RunRequest& request) const;
  StatusOr<v1::CancelReply> Cancel(const v1::CancelRequest& request) const;
  StatusOr<v1::TuneReply> Tune() const;
  // Sends `inputs`, and fills the pieces that `place_outputs` gives for the reply.
  StatusOr<v1::RunReply> RunStream(
      const v1::RunRequest& request, const Pieces& inputs,
      const std::function<StatusOr<Pieces>(const v1::RunReply&)>& place_outputs,
      const std::stop_token& stop) const;

 private:
  struct Channel;
  const std::unique_ptr<Channel> channel_;
};

}  // namespace tensord::internal

#endif  // TENSORD_CLIENT_RPC_H_
