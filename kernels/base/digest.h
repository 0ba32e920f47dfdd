#ifndef TENSORD_KERNELS_BASE_DIGEST_H_
#define TENSORD_KERNELS_BASE_DIGEST_H_

#include <initializer_list>
#include <string>
#include <string_view>

namespace tensord {

// A name for content: the SHA-256 of `parts`, each led by its length, as 64 hexadecimal digits.
std::string Digest(std::initializer_list<std::string_view> parts);

}  // namespace tensord

#endif  // TENSORD_KERNELS_BASE_DIGEST_H_
