// Captures the work that XNNPACK hands to pthreadpool instead of running it, so that the daemon
// needs no second pool of threads. xnnpack.cc records a job on the thread that plans the program,
// and the CPU workers run parts of it.
//
// XNNPACK imports pthreadpool's functions dynamically. recorded_job.cc defines those that its
// convolutions call, and the dynamic linker prefers the executable's definitions to the library's.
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
  // Runs the tasks of a range of rows and columns, given a copy of the context. The rows must start
  // at a multiple of `tile_rows`, and the columns at a multiple of kPanel.
  std::function<void(void* context, int64_t matrix, Range rows, Range columns)> run = {};
};

// Calls `submit`, and returns the job that it gave to pthreadpool on this thread. None of the job
// has run.
std::optional<RecordedJob> RecordJob(const std::function<void()>& submit);

}  // namespace tensord::gemm

#endif  // TENSORD_KERNELS_CONV_RECORDED_JOB_H_
