// The files that the daemon reads: costs, binaries, tuning, the crash record and the config.
#include <sys/mman.h>
#include <unistd.h>

#include "backends/opencl/kernel_cache.h"
#include "core/files.h"
#include "fuzz.h"
#include "server/config_file.h"
#include "server/crash_record.h"
#include "server/executors/gpu_worker.h"
#include "server/scheduler/cost_model.h"

namespace tensord::fuzz {
namespace {

std::string Damaged(Draw& draw, std::string text) {
  do {
    const size_t at = draw.Below(2) == 0 ? draw.Any<uint8_t>() : draw.Any<uint32_t>();
    const size_t removed = draw.Below(8) == 7 ? text.size() : draw.Below(20);
    const std::string added = draw.Below(2) == 0
                                  ? draw.Bytes(draw.Below(12))
                                  : draw.Pick<std::string>({"nan", "inf", "-1", "1e308", " ", "\n",
                                                            std::to_string(draw.Number())});
    text.replace(at % (text.size() + 1), removed, added);
  } while (draw.Below(2) == 1);
  return text;
}

void FuzzCosts(Draw& draw) {
  const Workload work = {.key = 1, .family = 2, .bytes = 1000};
  CostModel written;
  written.LearnCpu(work, std::chrono::microseconds(20), false);
  written.LearnGpu(work, std::chrono::microseconds(90), 2, false);
  CostModel model;
  model.Parse(Damaged(draw, written.Serialize()));
  for (const uint64_t key : {1, 3}) {
    const CostModel::Costs costs =
        model.Of({.key = key, .family = 2, .bytes = int64_t{1} << draw.Below(51)});
    // The policy adds up thousands of them, in nanoseconds.
    for (const CostModel::Estimate& estimate : {costs.cpu, costs.gpu, costs.gpu_extra})
      Require(estimate.value >= 0 && estimate.value < 0x1p47, "a cost is out of range");
  }
  model.LearnCpu(work, std::chrono::microseconds(20), false);
}

void FuzzBinary(Draw& draw) {
  const std::string sound = KernelCache::Seal("key", "a driver's binary");
  const std::string file = Damaged(draw, sound);
  Require(KernelCache::Unseal("key", file).ok() == (file == sound),
          "a damaged binary would reach the driver");
}

void FuzzTuning(Draw& draw) {
  const int64_t size =
      GpuWorker::ParseTuning(Damaged(draw, "tensord-group-size-1 64\n"), 256).value_or(1);
  Require(size >= 1 && size <= 256 && (size & (size - 1)) == 0, "the group size cannot be used");
}

void FuzzCrashRecord(Draw& draw) {
  const UniqueFd file(memfd_create("fuzz", MFD_CLOEXEC));
  const std::string record = Damaged(draw, std::string("CRH1\x0b\0\0\0\1\0\0\0", 12));
  Require(write(file.get(), record.data(), record.size()) >= 0, "cannot write");
  Require(ReadCrashRecord(file.get()).count >= 0, "the count is negative");
}

void FuzzConfig(Draw& draw) {
  const auto entries = ParseConfig(Damaged(draw, "# A\r\nthreads = 2 # b\nsocket = \"/a#b\"\n"));
  Require(entries.ok() || entries.status().message().starts_with("line "),
          "an error names no line");
}

}  // namespace

void FuzzCacheFiles(Draw& draw) {
  draw.Pick({FuzzCosts, FuzzBinary, FuzzTuning, FuzzCrashRecord, FuzzConfig})(draw);
}

}  // namespace tensord::fuzz
