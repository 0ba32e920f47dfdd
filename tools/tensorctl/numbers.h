// Converts the values of a dense tensor of any type to floats or to text. `tensorctl run` uses it
// to print, rank and draw outputs, on the main thread.
#ifndef TENSORD_TOOLS_TENSORCTL_NUMBERS_H_
#define TENSORD_TOOLS_TENSORCTL_NUMBERS_H_

#include <string>
#include <vector>

#include "client/tensor.h"

namespace tensord {

// Both are empty for complex numbers.
std::vector<float> ToFloats(const Tensor& dense);
// Separated by spaces.
std::string ToText(const Tensor& dense);

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_NUMBERS_H_
