#include <algorithm>
#include <bit>

#include "absl/strings/str_format.h"
#include "core/arithmetic.h"
#include "core/errors.h"
#include "kernels/elementwise/loop_nest.h"
#include "kernels/elementwise/plans.h"

namespace tensord::formula {
namespace {

#define TENSORD_QUOTE(...) #__VA_ARGS__
#define TENSORD_EXPAND_AND_QUOTE(...) TENSORD_QUOTE(__VA_ARGS__)
constexpr std::string_view kCodes = "enum {" TENSORD_EXPAND_AND_QUOTE(TENSORD_FORMULA_CODES) "};\n";

constexpr std::string_view kFunctions =
#include "kernels/elementwise/functions.cl.inc"
    ;
constexpr std::string_view kWide =
#include "kernels/base/wide.cl.inc"
    ;
constexpr std::string_view kWideMath =
#include "kernels/elementwise/wide_math.cl.inc"
    ;
constexpr std::string_view kDoubles =
#include "kernels/elementwise/doubles.cl.inc"
    ;
constexpr std::string_view kInterpreter =
#include "kernels/elementwise/interpreter.cl.inc"
    ;

constexpr int64_t kValuesPerItem = 4;

// The time that a term takes, in terms of other types, when it is of f64 and so is emulated.
constexpr int64_t kDoubleCost = 64;
constexpr int64_t kSeriesCost = 4096;

// As in functions.cl and interpreter.cl.
static_assert(static_cast<int>(DType::kF32) == 1 && static_cast<int>(DType::kBool) == 13);
static_assert(kMaxInputs == 6 && kMaxTerms == 32 && kMaxRegisters == 8 && Nest::kMaxDims == 9);

struct Instruction {
  int32_t code;
  int32_t type;
  int32_t reads;
  int32_t to;
  std::array<int32_t, 3> from;
  int32_t operand;
  std::array<uint32_t, 2> reals;
  std::array<int64_t, 2> bounds;
};

struct Loop {
  int64_t extent;
  Nest::PerOperand strides;
  uint32_t magic;
  uint32_t shift;
};

struct Params {
  int64_t items;
  int64_t row;
  int32_t rank;
  int32_t length;
  Nest::PerOperand origin;
  std::array<int32_t, 8> sizes;
  std::array<Loop, Nest::kMaxDims> loops;
  std::array<Instruction, kMaxTerms> instructions;
};

void SetLoops(const Nest& nest, Params& params) {
  Window items;
  for (int d = nest.rank() - 1; d >= 0; --d)
    items.Append({CeilDiv(nest.dims[d].extent, d == 0 ? kValuesPerItem : 1)});
  const GpuWindow divisors(items);
  params.items = items.size();
  params.row = nest.dims[0].extent;
  params.rank = nest.rank();
  params.origin = nest.origin;
  std::ranges::copy(nest.sizes, params.sizes.begin());
  for (int d = 0; d < nest.rank(); ++d) {
    const GpuWindow::Dim& dim = divisors.dims[d];
    params.loops[d] = {dim.extent, nest.dims[d].strides, dim.magic, dim.shift};
  }
}

void SetInstructions(const Formula& formula, Params& params) {
  const std::vector<int> registers = AssignRegisters(formula);
  params.length = formula.last() + 1;
  for (int i = 0; i < params.length; ++i) {
    const Term& term = formula.terms[i];
    Instruction& instruction = params.instructions[i];
    instruction = {.code = static_cast<int32_t>(term.code),
                   .type = static_cast<int32_t>(term.dtype),
                   .reads = static_cast<int32_t>(LaneOf(formula.ArgumentType(term))),
                   .to = registers[i],
                   .operand = 1 + term.input,
                   .bounds = Settings(term).bounds};
    for (int j = 0; j < 3; ++j)
      instruction.from[j] = term.args[j] < 0 ? -1 : registers[term.args[j]];
    for (int j = 0; j < 2; ++j)
      instruction.reals[j] = std::bit_cast<uint32_t>(static_cast<float>(term.numbers[j]));
    if (term.dtype == DType::kF64)
      instruction.bounds = std::bit_cast<std::array<int64_t, 2>>(term.numbers);
  }
}

int64_t EmulationCost(const Formula& formula, const Term& term) {
  if (term.dtype != DType::kF64 && formula.ArgumentType(term) != DType::kF64) return 0;
  if (term.code == Code::kInput || term.code == Code::kSelect) return 0;
  return term.code >= Code::kExp || term.code == Code::kPower ? kSeriesCost : kDoubleCost;
}

// Each kind of program has only what its formulas may need, and so is built sooner.
GpuProgram ProgramFor(const Formula& formula) {
  bool wide = false;
  int64_t costliest = 0;
  for (const Term& term : formula.terms) {
    wide = wide || SizeOf(LaneOf(term.dtype)) == 8;
    costliest = std::max(costliest, EmulationCost(formula, term));
  }
  const std::string options = TypeOptions(wide ? DType::kU64 : DType::kU32);
  if (costliest == 0) return {options, {kCodes, kFunctions, kInterpreter}};
  return {options + (costliest == kSeriesCost ? " -DDOUBLES -DSERIES" : " -DDOUBLES"),
          {kCodes, kFunctions, kWide, kWideMath, kDoubles, kInterpreter}};
}

}  // namespace

StatusOr<GpuPlan> PlanGpu(std::string_view name, const Formula& formula, const Call& call,
                          const GpuLimits& limits) {
  int64_t emulation = 0;
  for (const Term& term : formula.terms) emulation += EmulationCost(formula, term);
  Params params = {};
  SetLoops(Nest(formula, call), params);
  SetInstructions(formula, params);

  // The output stands in for the inputs that are not there.
  std::vector<GpuOperand> operands(Nest::kMaxOperands, kOutputOperand);
  for (int i = 0; i < std::ssize(call.inputs); ++i) operands[1 + i] = {GpuOperand::Kind::kInput, i};
  const int64_t group = limits.tuned_group_size;
  const GpuLaunch launch = {
      .program = ProgramFor(formula),
      .kernel = "interpret",
      .operands = std::move(operands),
      .params = ParamBytes(params),
      .group_size = group,
      .groups = CeilDiv(params.items, group),
      .values_per_group = group * kValuesPerItem * (formula.last() + emulation)};
  return GpuPlan{.kernel = absl::StrFormat("opencl/%s_%s", name, DTypeName(call.inputs[0].dtype())),
                 .launches = {launch}};
}

}  // namespace tensord::formula
