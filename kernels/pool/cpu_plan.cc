// The CPU plan of max_pool and average_pool. A row of the output is made in two steps. The input
// rows that it covers are combined into one, in a buffer with room for the pads; then neighbours in
// that buffer are combined.
#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/str_format.h"
#include "core/element.h"
#include "kernels/base/float_flags.h"
#include "kernels/base/move.h"
#include "kernels/base/moves.h"
#include "kernels/pool/pooling.h"
#include "kernels/pool/tap_kernel.h"

namespace tensord {
namespace {

constexpr int64_t kBufferBytes = 16384;
constexpr int64_t kLongRow = 128;
constexpr int64_t kTapsPerWindow = int64_t{1} << 20;

// The operands of the window of outputs.
enum Operand : uint8_t { kImage, kOutput, kRow, kColumn };

// The loop nest over the outputs: images, channels, depth, height and width, with the channels
// innermost if asked. kImage is the input's offset without the spatial axes; kRow is the depth
// index * the output's height + the height index.
Window OutputWindow(const Pooling& pooling, const TensorInfo& input, const TensorInfo& output,
                    bool channels_last) {
  const auto& [z, y, x] = pooling.axes;
  Window window({input.offset(), output.offset()});
  for (const int i : {0, 1})
    window.Append({input.shape()[i], {input.strides()[i], output.strides()[i]}});
  window.Append({z.out, {0, z.to_stride, y.out}});
  window.Append({y.out, {0, y.to_stride, 1}});
  window.Append({x.out, {0, x.to_stride, 0, 1}});
  if (channels_last) window.Append(window.Remove(1));
  return window;
}

int64_t MostTaps(const PoolAxis& axis) { return std::clamp<int64_t>(axis.in, 1, axis.kernel); }

double PoolOne(const Pooling& pooling, DType dtype, const std::byte* input,
               const Window::Offsets& at) {
  const auto& [z, y, x] = pooling.axes;
  const int64_t index[] = {at[kRow] / y.out, at[kRow] % y.out, at[kColumn]};
  const PoolAxis::Taps taps[] = {z.TapsOf(index[0]), y.TapsOf(index[1]), x.TapsOf(index[2])};
  Window terms({at[kImage]});
  double divisor = 1;
  for (int i = 0; i < 3; ++i) {
    const PoolAxis& axis = pooling.axes[i];
    terms.Append({taps[i].count, {taps[i].count > 1 ? axis.dilation * axis.from_stride : 0}});
    if (taps[i].count > 0) terms.origin()[0] += taps[i].first * axis.from_stride;
    divisor *= static_cast<double>(pooling.Divisor(axis, index[i]));
  }
  double sum = 0;
  double best = IsFloat(dtype) ? -std::numeric_limits<double>::infinity()
                               : static_cast<double>(LowestOf(dtype));
  terms.ForEach(0, [&](const Window::Offsets& term) {
    const double value = LoadAs<double>(dtype, input + term[0]);
    sum += value;
    if (value > best || std::isnan(value)) best = value;
  });
  return pooling.kind == Pooling::Kind::kMax ? best : sum / divisor;
}

CpuPlan PlanReference(const Pooling& pooling, const TensorInfo& input, const TensorInfo& output) {
  const auto run = [pooling, dtype = input.dtype()](const CpuOperands& operands,
                                                    const Window& tile) {
    tile.ForEach(0, [&](const Window::Offsets& at) {
      StoreAs(dtype, PoolOne(pooling, dtype, operands.inputs[0], at),
              operands.outputs[0] + at[kOutput]);
    });
  };
  const auto& [z, y, x] = pooling.axes;
  const int64_t cost = 32 * (8 + MostTaps(z) * MostTaps(y) * MostTaps(x));
  return {
      .kernel = absl::StrFormat("scalar/%s_%s", pooling.name(), DTypeName(input.dtype())),
      .loops = {{OutputWindow(pooling, input, output, false), CeilDiv(kTapsPerWindow, cost), run}}};
}

class RowPooler {
 public:
  RowPooler(const Pooling& pooling, const TapKernel& kernel, bool channels_last)
      : pooling_(pooling),
        kernel_(kernel),
        size_(SizeOf(kernel.dtype)),
        channels_last_(channels_last) {}

  void operator()(const CpuOperands& operands, const Window& tile) const {
    if (pooling_.kind == Pooling::Kind::kMax) return PoolTile(operands, tile);
    if (!RaisesFloatFlags([&] { PoolTile(operands, tile); })) return;
    // A sum may have overflowed f32, though no mean can.
    tile.ForEach(0, [&](const Window::Offsets& at) {
      std::byte* to = operands.outputs[0] + at[kOutput];
      if (!std::isfinite(LoadAs<float>(kernel_.dtype, to)))
        StoreAs(kernel_.dtype, PoolOne(pooling_, kernel_.dtype, operands.inputs[0], at), to);
    });
  }

 private:
  void PoolTile(const CpuOperands& operands, Window tile) const {
    const PoolAxis& x = pooling_.axes[2];
    const Window::Dim channels =
        channels_last_ ? tile.Remove(tile.rank() - 1) : Window::Dim{1, {size_, size_}};
    const int64_t width = tile.inner().extent;
    // Fewer channels at a time leave room in the buffer for a few pooling windows, which then share
    // their columns.
    const int64_t lanes = kBufferBytes / kernel_.lane_size;
    const int64_t room = lanes / (x.span() + 7 * std::min(x.stride, x.span()));
    const int64_t depth = channels.extent <= room
                              ? channels.extent
                              : std::max<int64_t>(room < 32 ? room : room / 32 * 32, 1);
    const int64_t step = (lanes / depth - x.span()) / x.stride + 1;
    tile.ForEach(1, [&](const Window::Offsets& at) {
      for (int64_t c = 0; c < channels.extent; c += depth) {
        for (int64_t i = 0; i < width; i += step) {
          Pool({.row = at[kRow],
                .column = at[kColumn] + i,
                .width = std::min(step, width - i),
                .depth = std::min(depth, channels.extent - c),
                .channel_stride = channels.strides[kOutput]},
               operands.inputs[0] + at[kImage] + c * size_,
               operands.outputs[0] + at[kOutput] + i * x.to_stride + c * channels.strides[kOutput]);
        }
      }
    });
  }

  // Part of an output row: `width` pixels of `depth` channels.
  struct Piece {
    int64_t row;
    int64_t column;
    int64_t width;
    int64_t depth;
    int64_t channel_stride;  // In the output.
  };

  void Pool(const Piece& piece, const std::byte* image, std::byte* to) const {
    const auto& [z, y, x] = pooling_.axes;
    const int64_t layer = z.out > 1 ? piece.row / y.out : 0;
    const int64_t row = piece.row - layer * y.out;
    alignas(64) std::array<std::byte, kBufferBytes> line;
    CombineRows(piece, z.TapsOf(layer), y.TapsOf(row), image, line.data());
    if (pooling_.kind == Pooling::Kind::kMax) return CombineColumns(piece, 1, line.data(), to);

    // Neighbours go together while they have the same divisor.
    const auto rows = static_cast<float>(pooling_.Divisor(z, layer)) *
                      static_cast<float>(pooling_.Divisor(y, row));
    const int64_t last_whole = x.in + x.before - x.span();  // The greatest start that is inside.
    for (Piece part = piece; part.column < piece.column + piece.width; part.column += part.width) {
      const int64_t done = part.column - piece.column;
      const int64_t start = part.column * x.stride;
      part.width = start < x.before || start > last_whole
                       ? 1
                       : std::min(piece.width - done, (last_whole - start) / x.stride + 1);
      CombineColumns(part, rows * static_cast<float>(pooling_.Divisor(x, part.column)),
                     line.data() + done * x.stride * piece.depth * kernel_.lane_size,
                     to + done * x.to_stride);
    }
  }

  void CombineRows(const Piece& piece, PoolAxis::Taps layers, PoolAxis::Taps rows,
                   const std::byte* image, std::byte* line) const {
    const auto& [z, y, x] = pooling_.axes;
    const int64_t pixel = piece.depth * kernel_.lane_size;
    const int64_t start = piece.column * x.stride - x.before;
    const int64_t length = (piece.width - 1) * x.stride + x.span();
    const int64_t begin = std::max<int64_t>(-start, 0);
    const int64_t end = std::min(x.in - start, length);
    if (begin >= end || layers.count == 0 || rows.count == 0)
      return kernel_.clear(line, length * piece.depth);
    kernel_.clear(line, begin * piece.depth);
    kernel_.clear(line + end * pixel, (length - end) * piece.depth);
    TapRows taps = {.rows = end - begin,
                    .length = piece.depth,
                    .from_stride = x.from_stride,
                    .to_stride = pixel,
                    .inner = {rows.count, rows.count > 1 ? y.dilation * y.from_stride : 0},
                    .outer = {layers.count, layers.count > 1 ? z.dilation * z.from_stride : 0}};
    if (x.from_stride == piece.depth * size_) taps.length *= std::exchange(taps.rows, 1);
    kernel_.to_lanes(taps,
                     image + layers.first * z.from_stride + rows.first * y.from_stride +
                         (start + begin) * x.from_stride,
                     line + begin * pixel);
  }

  void CombineColumns(const Piece& piece, float divisor, const std::byte* line,
                      std::byte* to) const {
    const PoolAxis& x = pooling_.axes[2];
    const int64_t pixel = piece.depth * kernel_.lane_size;
    const int64_t out_pixel = piece.depth * size_;
    TapRows taps = {.rows = piece.width,
                    .length = piece.depth,
                    .from_stride = x.stride * pixel,
                    .to_stride = x.to_stride,
                    .inner = {x.kernel, x.dilation * pixel},
                    .divisor = divisor};
    // Pixels of few channels fill vectors only if the pooling is done at stride 1, and the unwanted
    // results are dropped.
    const bool thin = pixel < 16 && x.stride <= 4;
    const bool whole = x.stride == 1 && x.to_stride == out_pixel;
    if (thin || whole) {
      taps.length *= (piece.width - 1) * x.stride + 1;
      taps.rows = 1;
    }
    if ((piece.depth == 1 || piece.channel_stride == size_) && (whole || !thin))
      return kernel_.from_lanes(taps, line, to);

    alignas(64) std::array<std::byte, kBufferBytes> results;
    taps.to_stride = out_pixel;
    kernel_.from_lanes(taps, line, results.data());
    Window wanted;
    wanted.Append({piece.width, {out_pixel * (thin ? x.stride : 1), x.to_stride}});
    wanted.Append({piece.depth, {size_, piece.channel_stride}});
    MoveSimd(wanted, size_, results.data(), to);
  }

  Pooling pooling_;
  const TapKernel& kernel_;
  int64_t size_;
  bool channels_last_;
};

// Pools a channels-last copy of the input, in the scratch.
CpuPlan PlanTransposed(Pooling pooling, const TensorInfo& input, const TensorInfo& output,
                       IsaSet isa) {
  const int64_t size = SizeOf(input.dtype());
  std::vector<int64_t> strides(input.rank(), size);
  int64_t stride = size * input.shape()[1];
  for (int i = input.rank() - 1; i >= 2; stride *= input.shape()[i--])
    strides[i] = pooling.axes[3 - input.rank() + i].from_stride = stride;
  strides[0] = stride;
  const TensorInfo copy = *TensorInfo::Strided(input.dtype(), input.shape(), strides);
  CpuPlan plan = PlanCpuPooling(pooling, copy, output, isa);
  plan.loops[0].run = [run = plan.loops[0].run](const CpuOperands& operands, const Window& tile) {
    run({{&operands.scratch, 1}, operands.outputs}, tile);
  };
  plan.loops.insert(
      plan.loops.begin(),
      MoveLoop({{Window::Over(input, copy), kInputOperand, kScratchOperand}}, size, isa));
  plan.kernel += "_transposed";
  plan.scratch_bytes = copy.dense_size();
  return plan;
}

}  // namespace

CpuPlan PlanCpuPooling(const Pooling& pooling, const TensorInfo& input, const TensorInfo& output,
                       IsaSet isa) {
  const TapKernel* kernel = SelectKernel<TapKernel>({TapKernels()}, isa, [&](const TapKernel& row) {
    return row.dtype == input.dtype() && row.is_max == (pooling.kind == Pooling::Kind::kMax);
  });
  const auto& [z, y, x] = pooling.axes;
  if (kernel == nullptr || x.span() * kernel->lane_size > kBufferBytes)
    return PlanReference(pooling, input, output);

  const int64_t size = SizeOf(input.dtype());
  const int64_t channels = input.shape()[1];
  const bool channels_last = channels > 1 && input.strides()[1] == size;
  // Short rows fill vectors so badly that it pays to transpose to channels-last beforehand.
  if (!channels_last && channels >= 16 && x.in < kLongRow && input.num_elements() > 0)
    return PlanTransposed(pooling, input, output, isa);
  // A narrow tile shares no columns between windows, and wide windows leave room for few channels.
  const int64_t columns = std::min(x.span() + x.stride, kBufferBytes);
  const bool vectors =
      channels_last ? channels >= 8 && columns <= 64 : x.from_stride == size && x.out >= 8;
  const int64_t cost = (MostTaps(z) * MostTaps(y) * columns + x.kernel + 4) * (vectors ? 1 : 8);
  return {.kernel = absl::StrFormat("%s/%s_%s/%s", IsaName(kernel->needs), pooling.name(),
                                    DTypeName(input.dtype()), channels_last ? "channels" : "rows"),
          .loops = {{OutputWindow(pooling, input, output, channels_last),
                     CeilDiv(kTapsPerWindow, cost), RowPooler(pooling, *kernel, channels_last)}}};
}

}  // namespace tensord
