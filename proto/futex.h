// Sleeping on a word of memory that two processes share, as the two ends of a ring do. For any
// thread.
#ifndef TENSORD_PROTO_FUTEX_H_
#define TENSORD_PROTO_FUTEX_H_

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdint>

namespace tensord {

// Sleeps unless `word` differs from `value`. May return early.
inline void FutexWait(std::atomic<uint32_t>& word, uint32_t value, std::chrono::seconds limit) {
  const timespec timeout = {.tv_sec = limit.count()};
  syscall(SYS_futex, &word, FUTEX_WAIT, value, &timeout, nullptr, 0);
}

inline void FutexWake(std::atomic<uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE, 1, nullptr, nullptr, 0);
}

}  // namespace tensord

#endif  // TENSORD_PROTO_FUTEX_H_
