// The OpenCL plans of quantized products with constant weights, which are packed once.
#include <algorithm>

#include "absl/strings/str_format.h"
#include "core/element.h"
#include "core/signature.h"
#include "kernels/conv/gpu_launch.h"
#include "kernels/conv/gpu_pack.h"
#include "kernels/quantized/operands.h"
#include "kernels/quantized/product_gpu.h"

namespace tensord::quantized {
namespace {

using gemm::Gemm;
using gemm::kQuad;

constexpr std::string_view kPackedSource =
#include "kernels/quantized/packed.cl.inc"
    ;
constexpr std::string_view kDotsSource =
#include "kernels/quantized/dots.cl.inc"
    ;
constexpr std::string_view kDepthwiseSource =
#include "kernels/quantized/depthwise.cl.inc"
    ;

constexpr int64_t kStepTerms = 8;
// A sum of more might not be exact in f32.
constexpr int64_t kMostDepthwiseTaps = 256;
// Bounds the memory that planning takes, which no quota counts.
constexpr int64_t kMostChannels = int64_t{1} << 18;
constexpr int64_t kMostOutputs = int64_t{1} << 30;

// What Product in packed.cl has after the Gemm's parameters.
struct MoreParams {
  Results results;
  int64_t channels_per_matrix;
};

// The constant weights, as levels of the type of x. It reads them only when they are packed.
class Filters {
 public:
  Filters(const OpContext& context, const Product& product)
      : p_(product.conv),
        weights_(*context.constant(kWeights)),
        dtype_(product.weights),
        shift_(OffsetBetween(product.weights, product.x)) {
    const std::byte* first = context.constant(kWeightsZero)->data() + product.weights_zero.offset;
    for (int64_t i = 0; i < p_.out_channels(); ++i)
      zeros_.push_back(Level(first + i * product.weights_zero.stride));
  }

  bool has_zero_points() const {
    return std::ranges::any_of(zeros_, [](int32_t zero) { return zero != 0; });
  }

  // For each tap, each channel's weight less its zero point, in f32.
  GpuPacked ForDepthwise() const {
    const int64_t pitch = RoundUp(p_.groups, kQuad) * int64_t{sizeof(float)};
    return {Key("quantized taps"), p_.taps() * pitch, [*this, pitch](std::byte* to) {
              for (int64_t tap = 0; tap < p_.taps(); ++tap) {
                for (int64_t i = 0; i < p_.groups; ++i) {
                  StoreElement(static_cast<float>(At(i, tap, 0) - zeros_[i]),
                               to + tap * pitch + i * sizeof(float));
                }
              }
            }};
  }

  // Each group has a line for each step, and one more. For each quad of columns, a line has two
  // vectors with a word for each column: the step's first four terms, and its last four. In the
  // last line they hold the zero points, and the sums of the weights less those.
  int64_t group_bytes() const { return (p_.taps() * tap_steps() + 1) * line_bytes(); }
  GpuPacked ForDots() const {
    return {Key("quantized dots"), p_.groups * group_bytes(), [*this](std::byte* to) {
              for (int64_t i = 0; i < p_.out_channels(); ++i) {
                const int64_t column = i % p_.group_out;
                PackColumn(i, to + i / p_.group_out * group_bytes() +
                                  column / kQuad * 2 * kGpuVectorBytes + column % kQuad * kQuad);
              }
            }};
  }

 private:
  int64_t tap_steps() const { return CeilDiv(p_.group_in, kStepTerms); }
  int64_t line_bytes() const { return RoundUp(p_.group_out, kQuad) * kStepTerms; }

  int32_t Level(const std::byte* at) const {
    return static_cast<int32_t>(shift_ + LoadAs<int64_t>(dtype_, at));
  }

  // Past the depth it is the zero point, so that what x has there does not count.
  int32_t At(int64_t channel, int64_t tap, int64_t k) const {
    if (k >= p_.group_in) return zeros_[channel];
    const gemm::FilterStrides& at = p_.weights;
    return Level(weights_.data() + at.offset + channel / p_.group_out * at.group +
                 channel % p_.group_out * at.out + tap / p_.width.kernel * at.h +
                 tap % p_.width.kernel * at.w + k * at.in);
  }

  void PackColumn(int64_t channel, std::byte* to) const {
    int32_t total = 0;
    for (int64_t tap = 0; tap < p_.taps(); ++tap) {
      for (int64_t step = 0; step < tap_steps(); ++step, to += line_bytes()) {
        for (int64_t i = 0; i < kStepTerms; ++i) {
          const int32_t weight = At(channel, tap, step * kStepTerms + i);
          to[i / kQuad * kGpuVectorBytes + i % kQuad] = static_cast<std::byte>(weight);
          total += weight - zeros_[channel];
        }
      }
    }
    StoreElement(zeros_[channel], to);
    StoreElement(total, to + kGpuVectorBytes);
  }

  std::string Key(std::string key) const {
    AppendBytes(key, weights_.digest(), ParamBytes(p_.weights), static_cast<int64_t>(dtype_),
                shift_, p_.groups, p_.group_in, p_.group_out, p_.height.kernel, p_.width.kernel);
    for (const int32_t zero : zeros_) AppendBytes(key, int64_t{zero});
    return key;
  }

  gemm::ConvProblem p_;
  const Constant& weights_;
  DType dtype_;
  int64_t shift_;
  std::vector<int32_t> zeros_;
};

// None if the matrices of a batch have weights of their own.
std::optional<Gemm> GemmOf(const Product& product) {
  Gemm whole = gemm::GemmOf(product.conv);
  whole.dtype = product.x;
  if (product.matrices.batch.empty())
    return whole.depth == 1 && whole.columns == 1 ? AsDepthwise(whole) : whole;
  const Gemm batch = gemm::GemmOf(product.matrices);
  if (batch.b.matrix != whole.b.matrix) return std::nullopt;
  whole.matrices = batch.matrices;
  whole.x.matrix = batch.x.matrix;
  whole.y.matrix = batch.y.matrix;
  return whole;
}

bool Suits(const Gemm& p) {
  if (p.depthwise) return p.taps() <= kMostDepthwiseTaps && p.columns > 1;
  // With fewer, nearly all that is multiplied would be padding.
  return p.depth * p.columns >= kStepTerms &&
         RoundUp(p.depth, kStepTerms) * p.taps() <= gemm::kMaxChunkTerms;
}

}  // namespace

std::optional<GpuPlan> PlanPackedGpu(const OpContext& context, const Product& product,
                                     const GpuLimits& limits) {
  if (context.constant(kWeights) == nullptr || context.constant(kWeightsZero) == nullptr ||
      context.inputs[kX].num_elements() == 0 || context.outputs[0].num_elements() > kMostOutputs ||
      product.conv.out_channels() > kMostChannels ||
      context.inputs[kWeights].num_elements() > context.constant(kWeights)->size())
    return std::nullopt;
  std::optional<Gemm> p = GemmOf(product);
  if (!p || !Suits(*p)) return std::nullopt;
  const int64_t width = p->depthwise ? kQuad : kStepTerms;
  const auto x = gemm::Packing::OfData(*p, width);
  if (!x.fits()) return std::nullopt;

  GpuPlan plan;
  GpuOperand data = OperandOf(product, kX);
  // Only memory of the daemon's own is known to be aligned.
  if (!context.is_private(kX) || !x.is_needless()) {
    plan = {"pack+", {x.OnDevice(kX, 0, limits)}, x.bytes()};
    data = kScratchOperand;
    p->x = x.place();
  }
  const Filters filters(context, product);
  p = InLongLines(*p);
  const bool is_grouped = product.conv.groups > 1 && !p->depthwise;
  p->b = {.matrix = {is_grouped ? filters.group_bytes() : 0}};
  plan.packed = {p->depthwise ? filters.ForDepthwise() : filters.ForDots()};
  if (plan.packed[0].size > gemm::kMostPackedBytes) return std::nullopt;

  using enum gemm::GpuMethod;
  GpuLaunch launch = WholeSumsLaunch(*p, p->depthwise ? kDepthwise : kDirect, width, limits);
  launch.kernel = p->depthwise ? "depthwise" : "dots";
  launch.params += ParamBytes(MoreParams{Results(product), is_grouped ? p->columns : 0});
  launch.operands = {data, {GpuOperand::Kind::kPacked}};
  for (const Input input : {kXZero, kScale, kOffset, kTable})
    launch.operands.push_back(OperandOf(product, input));
  launch.operands.push_back(kOutputOperand);
  if (!p->depthwise && filters.has_zero_points()) launch.program.options += " -DHAS_WEIGHTS_ZERO";
  std::ranges::copy(LevelsProgram(ResultsSource()).sources,
                    std::back_inserter(launch.program.sources));
  launch.program.sources.push_back(kPackedSource);
  launch.program.sources.push_back(p->depthwise ? kDepthwiseSource : kDotsSource);
  plan.kernel += launch.kernel;
  plan.launches.push_back(std::move(launch));
  return plan;
}

}  // namespace tensord::quantized
