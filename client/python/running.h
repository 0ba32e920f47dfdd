#ifndef TENSORD_CLIENT_PYTHON_RUNNING_H_
#define TENSORD_CLIENT_PYTHON_RUNNING_H_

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

// Destroys a client's object without the GIL, since that may wait for the daemon.
template <typename T>
std::shared_ptr<T> Hold(T value) {
  return {new T(std::move(value)), [](T* held) { WithoutGil([held] { delete held; }); }};
}

// A run in flight, with the arrays that it uses. All of it needs the GIL, and releases it to wait.
class Running {
 public:
  // `outputs` is all of them or none.
  Running(const Program& program, py::tuple inputs, py::tuple outputs, const RunOptions& options,
          const std::optional<Quantization>& quantization);

  bool Ready() const { return run_->Ready(); }
  void Cancel() const;
  // Returns the outputs. On Ctrl-C, it stops the run first.
  py::tuple Wait();

 private:
  py::tuple inputs_;
  py::tuple outputs_;
  std::shared_ptr<PendingRun> run_;  // Last, so that it ends before the arrays go.
};

}  // namespace tensord::python

#endif  // TENSORD_CLIENT_PYTHON_RUNNING_H_
