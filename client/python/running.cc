#include "running.h"

#include <chrono>

namespace tensord::python {

using namespace std::chrono_literals;

Running::Running(const Program& program, py::tuple inputs, py::tuple outputs,
                 const RunOptions& options, const std::optional<Quantization>& quantization)
    : inputs_(std::move(inputs)), outputs_(std::move(outputs)) {
  Tensors from;
  Tensors to;
  for (const py::handle array : inputs_) from.push_back(ToTensor(array, false, quantization));
  for (const py::handle array : outputs_) to.push_back(ToTensor(array, true));
  run_ = Hold(WithoutGil([&] { return program.Submit(from, to, options); }));
}

void Running::Cancel() const {
  WithoutGil([this] { run_->Cancel(); });
}

py::tuple Running::Wait() {
  std::optional<StatusOr<RunResult>> result;
  while (true) {
    result = WithoutGil(
        [this] { return run_->WaitFor(50ms) ? std::optional(run_->Wait()) : std::nullopt; });
    if (result) break;
    if (PyErr_CheckSignals() == 0) continue;
    py::error_already_set interrupt;
    Cancel();
    // A daemon that does not answer must not make Ctrl-C hang. It may still write to the arrays, so
    // a leaked copy of this object then keeps them alive for good.
    if (!WithoutGil([this] { return run_->WaitFor(1s); })) new Running(*this);
    throw std::move(interrupt);
  }
  const Tensors& made = result->value().outputs;
  if (!outputs_.empty()) return outputs_;
  py::tuple arrays(made.size());
  for (size_t i = 0; i < made.size(); ++i) arrays[i] = ToArray(made[i]);
  return arrays;
}

}  // namespace tensord::python
