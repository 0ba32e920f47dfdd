// random: description, shape rule and CPU plan. Each number is a hash of the run's key and its own
// position, so the threads cannot change it.
#include <sys/random.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <numbers>

#include "core/element.h"
#include "core/errors.h"
#include "kernels/base/operator.h"

namespace tensord::ops::random {
namespace {

// SplitMix64's number at `position`.
uint64_t Hash(uint64_t key, uint64_t position) {
  uint64_t bits = key + (position + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

// From 0 up to 1, by the upper 24 bits.
float Fraction(uint32_t bits) { return static_cast<float>(bits >> 8) * 0x1p-24F; }

// By the Box-Muller transform.
float Normal(uint64_t bits) {
  const float radius = std::sqrt(-2 * std::log((static_cast<float>(bits >> 32) + 0.5F) * 0x1p-32F));
  return radius * std::cos(2 * std::numbers::pi_v<float> * Fraction(static_cast<uint32_t>(bits)));
}

Outputs Infer(const OpContext& context) {
  if (!context.inputs.empty() && context.inputs[0].num_values() != 1)
    return InvalidArgument("input stream is %s; it must have one element",
                           context.inputs[0].ToString());
  TD_ASSIGN_OR_RETURN(TensorInfo output,
                      TensorInfo::Dense(DType::kF32, context.Get<Ints>("shape")));
  if (output.is_dynamic()) return InvalidArgument("an extent is negative");
  return std::vector{std::move(output)};
}

CpuPlan PlanCpu(const OpContext& context, IsaSet /*isa*/) {
  const auto* given = context.Find<int64_t>("seed");
  const auto seed = given != nullptr ? std::optional<uint64_t>(*given) : std::nullopt;
  const int64_t stream = context.inputs.empty() ? -1 : context.inputs[0].offset();
  const auto choose = [seed, stream](const CpuOperands& operands, const Window&) {
    uint64_t key = seed.value_or(0);
    // It cannot fail for so few bytes.
    if (!seed && TEMP_FAILURE_RETRY(getrandom(&key, sizeof(key), 0)) != sizeof(key)) std::abort();
    StoreElement(Hash(key, stream < 0 ? 0 : LoadElement<uint64_t>(operands.inputs[0] + stream)),
                 operands.scratch);
  };
  Window values = Window::Over(context.outputs[0]);
  values.MakeDense(1, 1);
  const bool is_normal = context.Get<std::string>("distribution") == "normal";
  const auto draw = [is_normal](const CpuOperands& operands, const Window& tile) {
    const auto key = LoadElement<uint64_t>(operands.scratch);
    tile.ForEach(0, [&](const Window::Offsets& at) {
      const uint64_t bits = Hash(key, at[1]);
      StoreElement(is_normal ? Normal(bits) : Fraction(static_cast<uint32_t>(bits)),
                   operands.outputs[0] + at[0]);
    });
  };
  return {
      "scalar/random", {{Window(), 1, choose}, {values.Collapsed(), 4096, draw}}, sizeof(uint64_t)};
}

}  // namespace

std::vector<Operator> Operators() {
  using enum AttributeType;
  return {
      {.description =
           {.name = "random",
            .help = "Makes random f32 numbers, which are not fit for secrets. CPU only.",
            .inputs = {"stream"},
            .attributes =
                {{"shape", kInts, "The extents.", true},
                 Choice("distribution", "From 0 up to 1, or of mean 0 and deviation 1.",
                        {"uniform", "normal"}),
                 {"seed", kInt,
                  "Makes each run give the same numbers, for each value of the one in `stream`."}},
            .types = {DType::kI64},
            .optional_inputs = 1},
       .infer = Infer,
       .plan_cpu = PlanCpu,
       .is_random = true}};
}

}  // namespace tensord::ops::random
