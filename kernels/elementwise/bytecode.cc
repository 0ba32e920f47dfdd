#include "kernels/elementwise/bytecode.h"

#include <algorithm>

namespace tensord::expr {
namespace {

// The relative time for one value. Opcodes that can fall back on scalar code count as if they did.
int64_t CostOf(Opcode code, DType lane) {
  using enum Opcode;
  if (code == kMod || code == kFmod) return IsFloat(lane) ? 512 : 32;
  if (code == kPower) return lane == DType::kF32 ? 24 : 128;
  if (lane == DType::kF32) return code == kSin || code == kCos ? 16 : code >= kExp ? 6 : 1;
  return code >= kExp ? 128 : code >= kFloor || code == kDivide ? 32 : 2;
}

bool StaysInBytes(const Expr& expr) {
  return std::ranges::all_of(expr.nodes, [](const ExprNode& node) {
    return node.code == Opcode::kInput || ByteKernel(node.code, node.dtype) != nullptr;
  });
}

}  // namespace

Bytecode::Bytecode(const Expr& expr, int operands) : slots_(operands) {
  constexpr int kOutput = 0;
  const int spare = operands;
  const std::vector<int> registers = AssignRegisters(expr);
  const bool bytes = StaysInBytes(expr);
  std::vector<int> places;  // The slot that holds each node's value, in its lane's type.
  for (int i = 0; i <= expr.last(); ++i) {
    const ExprNode& node = expr.nodes[i];
    const DType lane = bytes ? node.dtype : LaneOf(node.dtype);
    const DType reads = LaneOf(expr.ArgumentType(node));
    const MicroKernel widen = bytes ? nullptr : WidenKernel(node.dtype);
    const int own = spare + 1 + registers[i];
    width_ = std::max(width_, SizeOf(lane));
    cost_ += bytes ? 1 : CostOf(node.code, reads);
    if (node.code == Opcode::kInput) {
      const int input = 1 + node.input;
      places.push_back(widen == nullptr ? input : Emit(widen, node, {input, input, input}, own));
      continue;
    }

    std::array<int, 3> from;
    for (int j = 0; j < 3; ++j) from[j] = places[node.args[node.args[j] < 0 ? 0 : j]];
    const bool last = i == expr.last();
    if (bytes) {
      places.push_back(Emit(ByteKernel(node.code, lane), node, from, last ? kOutput : own));
      continue;
    }
    // Other results are narrowed to their type and widened again, so that they round or wrap. Bools
    // never leave their range, and nor do floats that were saturated to an integer.
    const bool in_range = node.dtype == DType::kBool || (IsFloat(reads) && IsInteger(node.dtype));
    const MicroKernel narrow = last || !in_range ? NarrowKernel(node.dtype) : nullptr;
    const int to = last && narrow == nullptr ? kOutput : own;
    int place = from[0];
    if (node.code != Opcode::kCast) {
      place = Emit(reads == DType::kF32 ? RealKernel(node.code) : PlainKernel(node.code, reads),
                   node, from, to);
    } else if (reads != lane || narrow == nullptr) {
      place = Emit(CastKernel(reads, node.dtype), node, from, to);
    }
    if (narrow != nullptr) {
      Emit(narrow, node, {place, place, place}, last ? kOutput : spare);
      if (!last) Emit(widen, node, {spare, spare, spare}, own);
    }
    places.push_back(own);
  }
}

int Bytecode::Emit(MicroKernel kernel, const ExprNode& node, std::array<int, 3> from, int to) {
  calls_.push_back({kernel, from, to, Settings(node)});
  slots_ = std::max(slots_, to + 1);
  return to;
}

}  // namespace tensord::expr
