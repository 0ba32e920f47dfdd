"""Memory that other processes and devices have too."""

import os
from typing import Any

import numpy as np

from tensord import _core
from tensord._program import Array


class SharedArray:
    """Send it through multiprocessing. In every process, `array` is the same memory."""

    def __init__(self, array: Array) -> None:
        self.array = array
        # Now, and not when it is pickled: a child may get it by fork, and a queue hides errors.
        self._fd, self._offset = _core.export_array(array) if array.size else (-1, 0)

    def __reduce__(self) -> tuple[Any, ...]:
        from multiprocessing import reduction  # Only its users pay for importing it.

        x = self.array
        if x.size == 0:
            return SharedArray, (x,)
        return _receive, (reduction.DupFd(self._fd), x.shape, x.dtype, self._offset, x.strides)


def _receive(
    descriptor: Any, shape: tuple[int, ...], dtype: Any, offset: int, strides: tuple[int, ...]
) -> SharedArray:
    fd = descriptor.detach()
    try:
        return SharedArray(np.ndarray(shape, dtype, _core.import_memory(fd), offset, strides))
    finally:
        os.close(fd)


def share(array: Array) -> SharedArray:
    """Wraps a shared array, so that the process that receives it has the same memory, and no other.

    A view must show the whole array, as a transpose does. Nothing may write to the array during
    this call.
    """
    return SharedArray(array)


def import_buffer(fd: int) -> Array:
    """All the bytes of a dma-buf, such as a camera's. A local daemon uses its views in place.

    Import each buffer once, and keep the array. The caller keeps `fd`.
    """
    return np.frombuffer(memoryview(_core.import_memory(fd)), np.uint8)
