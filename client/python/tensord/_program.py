"""Work that is ready to run, and how arrays get in and out of it."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tensord import _core
from tensord._futures import Future, Reaper

Array = NDArray[Any]
Device = Literal["auto", "cpu", "gpu"]
Priority = Literal["realtime", "normal", "background"]
Out = Array | tuple[Array, ...] | None
Quantization = tuple[float, int] | None
Unpack = Callable[[tuple[Array, ...]], Any]


def as_input(x: Any) -> Array:
    if type(x) is not np.ndarray:
        if isinstance(x, np.ma.MaskedArray):
            raise TypeError("tensord would ignore the array's mask; pass x.filled()")
        foreign = not isinstance(x, np.ndarray) and hasattr(x, "__dlpack__")
        x = np.from_dlpack(x) if foreign else np.asarray(x)
    array: Array = x if x.dtype.isnative else x.astype(x.dtype.newbyteorder("="))
    return array


def as_outputs(out: Out) -> tuple[Array, ...]:
    outputs = () if out is None else out if isinstance(out, tuple) else (out,)
    for output in outputs:
        if not isinstance(output, np.ndarray):
            raise TypeError(f"out must be a NumPy array, not {type(output).__name__}")
    return outputs


def as_one_or_tuple(outputs: tuple[Any, ...]) -> Any:
    return outputs[0] if len(outputs) == 1 else outputs


def as_numpy_would(outputs: tuple[Array, ...]) -> Any:
    """A new result with no axes is a scalar."""
    if len(outputs) == 1:
        return outputs[0] if outputs[0].ndim else outputs[0][()]
    return tuple(output if output.ndim else output[()] for output in outputs)


class Program:
    """An operator with its attributes, or a traced function. Any thread may call it."""

    def __init__(
        self,
        core: _core.Program,
        reaper: Reaper,
        quantization: Quantization = None,
        unpack: Unpack | None = None,
    ) -> None:
        """`unpack` turns the outputs into what a call returns."""
        self._core, self._reaper, self._quantization = core, reaper, quantization
        self._unpack_new: Unpack = unpack or as_numpy_would
        self._unpack_given: Unpack = unpack or as_one_or_tuple

    def __call__(
        self,
        *inputs: Any,
        out: Out = None,
        device: Device = "auto",
        priority: Priority = "normal",
        timeout: float | None = None,
    ) -> Any:
        """Returns the output, or a tuple of several. `timeout` is in seconds."""
        arrays = tuple(map(as_input, inputs))
        outputs = self._core.run(
            arrays, as_outputs(out), device, priority, timeout, self._quantization
        )
        return self._unpack_new(outputs) if out is None else self._unpack_given(outputs)

    def submit(
        self,
        *inputs: Any,
        out: Out = None,
        device: Device = "auto",
        priority: Priority = "normal",
        timeout: float | None = None,
    ) -> Future:
        """The same, without waiting."""
        arrays = tuple(map(as_input, inputs))
        running = self._core.start(
            arrays, as_outputs(out), device, priority, timeout, self._quantization
        )
        unpack = self._unpack_new if out is None else self._unpack_given
        return self._reaper.add(Future(running, unpack))
