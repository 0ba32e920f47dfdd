// The OpenCL plan for an expression: it encodes the nodes and the loops as the parameters of
// interpreter.cl.

#include <algorithm>
#include <bit>

#include "absl/strings/str_format.h"
#include "core/arithmetic.h"
#include "core/errors.h"
#include "kernels/elementwise/loop_nest.h"
#include "kernels/elementwise/plans.h"

namespace tensord::expr {
namespace {

#define TENSORD_QUOTE(...) #__VA_ARGS__
#define TENSORD_EXPAND_AND_QUOTE(...) TENSORD_QUOTE(__VA_ARGS__)
constexpr std::string_view kCodes = "enum {" TENSORD_EXPAND_AND_QUOTE(TENSORD_EXPR_OPCODES) "};\n";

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

// f64 is emulated. These are the times of an f64 node, plain or with a series, where a node of
// another type is 1.
constexpr int64_t kDoubleCost = 64;
constexpr int64_t kSeriesCost = 4096;

// As in functions.cl and interpreter.cl.
static_assert(static_cast<int>(DType::kF32) == 1 && static_cast<int>(DType::kBool) == 13);
static_assert(kMaxInputs == 6 && kMaxNodes == 32 && kMaxRegisters == 8 && LoopNest::kMaxDims == 9);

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
  LoopNest::PerOperand strides;
  uint32_t magic;
  uint32_t shift;
};

struct Params {
  int64_t items;
  int64_t row;
  int32_t rank;
  int32_t length;
  LoopNest::PerOperand origin;
  std::array<int32_t, 8> sizes;
  std::array<Loop, LoopNest::kMaxDims> loops;
  std::array<Instruction, kMaxNodes> instructions;
};

void SetLoops(const LoopNest& nest, Params& params) {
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

void SetInstructions(const Expr& expr, Params& params) {
  const std::vector<int> registers = AssignRegisters(expr);
  params.length = expr.last() + 1;
  for (int i = 0; i < params.length; ++i) {
    const ExprNode& node = expr.nodes[i];
    Instruction& instruction = params.instructions[i];
    instruction = {.code = static_cast<int32_t>(node.code),
                   .type = static_cast<int32_t>(node.dtype),
                   .reads = static_cast<int32_t>(LaneOf(expr.ArgumentType(node))),
                   .to = registers[i],
                   .operand = 1 + node.input,
                   .bounds = Settings(node).bounds};
    for (int j = 0; j < 3; ++j)
      instruction.from[j] = node.args[j] < 0 ? -1 : registers[node.args[j]];
    for (int j = 0; j < 2; ++j)
      instruction.reals[j] = std::bit_cast<uint32_t>(static_cast<float>(node.numbers[j]));
    if (node.dtype == DType::kF64)
      instruction.bounds = std::bit_cast<std::array<int64_t, 2>>(node.numbers);
  }
}

int64_t EmulationCost(const Expr& expr, const ExprNode& node) {
  if (node.dtype != DType::kF64 && expr.ArgumentType(node) != DType::kF64) return 0;
  if (node.code == Opcode::kInput || node.code == Opcode::kSelect) return 0;
  return node.code >= Opcode::kExp || node.code == Opcode::kPower ? kSeriesCost : kDoubleCost;
}

// Each kind of program has only what its expressions may need, and so is built sooner.
GpuProgram ProgramFor(const Expr& expr) {
  bool wide = false;
  int64_t costliest = 0;
  for (const ExprNode& node : expr.nodes) {
    wide = wide || SizeOf(LaneOf(node.dtype)) == 8;
    costliest = std::max(costliest, EmulationCost(expr, node));
  }
  const std::string options = TypeOptions(wide ? DType::kU64 : DType::kU32);
  if (costliest == 0) return {options, {kCodes, kFunctions, kInterpreter}, /*needs_long=*/wide};
  return {options + (costliest == kSeriesCost ? " -DDOUBLES -DSERIES" : " -DDOUBLES"),
          {kCodes, kFunctions, kWide, kWideMath, kDoubles, kInterpreter}};
}

}  // namespace

StatusOr<GpuPlan> PlanGpu(std::string_view name, const Expr& expr, const OpContext& context,
                          const GpuLimits& limits) {
  int64_t emulation = 0;
  for (const ExprNode& node : expr.nodes) emulation += EmulationCost(expr, node);
  Params params = {};
  SetLoops(LoopNest(expr, context), params);
  SetInstructions(expr, params);

  // The kernel always takes kMaxInputs inputs, so the output stands in for those that are not
  // there.
  std::vector<GpuOperand> operands(LoopNest::kMaxOperands, kOutputOperand);
  for (int i = 0; i < std::ssize(context.inputs); ++i)
    operands[1 + i] = {GpuOperand::Kind::kInput, i};
  const int64_t group = limits.tuned_group_size;
  const GpuLaunch launch = {.program = ProgramFor(expr),
                            .kernel = "interpret",
                            .operands = std::move(operands),
                            .params = ParamBytes(params),
                            .group_size = group,
                            .groups = CeilDiv(params.items, group),
                            .values_per_group = group * kValuesPerItem * (expr.last() + emulation)};
  return GpuPlan{
      .kernel = absl::StrFormat("opencl/%s_%s", name, DTypeName(context.inputs[0].dtype())),
      .launches = {launch}};
}

}  // namespace tensord::expr
