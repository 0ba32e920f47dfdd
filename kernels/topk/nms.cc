// nms: description, shape rule and reference.
#include "kernels/topk/nms.h"

#include <algorithm>

#include "core/element.h"
#include "core/errors.h"
#include "kernels/base/operator.h"

namespace tensord::ops::nms {

Box Nms::ReadBox(const CpuOperands& operands, int64_t batch, int64_t box) const {
  const std::vector<int64_t>& strides = boxes.strides();
  const std::byte* from =
      operands.inputs[0] + boxes.offset() + batch * strides[0] + box * strides[1];
  Box result;
  for (int i = 0; i < 2; ++i) {
    const auto a = static_cast<float>(LoadAs<double>(boxes.dtype(), from + i * strides[2]));
    const auto b = static_cast<float>(LoadAs<double>(boxes.dtype(), from + (i + 2) * strides[2]));
    result.low[i] = centers ? a - b / 2 : a >= b ? b : a;
    result.high[i] = centers ? a + b / 2 : a >= b ? a : b;
  }
  result.area = (result.high[0] - result.low[0]) * (result.high[1] - result.low[1]);
  return result;
}

namespace {

// These limits keep the plan's parallel loops few and its windows short.
constexpr int64_t kMaxLists = int64_t{1} << 17;
constexpr int64_t kMaxBoxes = int64_t{1} << 19;
constexpr int64_t kMaxPairs = int64_t{1} << 31;

constexpr DType kTypes[] = {DType::kF32, DType::kF16, DType::kBF16};

Status CheckShapes(const TensorInfo& boxes, const TensorInfo& scores) {
  if (boxes.rank() != 3 || boxes.shape()[2] != 4 || boxes.channels() != 1)
    return InvalidArgument("input boxes is %s; it must be [B,N,4]", boxes.ToString());
  const Shape& shape = scores.shape();
  if (scores.rank() != 3 || shape[0] != boxes.shape()[0] || shape[2] != boxes.shape()[1] ||
      scores.channels() != 1 || std::ranges::count(kTypes, scores.dtype()) == 0) {
    return InvalidArgument("input scores is %s; it must be [%d,C,%d], of f32, f16 or bf16",
                           scores.ToString(), boxes.shape()[0], boxes.shape()[1]);
  }
  if (shape[0] * shape[1] <= kMaxLists && shape[2] <= kMaxBoxes) return {};
  return InvalidArgument("input scores is %s; B times C may be at most 2^17, and N 2^19",
                         scores.ToString());
}

StatusOr<Nms> Parse(const OpContext& context) {
  TD_RETURN_IF_ERROR(CheckShapes(context.inputs[0], context.inputs[1]));
  const double iou = context.Get<double>("iou_threshold");
  if (!(iou >= 0 && iou <= 1))
    return InvalidArgument("iou_threshold is %g; it must be from 0 to 1", iou);
  const auto* total = context.Find<int64_t>("max_total");
  if (total != nullptr && (*total < 0 || *total > kMaxBoxes))
    return InvalidArgument("max_total is %d; it must be from 0 to 2^19", *total);
  Nms nms = {.boxes = context.inputs[0],
             .scores = context.inputs[1],
             .by_score = total != nullptr,
             .centers = context.Get<bool>("centers"),
             .iou_threshold = static_cast<float>(iou)};
  if (const auto* threshold = context.Find<double>("score_threshold"))
    nms.score_threshold = static_cast<float>(*threshold);
  const int64_t most = total != nullptr ? *total : kMaxLists * kMaxBoxes;
  nms.limit =
      std::clamp<int64_t>(context.Get<int64_t>("max_per_class"), 0, std::min(nms.length(), most));
  nms.bound = std::min(nms.lists() * nms.limit, most);
  if (nms.pairs() <= kMaxPairs) return nms;
  return InvalidArgument(
      "keeping %d of %d boxes may take over 2^31 comparisons; lower max_per_class", nms.limit,
      nms.length());
}

Outputs Infer(const OpContext& context) {
  TD_ASSIGN_OR_RETURN(const Nms nms, Parse(context));
  return std::vector{*TensorInfo::Dense(DType::kI64, {nms.bound, 3}),
                     *TensorInfo::Dense(DType::kI64, {})};
}

bool Suppresses(const Box& a, const Box& b, float threshold) {
  const float width = std::min(a.high[0], b.high[0]) - std::max(a.low[0], b.low[0]);
  const float height = std::min(a.high[1], b.high[1]) - std::max(a.low[1], b.low[1]);
  const float both = width * height;
  if (width <= 0 || height <= 0 || a.area <= 0 || b.area <= 0) return false;
  return both / (a.area + b.area - both) > threshold;
}

void RunReference(const Nms& nms, const CpuOperands& operands) {
  struct Candidate {
    float score;
    std::array<int64_t, 3> row;
  };
  const auto sort = [](std::vector<Candidate>& candidates) {
    std::ranges::stable_sort(candidates, std::greater(), &Candidate::score);
  };
  std::vector<Candidate> chosen;
  for (int64_t list = 0; nms.bound > 0 && list < nms.lists(); ++list) {
    const int64_t batch = list / nms.classes();
    const int64_t kind = list % nms.classes();
    std::vector<Candidate> candidates;
    for (int64_t i = 0; i < nms.length(); ++i) {
      const auto score = static_cast<float>(
          LoadAs<double>(nms.scores.dtype(), nms.ScoreAt(operands, batch, kind, i)));
      if (nms.Passes(score)) candidates.push_back({score, {batch, kind, i}});
    }
    sort(candidates);
    std::vector<Box> kept;
    for (size_t i = 0; i < candidates.size() && std::ssize(kept) < nms.limit; ++i) {
      const Box box = nms.ReadBox(operands, batch, candidates[i].row[2]);
      const auto suppresses = [&](const Box& other) {
        return Suppresses(box, other, nms.iou_threshold);
      };
      if (std::ranges::any_of(kept, suppresses)) continue;
      kept.push_back(box);
      chosen.push_back(candidates[i]);
    }
    if (!nms.by_score) continue;
    sort(chosen);
    chosen.resize(std::min<size_t>(chosen.size(), nms.bound));
  }
  nms.WriteCount(operands, std::ssize(chosen));
  for (int64_t i = 0; i < nms.bound; ++i)
    nms.WriteRow(operands, i,
                 i < std::ssize(chosen) ? chosen[i].row : std::array<int64_t, 3>{-1, -1, -1});
}

CpuPlan PlanCpu(const OpContext& context, IsaSet isa) {
  Nms nms = *Parse(context);
  nms.indices = context.outputs[0];
  nms.count_offset = context.outputs[1].offset();
  if (isa.Has(kSimdIsa) && nms.bound > 0) return PlanRounds(nms);
  const auto run = [nms](const CpuOperands& operands, const Window&) {
    RunReference(nms, operands);
  };
  return {.kernel = "scalar/nms", .loops = {{Window(), 1, run}}};
}

}  // namespace

std::vector<Operator> Operators() {
  using enum AttributeType;
  OperatorDescription description = {
      .name = "nms",
      .help =
          "Non-maximum suppression of boxes [B, N, 4] by scores [B, C, N]. Gives `count` rows of "
          "batch, class and box, then rows of -1. CPU only.",
      .inputs = {"boxes", "scores"},
      .outputs = {"indices", "count"},
      .attributes = {{"max_per_class", kInt, "The most boxes to keep of each class.", true},
                     {"iou_threshold", kFloat,
                      "Drop a box whose intersection over union with a kept one is above this.",
                      false, 0.5},
                     {"score_threshold", kFloat,
                      "Keep only scores above this. Default: all but NaN."},
                     {"centers", kBool,
                      "A box is x, y, width and height, not two opposite corners.", false, false},
                     {"max_total", kInt,
                      "Keep this many of the best in all, by descending score. Default: all, by "
                      "batch, class and score."}},
      .types = {std::begin(kTypes), std::end(kTypes)}};
  return {{std::move(description), Infer, PlanCpu}};
}

}  // namespace tensord::ops::nms
