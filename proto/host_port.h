// A TCP address, as users write it. The daemon parses --listen and --metrics with it, and the
// client library parses its target. A plain value, for any thread.
#ifndef TENSORD_PROTO_HOST_PORT_H_
#define TENSORD_PROTO_HOST_PORT_H_

#include <cstdint>
#include <string>

#include "core/status.h"

namespace tensord {

struct HostPort {
  // From "HOST:PORT", with an IPv6 address in brackets.
  static StatusOr<HostPort> Parse(const std::string& text);
  // Judges by the text alone, with no DNS lookup. The only name that it knows is "localhost".
  bool is_loopback() const;

  std::string host;  // Without brackets.
  uint16_t port = 0;
};

}  // namespace tensord

#endif  // TENSORD_PROTO_HOST_PORT_H_
