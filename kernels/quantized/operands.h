// Brings the operands of a quantized product into the form that the vector kernels read. The two
// CPU strategies call these while planning. What follows from constants is made once and shared;
// the rest is made in each run, in scratch.
//
// Weights are packed as i8, so those of u8 lose 128, as does their zero point.
#ifndef TENSORD_KERNELS_QUANTIZED_OPERANDS_H_
#define TENSORD_KERNELS_QUANTIZED_OPERANDS_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "kernels/conv/builder.h"
#include "kernels/quantized/micro.h"
#include "kernels/quantized/product.h"

namespace tensord::quantized {

using gemm::Place;
using gemm::PlanBuilder;

// What is added to a level of type `from` to make it one of i8, u8 or i16.
constexpr int64_t OffsetBetween(DType from, DType to) {
  return to == DType::kI16 || from == to ? 0 : to == DType::kU8 ? 128 : -128;
}

// Bytes that `tasks` independent calls of `fill` write, each of which reads about `task_bytes`.
struct Derivation {
  std::string key;             // All that they depend on, besides `sources`.
  std::vector<Input> sources;  // The inputs that `fill` reads, if they are given.
  int64_t bytes;
  int64_t tasks;
  int64_t task_bytes;
  std::function<void(const CpuOperands&, int64_t task, std::byte* to)> fill;
  bool reads_scratch = false;
};
Place Derive(PlanBuilder& builder, const Derivation& derivation);

// The zero points of the weights as i8, if they are constants; or else none.
std::vector<int64_t> KnownWeightsZeros(const OpContext& context, const Product& product);

// Returns x with adjacent channels of type `dtype`, and kSlackBytes to read past them. With `join`,
// it has margins, as JoinTaps in kernels/conv/patches.h says. The strides of `product` are changed
// to describe it.
Place ReadInput(PlanBuilder& builder, Product& product, DType dtype, bool join);
// Returns y with adjacent channels, and with `flat` a PixelStride too.
Place WriteOutput(PlanBuilder& builder, Product& product, bool flat);

// Of the packed weights of one output channel.
struct Totals {
  void Add(int32_t weight) {
    sum += weight;
    magnitude += weight < 0 ? -weight : weight;
  }

  int32_t sum = 0;
  int32_t magnitude = 0;
};

// The Channels of `sets` sets of weights, each of `columns` output channels that are padded to
// `pitch`, a multiple of kBlock. A set is a group of a convolution, or a matrix.
class ChannelTable {
 public:
  struct Layout {
    int64_t sets;
    int64_t columns;
    int64_t pitch;
    int64_t totals;   // Where the Totals of the sets start in `packed`, with the same padding.
    DType x;          // The type in which the kernel takes x.
    bool is_centred;  // Whether the packed weights are less their zero point already.
  };

  ChannelTable(PlanBuilder& builder, const Product& product, const Place& packed,
               const Layout& layout);

  Channels Of(const CpuOperands& operands, int64_t set) const;

 private:
  int64_t count_;  // With the padding.
  int64_t pitch_;
  Place place_;
};

}  // namespace tensord::quantized

#endif  // TENSORD_KERNELS_QUANTIZED_OPERANDS_H_
