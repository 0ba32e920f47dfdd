"""Recording a function's operators as a graph."""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from tensord import _core
from tensord._description import Attributes
from tensord._program import as_input

Operators = Callable[[str], Callable[..., Any]]  # By name.
Name = str | bytes

_FAR = 1 << 62  # Beyond any extent. The daemon clamps it.


class Trace:
    """The graph of a function that is being traced."""

    def __init__(self, operators: Operators) -> None:
        self.graph = _core.Graph()
        self.operators = operators
        self.models: list[_core.Model] = []  # Those that are steps of it.

    def name_of(self, value: object) -> Name:
        """An array becomes a constant, with the content that it has now."""
        if not isinstance(value, Symbol):
            return self.graph.add_constant(as_input(value))
        if value.trace is not self:
            raise TypeError("a traced value belongs to the function that it came from")
        return value.name

    def add(
        self,
        op: str,
        inputs: Iterable[object],
        attributes: Attributes,
        computed: Mapping[str, "Symbol"],
        results: int,
    ) -> tuple["Symbol", ...]:
        operands = [self.name_of(x) for x in inputs]
        sources = {attribute: self.name_of(x) for attribute, x in computed.items()}
        names = self.graph.add(op, operands, attributes, sources, results)
        return tuple(Symbol(self, name) for name in names)


def _method(op: str, reflected: bool = False) -> Callable[..., "Symbol"]:
    def call(*operands: Any) -> "Symbol":
        result: Symbol = operands[0].trace.operators(op)(*operands[:: -1 if reflected else 1])
        return result

    return call


class Symbol:
    """Stands for an array while a function is traced."""

    __array_ufunc__ = None  # So that `array + symbol` comes here.

    def __init__(self, trace: Trace, name: Name) -> None:
        self.trace, self.name = trace, name

    def __repr__(self) -> str:
        return f"<traced value {self.name!r}>"

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(
            "a traced value has no content or shape yet; only tensord's operators can take it"
        )

    __array__ = __bool__ = __len__ = __iter__ = __setitem__ = __index__ = __float__ = _refuse
    shape = dtype = ndim = property(_refuse)

    __add__, __radd__ = _method("add"), _method("add", True)
    __sub__, __rsub__ = _method("subtract"), _method("subtract", True)
    __mul__, __rmul__ = _method("multiply"), _method("multiply", True)
    __truediv__, __rtruediv__ = _method("divide"), _method("divide", True)
    __mod__, __rmod__ = _method("mod"), _method("mod", True)
    __pow__, __rpow__ = _method("power"), _method("power", True)
    __matmul__, __rmatmul__ = _method("matmul"), _method("matmul", True)
    __lshift__, __rlshift__ = _method("shift_left"), _method("shift_left", True)
    __rshift__, __rrshift__ = _method("shift_right"), _method("shift_right", True)
    __and__ = __rand__ = _method("bitwise_and")
    __or__ = __ror__ = _method("bitwise_or")
    __xor__ = __rxor__ = _method("bitwise_xor")
    __invert__, __neg__, __abs__ = _method("bitwise_not"), _method("negative"), _method("abs")
    __lt__, __le__ = _method("less"), _method("less_equal")
    __gt__, __ge__ = _method("greater"), _method("greater_equal")
    __eq__, __ne__ = _method("equal"), _method("not_equal")  # type: ignore[assignment]
    T = property(_method("transpose"))

    def astype(self, dtype: DTypeLike) -> Any:
        return self.trace.operators("cast")(self, dtype=np.dtype(dtype))

    def reshape(self, *shape: Any) -> Any:
        return self.trace.operators("reshape")(self, shape=shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Any:
        given = axes[0] if len(axes) == 1 else axes or None
        return self.trace.operators("transpose")(self, axes=given)

    def __getitem__(self, key: Any) -> Any:
        """NumPy's basic indexing: integers, slices, None and one ellipsis."""
        items = [_as_index(item) for item in (key if isinstance(key, tuple) else (key,))]
        if items.count(...) > 1:
            raise IndexError("an index may have one ellipsis")
        existing = _with_axes([item for item in items if item is not None])
        # A bare colon counts too, so that the daemon refuses more indices than there are axes.
        ranges = [(axis, _as_range(item)) for axis, item in existing]
        dropped = [axis for axis, item in existing if isinstance(item, int)]
        remaining = _with_axes([item for item in items if not isinstance(item, int)])
        added = [axis for axis, item in remaining if item is None]
        result = self
        if ranges:
            starts, ends, steps = zip(*(bounds for _, bounds in ranges), strict=True)
            result = self.trace.operators("slice")(
                result, starts=starts, ends=ends, axes=[axis for axis, _ in ranges], steps=steps
            )
        if dropped:
            result = self.trace.operators("squeeze")(result, axis=dropped)
        return self.trace.operators("expand_dims")(result, axis=added) if added else result


def _as_index(item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice):
        return item
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return operator.index(item)
    raise IndexError("a traced value takes integers, slices, None and ...; for an array use gather")


def _with_axes(items: list[Any]) -> list[tuple[int, Any]]:
    """The rank is unknown, so the axes after an ellipsis count from the end."""
    gap = items.index(...) if ... in items else len(items)
    return [(i if i < gap else i - len(items), x) for i, x in enumerate(items) if i != gap]


def _as_range(item: int | slice) -> tuple[int, int, int]:
    if isinstance(item, int):
        return item, item + 1 or _FAR, 1
    step = 1 if item.step is None else item.step
    first, beyond = (0, _FAR) if step > 0 else (-1, -_FAR)
    start = first if item.start is None else item.start
    stop = beyond if item.stop is None else item.stop
    return _near(start), _near(stop), _near(step)


def _near(index: SupportsIndex) -> int:
    return max(-_FAR, min(operator.index(index), _FAR))


def refuse_run_options(out: object, device: str, priority: str, timeout: float | None) -> None:
    if out is not None or (device, priority, timeout) != ("auto", "normal", None):
        raise TypeError("out, device, priority and timeout are for the call of the traced program")


def record(function: Callable[..., Any], arguments: int, operators: Operators) -> Trace:
    trace = Trace(operators)
    inputs = [Symbol(trace, trace.graph.add_input()) for _ in range(arguments)]
    returned = function(*inputs)
    taken = {x.name for x in inputs}
    for value in returned if isinstance(returned, tuple | list) else [returned]:
        if not isinstance(value, Symbol):
            raise TypeError(
                "each value returned must come from the traced function's arguments, by way of "
                "operators"
            )
        # Each output of a program needs memory of its own.
        name = trace.name_of(operators("copy")(value) if value.name in taken else value)
        trace.graph.add_output(name)
        taken.add(name)
    return trace
