#include <sys/mman.h>
#include <unistd.h>

#include <barrier>
#include <cstring>
#include <thread>

#include "backends/cpu/executable.h"
#include "contenders.h"
#include "core/errors.h"
#include "kernels/base/validation.h"
#include "kernels/registry/registry.h"

namespace tensord {
namespace {

#if defined(__x86_64__)
#define WIDE __attribute__((target("avx2")))
using Vector = uint64_t __attribute__((vector_size(32), aligned(1)));
#else
#define WIDE
using Vector = uint64_t __attribute__((vector_size(16), aligned(1)));
#endif

WIDE void Read(const std::byte* from, int64_t size) {
  Vector seen[4] = {};
  const auto* vectors = reinterpret_cast<const Vector*>(from);
  for (size_t i = 0; i + 4 <= size / sizeof(Vector); i += 4) {
    seen[0] |= vectors[i];
    seen[1] |= vectors[i + 1];
    seen[2] |= vectors[i + 2];
    seen[3] |= vectors[i + 3];
  }
  const Vector all = seen[0] | seen[1] | seen[2] | seen[3];
  asm volatile("" : : "m"(all));
}

class Team {
 public:
  Team(const BenchCase& bench, int threads) : bench_(bench), threads_(threads), gate_(threads) {
    for (int i = 1; i < threads; ++i) {
      helpers_.emplace_back([this, i] {
        for (gate_.arrive_and_wait(); !stopping_; gate_.arrive_and_wait()) DoPart(i);
      });
    }
  }
  ~Team() {
    stopping_ = true;
    gate_.arrive_and_wait();
  }

  void Loop() {
    gate_.arrive_and_wait();
    DoPart(0);
  }

 private:
  void DoPart(int index) {
    const int64_t size = bench_.lowered.values[0].dense_size() / threads_;
    if (bench_.copies) {
      std::memcpy(bench_.output() + index * size, bench_.input() + index * size, size);
    } else {
      Read(bench_.input() + index * size, size);
    }
    gate_.arrive_and_wait();
  }

  const BenchCase& bench_;
  const int threads_;
  std::barrier<> gate_;
  bool stopping_ = false;
  std::vector<std::jthread> helpers_;
};

}  // namespace

BenchCase::BenchCase(const std::string& op, const Attributes& attributes, const TensorInfo& info,
                     const void* memory)
    : copies(op == "floor" || op == "reorg") {
  const Operator* found = FindOperator(op).value();
  const Attributes resolved = ResolveAttributes(*found, attributes).value();
  const TensorInfo placed = info.PlacedAt(0).value();
  lowered = {{placed, InferOutputs(*found, resolved, {&placed, 1}).value()[0]},
             1,
             1,
             {{found, resolved, {0}, {1}}}};
  for (const TensorInfo& value : lowered.values) {
    const UniqueFd file(memfd_create("bench", MFD_CLOEXEC));
    if (ftruncate(file.get(), value.total_size()) != 0)
      SystemError("cannot make a memfd").OrThrow();
    tensors.push_back({std::make_shared<const Mapping>(
        Mapping::Shared(file.get(), value.total_size(), true).value())});
  }
  std::memcpy(input(), static_cast<const std::byte*>(memory) + info.extent().begin,
              placed.total_size());
}

Contender KernelAlone(const BenchCase& bench) {
  const auto plan = std::make_shared<const CpuExecutable>(bench.lowered, IsaSet::Detect());
  const auto work = std::make_shared<const Mapping>(Mapping::Anonymous(plan->work_bytes()).value());
  return [=, tensors = bench.tensors] {
    for (int stage = 0; stage < plan->num_stages(); ++stage) {
      for (int64_t window = 0; window < plan->num_windows(stage); ++window)
        plan->RunWindow(stage, window, tensors, work->data());
    }
  };
}

Contender PlainPass(const BenchCase& bench, int threads) {
  return [team = std::make_shared<Team>(bench, threads)] { team->Loop(); };
}

}  // namespace tensord
