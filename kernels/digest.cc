#include "kernels/digest.h"

#include <openssl/sha.h>

#include <array>

#include "core/text.h"

namespace tensord {

std::string Digest(std::initializer_list<std::string_view> parts) {
  std::string message;
  for (const std::string_view part : parts) (message += std::to_string(part.size()) + ":") += part;
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest = {};
  SHA256(reinterpret_cast<const unsigned char*>(message.data()), message.size(), digest.data());
  return Hex({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

}  // namespace tensord
