#include "server/scheduler/cost_model.h"

#include <algorithm>
#include <sstream>

#include "absl/strings/str_format.h"

namespace tensord {
namespace {

constexpr int64_t kCapacity = 4096;
constexpr std::string_view kHeader = "tensord-costs-1";
constexpr int kSettled = 100;  // The count of samples stops here.
constexpr double kLongest = 1e14;
constexpr double kLongestPenalty = 1e9;

// First guesses, in nanoseconds: a slow core, and a GPU that is somewhat faster once it is going.
constexpr double kCpuPerStage = 500;
constexpr double kCpuPerByte = 0.25;
constexpr double kGpuPerRun = 50'000;
constexpr double kGpuPerStage = 5'000;
constexpr double kGpuPerByte = 0.1;
// The time of smaller work is mostly fixed cost, and says little of the cost for each byte.
constexpr int64_t kLeastBytesForRate = int64_t{256} << 10;

// Work of so many stages is a network, whose small layers cannot each fill a GPU.
constexpr size_t kManyStages = 8;

// What a further member of a batch may cost, if a lone run costs `lone`.
double GuessExtra(const Workload& work, double lone) {
  const double fixed = work.stage_windows.size() >= kManyStages ? lone / 4 : 0;
  return std::max(lone - std::max(kGpuPerRun, fixed), lone / 32);
}

}  // namespace

void CostModel::Estimate::Learn(double sample, bool fresh) {
  // First runs pay for page faults and allocations, so the least of them is the truth.
  if (samples < 2) {
    value = samples == 0 ? sample : std::min(value, sample);
  } else if (fresh) {
    value = std::min(sample, 2 * value + 1000);
  } else {
    value += (std::min(sample, 2 * value + 1000) - value) * (sample < value ? 0.25 : 0.125);
  }
  samples = std::min(samples + 1, kSettled);
}

CostModel::CostModel() : costs_(kCapacity) {}

CostModel::Costs& CostModel::Of(const Workload& work) {
  if (Costs* known = costs_.Find(work.key)) return *known;
  const Costs* family = costs_.Find(work.family);
  const double cpu_rate =
      family != nullptr && family->cpu.samples > 0 ? family->cpu.value : kCpuPerByte;
  const double gpu_rate =
      family != nullptr && family->gpu.samples > 0 ? family->gpu.value : kGpuPerByte;
  const auto bytes = static_cast<double>(work.bytes);
  const auto stages = static_cast<double>(work.stage_windows.size());
  return costs_.Insert(
      work.key, {.cpu = {std::min(stages * kCpuPerStage + bytes * cpu_rate, kLongest)},
                 .gpu = {std::min(kGpuPerRun + stages * kGpuPerStage + bytes * gpu_rate, kLongest)},
                 .gpu_extra = {std::min(1000 + bytes * gpu_rate, kLongest)}});
}

void CostModel::LearnRate(const Workload& work, Estimate Costs::*device, double nanoseconds) {
  if (work.bytes < kLeastBytesForRate) return;
  Estimate& rate = costs_.Insert(work.family, {}).*device;
  const double sample = nanoseconds / static_cast<double>(work.bytes);
  rate = {rate.samples == 0 ? sample : (rate.value + sample) / 2, 1};
}

void CostModel::LearnCpu(const Workload& work, Duration spent, bool fresh) {
  Estimate& cpu = Of(work).cpu;
  cpu.Learn(static_cast<double>(spent.count()), fresh);
  LearnRate(work, &Costs::cpu, cpu.value);
}

void CostModel::LearnGpu(const Workload& work, Duration spent, int members, bool fresh) {
  Costs& costs = Of(work);
  const auto sample = static_cast<double>(spent.count());
  if (members == 1) {
    costs.gpu.Learn(sample, fresh);
    const double guess = GuessExtra(work, costs.gpu.value);
    if (costs.gpu_extra.samples == 0) costs.gpu_extra.value = guess;
    // An estimate that is too high stops the batches that would correct it, so it fades.
    costs.gpu_extra.value -= std::max(costs.gpu_extra.value - guess, 0.0) / 32;
  } else {
    // A batch's time does not say whether the cost of a lone run or that of a further member has
    // changed, so both are adjusted.
    const double expected = costs.gpu.value + costs.gpu_extra.value * (members - 1);
    const double lone = costs.gpu.value * sample / std::max(expected, 1.0);
    costs.gpu_extra.Learn(std::max(sample - costs.gpu.value, sample / 32) / (members - 1), fresh);
    costs.gpu.Learn(lone, false);
  }
  costs.gpu_extra.value = std::min(costs.gpu_extra.value, costs.gpu.value);
  LearnRate(work, &Costs::gpu, std::max(costs.gpu.value - kGpuPerRun, costs.gpu.value / 2));
}

void CostModel::PenalizeGpu(const Workload& work) {
  Costs& costs = Of(work);
  costs.gpu.value = std::max(costs.gpu.value, std::min(2 * costs.gpu.value, kLongestPenalty));
  costs.gpu_extra.value = costs.gpu.value;
}

std::string CostModel::Serialize() const {
  std::string text = absl::StrFormat("%s\n", kHeader);
  for (const auto& entry : costs_.entries()) {
    absl::StrAppendFormat(&text, "%d", entry.key);
    for (const Estimate& estimate : {entry.value.cpu, entry.value.gpu, entry.value.gpu_extra}) {
      absl::StrAppendFormat(&text, " %.6g %d", estimate.value, estimate.samples);
    }
    text += "\n";
  }
  return text;
}

void CostModel::Parse(std::string_view text) {
  std::istringstream lines{std::string(text)};
  std::string line;
  if (!std::getline(lines, line) || line != kHeader) return;
  while (std::getline(lines, line)) {
    std::istringstream fields(line);
    uint64_t key = 0;
    Costs costs;
    bool sound = static_cast<bool>(fields >> key);
    for (Estimate* estimate : {&costs.cpu, &costs.gpu, &costs.gpu_extra}) {
      sound = sound && fields >> estimate->value >> estimate->samples && estimate->value >= 0 &&
              estimate->value <= kLongest && estimate->samples >= 0 &&
              estimate->samples <= kSettled;
    }
    if (sound) costs_.Insert(key, costs);
  }
}

}  // namespace tensord
