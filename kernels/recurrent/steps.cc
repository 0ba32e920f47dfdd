// The CPU plan of a recurrent layer. Its state and sums lie in the scratch, in rows of whole GEMM
// panels. A task takes some sequences of one direction. For a small layer, it does many whole
// steps. For a large one, each step is a loop of its own, whose tasks also share out the hidden
// units.
#include <algorithm>
#include <cstring>
#include <memory>

#include "core/arithmetic.h"
#include "core/element.h"
#include "kernels/conv/builder.h"
#include "kernels/recurrent/recurrence.h"

namespace tensord::ops::recurrent {
namespace {

constexpr int64_t kSize = sizeof(float);
constexpr int64_t kMostRows = 12;
// About how many multiply-adds a task does. They are slow ones, with little reuse of each weight.
constexpr int64_t kTaskWork = int64_t{1} << 19;

struct Span {
  int64_t end() const { return begin + count; }

  int64_t begin;
  int64_t count;
};

// A part of one step.
struct Task {
  const CpuOperands& operands;
  int64_t direction;
  Span rows;
  Span units;  // Whole panels.
};

void Gather(const std::byte* from, int64_t stride, int64_t count, float* to) {
  if (stride == kSize) return void(std::memcpy(to, from, count * kSize));
  for (int64_t i = 0; i < count; ++i) to[i] = LoadElement<float>(from + i * stride);
}

void Scatter(const float* from, int64_t count, std::byte* to, int64_t stride) {
  if (stride == kSize) return void(std::memcpy(to, from, count * kSize));
  for (int64_t i = 0; i < count; ++i) StoreElement(from[i], to + i * stride);
}

// The offset of an element, for as many leading axes as are given.
int64_t At(const TensorInfo& info, std::initializer_list<int64_t> place) {
  int64_t offset = info.offset();
  const int64_t* stride = info.strides().data();
  for (const int64_t index : place) offset += index * *stride++;
  return offset;
}

class Stepper {
 public:
  // With no `gemm`, it is the scalar reference.
  Stepper(Recurrence recurrence, const gemm::GemmKernel* gemm, gemm::PlanBuilder& builder)
      : r_(std::move(recurrence)),
        gemm_(gemm),
        panel_(gemm != nullptr ? gemm->panel() : 8),
        pitch_(RoundUp(r_.hidden, panel_)),
        record_(kSums * pitch_ + r_.num_gates() * pitch_ + 16),
        records_(builder.Allocate(r_.directions * r_.batch * record_ * kSize)) {
    if (gemm == nullptr) return;
    const TensorInfo& weights = r_.inputs[kWeights];
    const std::vector<int64_t>& strides = weights.strides();
    packed_ = builder.Pack(
        r_.directions * r_.num_gates() * r_.hidden * pitch_ * kSize,
        gemm::PanelMoves(
            *gemm, weights.offset(),
            {{r_.directions, {strides[0]}}, {r_.num_gates(), {r_.hidden * strides[1]}}},
            {{r_.hidden, {strides[2]}}}, {r_.hidden, {strides[1]}}));
  }

  const Recurrence& recurrence() const { return r_; }
  int64_t panel() const { return panel_; }
  int64_t pitch() const { return pitch_; }
  // Whether a step's last gate needs all of what its other gates give.
  bool has_two_phases() const { return r_.cell == Cell::kGru && !r_.resets_after; }

  void Begin(const CpuOperands& operands, int64_t direction, int64_t row) const {
    float* record = Record(operands, direction, row);
    std::fill_n(record, record_, 0);
    const auto load = [&](int input, int64_t offset, Field field) {
      Gather(operands.inputs[input] + offset, r_.inputs[input].strides().back(), r_.hidden,
             record + field * pitch_);
    };
    load(kState, At(r_.inputs[kState], {direction, row}), kEvenState);
    if (r_.cell == Cell::kLstm) load(kExtra, At(r_.inputs[kExtra], {direction, row}), kCell);
    if (r_.cell == Cell::kGru) load(kExtra, At(r_.inputs[kExtra], {direction}), kCell);
    int64_t length = r_.steps;
    if (const int input = r_.lengths_input(); r_.has_input(input))
      length = LoadElement<int32_t>(operands.inputs[input] + At(r_.inputs[input], {row}));
    StoreElement(std::clamp<int64_t>(length, 0, r_.steps), Bytes(record + record_ - 2));
  }

  void Step(const Task& task, int64_t step, int phase) const {
    const Field before = step % 2 == 0 ? kEvenState : kOddState;
    if (phase == 0) {
      for (int64_t row = task.rows.begin; row < task.rows.end(); ++row) LoadGates(task, row, step);
      for (int gate = 0; gate < r_.num_gates() - (has_two_phases() ? 1 : 0); ++gate)
        AddProduct(task, before, gate, r_.cell == Cell::kGru && gate == 2 ? kSpare : kSums + gate);
    } else {
      AddProduct(task, kSpare, 2, kSums + 2);
    }
    for (int64_t row = task.rows.begin; row < task.rows.end(); ++row) {
      float* record = Record(task.operands, task.direction, row);
      const auto field = [&](int index) { return record + index * pitch_ + task.units.begin; };
      const Rows rows = {field(before), field(1 - before), field(kCell), field(kSpare),
                         field(kSums)};
      if (step >= LengthOf(record)) {
        std::copy_n(rows.before, task.units.count, rows.after);
        Emit(task, row, step, reinterpret_cast<const float*>(gemm::Zeros()));
      } else if (Update(task, rows, phase)) {
        Emit(task, row, TimeOf(task, record, step), rows.after);
      }
    }
  }

  // As in ONNX Runtime, a sequence of no steps gives zeros.
  void End(const CpuOperands& operands, int64_t direction, int64_t row) const {
    const float* record = Record(operands, direction, row);
    for (size_t i = 1; i < r_.outputs.size(); ++i) {
      const float* from = record + (i == 1 ? r_.steps % 2 : int64_t{kCell}) * pitch_;
      if (LengthOf(record) == 0 && r_.steps > 0)
        from = reinterpret_cast<const float*>(gemm::Zeros());
      Scatter(from, r_.hidden, operands.outputs[i] + At(r_.outputs[i], {direction, row}),
              r_.outputs[i].strides()[2]);
    }
  }

 private:
  // The rows of one sequence's record, which ends with its length. A gru keeps its bias in kCell.
  enum Field : uint8_t { kEvenState, kOddState, kCell, kSpare, kSums };
  // A task's part of those rows. The gates' sums are pitch() apart.
  struct Rows {
    const float* before;
    float* after;
    float* cell;
    float* spare;
    float* sums;
  };

  static std::byte* Bytes(float* values) { return reinterpret_cast<std::byte*>(values); }
  float* Record(const CpuOperands& operands, int64_t direction, int64_t row) const {
    return reinterpret_cast<float*>(records_.At(operands, 0)) +
           (direction * r_.batch + row) * record_;
  }
  int64_t LengthOf(const float* record) const {
    return LoadElement<int64_t>(reinterpret_cast<const std::byte*>(record + record_ - 2));
  }
  int64_t TimeOf(const Task& task, const float* record, int64_t step) const {
    return r_.is_reversed || task.direction == 1 ? LengthOf(record) - 1 - step : step;
  }
  // How many of the task's units are not padding.
  int64_t CountUnits(const Task& task) const {
    return std::min(task.units.count, r_.hidden - task.units.begin);
  }

  void LoadGates(const Task& task, int64_t row, int64_t step) const {
    float* record = Record(task.operands, task.direction, row);
    if (step >= LengthOf(record)) return;
    const TensorInfo& gates = r_.inputs[kGates];
    const int64_t count = CountUnits(task);
    for (int gate = 0; gate < r_.num_gates(); ++gate) {
      float* sums = record + (kSums + gate) * pitch_ + task.units.begin;
      Gather(
          task.operands.inputs[kGates] + At(gates, {TimeOf(task, record, step), row, task.direction,
                                                    gate * r_.hidden + task.units.begin}),
          gates.strides()[3], count, sums);
      std::fill(sums + count, sums + task.units.count, 0);
    }
    if (r_.cell != Cell::kGru || !r_.resets_after) return;
    std::copy_n(record + kCell * pitch_ + task.units.begin, task.units.count,
                record + kSpare * pitch_ + task.units.begin);
  }

  // Adds to the row `to` the product of the whole row `from` by a gate's weights.
  void AddProduct(const Task& task, int from, int gate, int to) const {
    float* record = Record(task.operands, task.direction, task.rows.begin);
    float* sums = record + to * pitch_ + task.units.begin;
    if (gemm_ != nullptr) {
      const int64_t first = (task.direction * r_.num_gates() + gate) * pitch_ + task.units.begin;
      const gemm::RowsOf<std::byte> y = {Bytes(sums), record_ * kSize};
      return gemm::Multiply(*gemm_,
                            {.rows = task.rows.count,
                             .columns = task.units.count,
                             .depth = r_.hidden,
                             .a = {Bytes(record + from * pitch_), y.stride},
                             .b = packed_.At(task.operands, first * r_.hidden * kSize),
                             .panel_stride = r_.hidden * gemm_->term_bytes()},
                            {y, {y.start, y.stride}});
    }
    for (int64_t row = 0; row < task.rows.count; ++row) {
      for (int64_t unit = 0; unit < CountUnits(task); ++unit) {
        double sum = sums[row * record_ + unit];
        for (int64_t i = 0; i < r_.hidden; ++i) {
          const int64_t at = At(r_.inputs[kWeights],
                                {task.direction, gate * r_.hidden + task.units.begin + unit, i});
          sum += double{record[row * record_ + from * pitch_ + i]} *
                 LoadElement<float>(task.operands.inputs[kWeights] + at);
        }
        sums[row * record_ + unit] = static_cast<float>(sum);
      }
    }
  }

  void Activate(const Task& task, int which, float* values, float clip) const {
    const Activation& activation = r_.activations[task.direction * r_.num_activations() + which];
    if (gemm_ != nullptr && activation.kind <= Activation::Kind::kTanh)
      return ActivateSimd(activation.kind, clip, values, task.units.count);
    for (int64_t i = 0; i < task.units.count; ++i)
      values[i] = activation(std::clamp(values[i], -clip, clip));
  }

  // Returns whether the new state is made.
  bool Update(const Task& task, const Rows& rows, int phase) const {
    if (r_.cell == Cell::kGru) return UpdateGru(task, rows, phase);
    if (r_.cell == Cell::kLstm) return UpdateLstm(task, rows), true;
    Activate(task, 0, rows.sums, r_.clip);
    std::copy_n(rows.sums, task.units.count, rows.after);
    return true;
  }

  void AddPeephole(const Task& task, const Rows& rows, int gate) const {
    if (!r_.has_input(r_.peepholes_input())) return;
    const TensorInfo& info = r_.inputs[r_.peepholes_input()];
    Gather(task.operands.inputs[r_.peepholes_input()] +
               At(info, {task.direction, gate * r_.hidden + task.units.begin}),
           info.strides()[1], CountUnits(task), rows.spare);
    for (int64_t i = 0; i < CountUnits(task); ++i)
      rows.sums[gate * pitch_ + i] += rows.spare[i] * rows.cell[i];
  }

  void UpdateLstm(const Task& task, const Rows& rows) const {
    const int64_t count = task.units.count;
    float* input = rows.sums;
    float* output = input + pitch_;
    float* forget = output + pitch_;
    float* fresh = forget + pitch_;
    for (const int gate : {0, 2}) {
      AddPeephole(task, rows, gate);
      Activate(task, 0, rows.sums + gate * pitch_, r_.clip);
    }
    Activate(task, 1, fresh, r_.clip);
    for (int64_t i = 0; r_.couples_gates && i < count; ++i) forget[i] = 1 - input[i];
    for (int64_t i = 0; i < count; ++i)
      fresh[i] = rows.cell[i] = forget[i] * rows.cell[i] + input[i] * fresh[i];
    AddPeephole(task, rows, 1);
    Activate(task, 0, output, r_.clip);
    Activate(task, 2, fresh, HUGE_VALF);
    for (int64_t i = 0; i < count; ++i) rows.after[i] = output[i] * fresh[i];
  }

  bool UpdateGru(const Task& task, const Rows& rows, int phase) const {
    const int64_t count = task.units.count;
    float* update = rows.sums;
    float* reset = update + pitch_;
    float* fresh = reset + pitch_;
    if (phase == 0) {
      Activate(task, 0, update, r_.clip);
      Activate(task, 0, reset, r_.clip);
    }
    if (r_.resets_after) {
      for (int64_t i = 0; i < count; ++i) fresh[i] += reset[i] * rows.spare[i];
    } else if (phase == 0) {
      for (int64_t i = 0; i < count; ++i) rows.spare[i] = reset[i] * rows.before[i];
      for (int64_t i = 0; i < count; ++i) fresh[i] += rows.cell[i];
      return false;
    }
    Activate(task, 1, fresh, r_.clip);
    for (int64_t i = 0; i < count; ++i)
      rows.after[i] = (1 - update[i]) * fresh[i] + update[i] * rows.before[i];
    return true;
  }

  void Emit(const Task& task, int64_t row, int64_t time, const float* state) const {
    const TensorInfo& y = r_.outputs[0];
    Scatter(state, CountUnits(task),
            task.operands.outputs[0] + At(y, {time, task.direction, row, task.units.begin}),
            y.strides()[3]);
  }

  const Recurrence r_;
  const gemm::GemmKernel* const gemm_;
  const int64_t panel_;
  const int64_t pitch_;   // Floats in a row.
  const int64_t record_;  // Floats in a record.
  const gemm::Place records_;
  gemm::Place packed_;
};

// Adds a loop whose tasks do the phases [phases) of the steps [steps), on `units` units each.
void AddSteps(gemm::PlanBuilder& builder, const std::shared_ptr<const Stepper>& stepper, Span steps,
              Span phases, int64_t rows, int64_t units) {
  const Recurrence& r = stepper->recurrence();
  const int64_t blocks = CeilDiv(r.batch, rows);
  const int64_t slices = CeilDiv(stepper->pitch(), units);
  const int64_t work = steps.count * rows * units * r.num_gates() * r.hidden;
  builder.Add(r.directions * blocks * slices, kTaskWork / 8 / work,
              [=](const CpuOperands& operands, int64_t index) {
                const int64_t row = index / slices % blocks * rows;
                const int64_t unit = index % slices * units;
                const Task task = {operands,
                                   index / slices / blocks,
                                   {row, std::min(rows, stepper->recurrence().batch - row)},
                                   {unit, std::min(units, stepper->pitch() - unit)}};
                for (int64_t step = steps.begin; step < steps.end(); ++step) {
                  for (int64_t phase = phases.begin; phase < phases.end(); ++phase)
                    stepper->Step(task, step, static_cast<int>(phase));
                }
              });
}

}  // namespace

CpuPlan PlanSteps(const Recurrence& r, const OpContext& context, IsaSet isa) {
  // One more than an executable takes, so that too long a sequence is refused.
  constexpr int64_t kMostLoops = (int64_t{1} << 16) + 1;
  const gemm::GemmKernel* gemm = gemm::SelectGemm(DType::kF32, isa);
  gemm::PlanBuilder builder(context, DType::kF32);
  const auto stepper = std::make_shared<const Stepper>(r, gemm, builder);
  const auto add_ends = [&](auto method) {
    builder.Add(r.directions * r.batch, kWindowBytes / 32 / stepper->pitch(),
                [stepper, method, batch = r.batch](const CpuOperands& operands, int64_t index) {
                  (*stepper.*method)(operands, index / batch, index % batch);
                });
  };
  add_ends(&Stepper::Begin);
  const int64_t rows = std::clamp<int64_t>(r.batch, 1, kMostRows);
  // A task that has fewer rows than a tile takes about as long.
  const int64_t unit_work = CeilDiv(rows, 3) * r.num_gates() * (r.hidden + 32);
  const int64_t phases = stepper->has_two_phases() ? 2 : 1;
  const int64_t chunk = kTaskWork / (unit_work * stepper->pitch());
  const int64_t units = RoundUp(CeilDiv(kTaskWork / 4, unit_work), stepper->panel());
  for (int64_t step = 0, loops = 0; r.batch > 0 && step < r.steps && loops < kMostLoops; ++loops) {
    const Span steps = {step, std::clamp<int64_t>(chunk, 1, r.steps - step)};
    if (chunk > 0) AddSteps(builder, stepper, steps, {0, phases}, rows, stepper->pitch());
    for (int64_t phase = 0; chunk == 0 && phase < phases; ++phase)
      AddSteps(builder, stepper, steps, {phase, 1}, rows, units);
    step = steps.end();
  }
  add_ends(&Stepper::End);
  constexpr const char* kNames[] = {"lstm", "gru", "rnn"};
  CpuPlan plan =
      std::move(builder).Finish(gemm != nullptr ? gemm->needs : Isa::kScalar,
                                kNames[static_cast<int>(r.cell)], chunk > 0 ? "whole" : "sliced");
  plan.multiply_adds =
      static_cast<double>(r.inputs[kGates].num_elements()) * static_cast<double>(r.hidden);
  return plan;
}

}  // namespace tensord::ops::recurrent
