// Splits a program whose branches, loops or shapes depend on data into segments: plain programs,
// each of which can be planned once the one before has run. CheckedProgram::FromGraph calls it, on
// the thread of the request. The result never changes, and the program's runs share it.
//
// A value is "fixed" if it follows from constants and shapes. A segment repeats the nodes of the
// fixed values that it needs, so that they are folded there too. An `if` on a fixed value stays
// within its segment, where the compiler chooses the branch.
#ifndef TENSORD_COMPILER_CONTROL_FLOW_H_
#define TENSORD_COMPILER_CONTROL_FLOW_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "compiler/program.h"

namespace tensord {

// Values have the numbers that they have in the whole program.
struct Block {
  struct Step {
    enum class Kind : uint8_t { kSegment, kIf, kLoop };

    Kind kind = Kind::kSegment;
    // A segment's inputs and then its bound values; or those of the `if` or `loop` node.
    std::vector<int> inputs = {};
    std::vector<int> outputs = {};
    ProgramPtr segment = {};
    std::vector<Block> blocks = {};  // The two branches, or the body.
    std::vector<int> dead = {};      // The values that nothing needs once it has ended.
    std::string label = {};          // For messages.
  };

  std::vector<int> parameters;  // The program's inputs, or a body's trip and carried values.
  std::vector<Step> steps;      // A body has at least one segment, so that it can be interrupted.
  std::vector<int> results;
  std::vector<int> locals;  // The values that are left to drop when it ends.
  int64_t num_nodes = 0;    // For the outermost: of all the segments together.
};

// Null for a program that can be planned whole.
StatusOr<std::shared_ptr<const Block>> SplitIntoSegments(const CheckedProgram& program);

}  // namespace tensord

#endif  // TENSORD_COMPILER_CONTROL_FLOW_H_
