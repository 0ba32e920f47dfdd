"""Python's numbers as operands. As in NumPy 2, one takes the type of the array beside it."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tensord._program import Array, as_input
from tensord._trace import Symbol

# The operands that are promoted together, in the descriptions of operators.
PAIR = ["a", "b"]

_COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
# Their results have one type whatever an integer's size, so it need not fit the array's.
_TAKE_ANY_INTEGER = {*_COMPARISONS, "divide"}
_LOGICAL = {"logical_and", "logical_or", "logical_xor"}
TESTS = {*_COMPARISONS, *_LOGICAL, "logical_not", "is_nan", "is_inf"}  # They give bool.


def is_weak(x: Any) -> bool:
    """NumPy's scalars keep their types, though float64 is a float. A bool yields to any type."""
    return isinstance(x, int | float) and not isinstance(x, bool | np.generic)


def _beyond_64_bits(op: str, number: int) -> float:
    """Rounding could make it equal to an integer that it is compared with."""
    return math.copysign(math.inf, number) if op in _COMPARISONS else float(number)


def _as_array(op: str, number: int | float, dtype: np.dtype[Any]) -> Array:
    if dtype.kind not in "biu":
        return np.array(number, dtype)
    if isinstance(number, float):
        return np.array(number, np.float64)
    limits = np.iinfo(np.int64 if dtype.kind == "b" else dtype)
    if limits.min <= number <= limits.max:
        return np.array(number, limits.dtype)
    if op not in _TAKE_ANY_INTEGER:
        raise OverflowError(f"{number} does not fit the array's type, {dtype}")
    return np.array(number if -(1 << 63) <= number < 1 << 64 else _beyond_64_bits(op, number))


def _like(op: str, number: int | float, other: Array | Symbol, dtype: DTypeLike | None) -> Any:
    if dtype is not None:
        return _as_array(op, number, np.dtype(dtype))
    if op in _LOGICAL:
        return np.bool_(number)
    if not isinstance(other, Symbol):
        return _as_array(op, number, other.dtype)
    # Its type is not known until a run.
    scalar_like = other.trace.operators("scalar_like")
    if isinstance(number, float):
        return scalar_like(other, value=number)
    overflow = "compare" if op in _COMPARISONS else "widen" if op in _TAKE_ANY_INTEGER else None
    return scalar_like(other, digits=int(number), overflow=overflow)


def _as_operand(x: Any) -> Array | Symbol:
    return x if isinstance(x, Symbol) else as_input(x)


def match_types(op: str, a: Any, b: Any, dtype: DTypeLike | None = None) -> tuple[Any, Any]:
    """A number takes `dtype` instead, if the call has one."""
    if is_weak(b):
        a = _as_operand(a)
        return a, _like(op, b, a, dtype)
    if is_weak(a):
        b = _as_operand(b)
        return _like(op, a, b, dtype), b
    return a, b
