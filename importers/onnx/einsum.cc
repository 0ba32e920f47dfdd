// Converts Einsum to transposes, sums and matmuls.
#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/text.h"
#include "importers/common/compose.h"
#include "importers/onnx/converters.h"

namespace tensord::importer {
namespace {

// A tensor, with a letter for each axis.
struct Term {
  Value value;
  std::string letters;
};

// The `letters` that are in `others` or, if `among` is false, those that are not.
std::string Filter(std::string letters, const std::string& others, bool among = true) {
  std::erase_if(letters, [&](char c) { return (others.find(c) != std::string::npos) != among; });
  return letters;
}

// The "letter" of the one axis into which those of an ellipsis are flattened.
constexpr char kEllipsis = '@';

bool AreLetters(const std::string& letters) {
  const auto is_letter = [](char c) { return absl::ascii_isalpha(c) || c == kEllipsis; };
  return letters.size() <= kMaxRank && std::ranges::all_of(letters, is_letter) &&
         std::ranges::count(letters, kEllipsis) <= 1;
}

bool AreDistinct(std::string letters) {
  std::ranges::sort(letters);
  return std::ranges::adjacent_find(letters) == letters.end();
}

// The extents of a term that has an ellipsis: those before it, its own and those after it.
std::array<Value, 3> SplitShape(Builder& b, const Term& term) {
  const auto before = static_cast<int64_t>(term.letters.find(kEllipsis));
  const int64_t after = std::ssize(term.letters) - 1 - before;
  const int64_t end = after == 0 ? INT64_MAX : -after;
  return {ShapeOf(b, term.value, 0, before), ShapeOf(b, term.value, before, end),
          ShapeOf(b, term.value, end)};
}

// Broadcasts the terms' ellipses together, and makes one axis of each. Returns their extents.
Value FlattenEllipses(Builder& b, std::vector<Term>& terms) {
  const auto has_one = [](const Term& term) {
    return term.letters.find(kEllipsis) != std::string::npos;
  };
  Value common = b.List({});
  for (const Term& term : terms) {
    if (has_one(term))
      common = ShapeOf(
          b, Expand(b, Expand(b, b.Scalar(0, DType::kBool), common), SplitShape(b, term)[1]));
  }
  for (Term& term : terms) {
    if (!has_one(term)) continue;
    const auto [before, own, after] = SplitShape(b, term);
    const Value ones =
        Expand(b, b.List({1}), b.Op("subtract", {ShapeOf(b, common), ShapeOf(b, own)}));
    const Value whole = Expand(b, Reshape(b, term.value, Join(b, {before, ones, own, after})),
                               Join(b, {before, common, after}));
    term.value = Reshape(b, whole, Join(b, {before, Product(b, common), after}));
  }
  return common;
}

// Leaves one axis for each letter, with the elements at which its axes have the same index.
void TakeDiagonals(Builder& b, Term& term) {
  while (!AreDistinct(term.letters)) {
    size_t first = 0;
    while (term.letters.rfind(term.letters[first]) == first) ++first;
    const size_t second = term.letters.rfind(term.letters[first]);
    Ints axes;
    std::string letters;
    for (size_t i = 0; i < term.letters.size(); ++i) {
      if (i == first || i == second) continue;
      axes.push_back(static_cast<int64_t>(i));
      letters += term.letters[i];
    }
    axes.insert(axes.end(), {static_cast<int64_t>(first), static_cast<int64_t>(second)});
    const Value square = Transpose(b, term.value, axes);
    const Value side = Extent(b, square, -1);
    const Value flat =
        Reshape(b, square, Join(b, {ShapeOf(b, square, 0, -2), b.Op("multiply", {side, side})}));
    term = {
        b.Op("slice", {flat}, {{"starts", Ints{0}}, {"ends", Ints{INT64_MAX}}, {"axes", Ints{-1}}},
             {{"steps", b.With("add", side, 1)}}),
        letters + term.letters[first]};
  }
}

Ints Positions(const std::string& letters, const std::string& within) {
  Ints positions;
  for (const char c : letters) positions.push_back(static_cast<int64_t>(within.find(c)));
  return positions;
}

// Sums over the axes that `wanted` lacks, and puts the rest in its order.
Value Arrange(Builder& b, const Term& term, const std::string& wanted) {
  Value x = term.value;
  const std::string kept = Filter(term.letters, wanted);
  if (kept != term.letters)
    x = b.Op("sum", {x}, {{"axis", Positions(Filter(term.letters, wanted, false), term.letters)}});
  return kept == wanted ? x : b.Op("transpose", {x}, {{"axes", Positions(wanted, kept)}});
}

// Contracts two operands by one matmul, keeping only the axes that are `needed` later.
Term Contract(Builder& b, const Term& left, const Term& right, const std::string& needed) {
  const std::string shared = Filter(left.letters, right.letters);
  const std::string batch = Filter(shared, needed);
  const std::string inner = Filter(shared, needed, false);
  const std::string rows = Filter(Filter(left.letters, shared, false), needed);
  const std::string columns = Filter(Filter(right.letters, shared, false), needed);
  const Value x = Arrange(b, left, batch + rows + inner);
  const Value y = Arrange(b, right, batch + inner + columns);

  if (rows.size() == 1 && inner.size() == 1 && columns.size() == 1)
    return {b.Op("matmul", {x, y}), batch + rows + columns};

  const int64_t start = std::ssize(batch);
  const auto as_matrices = [&](Value value, int64_t split) {
    return Reshape(
        b, value,
        Join(b, {ShapeOf(b, value, 0, start), Product(b, ShapeOf(b, value, start, split)),
                 Product(b, ShapeOf(b, value, split))}));
  };
  const int64_t rows_end = start + std::ssize(rows);
  const int64_t inner_end = start + std::ssize(inner);
  const Value product = b.Op("matmul", {as_matrices(x, rows_end), as_matrices(y, inner_end)});
  const Value shape = Join(
      b, {ShapeOf(b, product, 0, start), ShapeOf(b, x, start, rows_end), ShapeOf(b, y, inner_end)});
  return {Reshape(b, product, shape), batch + rows + columns};
}

// Replaces two of the operands by their contraction. It takes the first pair whose result has the
// fewest axes, since in the written order "i,j,j->i" would make a matrix from vectors.
void ContractBestPair(Builder& b, std::vector<Term>& terms, const std::string& output) {
  struct Pair {
    size_t left;
    size_t right;
    std::string kept;
  };
  std::vector<Pair> pairs;
  for (size_t left = 0; left < terms.size(); ++left) {
    for (size_t right = left + 1; right < terms.size(); ++right) {
      std::string needed = output;
      for (size_t other = 0; other < terms.size(); ++other) {
        if (other != left && other != right) needed += terms[other].letters;
      }
      const std::string& first = terms[left].letters;
      pairs.push_back(
          {left, right, Filter(first + Filter(terms[right].letters, first, false), needed)});
    }
  }
  const Pair best = std::ranges::min(pairs, {}, [](const Pair& pair) { return pair.kept.size(); });
  terms[best.left] = Contract(b, terms[best.left], terms[best.right], best.kept);
  terms.erase(terms.begin() + static_cast<std::ptrdiff_t>(best.right));
}

// The output of an equation with no "->": any ellipsis, and the letters that appear once, in ASCII
// order.
std::string ImpliedOutput(const std::string& equation) {
  std::string letters(equation.find(kEllipsis) != std::string::npos ? 1 : 0, kEllipsis);
  for (char c = 'A'; c <= 'z'; ++c) {
    if (std::ranges::count(equation, c) == 1) letters += c;
  }
  return letters;
}

Values Einsum(Node& n, Builder& b, const char* /*op*/) {
  constexpr size_t kMaxInputs = 16;
  const Values inputs = n.AllInputs();
  const std::string given = n.String("equation", "");
  const std::string equation = absl::StrReplaceAll(given, {{" ", ""}, {"...", "@"}, {"@", "?"}});
  const size_t arrow = equation.find("->");
  const std::string left_side = equation.substr(0, arrow);
  const std::vector<std::string> terms = absl::StrSplit(left_side, ',');
  const std::string output =
      arrow == std::string::npos ? ImpliedOutput(equation) : equation.substr(arrow + 2);
  if (terms.size() != inputs.size()) return {n.Invalid("its equation needs a term for each input")};
  if (terms.size() > kMaxInputs || !std::ranges::all_of(terms, AreLetters) || !AreLetters(output) ||
      !AreDistinct(output)) {
    b.Refuse("with the equation " + Quoted(given));
    return {b.Unknown()};
  }
  if (Filter(output, left_side) != output) return {n.Invalid("its output has an unknown letter")};

  std::vector<Term> factors;
  for (size_t i = 0; i < terms.size(); ++i) factors.push_back({Widen(b, inputs[i]), terms[i]});
  const Value extents = FlattenEllipses(b, factors);
  for (Term& factor : factors) TakeDiagonals(b, factor);
  while (factors.size() > 1) ContractBestPair(b, factors, output);
  Value result = Arrange(b, factors[0], output);
  if (output.find(kEllipsis) != std::string::npos) {
    const auto [before, flat, after] = SplitShape(b, {result, output});
    result = Reshape(b, result, Join(b, {before, extents, after}));
  }
  return {b.Cast(result, inputs[0]->dtype)};
}

constexpr Converter kConverters[] = {{"Einsum", Einsum}};

}  // namespace

std::span<const Converter> EinsumConverters() { return kConverters; }

}  // namespace tensord::importer
