// Checks a call of an operator before anything runs: its attributes, its inputs, and the outputs
// that the client gave. The compiler calls these for each node, and shape rules share the last one.
// They are pure, so any thread may call them. Errors name the operator and the argument.
#ifndef TENSORD_KERNELS_BASE_VALIDATION_H_
#define TENSORD_KERNELS_BASE_VALIDATION_H_

#include <span>
#include <vector>

#include "core/operator_description.h"
#include "core/status.h"
#include "core/tensor_info.h"
#include "kernels/base/operator.h"

namespace tensord {

// Checks `given` against the description, and returns it with exact types and with defaults.
StatusOr<Attributes> ResolveAttributes(const Operator& op, const Attributes& given);

Status CheckInputCount(const OperatorDescription& description, size_t count);

// Checks the number and types of the inputs, then applies the shape rule. `attributes` comes from
// ResolveAttributes.
StatusOr<std::vector<TensorInfo>> InferOutputs(const Operator& op, const Attributes& attributes,
                                               std::span<const TensorInfo> inputs);

// Whether `given` can hold an output inferred as `wanted`. Only its strides and offset may differ,
// and it must not overlap itself. It may leave the quantization out.
Status CheckOutput(const TensorInfo& given, const TensorInfo& wanted);

// For shape rules: refuses quantization that is per channel.
Status RequirePerTensorQuantization(const TensorInfo& input);

}  // namespace tensord

#endif  // TENSORD_KERNELS_BASE_VALIDATION_H_
