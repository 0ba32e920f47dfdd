#include "kernels/conv/recorded_job.h"

#if TENSORD_XNNPACK

#include <cpuinfo.h>
#include <pthreadpool.h>

#include <algorithm>
#include <utility>

namespace tensord::gemm {
namespace {

thread_local std::optional<RecordedJob> recorded;

// On big.LITTLE, XNNPACK has a kernel for each kind of core. This picks the calling thread's.
struct CoreKinds {
  uint32_t Current() const {
    if (last == 0) return 0;
    const uint32_t kind = cpuinfo_get_current_uarch_index_with_default(fallback);
    return kind <= last ? kind : fallback;
  }

  uint32_t fallback = 0;
  uint32_t last = 0;
};

// `task` takes the context, the kind of core, the matrix, and a tile's corner and size.
template <typename Task>
void Keep(void* context, CoreKinds kinds, size_t matrices, size_t rows, size_t columns,
          size_t tile_rows, Task task) {
  const auto step = static_cast<int64_t>(tile_rows);
  recorded = {context,
              static_cast<int64_t>(matrices),
              static_cast<int64_t>(rows),
              static_cast<int64_t>(columns),
              step,
              [kinds, step, task](void* copy, int64_t matrix, Range down, Range across) {
                const uint32_t kind = kinds.Current();
                const int64_t end = down.begin + down.count;
                for (int64_t row = down.begin; row < end; row += step)
                  task(copy, kind, matrix, row, across.begin, std::min(step, end - row),
                       across.count);
              }};
}

}  // namespace

std::optional<RecordedJob> RecordJob(const std::function<void()>& submit) {
  submit();
  return std::exchange(recorded, std::nullopt);
}

// NOLINTBEGIN(readability-identifier-naming): pthreadpool chose these names.
extern "C" {

void pthreadpool_parallelize_2d(pthreadpool_t /*threadpool*/, pthreadpool_task_2d_t function,
                                void* context, size_t range_i, size_t range_j, uint32_t /*flags*/) {
  Keep(context, {}, range_i, range_j, 0, 1,
       [function](void* copy, uint32_t, size_t i, size_t j, auto...) { function(copy, i, j); });
}

void pthreadpool_parallelize_2d_tile_2d(pthreadpool_t /*threadpool*/,
                                        pthreadpool_task_2d_tile_2d_t function, void* context,
                                        size_t range_i, size_t range_j, size_t tile_i,
                                        size_t /*tile_j*/, uint32_t /*flags*/) {
  Keep(context, {}, 1, range_i, range_j, tile_i,
       [function](void* copy, uint32_t, size_t, auto... tile) { function(copy, tile...); });
}

void pthreadpool_parallelize_3d_tile_2d(pthreadpool_t /*threadpool*/,
                                        pthreadpool_task_3d_tile_2d_t function, void* context,
                                        size_t range_i, size_t range_j, size_t range_k,
                                        size_t tile_j, size_t /*tile_k*/, uint32_t /*flags*/) {
  Keep(context, {}, range_i, range_j, range_k, tile_j,
       [function](void* copy, uint32_t, auto... tile) { function(copy, tile...); });
}

void pthreadpool_parallelize_4d_tile_2d(pthreadpool_t /*threadpool*/,
                                        pthreadpool_task_4d_tile_2d_t function, void* context,
                                        size_t range_i, size_t range_j, size_t range_k,
                                        size_t range_l, size_t tile_k, size_t /*tile_l*/,
                                        uint32_t /*flags*/) {
  Keep(context, {}, range_i * range_j, range_k, range_l, tile_k,
       [function, range_j](void* copy, uint32_t, size_t matrix, auto... tile) {
         function(copy, matrix / range_j, matrix % range_j, tile...);
       });
}

void pthreadpool_parallelize_2d_tile_2d_with_uarch(pthreadpool_t /*threadpool*/,
                                                   pthreadpool_task_2d_tile_2d_with_id_t function,
                                                   void* context, uint32_t default_uarch_index,
                                                   uint32_t max_uarch_index, size_t range_i,
                                                   size_t range_j, size_t tile_i, size_t /*tile_j*/,
                                                   uint32_t /*flags*/) {
  Keep(context, {default_uarch_index, max_uarch_index}, 1, range_i, range_j, tile_i,
       [function](void* copy, uint32_t kind, size_t, auto... tile) {
         function(copy, kind, tile...);
       });
}

void pthreadpool_parallelize_3d_tile_2d_with_uarch(pthreadpool_t /*threadpool*/,
                                                   pthreadpool_task_3d_tile_2d_with_id_t function,
                                                   void* context, uint32_t default_uarch_index,
                                                   uint32_t max_uarch_index, size_t range_i,
                                                   size_t range_j, size_t range_k, size_t tile_j,
                                                   size_t /*tile_k*/, uint32_t /*flags*/) {
  Keep(context, {default_uarch_index, max_uarch_index}, range_i, range_j, range_k, tile_j,
       function);
}

void pthreadpool_parallelize_4d_tile_2d_with_uarch(
    pthreadpool_t /*threadpool*/, pthreadpool_task_4d_tile_2d_with_id_t function, void* context,
    uint32_t default_uarch_index, uint32_t max_uarch_index, size_t range_i, size_t range_j,
    size_t range_k, size_t range_l, size_t tile_k, size_t /*tile_l*/, uint32_t /*flags*/) {
  Keep(context, {default_uarch_index, max_uarch_index}, range_i * range_j, range_k, range_l, tile_k,
       [function, range_j](void* copy, uint32_t kind, size_t matrix, auto... tile) {
         function(copy, kind, matrix / range_j, matrix % range_j, tile...);
       });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace tensord::gemm

#endif
