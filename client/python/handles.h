// The wrapper in which Python objects hold a Client, Program or Model, so that close() can release
// one before the garbage collector does. module.cc and models.cc bind it. Any thread may call it
// while it holds the GIL.
#ifndef TENSORD_CLIENT_PYTHON_HANDLES_H_
#define TENSORD_CLIENT_PYTHON_HANDLES_H_

#include <memory>
#include <utility>

#include "running.h"

namespace tensord::python {

// Close drops the object, and so its share of the connection, once the calls in progress have
// ended.
template <typename T>
class Closable {
 public:
  explicit Closable(T value) : held_(Hold(std::move(value))) {}

  std::shared_ptr<const T> get() const {
    if (held_ == nullptr)
      Status(StatusCode::kFailedPrecondition, "the connection is closed").OrThrow();
    return held_;
  }
  // Returns call(the object), which runs without the GIL.
  template <typename Call>
  auto Use(Call call) const {
    const std::shared_ptr<const T> held = get();
    return WithoutGil([&] { return call(*held); });
  }
  void Close() { std::exchange(held_, nullptr); }

 private:
  std::shared_ptr<const T> held_;
};
using ClientHandle = Closable<Client>;
using ProgramHandle = Closable<Program>;
using ModelHandle = Closable<Model>;

}  // namespace tensord::python

#endif  // TENSORD_CLIENT_PYTHON_HANDLES_H_
