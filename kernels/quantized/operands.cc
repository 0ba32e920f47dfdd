#include "kernels/quantized/operands.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/arithmetic.h"
#include "core/element.h"
#include "core/signature.h"
#include "kernels/base/move.h"
#include "kernels/base/preemption.h"
#include "kernels/conv/images.h"
#include "kernels/conv/patches.h"

namespace tensord::quantized {
namespace {

// The memory of the inputs that are constants.
class KnownInputs {
 public:
  explicit KnownInputs(const OpContext& context) {
    for (size_t i = 0; i < context.inputs.size(); ++i) {
      if (const Constant* constant = context.constant(i))
        memory_[i] = const_cast<std::byte*>(constant->data());
    }
  }

  CpuOperands operands() const { return {memory_, {}}; }

 private:
  std::array<std::byte*, kTable + 1> memory_ = {};
};

// Copies runs of pixels of x, and writes the margins beside the first and the last of a line.
struct InputCopy {
  enum Operand : uint8_t { kFrom, kTo, kColumn };

  void operator()(const CpuOperands& operands, const Window& tile) const {
    const Window::Dim pixels = tile.inner();
    const int64_t channels = product.conv.in_channels();
    const int64_t count = pixels.extent * channels;
    const int64_t size = SizeOf(dtype);
    Window run;
    run.Append({pixels.extent, {pixels.strides[kFrom], channels}});
    run.Append({channels, {product.conv.x.c, 1}});
    run = run.Collapsed();
    const bool is_dense = run.rank() <= 1 && run.inner().strides[0] == 1;
    const int64_t zero = product.XZero(operands) + OffsetBetween(product.x, dtype);
    const auto pad = [&](std::byte* to) {
      if (size == 1) return void(std::memset(to, static_cast<int>(zero), margin * channels));
      for (int64_t i = 0; i < margin * channels; ++i)
        StoreElement(static_cast<int16_t>(zero), to + i * size);
    };
    tile.ForEach(1, [&](const Window::Offsets& at) {
      const std::byte* from = operands.inputs[kX] + at[kFrom];
      std::byte* to = copy.At(operands, at[kTo]);
      std::byte* last_bytes = to + count * (size - 1);
      if (!is_dense) MoveSimd(run, 1, from, last_bytes);
      Recode(product.x, is_dense ? from : last_bytes, count, dtype, to);
      if (margin == 0) return;
      if (at[kColumn] == 0) pad(to - margin * channels * size);
      if (at[kColumn] + pixels.extent == product.conv.width.in) pad(to + count * size);
    });
  }

  Product product;
  DType dtype;
  int64_t margin;
  Place copy;
};

// Writes one block of a ChannelTable of `count` channels.
void FillBlock(const Product& product, const ChannelTable::Layout& layout,
               const CpuOperands& operands, const std::byte* totals, int64_t block, std::byte* to) {
  const int64_t first = block * kBlock;
  const int64_t column = first % layout.pitch;
  const int64_t sets_in_matrix = product.conv.out_channels() / layout.columns;
  const int64_t channel = first / layout.pitch % sets_in_matrix * layout.columns + column;
  const int64_t terms = product.terms();
  const int64_t x_zero = product.XZero(operands);
  std::array<uint32_t, kBlock> biases = {};
  std::array<int32_t, kBlock> zeros = {};
  std::array<float, kBlock> scales = {};
  std::array<float, kBlock> rests = {};
  bool is_small = IsByte(product.result);
  for (int64_t i = 0; i < std::min(kBlock, layout.columns - column); ++i) {
    const auto total = LoadElement<Totals>(totals + (first + i) * sizeof(Totals));
    const int64_t zero = layout.is_centred ? 0
                                           : product.WeightsZero(operands, channel + i) +
                                                 OffsetBetween(product.weights, DType::kI8);
    const int64_t steps = total.sum - terms * zero;
    // No sum is further than `reach` from `middle`.
    const auto reach = static_cast<double>(128 * (total.magnitude + terms * std::abs(zero)));
    const auto middle =
        static_cast<double>(-(x_zero + OffsetBetween(product.x, DType::kI8)) * steps);
    // The offset goes into the sum, as far as it is a whole number of the sum's units.
    const double scale = scales[i] = product.Scale(operands, channel + i);
    const double offset = product.Offset(operands, channel + i);
    double units = std::nearbyint(offset / scale);
    if (!IsByte(product.result) || !(std::abs(middle) + reach + std::abs(units) < 0x1p30))
      units = 0;
    rests[i] = static_cast<float>(units != 0 ? offset - units * scale : offset);
    biases[i] = static_cast<uint32_t>(static_cast<int64_t>(units) -
                                      (x_zero + OffsetBetween(product.x, layout.x)) * steps);
    zeros[i] = static_cast<int32_t>(zero);
    const double bound = std::abs(middle + units) + reach;
    is_small = is_small && bound < kMostSmall && bound * std::abs(scale) < kMostBounded &&
               std::abs(rests[i]) < 0x1p-12F;
  }
  for (uint32_t& bias : biases) bias += is_small ? kMagicBits : 0;
  const int64_t array_bytes = layout.sets * layout.pitch * 4;
  StoreElement(biases, to + first * 4);
  StoreElement(zeros, to + array_bytes + first * 4);
  StoreElement(scales, to + 2 * array_bytes + first * 4);
  StoreElement(rests, to + 3 * array_bytes + first * 4);
  StoreElement<int32_t>(is_small ? 1 : 0, to + 4 * array_bytes + block * 4);
}

}  // namespace

Place Derive(PlanBuilder& builder, const Derivation& derivation) {
  const OpContext& context = builder.context();
  std::vector<Input> sources = derivation.sources;
  std::erase_if(sources, [&](Input input) { return input >= context.inputs.size(); });
  if (!derivation.reads_scratch &&
      std::ranges::all_of(sources, [&](Input input) { return gemm::IsPackable(context, input); })) {
    std::string key = derivation.key;
    for (const Input input : sources) AppendBytes(key, input, context.ConstantKey(input));
    const StatusOr<ConstantPtr> made =
        context.weights.Derive(key, derivation.bytes, [&](std::byte* to) {
          const KnownInputs known(context);
          for (int64_t task = 0; task < derivation.tasks; ++task) {
            PreemptionPoint();
            derivation.fill(known.operands(), task, to);
          }
        });
    if (made.ok()) return {.kind = Place::Kind::kHeld, .held = *made};
  }
  Place place = builder.Allocate(derivation.bytes);
  builder.Add(derivation.tasks, kWindowBytes / 16 / derivation.task_bytes,
              [place, fill = derivation.fill](const CpuOperands& operands, int64_t task) {
                fill(operands, task, place.At(operands, 0));
              });
  return place;
}

std::vector<int64_t> KnownWeightsZeros(const OpContext& context, const Product& product) {
  if (!gemm::IsPackable(context, kWeightsZero)) return {};
  const KnownInputs known(context);
  std::vector<int64_t> zeros(context.inputs[kWeightsZero].num_elements());
  for (int64_t i = 0; i < std::ssize(zeros); ++i)
    zeros[i] =
        product.WeightsZero(known.operands(), i) + OffsetBetween(product.weights, DType::kI8);
  return zeros;
}

Place ReadInput(PlanBuilder& builder, Product& product, DType dtype, bool join) {
  gemm::ConvProblem& p = product.conv;
  const int64_t channels = p.in_channels();
  if (!join && dtype == product.x && builder.context().is_private(kX) &&
      (channels == 1 || p.x.c == 1)) {
    return {Place::Kind::kInput, kX};
  }
  InputCopy copy = {product, dtype, join ? gemm::MarginOf(p.width) : 0};
  const int64_t pixel = channels * SizeOf(dtype);
  const int64_t line = (p.width.in + 2 * copy.margin) * pixel;
  int64_t bytes = p.batch * p.height.in * line;
  Window pixels({p.x.offset, copy.margin * pixel});
  std::vector<int64_t>& strides = product.matrices.a.batch;
  for (int64_t i = std::ssize(strides) - 1; i >= 0; --i) {
    if (strides[i] == 0) continue;
    pixels.Append({product.matrices.batch[i], {strides[i], bytes}});
    strides[i] = std::exchange(bytes, bytes * product.matrices.batch[i]);
  }
  pixels.Append({p.batch, {p.x.n, p.height.in * line}});
  pixels.Append({p.height.in, {p.x.h, line}});
  pixels.Append({p.width.in, {p.x.w, pixel, copy.margin > 0 ? 1 : 0}});
  if (copy.margin == 0) pixels = pixels.Collapsed();
  // A run of pixels must be adjacent in the copy.
  if (pixels.inner().strides[InputCopy::kTo] != pixel) pixels.Append({1, {0, pixel}});
  copy.copy = builder.Allocate(bytes);
  builder.Add({pixels, CeilDiv(kWindowBytes / 2, pixel + 4), copy});
  p.x = {0, p.height.in * line, SizeOf(dtype), line, pixel};
  if (join) gemm::JoinTaps(SizeOf(dtype), p);
  return copy.copy;
}

Place WriteOutput(PlanBuilder& builder, Product& product, bool flat) {
  gemm::ConvProblem& p = product.conv;
  PlanBuilder::Axes axes;
  for (size_t i = 0; i < product.matrices.batch.size(); ++i)
    axes.push_back({product.matrices.batch[i], &product.matrices.y.batch[i]});
  axes.insert(axes.end(), {{p.batch, &p.y.n},
                           {p.height.out, &p.y.h},
                           {p.width.out, &p.y.w},
                           {p.out_channels(), &p.y.c}});
  return builder.Write(p.y.offset, axes,
                       flat && !gemm::PixelStride(p.y, p.batch, p.height.out, p.width.out));
}

ChannelTable::ChannelTable(PlanBuilder& builder, const Product& product, const Place& packed,
                           const Layout& layout)
    : count_(layout.sets * layout.pitch), pitch_(layout.pitch) {
  Derivation table = {.key = "channels",
                      .sources = {kXZero, kWeightsZero, kScale, kOffset},
                      .bytes = 16 * count_ + count_ / kBlock * 4,
                      .tasks = count_ / kBlock,
                      .task_bytes = 256,
                      .fill =
                          [=](const CpuOperands& operands, int64_t block, std::byte* to) {
                            FillBlock(product, layout, operands, packed.At(operands, layout.totals),
                                      block, to);
                          },
                      .reads_scratch = packed.held == nullptr};
  if (packed.held != nullptr)
    AppendBytes(table.key, packed.held->digest(), layout.x, product.result);
  place_ = Derive(builder, table);
}

Channels ChannelTable::Of(const CpuOperands& operands, int64_t set) const {
  const auto* ints = reinterpret_cast<const int32_t*>(place_.At(operands, 0));
  const auto* floats = reinterpret_cast<const float*>(ints + 2 * count_);
  return Channels{ints, ints + count_, floats, floats + count_, ints + 4 * count_}.From(set *
                                                                                        pitch_);
}

}  // namespace tensord::quantized
