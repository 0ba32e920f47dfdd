// Takes the work that XNNPACK hands to pthreadpool, so that no second pool of threads exists.
//
// XNNPACK imports pthreadpool's functions dynamically. recorded_job.cc defines those that its
// convolutions call, and the program's own definitions come first.
#ifndef TENSORD_KERNELS_CONV_RECORDED_JOB_H_
#define TENSORD_KERNELS_CONV_RECORDED_JOB_H_

#include <cstdint>
#include <functional>
#include <optional>

#include "kernels/conv/blocking.h"

namespace tensord::gemm {

// Independent tasks over [matrices, rows, columns].
struct RecordedJob {
  void* context = nullptr;
  int64_t matrices = 1;
  int64_t rows = 0;
  int64_t columns = 0;  // 0 if the job has no such axis.
  int64_t tile_rows = 1;
  // Runs a box of them with a copy of the context. It must start at a multiple of `tile_rows`, and
  // at a whole panel.
  std::function<void(void* context, int64_t matrix, Range rows, Range columns)> run = {};
};

// The job that `submit` hands over on this thread, none of which is run.
std::optional<RecordedJob> RecordJob(const std::function<void()>& submit);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_RECORDED_JOB_H_
