// TD_DCHECK(condition) states an invariant: something that only a bug in this project can make
// false, never a client's input. Debug and sanitizer builds abort if it is false. Other builds
// compile the condition and do not evaluate it.
#ifndef TENSORD_CORE_DCHECK_H_
#define TENSORD_CORE_DCHECK_H_

#include <cstdio>
#include <cstdlib>

namespace tensord {

#ifdef TENSORD_DCHECKS
inline constexpr bool kDchecks = true;
#else
inline constexpr bool kDchecks = false;
#endif

[[noreturn]] inline void FailDcheck(const char* file, int line, const char* condition) {
  std::fprintf(stderr, "%s:%d: the invariant %s does not hold\n", file, line, condition);
  std::abort();
}

}  // namespace tensord

#define TD_DCHECK(...)                   \
  (!::tensord::kDchecks || (__VA_ARGS__) \
       ? void()                          \
       : ::tensord::FailDcheck(__FILE__, __LINE__, #__VA_ARGS__))

#endif  // TENSORD_CORE_DCHECK_H_
