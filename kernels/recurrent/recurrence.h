// Recurrence describes a validated call of lstm, gru or rnn. recurrent.cc builds it on the thread
// that plans the program, and steps.cc plans its loops; the CPU workers read the plan's copy.
#ifndef TENSORD_KERNELS_RECURRENT_RECURRENCE_H_
#define TENSORD_KERNELS_RECURRENT_RECURRENCE_H_

#include <cstdint>
#include <vector>

#include "kernels/base/operator.h"

namespace tensord::ops::recurrent {

enum class Cell : uint8_t { kLstm, kGru, kRnn };

// One of ONNX's activations for recurrent layers.
struct Activation {
  enum class Kind : uint8_t {
    kSigmoid,
    kTanh,
    kRelu,
    kAffine,
    kLeakyRelu,
    kThresholdedRelu,
    kScaledTanh,
    kHardSigmoid,
    kElu,
    kSoftsign,
    kSoftplus,
  };

  float operator()(float x) const;

  Kind kind;
  float alpha = 0;
  float beta = 0;
};

// The inputs. An lstm's `extra` is its first cell state, and a gru's the bias of its last gate's
// product with the state; an rnn has none.
enum Input : uint8_t { kGates, kWeights, kState, kExtra };

struct Recurrence {
  int num_gates() const { return cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1; }
  int num_activations() const { return cell == Cell::kLstm ? 3 : cell == Cell::kGru ? 2 : 1; }
  int lengths_input() const { return cell == Cell::kRnn ? kExtra : kExtra + 1; }
  int peepholes_input() const { return lengths_input() + 1; }
  bool has_input(int input) const { return input < std::ssize(inputs); }

  Cell cell;
  int64_t steps = 0;
  int64_t batch = 0;
  int64_t directions = 1;
  int64_t hidden = 0;
  bool is_reversed = false;  // For one direction. The second of two always is.
  float clip = 0;            // Of each activation's argument. It may be infinite.
  bool couples_gates = false;
  bool resets_after = false;
  std::vector<Activation> activations = {};  // Those of each direction in turn.
  std::vector<TensorInfo> inputs = {};
  std::vector<TensorInfo> outputs = {};
};

CpuPlan PlanSteps(const Recurrence& recurrence, const OpContext& context, IsaSet isa);

// Sigmoid or tanh of values that are clipped first. They are aligned, and `count` is a multiple of
// 8. Needs kSimdIsa.
void ActivateSimd(Activation::Kind kind, float clip, float* values, int64_t count);

}  // namespace tensord::ops::recurrent

#endif  // TENSORD_KERNELS_RECURRENT_RECURRENCE_H_
