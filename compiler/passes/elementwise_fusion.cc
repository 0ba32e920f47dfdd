#include "compiler/passes/elementwise_fusion.h"

#include <algorithm>
#include <utility>

#include "kernels/elementwise/fused_operator.h"

namespace tensord {
namespace {

using formula::Code;
using formula::Formula;
using formula::Term;

// A formula, and the values that are its inputs.
struct Chain {
  Formula formula;
  std::vector<int> inputs;
};

bool IsElementwise(const Step* step) {
  return step != nullptr && step->op != nullptr && step->op->formula;
}

Chain ChainOf(const Draft& draft, const Step& step) {
  std::vector<TensorInfo> inputs;
  for (const int value : step.inputs) inputs.push_back(draft.info(value));
  return {step.op->formula({step.attributes, inputs}), step.inputs};
}

// Puts one chain after another. Each input is loaded once, just before it is first needed, which
// spares registers.
class Joiner {
 public:
  // `value` is what the part computes. Fails if it needs the one before along another axis.
  bool Append(const Chain& part, int value) {
    std::vector<int> places;  // Of the part's terms.
    for (Term term : part.formula.terms) {
      if (term.code == Code::kInput) {
        if (term.shift != 0 && part.inputs[term.input] == computed_) return false;
        places.push_back(-1);
        continue;
      }
      for (int& arg : term.args) {
        if (arg >= 0) arg = places[arg] >= 0 ? places[arg] : Load(part, part.formula.terms[arg]);
      }
      chain_.formula.terms.push_back(term);
      places.push_back(chain_.formula.last());
    }
    computed_ = value;
    known_.push_back({value, 0, chain_.formula.last()});
    return true;
  }

  Chain Finish() && { return std::move(chain_); }

 private:
  struct Known {
    int value;
    int shift;
    int term;
  };

  int Find(int value, int shift) const {
    const auto found = std::ranges::find_if(
        known_, [&](const Known& known) { return known.value == value && known.shift == shift; });
    return found == known_.end() ? -1 : found->term;
  }

  int Load(const Chain& part, const Term& input) {
    const int value = part.inputs[input.input];
    if (const int term = Find(value, input.shift); term >= 0) return term;
    const int number = static_cast<int>(chain_.inputs.size());
    chain_.inputs.push_back(value);
    known_.push_back({value, input.shift, chain_.formula.Input(number, input.dtype, input.shift)});
    return known_.back().term;
  }

  Chain chain_;
  int computed_ = -1;  // By the part before.
  std::vector<Known> known_;
};

// Grows a chain backward from `last`. Its size is bounded, and so is the time that this takes.
void FuseInto(Draft& draft, const Step& last) {
  Chain best = ChainOf(draft, last);
  const TensorInfo& output = draft.info(last.outputs[0]);
  std::vector<int> reads = last.inputs;  // By the steps taken, once for each use.
  bool grew = false;
  // The latest value comes first, so all its readers have been decided.
  for (int value = last.outputs[0];;) {
    int next = -1;
    for (const int input : best.inputs) next = input < value ? std::max(next, input) : next;
    if ((value = next) < 0) break;
    // A smaller value would be computed again for each position that it is broadcast to.
    const Step* producer = draft.Producer(value);
    if (!IsElementwise(producer) || std::ranges::count(reads, value) != draft.uses(value) ||
        draft.info(value).num_values() != output.num_values()) {
      continue;
    }
    Joiner joiner;
    if (!joiner.Append(ChainOf(draft, *producer), value) || !joiner.Append(best, -1)) continue;
    Chain joined = std::move(joiner).Finish();
    if (!Fits(joined.formula)) continue;
    best = std::move(joined);
    reads.insert(reads.end(), producer->inputs.begin(), producer->inputs.end());
    grew = true;
  }
  if (grew)
    draft.Replace(last, formula::ChainOperator(), ChainAttributes(best.formula, output),
                  best.inputs);
}

}  // namespace

void FuseChains(Draft& draft) {
  std::vector<const Step*> steps = draft.steps();
  std::ranges::reverse(steps);
  for (const Step* step : steps) {
    if (IsElementwise(step)) FuseInto(draft, *step);
  }
}

}  // namespace tensord
