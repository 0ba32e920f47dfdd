"""clip, whose bounds may be anything that NumPy's may."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensord import _core
from tensord._numbers import is_weak, match_types
from tensord._operator import Operator
from tensord._trace import Symbol, Trace

_STEPS = {"min": "maximum", "max": "minimum"}


def _is_attribute(bound: Any) -> bool:
    """The daemon's clip takes doubles, which have no type of their own and miss some integers."""
    return bound is None or (is_weak(bound) and (isinstance(bound, float) or abs(bound) <= 1 << 53))


def _chain(
    add: Callable[[str, list[Any]], Any], steps: Sequence[str], inputs: Sequence[Any]
) -> Any:
    x, *bounds = inputs
    for step, bound in zip(steps, bounds, strict=True):
        x = add(step, [x, bound])
    return x


class Clip(Operator):
    """A bound that is no attribute is an input, of `maximum` or `minimum`."""

    def _match_types(self, inputs: tuple[Any, ...], attributes: dict[str, Any]) -> tuple[Any, ...]:
        (x,) = inputs
        bounds = {name: attributes[name] for name in _STEPS if attributes.get(name) is not None}
        if all(map(_is_attribute, bounds.values())):
            if any(isinstance(bound, float) for bound in bounds.values()):
                attributes["float_bounds"] = True
            return (x,)
        for name in _STEPS:
            attributes.pop(name, None)
        self._description.convert(attributes)  # Refuses a name that clip lacks.
        attributes["_steps"] = tuple(_STEPS[name] for name in bounds)
        typed = [y for y in (x, *bounds.values()) if not is_weak(y)]
        like: Any = next((y for y in typed if isinstance(y, Symbol)), None)
        if like is None:
            like = np.empty(0, np.result_type(*(np.asarray(y).dtype for y in typed or [x])))
            if like.dtype.kind in "iu":  # A number beyond the type's limit clips nothing.
                limits = np.iinfo(like.dtype)
                if type(bounds.get("min")) is int:
                    bounds["min"] = max(bounds["min"], limits.min)
                if type(bounds.get("max")) is int:
                    bounds["max"] = min(bounds["max"], limits.max)
        return x, *(match_types("clip", like, bound)[1] for bound in bounds.values())

    def _add_to(self, graph: _core.Graph, attributes: dict[str, Any]) -> Any:
        if (steps := attributes.get("_steps")) is None:
            return super()._add_to(graph, attributes)
        inputs = [graph.add_input() for _ in range(len(steps) + 1)]
        return _chain(lambda op, xs: graph.add(op, xs, {}, {}, 1)[0], steps, inputs)

    def _record(self, trace: Trace, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if (steps := keywords.get("_steps")) is None:
            return super()._record(trace, inputs, keywords)
        return _chain(lambda op, xs: trace.add(op, xs, {}, {}, 1)[0], steps, inputs)
