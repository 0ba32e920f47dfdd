#ifndef TENSORD_SERVER_TRANSPORT_LISTENERS_H_
#define TENSORD_SERVER_TRANSPORT_LISTENERS_H_

#include <memory>
#include <string>
#include <vector>

#include "core/files.h"
#include "core/status.h"

namespace tensord {

// The daemon's two Unix sockets, and the lock that keeps a second daemon off them. Their owner and
// group may connect.
class Listeners {
 public:
  // Replaces sockets that a dead daemon left. AlreadyExists if a live one has them.
  static StatusOr<std::unique_ptr<Listeners>> Open(const std::string& path);
  // Removes the sockets.
  ~Listeners();

  // Both are non-blocking.
  int grpc() const { return grpc_.get(); }
  int sessions() const { return sessions_.get(); }

 private:
  Listeners() = default;
  StatusOr<UniqueFd> Listen(const std::string& path, int type);

  UniqueFd lock_;
  UniqueFd grpc_;
  UniqueFd sessions_;
  std::vector<std::string> paths_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_TRANSPORT_LISTENERS_H_
