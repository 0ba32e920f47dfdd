// The usual activations of recurrent layers, on vectors.
#include "kernels/base/vector_math.h"
#include "kernels/recurrent/recurrence.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::ops::recurrent {

void ActivateSimd(Activation::Kind kind, float clip, float* values, int64_t count) {
  namespace hn = simd::hn;
  const simd::Tag<float> d;
  for (float* at = values; at < values + count; at += simd::kLanes<float>) {
    const simd::Vec<float> x = simd::Clip(hn::Load(d, at), -clip, clip);
    hn::Store(kind == Activation::Kind::kTanh ? simd::Tanh(x) : simd::Sigmoid(x), d, at);
  }
}

}  // namespace tensord::ops::recurrent
HWY_AFTER_NAMESPACE();
