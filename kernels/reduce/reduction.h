// Reduction describes a validated sum, mean, prod, sum_square, min, max, argmin or argmax as two
// loop nests: one over the outputs, and one over the terms (input values) of each. reduce.cc and
// arg.cc build it on the thread that plans the program, and the CPU and OpenCL planners start from
// it.
#ifndef TENSORD_KERNELS_REDUCE_REDUCTION_H_
#define TENSORD_KERNELS_REDUCE_REDUCTION_H_

#include <array>
#include <bitset>
#include <cstdint>
#include <string>

#include "core/status.h"
#include "core/tensor_info.h"
#include "core/window.h"
#include "kernels/reduce/last_step.h"

namespace tensord {

// How terms combine. A mean is a sum with a divisor.
enum class Reducer : uint8_t { kSum, kSumSquare, kProd, kMin, kMax, kArgMin, kArgMax };

const char* ReducerName(Reducer reducer);
constexpr bool IsArg(Reducer reducer) {
  return reducer == Reducer::kArgMin || reducer == Reducer::kArgMax;
}

using Axes = std::bitset<kMaxRank>;

// The axes that `axes` names, each once; all of them if it is null.
StatusOr<Axes> ParseAxes(const std::vector<int64_t>* axes, int rank);
Shape ReducedShape(const Shape& shape, Axes axes, bool keep_dims);
// How many terms each output has.
int64_t CountTerms(const Shape& shape, Axes axes);

struct Reduction {
  struct Options {
    Reducer reducer;
    Axes axes;
    bool mean = false;
    bool last_index = false;
  };
  // A complex tensor becomes a float one with twice the values.
  Reduction(const Options& options, const TensorInfo& input, const TensorInfo& output);

  // How many low bits of the total matter, or 0 if all of it does.
  int wrap_bits() const;
  // The bytes of an output element that has no terms.
  std::array<std::byte, 8> EmptyValue() const;
  // For example "sum_f32".
  std::string name() const;

  Reducer reducer;
  bool last_index;
  DType dtype;
  // Is subtracted from each term of a product or a sum of squares. The other reducers leave the
  // input's zero point to the last step.
  int64_t zero_point = 0;
  // One position for each output value: operand 0 is the input, operand 1 the output. In the
  // input's memory order.
  Window kept;
  // One position for each term: operand 0 is its offset from the kept position, and operand 1 its
  // index. For argmin and argmax it is in index order; for the rest, in memory order with index 0.
  Window terms;
  LastStep last;
};

}  // namespace tensord

#endif  // TENSORD_KERNELS_REDUCE_REDUCTION_H_
