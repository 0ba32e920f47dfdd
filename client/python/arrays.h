// Converts NumPy arrays to tensors and back, for the rest of the Python module. It uses the buffer
// protocol and no NumPy header, so one build serves every version of NumPy. Any thread may call it
// while it holds the GIL.
#ifndef TENSORD_CLIENT_PYTHON_ARRAYS_H_
#define TENSORD_CLIENT_PYTHON_ARRAYS_H_

#include <pybind11/pybind11.h>
#include <tensord/tensord.h>

#include <optional>
#include <string>

namespace tensord::python {

namespace py = pybind11;

// The Python object that owns a tensor's memory, and is the base of the NumPy arrays that view it.
// While it lives, ToTensor recognises any array that points into it as a view of that tensor,
// however the array was made.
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

// Does not copy. Unless the array lies in a Memory, the tensor borrows it, and the caller must keep
// the array alive.
Tensor ToTensor(py::handle array, bool writable,
                const std::optional<Quantization>& quantization = {});
py::object ToArray(Tensor dense);
// An array that owns its memory.
py::object CopyToArray(const Tensor& dense);
// Whether it is an ndarray, and of no subclass, in the machine's byte order.
bool IsPlainArray(py::handle array);

// As NumPy names it, or empty if it has no such type.
std::string NumPyName(DType dtype);

}  // namespace tensord::python

#endif  // TENSORD_CLIENT_PYTHON_ARRAYS_H_
