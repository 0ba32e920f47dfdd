#include "arrays.h"

#include <algorithm>
#include <map>

namespace tensord::python {
namespace {

// The tensor of each live Memory, by the address of its first byte. The GIL guards the map.
std::map<const std::byte*, const Tensor*>& LiveMemory() {
  static auto* const kLive = new std::map<const std::byte*, const Tensor*>;
  return *kLive;
}

// `format` is a buffer's: a letter of Python's struct module, perhaps after a mark for native or
// little-endian byte order.
std::optional<DType> TypeOf(std::string_view format, int64_t size) {
  using enum DType;
  if (format.find_first_of("@=<") == 0) format.remove_prefix(1);
  if (format == "Zf") return kComplex64;
  if (format.size() != 1) return std::nullopt;
  const auto is_one_of = [&](std::string_view letters) {
    return letters.find(format[0]) != std::string_view::npos;
  };
  if (is_one_of("efd")) return size == 2 ? kF16 : size == 4 ? kF32 : kF64;
  if (is_one_of("bhilq")) return size == 1 ? kI8 : size == 2 ? kI16 : size == 4 ? kI32 : kI64;
  if (is_one_of("BHILQ")) return size == 1 ? kU8 : size == 2 ? kU16 : size == 4 ? kU32 : kU64;
  return is_one_of("?") ? std::optional(kBool) : std::nullopt;
}

[[noreturn]] void RefuseType(py::handle array) {
  throw py::type_error("tensord has no operators for an array of " +
                       std::string(py::str(array.attr("dtype"))));
}

// NumPy lacks bf16, but a program that has imported ml_dtypes, as onnx does, has a type for it.
py::object BFloat16Type() {
  const auto modules = py::reinterpret_borrow<py::dict>(PyImport_GetModuleDict());
  return modules.contains("ml_dtypes") ? modules["ml_dtypes"].attr("bfloat16") : py::object();
}

// These two are never released, since Python may be gone by then.
py::handle NdArray() {
  static py::handle ndarray;
  if (!ndarray) ndarray = py::object(py::module_::import("numpy").attr("ndarray")).release();
  return ndarray;
}

py::handle NumPyType(DType of) {
  static std::array<py::handle, kAllDTypes.size() + 1> dtypes;
  py::handle& dtype = dtypes[static_cast<int>(of)];
  if (dtype) return dtype;
  const py::object type = of == DType::kBF16 ? BFloat16Type() : py::str(NumPyName(of));
  if (!type) throw py::type_error("the result is of bf16, which NumPy lacks; import ml_dtypes");
  return dtype = py::module_::import("numpy").attr("dtype")(type).release();
}

py::tuple ShapeOf(const TensorInfo& info) {
  py::tuple shape(info.rank());
  for (int i = 0; i < info.rank(); ++i) shape[i] = info.shape()[i];
  return shape;
}

}  // namespace

Memory::Memory(Tensor tensor) : tensor_(std::move(tensor)) {
  LiveMemory()[tensor_.memory()] = &tensor_;
}

Memory::~Memory() { LiveMemory().erase(tensor_.memory()); }

py::buffer_info Memory::Describe() const {
  return {tensor_.data<uint8_t>(), tensor_.info().total_size(), !tensor_.is_writable()};
}

std::string NumPyName(DType dtype) {
  if (dtype == DType::kBF16) return "";
  const std::string name = DTypeName(dtype);
  const char* kind = name[0] == 'f'   ? "float"
                     : name[0] == 'i' ? "int"
                     : name[0] == 'u' ? "uint"
                                      : nullptr;
  return kind != nullptr ? kind + name.substr(1) : name;
}

Tensor ToTensor(py::handle array, bool writable, const std::optional<Quantization>& quantization) {
  Py_buffer view;
  const bool has_format = PyObject_GetBuffer(array.ptr(), &view, PyBUF_RECORDS_RO) == 0;
  if (!has_format) {
    PyErr_Clear();
    if (!BFloat16Type().is(array.attr("dtype").attr("type"))) RefuseType(array);
    if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_STRIDES) != 0) throw py::error_already_set();
  }
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&view, PyBuffer_Release);
  const std::optional<DType> dtype = has_format ? TypeOf(view.format, view.itemsize) : DType::kBF16;
  if (!dtype) RefuseType(array);
  if (writable && view.readonly != 0) throw py::value_error("out is read-only");

  auto* const first = static_cast<std::byte*>(view.buf);
  int64_t below = 0;
  int64_t above = view.itemsize;
  for (int i = 0; i < view.ndim && view.len > 0; ++i)
    (view.strides[i] < 0 ? below : above) += std::abs(view.strides[i]) * (view.shape[i] - 1);
  const Tensor* shared = nullptr;
  if (auto after = LiveMemory().upper_bound(first - below); after != LiveMemory().begin()) {
    const Tensor* nearest = (--after)->second;
    if (view.len > 0 && first + above <= nearest->memory() + nearest->info().total_size())
      shared = nearest;
  }
  TensorInfo info = TensorInfo::Strided(*dtype, {view.shape, view.shape + view.ndim},
                                        {view.strides, view.strides + view.ndim},
                                        shared != nullptr ? first - shared->memory() : below)
                        .value();
  if (quantization) info.SetQuantization(quantization).OrThrow();
  return shared != nullptr ? shared->View(info).value()
                           : Tensor::Borrow(first - below, std::move(info));
}

py::object ToArray(Tensor dense) {
  const py::tuple shape = ShapeOf(dense.info());
  const py::handle dtype = NumPyType(dense.info().dtype());
  return NdArray()(shape, dtype, py::cast(std::make_unique<Memory>(std::move(dense))));
}

py::object CopyToArray(const Tensor& dense) {
  py::object array = NdArray()(ShapeOf(dense.info()), NumPyType(dense.info().dtype()));
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_WRITABLE) != 0) throw py::error_already_set();
  std::copy_n(dense.data<std::byte>(), view.len, static_cast<std::byte*>(view.buf));
  PyBuffer_Release(&view);
  return array;
}

bool IsPlainArray(py::handle array) {
  static const py::handle kDType = PyUnicode_InternFromString("dtype");
  static const py::handle kIsNative = PyUnicode_InternFromString("isnative");
  return py::type::handle_of(array).is(NdArray()) &&
         array.attr(kDType).attr(kIsNative).cast<bool>();
}

}  // namespace tensord::python
