"""Plain numbers as operands. As in NumPy, one takes the type of the array beside it."""

from typing import Any

import numpy as np

from tensord._program import Array, as_input
from tensord._trace import Symbol

# The operands that must agree, in the descriptions of operators.
PAIR = ["a", "b"]

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)


def _as_array(number: int | float, dtype: np.dtype[Any]) -> Array:
    if dtype.kind in "biu":
        if isinstance(number, float):
            raise TypeError(f"{number} is a float and the array is {dtype}; cast the array first")
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not low <= number <= high:
            raise OverflowError(f"{number} does not fit the array's type, {dtype}")
    return np.array(number, dtype)


def _like(number: Any, other: Any) -> Any:
    plain = number.item() if isinstance(number, np.generic) else number
    if isinstance(other, Symbol):
        return other.trace.number_like(other, plain)
    return _as_array(plain, other.dtype)


def match_types(a: Any, b: Any) -> tuple[Any, Any]:
    if isinstance(a, _NUMBERS) and isinstance(b, _NUMBERS):
        typed = [x for x in (a, b) if isinstance(x, np.generic)]
        dtype = np.result_type(*(x.dtype for x in typed) if typed else (a, b))
        return _like(a, np.zeros((), dtype)), _like(b, np.zeros((), dtype))
    if isinstance(b, _NUMBERS):
        a = a if isinstance(a, Symbol) else as_input(a)
        return a, _like(b, a)
    if isinstance(a, _NUMBERS):
        return match_types(b, a)[::-1]
    return a, b
