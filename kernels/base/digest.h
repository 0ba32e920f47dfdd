// SHA-256 digests, by which the daemon identifies weights, programs and cached OpenCL binaries. Any
// thread may call Digest. On a long input it passes preemption points (preemption.h), so it may
// pause.
#ifndef TENSORD_KERNELS_BASE_DIGEST_H_
#define TENSORD_KERNELS_BASE_DIGEST_H_

#include <initializer_list>
#include <string>
#include <string_view>

namespace tensord {

// The SHA-256 of `parts`, each led by its length, as 64 hexadecimal digits.
std::string Digest(std::initializer_list<std::string_view> parts);

}  // namespace tensord

#endif  // TENSORD_KERNELS_BASE_DIGEST_H_
