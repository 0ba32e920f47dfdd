// Converts the values of a dense tensor of any type to floats or to text. `tensorctl run` uses it
// to print, rank and draw outputs, and tensord-frigate to decode them. Any thread may call it.
#ifndef TENSORD_TOOLS_TENSORCTL_NUMBERS_H_
#define TENSORD_TOOLS_TENSORCTL_NUMBERS_H_

#include <optional>
#include <string>
#include <vector>

#include "client/tensor.h"

namespace tensord {

// All are empty for complex numbers.
std::vector<float> ToFloats(const Tensor& dense);
// The numbers for which its integers stand, if it has one scale and zero point.
std::vector<float> ToRealNumbers(const Tensor& dense,
                                 const std::optional<Quantization>& quantization);
// Separated by spaces.
std::string ToText(const Tensor& dense);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_NUMBERS_H_
