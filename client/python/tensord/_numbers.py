"""Python's numbers as operands. As in NumPy 2, one takes the type of the array beside it."""

import math
from typing import Any

import numpy as np

from tensord._program import Array, as_input
from tensord._trace import Symbol

# The operands that are promoted together, in the descriptions of operators.
PAIR = ["a", "b"]

_COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
# Their results have one type whatever an integer's size, so it need not fit the array's.
_TAKE_ANY_INTEGER = {*_COMPARISONS, "divide"}
_LOGICAL = {"logical_and", "logical_or", "logical_xor"}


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


def _like(op: str, number: int | float, other: Array | Symbol) -> Any:
    if op in _LOGICAL:
        return np.bool_(number)
    if not isinstance(other, Symbol):
        return _as_array(op, number, other.dtype)
    # Its type is not known until a run.
    scalar_like = other.trace.operators("scalar_like")
    if isinstance(number, float):
        return scalar_like(other, value=number)
    return scalar_like(other, integer=number, widen=op in _TAKE_ANY_INTEGER)


def _as_operand(x: Any) -> Array | Symbol:
    return x if isinstance(x, Symbol) else as_input(x)


def match_types(op: str, a: Any, b: Any) -> tuple[Any, Any]:
    if is_weak(b):
        a = _as_operand(a)
        if op == "power" and type(b) is int and b < 0:
            _refuse_integers(a)
        return a, _like(op, b, a)
    if is_weak(a):
        b = _as_operand(b)
        return _like(op, a, b), b
    return a, b


def _refuse_integers(base: Array | Symbol) -> None:
    if not isinstance(base, Symbol) and base.dtype.kind in "biu":
        raise ValueError("an integer to a negative power is no integer; make the exponent a float")
