// What the daemon has spent on one program, for `tensorctl top`, `trace` and `check`.
// ProgramCache makes one for each program; its plans, its runs and the leases of its
// weights update it, on any threads.
#ifndef TENSORD_SERVER_PROGRAM_PROGRAM_USAGE_H_
#define TENSORD_SERVER_PROGRAM_PROGRAM_USAGE_H_

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace tensord {

struct ProgramUsage {
  void NoteRunBytes(int64_t bytes) {
    for (int64_t old = run_bytes; old < bytes && !run_bytes.compare_exchange_weak(old, bytes);) {
    }
  }

  int64_t weight_bytes() const { return std::max<int64_t>(made_bytes, constant_bytes); }

  std::atomic<int64_t> made_bytes = 0;  // Weights in memory that were first made for this program.
  std::atomic<int64_t> constant_bytes = 0;  // Its constants, whoever loaded them first.
  std::atomic<int64_t> run_bytes = 0;       // The most that one run has taken besides.
  std::atomic<int64_t> runs = 0;
  std::atomic<int64_t> busy_ns = 0;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_PROGRAM_PROGRAM_USAGE_H_
