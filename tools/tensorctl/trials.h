// The trials of `tensorctl report`: single operators and whole networks, with seeded inputs and
// weights. Each has a twin in f64, which the daemon runs with other kernels, to say what is right.
// The functions are pure.
#ifndef TENSORD_TOOLS_TENSORCTL_TRIALS_H_
#define TENSORD_TOOLS_TENSORCTL_TRIALS_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "core/graph.h"

namespace tensord {

// A graph from one input of f32, whose values are whole numbers from -127 to 127, to one output of
// f32.
struct Trial {
  std::string name;
  std::string type;
  std::function<Graph(bool in_f64)> make;
  Shape checked;
  Shape timed;  // Empty unless it is a network.
  // The most that an output may be off, as a share of the greatest.
  double tolerance;
};

// The networks come first.
std::vector<Trial> ListTrials();

}  // namespace tensord

#endif  // TENSORD_TOOLS_TENSORCTL_TRIALS_H_
