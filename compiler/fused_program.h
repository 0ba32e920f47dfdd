// A FusedProgram keeps what the fusion passes made of a program for one set of shapes, so that
// another set costs only its shape rules. It is the fused nodes, with the shape arithmetic that
// feeds them left unfolded. Compile makes and replays it on the threads of requests; it never
// changes, and the program's plans share it.
//
// Passes see shapes, so it serves only shapes of the same "form": each value must have the same
// type and rank as it had, and the same extents of 0 and of 1. That settles how values broadcast.
// The constants that a pass read must come out the same too.
#ifndef TENSORD_COMPILER_FUSED_PROGRAM_H_
#define TENSORD_COMPILER_FUSED_PROGRAM_H_

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "compiler/binding.h"
#include "compiler/passes/index_bounds.h"

namespace tensord {

class FusedProgram {
 public:
  // What the passes were given, as values of the builder.
  struct Interface {
    int num_parameters = 0;  // The first values: the inputs, and then the bound ones.
    int num_outputs = 0;     // The builder's further outputs are those of RunChecks.
    std::vector<std::pair<int, TensorInfo>> declared = {};
    // The results of the nodes whose indices are checked, even if nothing needs them.
    std::vector<int> indexed = {};
  };

  // Null if the builder's graph suits only its present shapes.
  static std::shared_ptr<const FusedProgram> Extract(const GraphBuilder& builder,
                                                     const Interface& interface);

  // Whether a builder that holds just the parameters has them in the right form.
  bool Suits(const GraphBuilder& builder) const;
  // Adds the nodes to such a builder, and returns the outputs. After an error, the builder is of no
  // use, and the program must be compiled from its start.
  StatusOr<std::vector<int>> Replay(GraphBuilder& builder, RunChecks& checks) const;

  // About how much memory it takes, in nodes.
  int64_t num_nodes() const { return std::ssize(nodes_); }

 private:
  class Extractor;
  struct Step : Node {
    int kind = 0;  // Equal for nodes of the same operator and attributes.
  };

  int num_parameters_ = 0;
  std::vector<uint64_t> forms_;  // Of each value.
  std::vector<CheckedProgram::Weight> weights_;
  // Among them are nodes that were fused into others, if the shapes of their results are needed.
  std::vector<Step> nodes_;
  std::vector<int> outputs_;
  std::vector<std::pair<int, Literal>> guards_;
  std::vector<std::pair<int, TensorInfo>> declared_;
};

}  // namespace tensord

#endif  // TENSORD_COMPILER_FUSED_PROGRAM_H_
