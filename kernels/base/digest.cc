#include "kernels/base/digest.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>
#include <cstdlib>
#include <memory>

#include "core/text.h"
#include "kernels/base/preemption.h"

namespace tensord {

std::string Digest(std::initializer_list<std::string_view> parts) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  // Looking it up for each call would take longer than hashing a short key.
  static const EVP_MD* const kSha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  // Without a digest, different weights would pass for the same.
  if (context == nullptr || EVP_DigestInit(context.get(), kSha256) != 1) std::abort();
  for (std::string_view part : parts) {
    const std::string length = std::to_string(part.size()) + ":";
    EVP_DigestUpdate(context.get(), length.data(), length.size());
    for (; std::ssize(part) > kBytesBetweenPoints; part.remove_prefix(kBytesBetweenPoints)) {
      EVP_DigestUpdate(context.get(), part.data(), kBytesBetweenPoints);
      PreemptionPoint();
    }
    EVP_DigestUpdate(context.get(), part.data(), part.size());
  }
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest = {};
  EVP_DigestFinal(context.get(), digest.data(), nullptr);
  return Hex({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

}  // namespace tensord
