#include "server/base/lean_heap.h"

#include <malloc.h>

#include "core/mutex.h"

namespace tensord {
namespace {

// Setting either threshold stops glibc from adapting both, so these are the values that it would
// reach by itself with messages of 4 MB.
constexpr int kMapFrom = 4 << 20;
constexpr int kUsualSpare = 2 * kMapFrom;

void CountUsers(int change) {
  static Mutex& mutex = *new Mutex;
  static int users = 0;
  const MutexLock lock(mutex);
  users += change;
  mallopt(M_MMAP_THRESHOLD, kMapFrom);
  mallopt(M_TRIM_THRESHOLD, users > 0 ? 0 : kUsualSpare);
}

}  // namespace

LeanHeap::LeanHeap() { CountUsers(1); }

LeanHeap::~LeanHeap() {
  malloc_trim(0);
  CountUsers(-1);
}

}  // namespace tensord
