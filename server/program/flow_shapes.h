// Follows a program's flow without data, to find what can be known of its results before a run. It
// plans the segments on the way, and both branches of an `if`. ProgramCache uses it to describe a
// program's outputs, and FlowRun for the rows of a loop that makes no trip. An instance is for one
// thread, which planning may block.
#ifndef TENSORD_SERVER_PROGRAM_FLOW_SHAPES_H_
#define TENSORD_SERVER_PROGRAM_FLOW_SHAPES_H_

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/control_flow.h"
#include "server/program/plan.h"

namespace tensord {

class FlowShapes {
 public:
  using Planner = std::function<StatusOr<std::shared_ptr<const Plan>>(
      const ProgramPtr& segment, std::span<const TensorInfo> inputs,
      std::span<const Literal> bound)>;
  // What is known of a value.
  struct Fact {
    std::optional<TensorInfo> info = {};
    std::optional<std::string> bytes = {};
  };

  FlowShapes(const CheckedProgram& program, Planner planner)
      : facts_(program.num_values), planner_(std::move(planner)) {}

  Fact& operator[](int value) { return facts_[value]; }

  // Gives the facts of the block's results. An error means that the block cannot run.
  StatusOr<std::vector<Fact>> Follow(const Block& block);
  // The same for the first trip of a loop.
  StatusOr<std::vector<Fact>> FollowBody(const Block::Step& loop);

 private:
  // These give the facts of the step's outputs.
  StatusOr<std::vector<Fact>> OfSegment(const Block::Step& step);
  StatusOr<std::vector<Fact>> OfIf(const Block::Step& step);
  std::vector<Fact> OfLoop(const Block::Step& step);

  std::vector<Fact> facts_;
  const Planner planner_;
};

// [rows, row's extents...]
StatusOr<TensorInfo> Stacked(const TensorInfo& row, int64_t rows);

}  // namespace tensord

#endif  // TENSORD_SERVER_PROGRAM_FLOW_SHAPES_H_
