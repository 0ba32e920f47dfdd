// Binds a program to the shapes of one call: it checks inputs against their declarations, and gives
// computed attributes their numbers. Compile and FusedProgram use it while they fill a
// GraphBuilder, on the thread of the request.
#ifndef TENSORD_COMPILER_BINDING_H_
#define TENSORD_COMPILER_BINDING_H_

#include <span>
#include <string>
#include <vector>

#include "compiler/graph_builder.h"
#include "compiler/program.h"

namespace tensord {

// The most numbers in a value that is used as a computed attribute.
inline constexpr int64_t kMaxComputedNumbers = 256;

// A small dense tensor with its content.
struct Literal {
  TensorInfo info;
  std::string bytes;
};

// The content of a constant of up to `most` numbers.
std::optional<Literal> LiteralOf(const GraphBuilder& builder, int value, int64_t most);

// The inputs as the program sees them: each with its lowest byte at 0, and with the layout and the
// quantization that are declared.
StatusOr<std::vector<TensorInfo>> BindInputs(const CheckedProgram& program,
                                             std::span<const TensorInfo> inputs);

// `values` maps the program's value numbers to the builder's, in all of these.
Status CheckDeclared(const GraphBuilder& builder,
                     std::span<const std::pair<int, TensorInfo>> declared,
                     const std::vector<int>& values);
// The node for the builder: over its values, and with every attribute.
StatusOr<Node> BindNode(GraphBuilder& builder, const Node& node, const std::vector<int>& values);

// Whether a branch is taken, or a loop goes on. The tensor must have one element.
StatusOr<bool> IsTrue(const TensorInfo& info, const std::byte* memory);

}  // namespace tensord

#endif  // TENSORD_COMPILER_BINDING_H_
