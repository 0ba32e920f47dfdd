#ifndef TENSORD_PROTO_HOST_PORT_H_
#define TENSORD_PROTO_HOST_PORT_H_

#include <cstdint>
#include <string>

#include "core/status.h"

namespace tensord {

struct HostPort {
  // From "HOST:PORT", with an IPv6 address in brackets.
  static StatusOr<HostPort> Parse(const std::string& text);
  // Looks up no name but "localhost".
  bool is_loopback() const;

  std::string host;  // Without brackets.
  uint16_t port = 0;
};

}  // namespace tensord

#endif  // TENSORD_PROTO_HOST_PORT_H_
