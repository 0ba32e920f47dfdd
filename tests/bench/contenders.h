// What kernel_bench and neon_bench can time without a daemon: an operator's kernels alone, and
// plain reads or copies of as many bytes to compare them with. Each contender is a function that
// does the work once, called on the benchmark's main thread.
#ifndef TENSORD_TESTS_BENCH_CONTENDERS_H_
#define TENSORD_TESTS_BENCH_CONTENDERS_H_

#include <cstddef>
#include <functional>
#include <string>

#include "compiler/lowered_graph.h"
#include "core/host_tensor.h"

namespace tensord {

using Contender = std::function<void()>;

// One operator, with a copy of its input and room for its output in memfds, as a client has them.
struct BenchCase {
  BenchCase(const std::string& op, const Attributes& attributes, const TensorInfo& info,
            const void* memory);

  std::byte* input() const { return tensors[0].data(); }
  std::byte* output() const { return tensors[1].data(); }

  LoweredGraph lowered;
  std::vector<HostTensor> tensors;
  bool copies;  // Whether its plain pass is a copy, and not a read.
};

// The CPU kernel, on this thread.
Contender KernelAlone(const BenchCase& bench);
// A vector loop that reads, or copies, as many bytes as the input has, split among `threads` that
// sleep between passes.
Contender PlainPass(const BenchCase& bench, int threads);

// "resident": the OpenCL kernels, on data that is on the device; "device_copy": a copy of the input
// there; "write" and "pinned_write": the input's upload, direct or pipelined through pinned memory.
Contender OnGpu(const BenchCase& bench, const std::string& what);

}  // namespace tensord

#endif  // TENSORD_TESTS_BENCH_CONTENDERS_H_
