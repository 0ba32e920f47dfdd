#include "kernels/elementwise/expr.h"

#include <algorithm>
#include <cmath>

#include "kernels/elementwise/scalar.h"

namespace tensord::expr {

int Expr::Input(int input, DType dtype, int shift) {
  nodes.push_back({.code = Opcode::kInput, .dtype = dtype, .input = input, .shift = shift});
  return last();
}

int Expr::Add(Opcode code, std::array<int, 3> args, std::array<double, 2> numbers) {
  nodes.push_back({code, IsTest(code) ? DType::kBool : nodes[args[0]].dtype, args, numbers});
  return last();
}

int Expr::Cast(int node, DType dtype) {
  if (dtype == DType::kBool) return Add(Opcode::kIsNonZero, node);
  nodes.push_back({Opcode::kCast, dtype, {node, -1, -1}});
  return last();
}

Expr OfOne(Opcode code, DType dtype, std::array<double, 2> numbers) {
  Expr f;
  f.Add(code, {f.Input(0, dtype), -1, -1}, numbers);
  return f;
}

std::vector<int> AssignRegisters(const Expr& expr) {
  std::vector<int> last_use(expr.nodes.size());
  for (int i = 0; i <= expr.last(); ++i) {
    for (const int arg : expr.nodes[i].args) {
      if (arg >= 0) last_use[arg] = i;
    }
  }
  std::vector<int> registers;
  std::vector<int> busy_until;
  for (int i = 0; i <= expr.last(); ++i) {
    auto free = std::ranges::find_if(busy_until, [i](int until) { return until < i; });
    if (free == busy_until.end()) free = busy_until.emplace(free);
    *free = last_use[i];
    registers.push_back(static_cast<int>(free - busy_until.begin()));
  }
  return registers;
}

bool Fits(const Expr& expr) {
  return expr.last() < kMaxNodes &&
         std::ranges::max(expr.nodes, {}, &ExprNode::input).input < kMaxInputs &&
         std::ranges::max(AssignRegisters(expr)) < kMaxRegisters;
}

Settings::Settings(const ExprNode& node) : code(node.code), reals(node.numbers) {
  if (!IsInteger(node.dtype)) return;
  bounds = {LowestOf(node.dtype), static_cast<int64_t>(HighestOf(node.dtype))};
  if (code != Opcode::kClip) return;
  const auto saturate = [&](double bound) {
    return node.dtype == DType::kU64 ? static_cast<int64_t>(Convert<uint64_t>(bound, *this))
                                     : Convert<int64_t>(bound, *this);
  };
  bounds = {saturate(std::ceil(reals[0])), saturate(std::floor(reals[1]))};
}

}  // namespace tensord::expr
