#include "compiler/control_flow.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <unordered_map>

#include "core/errors.h"
#include "kernels/base/digest.h"
#include "kernels/base/preemption.h"

namespace tensord {
namespace {

using Step = Block::Step;

// Segments repeat nodes, so a small program could make very large ones.
constexpr int64_t kMostNodes = int64_t{4} * CheckedProgram::kMaxNodes;

struct Scope;

// A node, or a whole `if` or `loop`.
struct Unit {
  size_t begin;  // Its nodes.
  size_t end;
  Scope* scope;
  std::vector<int> operands = {};  // What it reads from outside itself.
  std::vector<int> computed = {};  // Those whose numbers it needs when it is planned.
  std::vector<Scope*> blocks = {};
  bool is_step = false;  // It runs between segments.
  int level = 0;         // The segment of its scope that it is in, or that it comes before.
};

// A block while it is being split. Its segments are numbered by "level", from 0.
struct Scope {
  std::vector<int> parameters = {};
  std::vector<int> results = {};
  std::vector<Unit*> units = {};
  std::map<int, std::set<int>> wanted = {};  // The values that each level must give.
  bool is_plain = true;                      // It could lie within one segment.
};

struct ValueFacts {
  Scope* scope = nullptr;
  const Unit* unit = nullptr;  // Null for an input, a weight or a parameter.
  const CheckedProgram::Weight* weight = nullptr;
  bool is_fixed = false;

  // Whether a segment makes it. Other values are at hand before the segment of their level.
  bool is_in_segment() const { return unit != nullptr && !unit->is_step; }
};

class Splitter {
 public:
  explicit Splitter(const CheckedProgram& program) : program_(program), facts_(program.num_values) {
    for (const CheckedProgram::Weight& weight : program.weights)
      facts_[weight.value] = {.weight = &weight, .is_fixed = true};
  }

  StatusOr<std::shared_ptr<const Block>> Split() {
    std::vector<int> inputs(program_.inputs.size());
    for (int i = 0; i < std::ssize(inputs); ++i) inputs[i] = i;
    TD_ASSIGN_OR_RETURN(Scope* const top,
                        Analyze(0, program_.nodes.size(), inputs, program_.outputs, 0));
    if (top->is_plain) return std::shared_ptr<const Block>();
    TD_ASSIGN_OR_RETURN(Block block, Build(*top, false));
    block.num_nodes = num_nodes_;
    return std::make_shared<const Block>(std::move(block));
  }

 private:
  // The first level of `scope` at which a segment can have the value as an operand; or, with
  // `finished`, that starts after the value has been made.
  int LevelOf(int value, const Scope& scope, bool finished) const {
    const ValueFacts& facts = facts_[value];
    if (facts.scope != &scope || facts.unit == nullptr) return 0;
    return facts.unit->level + (finished && facts.is_in_segment() ? 1 : 0);
  }

  // Finds the units of nodes [begin, end), and their levels.
  StatusOr<Scope*> Analyze(size_t begin, size_t end, const std::vector<int>& parameters,
                           const std::vector<int>& results, int depth) {
    if (depth > CheckedProgram::kMaxDepth)
      return InvalidArgument("blocks are nested over %d deep", CheckedProgram::kMaxDepth);
    Scope& scope = scopes_.emplace_back(Scope{parameters, results});
    for (const int value : parameters) facts_[value].scope = &scope;
    for (size_t i = begin; i < end; i = scope.units.back()->end) {
      PreemptionPoint();
      Unit& unit = units_.emplace_back(Unit{i, i + 1, &scope});
      scope.units.push_back(&unit);
      TD_ASSIGN_OR_RETURN(const bool is_fixed, program_.nodes[i].control == Control::kNone
                                                   ? AnalyzeNode(unit)
                                                   : AnalyzeControl(unit, depth));
      for (const int value : unit.operands)
        unit.level = std::max(unit.level, LevelOf(value, scope, unit.is_step));
      for (const int value : unit.computed) {
        unit.level = std::max(unit.level, LevelOf(value, scope, !facts_[value].is_fixed));
        scope.is_plain = scope.is_plain && facts_[value].is_fixed;
      }
      scope.is_plain = scope.is_plain && !unit.is_step;
      for (const int value : program_.nodes[unit.end - 1].outputs)
        facts_[value] = {.scope = &scope, .unit = &unit, .is_fixed = is_fixed};
    }
    return &scope;
  }

  bool AreFixed(const std::vector<int>& values) const {
    return std::ranges::all_of(values, [this](int value) { return facts_[value].is_fixed; });
  }

  // These two return whether the unit's outputs are fixed.
  StatusOr<bool> AnalyzeNode(Unit& unit) const {
    const ProgramNode& node = program_.nodes[unit.begin];
    unit.operands = node.inputs;
    for (const auto& [value, info] : node.declared) unit.operands.push_back(value);
    for (const auto& [attribute, value] : node.computed) unit.computed.push_back(value);
    return !node.op->is_random && (!node.op->reads_inputs || AreFixed(node.inputs));
  }

  StatusOr<bool> AnalyzeControl(Unit& unit, int depth) {
    const ProgramNode& first = program_.nodes[unit.begin];
    unit.is_step = first.control == Control::kLoop || !AreFixed(first.inputs);
    bool is_fixed = true;
    std::set<int> operands(first.inputs.begin(), first.inputs.end());
    size_t opener = unit.begin;
    for (; program_.nodes[opener].block_length > 0; opener += program_.nodes[opener].block_length) {
      const size_t closer = opener + program_.nodes[opener].block_length;
      TD_ASSIGN_OR_RETURN(Scope* const inner,
                          Analyze(opener + 1, closer, program_.nodes[opener].outputs,
                                  program_.nodes[closer].inputs, depth + 1));
      unit.blocks.push_back(inner);
      unit.is_step = unit.is_step || !inner->is_plain;
      is_fixed = is_fixed && AreFixed(inner->results);
      std::set<int> used(inner->results.begin(), inner->results.end());
      for (const Unit* part : inner->units) {
        used.insert(part->operands.begin(), part->operands.end());
        used.insert(part->computed.begin(), part->computed.end());
      }
      std::erase_if(used, [&](int value) { return facts_[value].scope == inner; });
      operands.merge(used);
    }
    unit.end = opener + 1;
    for (size_t i = unit.begin; i < unit.end; i += std::max(program_.nodes[i].block_length, 1)) {
      for (const auto& [value, info] : program_.nodes[i].declared) {
        if (!std::ranges::count(unit.blocks, facts_[value].scope)) operands.insert(value);
      }
    }
    unit.operands.assign(operands.begin(), operands.end());
    return is_fixed && !unit.is_step;
  }

  // Whether a segment can make the value anew at no cost to its runs. Of the `shape` of another
  // segment's result it gets the numbers, so that the result itself need not be kept.
  bool IsRepeatable(int value) const {
    const ValueFacts& facts = facts_[value];
    if (!facts.is_fixed) return false;
    const Unit& unit = *facts.unit;
    return program_.nodes[unit.begin].op->reads_inputs || AreFixed(unit.operands) ||
           !facts_[unit.operands[0]].is_in_segment();
  }

  // Sees to it that a run has the value when it comes to a step of `scope` that reads it.
  void Want(int value, Scope& scope) {
    const ValueFacts& facts = facts_[value];
    if (facts.weight != nullptr) {
      scope.wanted[-1].insert(value);
    } else if (facts.is_in_segment()) {
      facts.scope->wanted[facts.unit->level].insert(value);
    }
  }

  // What a segment is made of.
  struct Parts {
    std::map<size_t, const Unit*> units;  // By their first nodes.
    std::set<int> weights;
    std::set<int> inputs;
    std::set<int> bound;
  };

  Parts Gather(const Scope& scope, int level, const std::set<int>& outputs) const {
    Parts parts;
    std::vector<int> pending(outputs.begin(), outputs.end());
    std::set<int> computed;
    while (!pending.empty()) {
      const int value = pending.back();
      pending.pop_back();
      const ValueFacts& facts = facts_[value];
      const bool is_own =
          facts.is_in_segment() && facts.scope == &scope && facts.unit->level == level;
      if (facts.weight != nullptr) {
        parts.weights.insert(value);
      } else if (!is_own && !IsRepeatable(value)) {
        parts.inputs.insert(value);
      } else if (const Unit& unit = *facts.unit; parts.units.emplace(unit.begin, &unit).second) {
        PreemptionPoint();
        pending.insert(pending.end(), unit.operands.begin(), unit.operands.end());
        pending.insert(pending.end(), unit.computed.begin(), unit.computed.end());
        computed.insert(unit.computed.begin(), unit.computed.end());
      }
    }
    std::erase_if(parts.inputs, [&](int value) {
      return (facts_[value].is_fixed || computed.contains(value)) &&
             parts.bound.insert(value).second;
    });
    return parts;
  }

  StatusOr<Step> MakeSegment(Scope& scope, int level, const std::set<int>& outputs) {
    const Parts parts = Gather(scope, level, outputs);
    CheckedProgram segment = {.name = Digest({program_.name, std::to_string(segments_++)}),
                              .models = program_.models,
                              .whole = program_.name,
                              .label = program_.label};
    std::unordered_map<int, int> numbers;
    const auto renumber = [&](int& value) {
      value = numbers.emplace(value, numbers.size()).first->second;
    };
    Step step = {.outputs = {outputs.begin(), outputs.end()}};
    for (const std::set<int>* group : {&parts.inputs, &parts.bound}) {
      for (int value : *group) {
        Want(value, scope);
        step.inputs.push_back(value);
        renumber(value);
        group == &parts.bound ? segment.bound.push_back(value) : segment.inputs.push_back({});
      }
    }
    for (const int value : parts.weights)
      renumber(segment.weights.emplace_back(*facts_[value].weight).value);
    for (const auto& [begin, unit] : parts.units) {
      for (size_t i = begin; i < unit->end; ++i) {
        ProgramNode& node = segment.nodes.emplace_back(program_.nodes[i]);
        if (node.name.empty()) node.name = std::to_string(i);
        std::ranges::for_each(node.inputs, renumber);
        std::ranges::for_each(node.outputs, renumber);
        for (auto& [attribute, value] : node.computed) renumber(value);
        for (auto& [value, info] : node.declared) renumber(value);
      }
    }
    segment.outputs = step.outputs;
    std::ranges::for_each(segment.outputs, renumber);
    segment.num_values = static_cast<int>(numbers.size());
    if (num_nodes_ += segment.CountNodes(); num_nodes_ > kMostNodes) {
      return InvalidArgument(
          "so many of its shapes and branches depend on data that its parts have over %d nodes",
          kMostNodes);
    }
    step.segment = std::make_shared<const CheckedProgram>(std::move(segment));
    return step;
  }

  StatusOr<Step> MakeControl(const Unit& unit) {
    const ProgramNode& first = program_.nodes[unit.begin];
    const bool is_loop = first.control == Control::kLoop;
    Step step = {.kind = is_loop ? Step::Kind::kLoop : Step::Kind::kIf,
                 .inputs = first.inputs,
                 .outputs = program_.nodes[unit.end - 1].outputs,
                 .label = NodeLabel(unit.begin, first.name)};
    for (const int value : step.inputs) Want(value, *unit.scope);
    for (Scope* inner : unit.blocks) {
      TD_ASSIGN_OR_RETURN(step.blocks.emplace_back(), Build(*inner, is_loop));
    }
    return step;
  }

  // Works from the last level to the first, so that each segment's outputs are known when it is
  // made. The weights that are needed as values come from one more segment, at level -1.
  StatusOr<Block> Build(Scope& scope, bool is_body) {
    Block block = {scope.parameters, {}, scope.results};
    for (const int value : scope.results) Want(value, scope);
    std::multimap<int, const Unit*> controls;
    int last = 0;
    for (const Unit* unit : scope.units) {
      last = std::max(last, unit->level);
      if (unit->is_step) controls.emplace(unit->level, unit);
    }
    for (int level = last; level >= -1; --level) {
      std::set<int>& outputs = scope.wanted[level];
      if (level == 0) {
        // Segment 0 can give the weights too, unless a step comes before it.
        if (!controls.contains(0)) outputs.merge(scope.wanted[-1]);
      } else if (level < 0 && is_body && outputs.empty() &&
                 std::ranges::count(block.steps, Step::Kind::kSegment, &Step::kind) == 0) {
        outputs.insert(scope.parameters[0]);
      }
      if (!outputs.empty()) {
        TD_ASSIGN_OR_RETURN(block.steps.emplace_back(), MakeSegment(scope, level, outputs));
      }
      const auto [first, end] = controls.equal_range(level);
      for (auto at = end; at != first;) {
        TD_ASSIGN_OR_RETURN(block.steps.emplace_back(), MakeControl(*(--at)->second));
      }
    }
    FindLastUses(scope, block);
    std::ranges::reverse(block.steps);
    return block;
  }

  static void AddReads(const Step& step, std::vector<int>& reads) {
    reads.insert(reads.end(), step.inputs.begin(), step.inputs.end());
    for (const Block& inner : step.blocks) {
      reads.insert(reads.end(), inner.results.begin(), inner.results.end());
      for (const Step& part : inner.steps) AddReads(part, reads);
    }
  }

  // The block's steps are still last first.
  void FindLastUses(const Scope& scope, Block& block) const {
    std::set<int> live(block.results.begin(), block.results.end());
    const auto is_own = [&](int value) { return facts_[value].scope == &scope; };
    std::ranges::copy_if(live, std::back_inserter(block.locals), is_own);
    for (Step& step : block.steps) {
      std::vector<int> touched = step.outputs;
      AddReads(step, touched);
      for (const int value : touched) {
        if (live.insert(value).second && is_own(value)) step.dead.push_back(value);
      }
    }
  }

  const CheckedProgram& program_;
  std::vector<ValueFacts> facts_;
  std::deque<Scope> scopes_;
  std::deque<Unit> units_;
  int segments_ = 0;
  int64_t num_nodes_ = 0;
};

}  // namespace

StatusOr<std::shared_ptr<const Block>> SplitIntoSegments(const CheckedProgram& program) {
  return Splitter(program).Split();
}

}  // namespace tensord
