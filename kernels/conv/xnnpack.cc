// An XNNPACK operator binds pointers at setup, and hands its work to pthreadpool. A plan must hold
// no addresses and serve many runs at once. So the operator is set up while planning, with made-up
// addresses, and its job is recorded instead of run. Each window runs its part of that job on a
// copy of the job's context, in which the addresses are this run's.
#include "kernels/conv/xnnpack.h"

#if TENSORD_XNNPACK

#include <malloc.h>
#include <xnnpack.h>

#include <algorithm>
#include <cstring>

#include "core/arithmetic.h"
#include "core/element.h"
#include "core/errors.h"
#include "core/signature.h"
#include "kernels/base/float_flags.h"
#include "kernels/conv/blocking.h"
#include "kernels/conv/epilogue.h"
#include "kernels/conv/images.h"
#include "kernels/conv/recorded_job.h"
#include "kernels/conv/repair.h"
#include "kernels/conv/strategies.h"

namespace tensord::gemm {
namespace {

// XNNPACK lists an address for each tap of each output pixel.
constexpr int64_t kMaxTableBytes = int64_t{16} << 20;
// A depthwise job cannot be cut finer than a row.
constexpr int64_t kMaxRowWork = int64_t{2} << 20;
// The made-up addresses of the input and the output. Nothing is ever mapped there.
constexpr uintptr_t kMadeUpX = uintptr_t{1} << 62;
constexpr uintptr_t kMadeUpY = uintptr_t{1} << 61;
constexpr size_t kMaxContextWords = 256;
constexpr uintptr_t kContextAlignment = 64;

// Owns the packed weights and the table of addresses, neither of which a later setup changes.
struct Convolution {
  std::unique_ptr<xnn_operator, decltype(&xnn_delete_operator)> op = {nullptr, xnn_delete_operator};
  mutable Mutex setup;
};
using ConvolutionPtr = std::shared_ptr<const Convolution>;

// The distances between pixels, in values.
struct Pitches {
  int64_t x;
  int64_t y;
};

std::optional<int64_t> PitchOf(const ImageStrides& image, int64_t batch, int64_t height,
                               int64_t width, int64_t channels) {
  if (batch * height * width == 1) return channels;
  const std::optional<int64_t> stride = PixelStride(image, batch, height, width);
  if (!stride || *stride % kFloat != 0 || *stride < channels * kFloat) return std::nullopt;
  return *stride / kFloat;
}

int64_t PadAtEnd(const ConvAxis& axis) {
  const int64_t reach = (axis.out - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
  return std::max<int64_t>(reach - axis.pad - axis.in, 0);
}

int64_t TableBytes(const ConvProblem& p) {
  return IsPointwise(p) ? 0 : (p.height.out * p.width.out + kPanel) * p.taps() * 8;
}

bool Serves(const OpContext& context, const ConvProblem& p) {
  if (p.transposed || !IsPackable(context, 1) || p.taps() * p.group_in > kMaxDepth ||
      (p.epilogue.has_bias && !IsPackable(context, kBiasInput)) || TableBytes(p) > kMaxTableBytes ||
      p.epilogue.min == p.epilogue.max) {
    return false;
  }
  // XNNPACK has depthwise kernels for 9 and 25 taps. Their table of addresses grows with a stride
  // that skips pixels.
  return p.group_in * p.group_out > 1 ||
         ((p.taps() == 9 || p.taps() == 25) && p.width.stride <= p.width.kernel &&
          p.width.out * p.groups * p.taps() <= kMaxRowWork);
}

StatusOr<ConvolutionPtr> Create(const OpContext& context, const ConvProblem& p, Pitches pitches,
                                const Epilogue& clamp) {
  const FilterStrides& w = p.weights;
  Window filters({w.offset});
  filters.Append({p.groups, {w.group}});
  filters.Append({p.group_out, {w.out}});
  filters.Append({p.height.kernel, {w.h}});
  filters.Append({p.width.kernel, {w.w}});
  filters.Append({p.group_in, {w.in}});
  filters.MakeDense(1, kFloat);
  TD_ASSIGN_OR_RETURN(const WeightBytes weights, WeightBytes::Allocate(filters.size() * kFloat));
  Convert(filters, p.dtype, context.constant(1)->data(), DType::kF32, weights.data());
  std::vector<float> bias(p.out_channels());
  for (int64_t i = 0; p.epilogue.has_bias && i < p.out_channels(); ++i)
    bias[i] =
        LoadAs<float>(p.dtype, context.constant(kBiasInput)->data() + p.bias.offset + i * p.bias.c);

  xnn_operator_t op = nullptr;
  const xnn_status status = xnn_create_convolution2d_nhwc_f32(
      p.height.pad, PadAtEnd(p.width), PadAtEnd(p.height), p.width.pad, p.height.kernel,
      p.width.kernel, p.height.stride, p.width.stride, p.height.dilation, p.width.dilation,
      p.groups, p.group_in, p.group_out, pitches.x, pitches.y,
      reinterpret_cast<const float*>(weights.data()), bias.data(), clamp.min, clamp.max, 0, &op);
  if (status != xnn_status_success)
    return Error(StatusCode::kUnimplemented, "XNNPACK gave status %d", static_cast<int>(status));
  const auto convolution = std::make_shared<Convolution>();
  convolution->op.reset(op);
  return ConvolutionPtr(convolution);
}

// The table of addresses depends on the image's size, so only a pointwise operator, which has none,
// is shared between sizes.
StatusOr<ConvolutionPtr> Share(const OpContext& context, const ConvProblem& p, Pitches pitches) {
  const Epilogue clamp = p.epilogue.has_residual ? Epilogue() : p.epilogue;
  std::string key = "xnnpack";
  AppendBytes(key, context.ConstantKey(1),
              p.epilogue.has_bias ? context.ConstantKey(kBiasInput) : "", p.groups, p.group_out,
              p.weights.out, p.weights.in, pitches.x, pitches.y, clamp.min, clamp.max);
  for (const ConvAxis& axis : {p.height, p.width}) {
    if (!IsPointwise(p)) AppendBytes(key, axis.in, axis.out, axis.stride, axis.dilation, axis.pad);
  }
  const int64_t rows = p.taps() * p.group_in + 1;
  const int64_t bytes =
      IsDepthwise(p) ? PanelBytes(rows, p.groups) : p.groups * PanelBytes(rows, p.group_out);
  return context.weights.Share<Convolution>(key, bytes + TableBytes(p),
                                            [&] { return Create(context, p, pitches, clamp); });
}

// A job, with its context as it is for the made-up addresses.
struct Recording {
  RecordedJob job;
  std::vector<uintptr_t> words;  // From an aligned address before the context.
  size_t context_offset = 0;
  std::vector<size_t> x_words = {};  // Those that move with x.
  std::vector<size_t> y_words = {};
};

std::optional<Recording> RecordAt(xnn_operator_t op, const ConvProblem& p, uintptr_t x,
                                  uintptr_t y) {
  if (xnn_setup_convolution2d_nhwc_f32(
          op, p.batch, p.height.in, p.width.in, reinterpret_cast<const float*>(x),
          reinterpret_cast<float*>(y), nullptr) != xnn_status_success) {
    return std::nullopt;
  }
  std::optional<RecordedJob> job = RecordJob([op] { xnn_run_operator(op, nullptr); });
  if (!job) return std::nullopt;
  // The context lies within the operator, near its end.
  const auto job_state = reinterpret_cast<uintptr_t>(job->context);
  const uintptr_t begin = job_state & -kContextAlignment;
  const uintptr_t end = reinterpret_cast<uintptr_t>(op) + malloc_usable_size(op);
  if (begin < reinterpret_cast<uintptr_t>(op) || job_state >= end ||
      end - begin > kMaxContextWords * sizeof(uintptr_t)) {
    return std::nullopt;
  }
  std::vector<uintptr_t> words((end - begin) / sizeof(uintptr_t));
  std::memcpy(words.data(), reinterpret_cast<void*>(begin), words.size() * sizeof(uintptr_t));
  return Recording{*std::move(job), std::move(words), job_state - begin};
}

// Finds which words of the context hold addresses, by recording the job twice with different ones.
// Gives up if anything else changes.
std::optional<Recording> Record(const Convolution& convolution, const ConvProblem& p) {
  constexpr uintptr_t kMoveX = uintptr_t{1} << 50;
  constexpr uintptr_t kMoveY = uintptr_t{1} << 51;
  const MutexLock lock(convolution.setup);
  std::optional<Recording> first = RecordAt(convolution.op.get(), p, kMadeUpX, kMadeUpY);
  const std::optional<Recording> moved =
      RecordAt(convolution.op.get(), p, kMadeUpX + kMoveX, kMadeUpY + kMoveY);
  if (!first || !moved) return std::nullopt;
  for (size_t i = 0; i < first->words.size(); ++i) {
    const uintptr_t change = moved->words[i] - first->words[i];
    if (change == 0) continue;
    if (change != kMoveX && change != kMoveY) return std::nullopt;
    (change == kMoveX ? first->x_words : first->y_words).push_back(i);
  }
  return first->x_words.empty() || first->y_words.empty() ? std::nullopt : first;
}

struct Runner {
  // `rows` counts the job's rows, and `pixels` says which pixels of y they are.
  void Run(const CpuOperands& operands, int64_t matrix, Range rows, Range columns, Range pixels,
           int64_t channel) const {
    alignas(kContextAlignment) uintptr_t words[kMaxContextWords];
    std::ranges::copy(recording.words, words);
    for (const size_t i : recording.x_words)
      words[i] += reinterpret_cast<uintptr_t>(places.x.At(operands, p.x.offset)) - kMadeUpX;
    for (const size_t i : recording.y_words)
      words[i] += reinterpret_cast<uintptr_t>(places.y.At(operands, p.y.offset)) - kMadeUpY;

    const auto stride_of = [&](const ImageStrides& image) {
      return *PixelStride(image, p.batch, p.height.out, p.width.out);
    };
    Target target = TargetAt(p, places, operands, 0, 0, 0, channel);
    target.y.stride = stride_of(p.y);
    target.residual.stride = stride_of(p.residual);
    target = target.From(pixels.begin, 0);
    // On x86, XNNPACK's clamp turns a NaN into one of its limits.
    const bool suspect = RaisesFloatFlags([&] {
      recording.job.run(reinterpret_cast<std::byte*>(words) + recording.context_offset, matrix,
                        rows, columns);
      if (p.epilogue.has_residual) AddResidualRows(target, pixels.count, columns.count);
    });
    ActivateRows(target, pixels.count, columns.count);
    if (!suspect && (IsPointwise(p) || !HasNan(target.y.start, columns.count))) return;
    const Repair repair(given, operands, {channel, columns.count});
    for (int64_t i = 0; i < pixels.count; ++i)
      repair(PixelAt(given, pixels.begin + i), target.y.From(i, 0).start);
  }

  ConvProblem given;
  ConvProblem p;
  Places places;
  ConvolutionPtr convolution;
  Recording recording;
};

void AddLoop(PlanBuilder& builder, const std::shared_ptr<const Runner>& runner) {
  const ConvProblem& p = runner->p;
  const RecordedJob& job = runner->recording.job;
  if (job.columns == 0) {  // Depthwise: images, and rows of them.
    const int64_t lines = job.matrices * job.rows;
    const int64_t cost = p.width.out * p.groups * p.taps() * kDepthwiseCost;
    builder.Add(lines, WorkPerWindow(lines * cost) / cost,
                [runner, &p](const CpuOperands& operands, int64_t line) {
                  runner->Run(operands, line / p.height.out, {line % p.height.out, 1},
                              {0, p.groups}, {line * p.width.out, p.width.out}, 0);
                });
    return;
  }
  // Blocks must start at multiples of the job's own tile height. Blocking cuts at multiples of
  // kTileRows, so each of the job's tiles is counted as kTileRows rows.
  const int64_t height = CeilDiv(job.rows, job.tile_rows) * kTileRows;
  const Blocking blocks(job.matrices, height, job.columns, p.taps() * p.group_in, height);
  builder.Add(blocks.count(), blocks.grain(),
              [runner, blocks, &p, &job](const CpuOperands& operands, int64_t index) {
                auto [matrix, rows, columns] = blocks[index];
                rows.begin = rows.begin / kTileRows * job.tile_rows;
                rows.count =
                    std::min(rows.count / kTileRows * job.tile_rows, job.rows - rows.begin);
                runner->Run(operands, matrix, rows, columns,
                            {matrix / p.groups * job.rows + rows.begin, rows.count},
                            matrix % p.groups * p.group_out + columns.begin);
              });
}

}  // namespace

bool HasXnnpack() {
  static const bool started = xnn_initialize(nullptr) == xnn_status_success;
  return started;
}

std::optional<CpuPlan> PlanXnnpack(const OpContext& context, const ConvProblem& problem,
                                   std::string_view op) {
  ConvProblem p = problem;
  if (!Serves(context, p) || !HasXnnpack()) return std::nullopt;
  const auto x_pitch = [&] {
    return PitchOf(p.x, p.batch, p.height.in, p.width.in, p.in_channels());
  };
  PlanBuilder builder(context);
  // XNNPACK reads up to 16 bytes past its input.
  Places places = {.x = ReadImage(builder, p, !context.is_private(0) || !x_pitch())};
  PlaceSums(builder, p, true, places);
  const auto y_pitch = PitchOf(p.y, p.batch, p.height.out, p.width.out, p.out_channels());
  if (!x_pitch() || !y_pitch) return std::nullopt;
  const StatusOr<ConvolutionPtr> convolution = Share(context, p, {*x_pitch(), *y_pitch});
  if (!convolution.ok()) return std::nullopt;
  std::optional<Recording> recording = Record(**convolution, p);
  if (!recording) return std::nullopt;
  AddLoop(builder, std::make_shared<const Runner>(
                       Runner{problem, p, std::move(places), *convolution, *std::move(recording)}));
  return std::move(builder).Finish(op, "xnnpack");
}

}  // namespace tensord::gemm

#else

namespace tensord::gemm {

bool HasXnnpack() { return false; }

std::optional<CpuPlan> PlanXnnpack(const OpContext& /*context*/, const ConvProblem& /*problem*/,
                                   std::string_view /*op*/) {
  return std::nullopt;
}

}  // namespace tensord::gemm

#endif
