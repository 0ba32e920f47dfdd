// Nms describes a validated non-maximum suppression, and reads and writes its tensors for both the
// reference (nms.cc) and the tuned plan (nms_rounds.cc). nms.cc builds it on the thread that plans
// the program, and the CPU workers read the plan's copy.
#ifndef TENSORD_KERNELS_TOPK_NMS_H_
#define TENSORD_KERNELS_TOPK_NMS_H_

#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <optional>

#include "core/tensor_info.h"
#include "kernels/base/cpu_plan.h"
#include "kernels/topk/scan.h"

namespace tensord::ops::nms {

// A "list" is the boxes of one batch member with their scores for one class (`kind`). Each list is
// suppressed independently.
struct Nms {
  int64_t classes() const { return scores.shape()[1]; }
  int64_t lists() const { return scores.shape()[0] * classes(); }
  int64_t length() const { return scores.shape()[2]; }
  // The most pairs of boxes that one list may have to compare.
  int64_t pairs() const { return limit * length() - limit * limit / 2; }

  bool Passes(float score) const {
    return score_threshold ? score > *score_threshold : !std::isnan(score);
  }
  const std::byte* ScoreAt(const CpuOperands& operands, int64_t batch, int64_t kind,
                           int64_t box) const {
    const std::vector<int64_t>& strides = scores.strides();
    return operands.inputs[1] + scores.offset() + batch * strides[0] + kind * strides[1] +
           box * strides[2];
  }
  Box ReadBox(const CpuOperands& operands, int64_t batch, int64_t box) const;

  void WriteRow(const CpuOperands& operands, int64_t row, std::array<int64_t, 3> values) const {
    std::byte* to = operands.outputs[0] + indices.offset() + row * indices.strides()[0];
    for (int i = 0; i < 3; ++i) std::memcpy(to + i * indices.strides()[1], &values[i], 8);
  }
  void WriteCount(const CpuOperands& operands, int64_t rows) const {
    std::memcpy(operands.outputs[1] + count_offset, &rows, sizeof(rows));
  }

  TensorInfo boxes;
  TensorInfo scores;
  int64_t limit;  // The most boxes to keep from each list.
  int64_t bound;  // The most to keep in all: the rows of the output.
  bool by_score;  // Whether the output is sorted by score, or else goes list by list.
  bool centers;
  float iou_threshold;
  std::optional<float> score_threshold;
  TensorInfo indices = {};
  int64_t count_offset = 0;
};

// `bound` must not be 0. Needs kSimdIsa.
CpuPlan PlanRounds(const Nms& nms);

}  // namespace tensord::ops::nms

#endif  // TENSORD_KERNELS_TOPK_NMS_H_
