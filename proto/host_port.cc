#include "proto/host_port.h"

#include <arpa/inet.h>

#include "core/errors.h"
#include "core/text.h"

namespace tensord {

StatusOr<HostPort> HostPort::Parse(const std::string& text) {
  const size_t colon = text.rfind(':');
  const std::string port = colon == std::string::npos ? "" : text.substr(colon + 1);
  if (colon == 0 || port.empty() || port.size() > 5 ||
      port.find_first_not_of("0123456789") != std::string::npos || std::stoi(port) > 65535) {
    return InvalidArgument("%s must be HOST:PORT, with a port up to 65535", Quoted(text));
  }
  const size_t bracket = text[0] == '[' && text[colon - 1] == ']' ? 1 : 0;
  return HostPort{text.substr(bracket, colon - 2 * bracket),
                  static_cast<uint16_t>(std::stoi(port))};
}

bool HostPort::is_loopback() const {
  in_addr address = {};
  return host == "localhost" || host == "::1" ||
         (inet_pton(AF_INET, host.c_str(), &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
}

}  // namespace tensord
