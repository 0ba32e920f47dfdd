// NumPy arrays as tensors, and back. It uses the buffer protocol and no NumPy header, so one build
// serves every NumPy. All of it needs the GIL.
#ifndef TENSORD_CLIENT_PYTHON_ARRAYS_H_
#define TENSORD_CLIENT_PYTHON_ARRAYS_H_

#include <pybind11/pybind11.h>
#include <tensord/tensord.h>

#include <optional>
#include <string>

namespace tensord::python {

namespace py = pybind11;

// What arrays in a connection's memory are views of. While it lives, any array that points into it
// is found to be shared, however it was made.
class Memory {
 public:
  explicit Memory(Tensor tensor);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();

  py::buffer_info Describe() const;

 private:
  Tensor tensor_;
};

// Without a copy. Unless the array is shared, the caller must keep it alive.
Tensor ToTensor(py::handle array, bool writable,
                const std::optional<Quantization>& quantization = {});
py::object ToArray(Tensor dense);

// As NumPy names it, or empty if it has no such type.
std::string NumPyName(DType dtype);

}  // namespace tensord::python

#endif  // TENSORD_CLIENT_PYTHON_ARRAYS_H_
