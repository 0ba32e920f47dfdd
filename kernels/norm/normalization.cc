#include "kernels/norm/normalization.h"

#include "core/arithmetic.h"
#include "core/dcheck.h"
#include "kernels/base/weights.h"

namespace tensord {
namespace {

// Axes [first, end) of a tensor, in the fewest dimensions.
Window TermsOf(const TensorInfo& tensor, int first, int end) {
  Window terms;
  for (int i = first; i < end; ++i) terms.Append({tensor.shape()[i], {tensor.strides()[i]}});
  return terms.Collapsed();
}

}  // namespace

std::string Normalization::name() const {
  constexpr const char* kNames[] = {"softmax",  "log_softmax",   "layer_norm",
                                    "rms_norm", "instance_norm", "batch_norm"};
  return std::string(kNames[static_cast<int>(kind)]) + "_" + DTypeName(output.dtype());
}

TensorInfo BroadcastOverTerms(const Normalization& normalization, const TensorInfo& parameter) {
  const Shape& whole = normalization.output.shape();
  const Shape shape(whole.begin() + normalization.first_axis, whole.end());
  std::vector<int64_t> strides(shape.size());
  for (int back = 1; back <= parameter.rank(); ++back) {
    if (parameter.shape().end()[-back] > 1) strides.end()[-back] = parameter.strides().end()[-back];
  }
  return TensorInfo::Strided(parameter.dtype(), shape, strides, parameter.offset()).value();
}

NormalizationLayout::NormalizationLayout(const Normalization& normalization)
    : is_softmax(normalization.is_softmax()) {
  TD_DCHECK(normalization.output.num_elements() > 0);
  const bool by_batch = normalization.kind == Normalization::Kind::kBatch;
  const int first = by_batch ? 0 : normalization.first_axis;
  const int end = by_batch ? 0 : normalization.end_axis;
  const TensorInfo input = WithEvenTerms(normalization.inputs[0], first, end, x);
  const TensorInfo output = WithEvenTerms(normalization.output, first, end, y);
  groups = Window::Over(input, output);
  if (by_batch || normalization.kind == Normalization::Kind::kInstance) {
    if (input.rank() > 1) groups.dim(1).strides[kChannel] = 1;
  }
  for (int i = first; i < end; ++i) terms.extent *= groups.Remove(first).extent;
  terms.strides = {TermsOf(input, first, end).inner().strides[0],
                   TermsOf(output, first, end).inner().strides[0]};
  groups = groups.InMemoryOrder(kX);
  for (int i = groups.rank() - 1; by_batch && i >= 0; --i) {
    if (groups.dim(i).strides[kChannel] != 0) continue;
    terms = groups.Remove(i);
    break;
  }
  groups.MakeDense(kNumber, 1);

  for (int i = 1; i < std::ssize(normalization.inputs); ++i) {
    GpuOperand memory = {GpuOperand::Kind::kInput, i};
    TensorInfo list = normalization.inputs[i];
    if (normalization.has_term_parameters()) list = BroadcastOverTerms(normalization, list);
    list = WithEvenTerms(list, 0, list.rank(), memory);
    parameters.push_back(
        {memory, list.dtype(), list.offset(), TermsOf(list, 0, list.rank()).inner().strides[0]});
  }
}

int64_t NormalizationLayout::Reserve(int64_t bytes) {
  const int64_t offset = scratch_bytes;
  scratch_bytes += RoundUp(bytes, kSlackBytes);
  return offset;
}

TensorInfo NormalizationLayout::WithEvenTerms(const TensorInfo& tensor, int first_axis,
                                              int end_axis, GpuOperand& memory) {
  if (TermsOf(tensor, first_axis, end_axis).rank() <= 1) return tensor;
  TensorInfo packed = tensor.Packed().PlacedAt(Reserve(tensor.dense_size())).value();
  const int64_t size = SizeOf(tensor.dtype());
  if (memory.kind == GpuOperand::Kind::kOutput) {
    after = {{Window::Over(packed, tensor), kScratchOperand, memory}, size};
  } else {
    before.push_back({{Window::Over(tensor, packed), memory, kScratchOperand}, size});
  }
  memory = kScratchOperand;
  return packed;
}

}  // namespace tensord
