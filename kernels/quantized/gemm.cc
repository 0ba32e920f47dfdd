// A quantized product as a batch of integer GEMMs. The kernel multiplies the levels as they are.
// The zero point of x is allowed for in the bias, and that of the weights by way of the sum of each
// row's inputs, which is its product with a column of ones.
#include <algorithm>
#include <cstring>

#include "core/arithmetic.h"
#include "core/element.h"
#include "core/signature.h"
#include "kernels/base/preemption.h"
#include "kernels/conv/blocking.h"
#include "kernels/conv/images.h"
#include "kernels/conv/patches.h"
#include "kernels/quantized/operands.h"

namespace tensord::quantized {
namespace {

using gemm::GemmKernel;

// With fewer channels than these, a row of taps is worth joining into one run.
constexpr int64_t kFewChannels = 32;
// A window makes at most this many sums at a time, which stay in the first-level cache.
constexpr int64_t kMostSums = 4096;
constexpr int64_t kMostColumns = 64;

// Packed weights: the panels of each set, a panel of ones if it is needed, and the Totals.
struct Packing {
  int64_t panel_bytes() const { return taps * depth * kernel->term_bytes(); }
  int64_t ones_at() const { return sets * panels * panel_bytes(); }
  int64_t totals_at() const { return ones_at() + (has_ones ? panel_bytes() : 0); }

  const GemmKernel* kernel;
  bool joined;
  int64_t taps;
  int64_t depth;  // Of a tap, in whole groups.
  int64_t sets;
  int64_t panels;  // In a set.
  bool has_ones;
};

// Writes one panel. `matrices` has the axes along which the weights differ.
void PackPanel(const Product& product, const gemm::MatMulProblem& matrices, const Packing& packing,
               const CpuOperands& operands, int64_t index, std::byte* packed) {
  const gemm::ConvProblem& p = product.conv;
  const int64_t width = packing.kernel->panel();
  const int64_t group = packing.kernel->group;
  const int64_t set = index / packing.panels;
  const int64_t first = index % packing.panels * width;
  const bool is_ones = set == packing.sets;
  const int64_t columns = std::min(width, p.group_out - first);
  const std::byte* from = operands.inputs[kWeights];
  if (!is_ones) {
    from += p.weights.offset + matrices.OffsetOf(matrices.b, set / p.groups) +
            set % p.groups * p.weights.group + first * p.weights.out;
  }
  const std::byte flip{product.weights == DType::kU8 ? uint8_t{128} : uint8_t{0}};
  std::byte* panel = packed + index * packing.panel_bytes();
  std::memset(panel, 0, packing.panel_bytes());
  Totals totals[kMostColumns];
  const gemm::FilterStrides w = p.weights;
  for (int64_t i = 0; i < p.height.kernel; ++i) {
    for (int64_t j = 0; j < p.width.kernel; ++j) {
      int64_t term = packing.joined ? i * packing.depth + j * p.group_in
                                    : (i * p.width.kernel + j) * packing.depth;
      for (int64_t k = 0; k < p.group_in; ++k, ++term) {
        const std::byte* row = from + (is_ones ? 0 : i * w.h + j * w.w + k * w.in);
        std::byte* to = panel + (term & -group) * width + (term & (group - 1));
        if (is_ones) *to = std::byte{1};
        for (int64_t column = 0; !is_ones && column < columns; ++column) {
          const std::byte weight = to[column * group] = row[column * w.out] ^ flip;
          totals[column].Add(ConvertElement<int32_t>(std::bit_cast<int8_t>(weight)));
        }
      }
    }
  }
  if (is_ones) return;
  std::memcpy(packed + packing.totals_at() + index * width * sizeof(Totals), totals,
              width * sizeof(Totals));
}

// Changes the batch strides of the weights in `product` to count their distinct matrices.
Place PackWeights(PlanBuilder& builder, Product& product, Packing& packing) {
  gemm::MatMulProblem distinct;
  int64_t count = 1;
  std::vector<int64_t>& strides = product.matrices.b.batch;
  for (int64_t i = std::ssize(strides) - 1; i >= 0; --i) {
    if (strides[i] == 0) continue;
    distinct.batch.insert(distinct.batch.begin(), product.matrices.batch[i]);
    distinct.b.batch.insert(distinct.b.batch.begin(), strides[i]);
    strides[i] = std::exchange(count, count * product.matrices.batch[i]);
  }
  packing.sets = count * product.conv.groups;
  const int64_t panels = packing.sets * packing.panels;
  Derivation weights = {
      .key = product.name,
      .sources = {kWeights},
      .bytes = packing.totals_at() + panels * packing.kernel->panel() * int64_t{sizeof(Totals)},
      .tasks = panels + (packing.has_ones ? 1 : 0),
      .task_bytes = packing.panel_bytes(),
      .fill = std::bind_front(PackPanel, product, distinct, packing)};
  AppendBytes(weights.key, packing.kernel->panel(), packing.kernel->group, packing.taps,
              packing.sets, packing.has_ones);
  return Derive(builder, weights);
}

// One byte: no weight, as i8, has a greater magnitude. Null if that is not known.
ConstantPtr GreatestWeight(const OpContext& context, const Product& product) {
  if (!gemm::IsPackable(context, kWeights)) return nullptr;
  const Constant& weights = *context.constant(kWeights);
  std::string key = "greatest weight";
  AppendBytes(key, context.ConstantKey(kWeights));
  const int zero = product.weights == DType::kU8 ? 0 : 128;
  const StatusOr<ConstantPtr> made = context.weights.Derive(key, 1, [&](std::byte* to) {
    int greatest = 0;
    for (int64_t at = 0; at < weights.size(); at += kWindowBytes) {
      PreemptionPoint();
      const std::span part(weights.data() + at, std::min(kWindowBytes, weights.size() - at));
      for (const std::byte level : part)
        greatest = std::max(greatest, std::abs((std::to_integer<int>(level) ^ zero) - 128));
    }
    *to = static_cast<std::byte>(greatest);
  });
  return made.ok() ? *made : nullptr;
}

// The state that a plan's windows share. The strides of `product` describe x and y.
struct Gemm {
  void Run(const CpuOperands& operands, const gemm::Blocking::Piece& piece) const {
    const gemm::ConvProblem& p = product.conv;
    const gemm::MatMulProblem& all = product.matrices;
    const GemmKernel& kernel = *packing.kernel;
    const int64_t matrix = piece.matrix / p.groups;
    const int64_t group = piece.matrix % p.groups;
    const int64_t set = all.OffsetOf(all.b, matrix) * p.groups + group;
    const std::byte* image = x.At(
        operands, p.x.offset + all.OffsetOf(all.a, matrix) + group * p.group_in * kernel.a_size());
    gemm::Block block = {.rows = piece.rows.count,
                         .columns = piece.columns.count,
                         .depth = packing.depth,
                         .taps = packing.taps,
                         .panel_stride = packing.panel_bytes()};
    block.b = weights.At(operands, (set * packing.panels + piece.columns.begin / kernel.panel()) *
                                       block.panel_stride);
    const std::byte* runs[gemm::kMaxRunsPerWindow];
    alignas(64) int16_t padding[gemm::kMaxDepth];
    if (patches) {
      const int64_t zero = product.XZero(operands) + OffsetBetween(product.x, kernel.a);
      if (kernel.a_size() == 1) {
        std::memset(padding, static_cast<int>(zero), packing.depth);
      } else {
        std::fill_n(padding, packing.depth, static_cast<int16_t>(zero));
      }
      patches->List(image, reinterpret_cast<const std::byte*>(padding), piece.rows, runs);
      block.runs = runs;
      block.runs_per_tap = block.rows;
    } else {
      block.a = Rows{image, x_stride}.From(piece.rows.begin);
    }
    const int64_t first = (group * p.group_out + piece.columns.begin) * SizeOf(product.result);
    const RowsOf<std::byte> to = {y.At(operands, p.y.offset + all.OffsetOf(all.y, matrix) + first),
                                  y_stride};
    const Channels own = channels.Of(operands, set).From(piece.columns.begin);
    const int64_t width = std::min(RoundUp(block.columns, kBlock), kMostColumns);
    const int64_t band = kMostSums / width / gemm::kMaxTileRows * gemm::kMaxTileRows;
    for (int64_t row = 0; row < piece.rows.count; row += band) {
      if (row > 0) block.a = block.a.From(band);
      if (row > 0 && patches) block.runs += band;
      block.rows = std::min(band, piece.rows.count - row);
      MakeBand(operands, block, width, own, to.From(piece.rows.begin + row));
    }
  }

  // Makes `width` columns at a time.
  void MakeBand(const CpuOperands& operands, const gemm::Block& band, int64_t width,
                const Channels& own, RowsOf<std::byte> to) const {
    const GemmKernel& kernel = *packing.kernel;
    alignas(64) std::byte memory[2][kMostSums * sizeof(int32_t)];
    const RowsOf<std::byte> totals = {memory[1], kBlock * sizeof(int32_t)};
    gemm::Block block = band;
    if (packing.has_ones) {
      block.columns = kernel.lanes;
      block.b = weights.At(operands, packing.ones_at());
      Multiply(kernel, block, {totals});
    }
    for (int64_t column = 0; column < band.columns; column += width) {
      const Sums sums = {{memory[0], width * kernel.sum_size()},
                         band.rows,
                         std::min(width, band.columns - column)};
      const Channels some = own.From(column);
      block.columns = (sums.columns + kernel.lanes - 1) & -kernel.lanes;
      block.b = band.b + column / kernel.panel() * band.panel_stride;
      Multiply(kernel, block, {sums.values, {reinterpret_cast<const std::byte*>(some.bias)}});
      if (packing.has_ones) SubtractZeros(sums, some.zero, {totals.start, totals.stride});
      Finish(sums, some, product.result, product.levels,
             to.From(0, column * SizeOf(product.result)));
    }
    if (product.inputs <= kTable) return;
    std::byte table[kTableSize];
    LookUp(product.Table(operands, table), {band.rows, band.columns, to, {to.start, to.stride}});
  }

  Product product;
  Packing packing;
  Place weights;
  ChannelTable channels;
  Place x;
  Place y;
  int64_t x_stride;  // From one pixel to the next. For x, only if there are no patches.
  int64_t y_stride;
  std::optional<gemm::Patches> patches;
  ConstantPtr greatest;  // Held so that the next plan finds it, and need not read the weights.
};

}  // namespace

std::optional<CpuPlan> PlanGemm(const OpContext& context, const Product& given, IsaSet isa) {
  Product product = given;
  const gemm::ConvProblem& p = product.conv;
  const GemmKernel* kernel = gemm::SelectGemm(DType::kI8, isa, 0);
  const ConstantPtr greatest =
      kernel->most_weight < 128 ? GreatestWeight(context, product) : nullptr;
  kernel =
      gemm::SelectGemm(DType::kI8, isa, greatest ? std::to_integer<int>(*greatest->data()) : 128);
  const bool joined = gemm::CanJoinTaps(p) && (p.group_in < kFewChannels || kernel->a != product.x);
  const int64_t depth = p.group_in * (joined ? p.width.kernel : 1);
  const std::vector<int64_t> zeros = KnownWeightsZeros(context, product);
  Packing packing = {.kernel = kernel,
                     .joined = joined,
                     .taps = joined ? p.height.kernel : p.taps(),
                     .depth = RoundUp(depth, kernel->group),
                     .panels = CeilDiv(p.group_out, kernel->panel()),
                     .has_ones = zeros.empty() || std::ranges::count(zeros, 0) < std::ssize(zeros)};
  const bool is_flat = IsPointwise(p) && PixelStride(p.x, p.batch, p.height.in, p.width.in);
  if (packing.taps > gemm::kMaxTaps || (!is_flat && depth > gemm::kMaxDepth)) return std::nullopt;

  PlanBuilder builder(context, context.outputs[0].dtype());
  Place weights = PackWeights(builder, product, packing);
  ChannelTable channels(builder, product, weights,
                        {.sets = packing.sets,
                         .columns = p.group_out,
                         .pitch = packing.panels * kernel->panel(),
                         .totals = packing.totals_at(),
                         .x = kernel->a,
                         .is_centred = false});
  Place x = ReadInput(builder, product, kernel->a, joined);
  Place y = WriteOutput(builder, product, true);
  const auto gemm = std::make_shared<const Gemm>(Gemm{
      product, packing, std::move(weights), std::move(channels), std::move(x), std::move(y),
      PixelStride(p.x, p.batch, p.height.in, p.width.in).value_or(0),
      PixelStride(p.y, p.batch, p.height.out, p.width.out).value_or(0),
      is_flat ? std::nullopt : std::optional(gemm::Patches{p.height, p.width, p.x}), greatest});
  const gemm::Blocking blocks(*kernel, product.matrices.num_matrices() * p.groups,
                              p.batch * p.height.out * p.width.out, p.group_out,
                              packing.taps * packing.depth, gemm::MostListedRows(packing.taps));
  builder.Add(blocks.count(), blocks.grain(),
              [gemm, blocks](const CpuOperands& operands, int64_t index) {
                gemm->Run(operands, blocks[index]);
              });
  return std::move(builder).Finish(kernel->needs, product.name,
                                   joined    ? "joined_patches"
                                   : is_flat ? "panels"
                                             : "patches");
}

}  // namespace tensord::quantized
