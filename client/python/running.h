// Running is a run in flight as Python sees it; module.cc makes one for each call of a program. The
// helpers before it release the GIL around whatever may wait for the daemon. Any thread may call
// all of this while it holds the GIL.
#ifndef TENSORD_CLIENT_PYTHON_RUNNING_H_
#define TENSORD_CLIENT_PYTHON_RUNNING_H_

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "arrays.h"

namespace tensord::python {

template <typename Call>
auto WithoutGil(Call call) {
  const py::gil_scoped_release release;
  return call();
}

// Moves `value` into a shared_ptr that destroys it without the GIL, since the destructor of a
// client's object may wait for the daemon.
template <typename T>
std::shared_ptr<T> Hold(T value) {
  return {new T(std::move(value)), [](T* held) { WithoutGil([held] { delete held; }); }};
}

// From the arguments of a call in Python. `timeout` is in seconds.
RunOptions MakeRunOptions(const std::string& device, const std::string& priority,
                          std::optional<double> timeout = {});
std::chrono::microseconds Microseconds(const char* what, double seconds);

// A model's names may be any bytes.
inline py::object Text(const std::string& bytes) {
  return py::bytes(bytes).attr("decode")("utf-8", "backslashreplace");
}

// A tuple for each layer, as _core.pyi describes it.
py::list LayerRows(const RunResult& result);

// Keeps the run's arrays alive, and releases the GIL while it waits.
class Running {
 public:
  // `outputs` is all of them or none. Unless it is `in_background`, the caller must wait at once.
  Running(const Program& program, py::tuple inputs, py::tuple outputs, const RunOptions& options,
          const std::optional<Quantization>& quantization, bool in_background);

  // For tensors that borrow from `inputs`, and a caller that waits at once.
  Running(const Program& program, py::tuple inputs, const Tensors& tensors,
          const RunOptions& options);

  bool Ready() const { return run_->Ready(); }
  void Cancel() const;
  // On Ctrl-C, these stop the run first. So does a true attribute `terminate` of `run_options`.
  RunResult WaitForResult(py::handle run_options = py::none());
  // Returns the outputs.
  py::tuple Wait();

 private:
  py::tuple inputs_;
  py::tuple outputs_;
  std::shared_ptr<PendingRun> run_;  // Last, so that it ends before the arrays go.
};

}  // namespace tensord::python

#endif  // TENSORD_CLIENT_PYTHON_RUNNING_H_
