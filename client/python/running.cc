#include "running.h"

#include <cmath>

namespace tensord::python {

namespace {

using namespace std::chrono_literals;

template <typename Enum>
Enum Choose(const char* what, const std::string& name, const std::array<const char*, 3>& names) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (name == names[i]) return static_cast<Enum>(i);
  }
  throw py::value_error(py::str("{} is {!r}; it must be {!r}, {!r} or {!r}")
                            .format(what, name, names[0], names[1], names[2]));
}

}  // namespace

std::chrono::microseconds Microseconds(const char* what, double seconds) {
  if (!(seconds >= 0))
    throw py::value_error(std::string(what) + " must be a number of seconds, and not negative");
  return std::chrono::microseconds(static_cast<int64_t>(std::ceil(std::min(seconds, 1e9) * 1e6)));
}

RunOptions MakeRunOptions(const std::string& device, const std::string& priority,
                          std::optional<double> timeout) {
  return {Choose<Device>("device", device, {"auto", "cpu", "gpu"}),
          Choose<Priority>("priority", priority, {"normal", "realtime", "background"}),
          timeout ? std::max(Microseconds("timeout", *timeout), std::chrono::microseconds(1))
                  : std::chrono::microseconds(0)};
}

py::list LayerRows(const RunResult& result) {
  py::list rows;
  for (const LayerTime& layer : result.layers) {
    rows.append(py::make_tuple(Text(layer.name), Text(layer.op), Text(layer.kernel),
                               layer.start.count(), layer.length.count()));
  }
  return rows;
}

Running::Running(const Program& program, py::tuple inputs, py::tuple outputs,
                 const RunOptions& options, const std::optional<Quantization>& quantization,
                 bool in_background)
    : inputs_(std::move(inputs)), outputs_(std::move(outputs)) {
  Tensors from;
  Tensors to;
  for (const py::handle array : inputs_) from.push_back(ToTensor(array, false, quantization));
  for (const py::handle array : outputs_) to.push_back(ToTensor(array, true));
  run_ = Hold(WithoutGil([&] {
    return in_background ? program.Submit(from, to, options) : program.Start(from, to, options);
  }));
}

Running::Running(const Program& program, py::tuple inputs, const Tensors& tensors,
                 const RunOptions& options)
    : inputs_(std::move(inputs)),
      run_(Hold(WithoutGil([&] { return program.Start(tensors, {}, options); }))) {}

void Running::Cancel() const {
  WithoutGil([this] { run_->Cancel(); });
}

RunResult Running::WaitForResult(py::handle run_options) {
  std::optional<StatusOr<RunResult>> result;
  while (true) {
    result = WithoutGil(
        [this] { return run_->WaitFor(50ms) ? std::optional(run_->Wait()) : std::nullopt; });
    if (result) break;
    if (py::bool_(py::getattr(run_options, "terminate", py::none()))) Cancel();
    if (PyErr_CheckSignals() == 0) continue;
    py::error_already_set interrupt;
    Cancel();
    // A daemon that does not answer must not make Ctrl-C hang. It may still write to the arrays, so
    // a leaked copy of this object then keeps them alive for good.
    if (!WithoutGil([this] { return run_->WaitFor(1s); })) new Running(*this);
    throw std::move(interrupt);
  }
  return std::move(*result).value();
}

py::tuple Running::Wait() {
  const Tensors made = WaitForResult().outputs;
  if (!outputs_.empty()) return outputs_;
  py::tuple arrays(made.size());
  for (size_t i = 0; i < made.size(); ++i) arrays[i] = ToArray(made[i]);
  return arrays;
}

}  // namespace tensord::python
