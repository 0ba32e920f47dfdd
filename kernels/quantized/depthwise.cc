// Quantized depthwise convolution, one line of output pixels at a time.
#include <algorithm>
#include <cstring>

#include "core/arithmetic.h"
#include "core/element.h"
#include "core/signature.h"
#include "kernels/conv/blocking.h"
#include "kernels/conv/images.h"
#include "kernels/conv/strategies.h"
#include "kernels/quantized/operands.h"

namespace tensord::quantized {
namespace {

constexpr int64_t kMostRows = 64;
constexpr int64_t kMostTaps = 1024;
constexpr int64_t kMostChannels = 2048;  // In one call of the kernel.

// A weight less its zero point needs 9 bits. A kernel that takes 8 gets it in `shares` parts, each
// as a tap of its own.
struct Packing {
  int64_t taps() const { return shares * width * groups; }
  int64_t block_bytes() const { return taps() * kernel->group_bytes(); }

  const DepthwiseKernel* kernel;
  int64_t shares;
  int64_t width;
  int64_t groups;  // Of rows.
  int64_t blocks;
};

int64_t CountShares(const DepthwiseKernel& kernel, const std::vector<int64_t>& zeros) {
  if (kernel.value_size > 1) return 1;
  if (zeros.empty() || std::ranges::min(zeros) == -128) return 3;
  return std::ranges::count(zeros, 0) == std::ssize(zeros) ? 1 : 2;
}

// The Totals follow the weights of all the blocks.
void PackBlock(const Product& product, const Packing& packing, const CpuOperands& operands,
               int64_t block, std::byte* packed) {
  const gemm::ConvProblem& p = product.conv;
  const DepthwiseKernel& kernel = *packing.kernel;
  const DType dtype = kernel.value_size == 1 ? DType::kI8 : DType::kI16;
  std::byte* to = packed + block * packing.block_bytes();
  std::memset(to, 0, packing.block_bytes());
  Totals totals[kBlock];
  for (int64_t c = 0; c < std::min(kBlock, p.groups - block * kBlock); ++c) {
    const int64_t channel = block * kBlock + c;
    const int64_t zero = product.WeightsZero(operands, channel);
    for (int64_t i = 0; i < p.height.kernel; ++i) {
      for (int64_t j = 0; j < p.width.kernel; ++j) {
        const int64_t at =
            p.weights.offset + channel * p.weights.group + i * p.weights.h + j * p.weights.w;
        int64_t left = LoadAs<int64_t>(product.weights, operands.inputs[kWeights] + at) - zero;
        totals[c].Add(static_cast<int32_t>(left));
        for (int64_t share = 0; share < packing.shares; ++share) {
          const int64_t part = std::clamp<int64_t>(left, LowestOf(dtype), -LowestOf(dtype) - 1);
          const int64_t tap = (share * packing.width + j) * packing.groups + i / kernel.rows;
          StoreAs(dtype, part,
                  to + ((tap * kBlock + c) * kernel.rows + i % kernel.rows) * kernel.value_size);
          left -= part;
        }
      }
    }
  }
  std::memcpy(packed + packing.blocks * packing.block_bytes() + block * sizeof(totals), totals,
              sizeof(totals));
}

// The state that a plan's windows share. The strides of `product` describe x and y.
struct Depthwise {
  void Run(const CpuOperands& operands, int64_t n, int64_t h, gemm::Range pixels,
           gemm::Range some) const {
    const gemm::ConvProblem& p = product.conv;
    const int64_t left = pixels.begin * p.width.stride - p.width.pad;
    const int64_t columns = (pixels.count - 1) * p.width.stride + span;
    const int64_t begin = std::clamp<int64_t>(-left, 0, columns);
    const int64_t end = std::clamp(p.width.in - left, begin, columns);
    const std::byte* rows[kMostRows];
    for (int64_t i = 0; i < packing.groups * packing.kernel->rows; ++i) {
      const int64_t row = h * p.height.stride - p.height.pad + i * p.height.dilation;
      const bool inside = i < p.height.kernel && row >= 0 && row < p.height.in && begin < end;
      rows[i] = inside ? x.At(operands, OffsetOf(p.x, n, row, left + begin, some.begin)) : nullptr;
    }
    const RowsOf<std::byte> to = {y.At(operands, OffsetOf(p.y, n, h, pixels.begin, some.begin)),
                                  p.y.w};
    packing.kernel->run(
        {.rows = rows,
         .groups = packing.groups,
         .x_stride = p.x.w,
         .columns = columns,
         .begin = begin,
         .end = end,
         .is_signed = product.x == DType::kI8,
         .zero_point = product.XZero(operands),
         .pixels = pixels.count,
         .step = p.width.stride,
         .channels = some.count,
         .taps = taps,
         .are_taps_adjacent = packing.shares == 1 && p.width.dilation == 1,
         .weights = weights.At(operands, some.begin / kBlock * packing.block_bytes()),
         .parameters = channels.Of(operands, 0).From(some.begin),
         .dtype = product.result,
         .levels = product.levels,
         .y = to});
    if (product.inputs <= kTable) return;
    std::byte table[kTableSize];
    LookUp(product.Table(operands, table), {pixels.count, some.count, to, {to.start, to.stride}});
  }

  Product product;
  Packing packing;
  int64_t span;  // The columns that one pixel reads.
  std::vector<int32_t> taps;
  Place weights;
  ChannelTable channels;
  Place x;
  Place y;
};

}  // namespace

std::optional<CpuPlan> PlanDepthwise(const OpContext& context, const Product& given, IsaSet isa) {
  Product product = given;
  const gemm::ConvProblem& p = product.conv;
  if (!IsDepthwise(p) || p.height.kernel > kMostRows) return std::nullopt;
  const auto* kernel =
      SelectKernel<DepthwiseKernel>({DotProdDepthwiseKernels(), SimdDepthwiseKernels()}, isa,
                                    [](const DepthwiseKernel&) { return true; });
  const Packing packing = {kernel, CountShares(*kernel, KnownWeightsZeros(context, product)),
                           p.width.kernel, CeilDiv(p.height.kernel, kernel->rows),
                           CeilDiv(p.groups, kBlock)};
  const int64_t span = (p.width.kernel - 1) * p.width.dilation + 1;
  const int64_t room = DepthwiseLine::kBufferBytes / (packing.groups * kernel->group_bytes());
  if (span > room || packing.taps() > kMostTaps) return std::nullopt;
  std::vector<int32_t> taps(packing.taps());
  for (int64_t i = 0; i < packing.taps(); ++i) {
    const int64_t column = i / packing.groups % packing.width * p.width.dilation;
    taps[i] = static_cast<int32_t>(column * packing.groups + i % packing.groups);
  }

  PlanBuilder builder(context, context.outputs[0].dtype());
  const int64_t totals = packing.blocks * packing.block_bytes();
  Derivation derivation = {.key = "quantized depthwise",
                           .sources = {kWeights, kWeightsZero},
                           .bytes = totals + packing.blocks * kBlock * int64_t{sizeof(Totals)},
                           .tasks = packing.blocks,
                           .task_bytes = 4 * packing.block_bytes(),
                           .fill = std::bind_front(PackBlock, product, packing)};
  AppendBytes(derivation.key, kernel->needs);
  Place weights = Derive(builder, derivation);
  ChannelTable channels(builder, product, weights,
                        {.sets = 1,
                         .columns = p.groups,
                         .pitch = packing.blocks * kBlock,
                         .totals = totals,
                         .x = DType::kI8,
                         .is_centred = true});
  Place x = ReadInput(builder, product, product.x, false);
  Place y = WriteOutput(builder, product, false);
  const auto layer = std::make_shared<const Depthwise>(
      Depthwise{product, packing, span, std::move(taps), std::move(weights), std::move(channels),
                std::move(x), std::move(y)});

  const int64_t bands = CeilDiv(p.groups, kMostChannels);
  const int64_t pixel_cost = CeilDiv(packing.blocks, bands) * kBlock * (2 * packing.taps() + 8);
  const int64_t lines = p.batch * p.height.out;
  const int64_t work = gemm::WorkPerWindow(lines * bands * p.width.out * pixel_cost);
  const int64_t most =
      std::clamp<int64_t>(work / pixel_cost, 1, (room - span) / p.width.stride + 1);
  const int64_t parts = CeilDiv(p.width.out, most);
  builder.Add(lines * parts * bands, work / (CeilDiv(p.width.out, parts) * pixel_cost + 2048),
              [layer, parts, bands](const CpuOperands& operands, int64_t index) {
                const gemm::ConvProblem& conv = layer->product.conv;
                // Most layers have one part and one band, and divisions are slow.
                const bool whole = parts * bands == 1;
                const int64_t line = whole ? index : index / bands / parts;
                layer->Run(operands, line / conv.height.out, line % conv.height.out,
                           whole ? gemm::Range{0, conv.width.out}
                                 : gemm::PartOf(conv.width.out, 1, index / bands % parts, parts),
                           whole ? gemm::Range{0, conv.groups}
                                 : gemm::PartOf(conv.groups, kBlock, index % bands, bands));
              });
  return std::move(builder).Finish(kernel->needs, product.name, "depthwise");
}

}  // namespace tensord::quantized
