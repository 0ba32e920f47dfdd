// Describes softmax, log_softmax and the layer, RMS, instance and batch norms in one form. Each
// splits its input into groups of values (the group's "terms"), and rescales a group by two
// statistics of it, such as its mean and variance. normalize.cc builds a Normalization and calls
// the planners declared here, on the thread that plans the program.
#ifndef TENSORD_KERNELS_NORM_NORMALIZATION_H_
#define TENSORD_KERNELS_NORM_NORMALIZATION_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/tensor_info.h"
#include "core/window.h"
#include "kernels/base/moves.h"

namespace tensord {

// A validated use of one of the operators. The inputs are x, then any of scale, bias, mean and
// variance, in that order.
struct Normalization {
  // As in normalization.cl.
  enum class Kind : uint8_t { kSoftmax, kLogSoftmax, kLayer, kRms, kInstance, kBatch };

  bool is_softmax() const { return kind <= Kind::kLogSoftmax; }
  // Whether parameters broadcast over a group. Otherwise there is one for each index of axis 1.
  bool has_term_parameters() const { return kind == Kind::kLayer || kind == Kind::kRms; }
  // Only the scalar reference takes f64.
  bool has_f64() const { return std::ranges::count(inputs, DType::kF64, &TensorInfo::dtype) > 0; }
  // For example "softmax_f32".
  std::string name() const;

  Kind kind;
  int first_axis;  // A group spans axes [first_axis, end_axis).
  int end_axis;
  double epsilon;
  std::span<const TensorInfo> inputs;
  const TensorInfo& output;
};

// A Normalization in which one stride leads through the terms of a group. A tensor that has no such
// stride is copied through the scratch, by `before` or `after`. The output must not be empty.
struct NormalizationLayout {
  // The operands of `groups` and `terms`. kChannel indexes the parameters that have a value for
  // each channel, and kNumber counts the groups.
  enum Operand : uint8_t { kX, kY, kChannel, kNumber };

  // Where the values of the scale, bias, mean or variance lie.
  struct Parameter {
    GpuOperand memory;
    DType dtype;
    int64_t origin;
    int64_t stride;
  };
  struct Copy {
    Move move;
    int64_t size;
  };

  explicit NormalizationLayout(const Normalization& normalization);

  // Returns the offset of new room in the scratch.
  int64_t Reserve(int64_t bytes);

  bool is_softmax;
  // In x's memory order. For a batch norm, any values of one channel may be called a group.
  Window groups;
  Window::Dim terms;
  GpuOperand x = kInputOperand;
  GpuOperand y = kOutputOperand;
  std::vector<Parameter> parameters;
  std::vector<Copy> before;
  std::optional<Copy> after;
  int64_t scratch_bytes = 0;

 private:
  TensorInfo WithEvenTerms(const TensorInfo& tensor, int first_axis, int end_axis,
                           GpuOperand& memory);
};

CpuPlan PlanReferenceNormalization(const Normalization& normalization);
CpuPlan PlanCpuNormalization(const Normalization& normalization, IsaSet isa);
GpuPlan PlanGpuNormalization(const Normalization& normalization, const GpuLimits& limits);

// A view of a layer norm's scale or bias, broadcast to the shape of a group.
TensorInfo BroadcastOverTerms(const Normalization& normalization, const TensorInfo& parameter);

}  // namespace tensord

#endif  // TENSORD_KERNELS_NORM_NORMALIZATION_H_
