"""ONNX Runtime's values and I/O binding, over NumPy arrays."""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensord._errors import from_status
from tensord._program import Array

# By their numbers in ONNX.
_TYPES = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 9: "?", 10: "f2", 11: "f8"}
_TYPES |= {12: "u4", 13: "u8"}
_NAMES = {"float32": "float", "float64": "double", "None": "bfloat16"}


def type_name(dtype: np.dtype[Any] | None) -> str:
    """Such as "tensor(float)"."""
    return f"tensor({_NAMES.get(str(dtype), dtype)})"


def _dtype(element_type: Any, device_type: str) -> np.dtype[Any]:
    if device_type != "cpu":
        message = f"the device type is {device_type!r}; arrays can be only on 'cpu'"
        raise from_status(f"INVALID_ARGUMENT: {message}".encode())
    dtype: np.dtype[Any] = np.dtype(_TYPES.get(element_type, element_type))
    return dtype


def _array_at(address: int, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    memory = (ctypes.c_byte * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.ndarray(shape, dtype, memoryview(memory))


class OrtValue:
    """An array, which it shares with whoever gave it."""

    def __init__(self, array: Array) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, array: Array, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        return cls(np.asarray(array, _dtype(array.dtype, device_type), order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        return cls(np.zeros(shape, _dtype(element_type, device_type)))

    def numpy(self) -> Array:
        return self._array

    def update_inplace(self, array: Array) -> None:
        if (array.dtype, array.shape) != (self._array.dtype, self._array.shape):
            message = (
                f"the value is {self._array.dtype} {self._array.shape}; "
                f"it cannot take {array.dtype} {array.shape}"
            )
            raise from_status(f"INVALID_ARGUMENT: {message}".encode())
        self._array[...] = array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_name(self._array.dtype)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return True

    def has_value(self) -> bool:
        return True


class IOBinding:
    """The inputs and outputs of run_with_iobinding. It takes ONNX Runtime's own values too."""

    def __init__(self, session: Any) -> None:
        self._value_of: Callable[[Array], OrtValue] = session._value_of
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, OrtValue | None] = {}  # With None, each run makes a new one.
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[name] = np.asarray(arr_on_cpu, order="C")  # A copy, unless it is dense.

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The caller keeps the memory valid."""
        self._inputs[name] = _array_at(buffer_ptr, shape, _dtype(element_type, device_type))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        dtype = _dtype(element_type, device_type)
        if buffer_ptr is None:
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise ValueError("a buffer_ptr needs its element_type and its shape")
        else:
            self._outputs[name] = self._value_of(_array_at(buffer_ptr, shape, dtype))

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results) or [x for x in self._outputs.values() if x is not None]

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """Has nothing to do, since a run returns only when it has ended."""

    synchronize_outputs = synchronize_inputs

    def _run(self, run: Callable[[list[str], dict[str, Any]], list[Array]]) -> None:
        if not self._outputs:
            raise from_status(b"INVALID_ARGUMENT: no output is bound")
        arrays = run(list(self._outputs), self._inputs)
        self._results = []
        for bound, array in zip(self._outputs.values(), arrays, strict=True):
            if bound is not None:
                bound.update_inplace(array)
            self._results.append(self._value_of(array) if bound is None else bound)
