"""An operator as a method with NumPy's argument names, made from the daemon's description."""

import operator
import weakref
from typing import Any

import numpy as np

from tensord import _core
from tensord._description import Attributes, Description, type_name
from tensord._futures import Future, Reaper
from tensord._numbers import PAIR, TESTS, match_types
from tensord._program import Array, Device, Out, Priority, Program, Quantization, as_one_or_tuple
from tensord._trace import Name, Symbol, Trace, refuse_run_options

_MOST_PROGRAMS = 256
_MOST_OUTPUTS = 1 << 16


class Operator:
    """Call it with its inputs, then its first attributes, such as `axis`; name the rest."""

    def __init__(
        self,
        description: Description,
        client: _core.Client,
        reaper: Reaper,
        handles: weakref.WeakSet[Any],
    ) -> None:
        """It adds each program that it makes to `handles`."""
        self._description = description
        self._client, self._reaper, self._handles = client, reaper, handles
        self._takes_pair = description.inputs[-2:] == PAIR
        self._programs: dict[object, Program] = {}
        self.__name__ = description.name
        self.__signature__ = description.signature
        self.__doc__ = description.manual()

    def __repr__(self) -> str:
        return f"<tensord operator {self.__name__}>"

    def __call__(
        self,
        *arguments: Any,
        out: Out = None,
        device: Device = "auto",
        priority: Priority = "normal",
        timeout: float | None = None,
        **attributes: Any,
    ) -> Any:
        inputs = self._bind(arguments, out, attributes)
        for x in (*inputs, *attributes.values()):
            if type(x) is Symbol:
                refuse_run_options(out, device, priority, timeout)
                return self._record(x.trace, inputs, attributes)
        return self.prepare(**attributes)(
            *inputs, out=out, device=device, priority=priority, timeout=timeout
        )

    def submit(
        self,
        *arguments: Any,
        out: Out = None,
        device: Device = "auto",
        priority: Priority = "normal",
        timeout: float | None = None,
        **attributes: Any,
    ) -> Future:
        """The same as a call, without waiting."""
        inputs = self._bind(arguments, out, attributes)
        return self.prepare(**attributes).submit(
            *inputs, out=out, device=device, priority=priority, timeout=timeout
        )

    def prepare(self, **attributes: Any) -> Program:
        """This operator with its attributes fixed, which saves a little on each call.

        The program takes each input as one argument, and numbers with NumPy's default types.
        """
        # Its repr tells 1 from 1.0, and takes lists. That of an array drops digits.
        key = repr(attributes)
        if "array(" in key:
            key = repr({name: np.asarray(value).tolist() for name, value in attributes.items()})
        if (program := self._programs.get(key)) is None:
            quantization = self._pop_quantization(attributes)
            core = self._make(attributes)
            self._handles.add(core)
            unpack = tuple if self._description.outputs_from else None
            program = Program(core, self._reaper, quantization, unpack)
            if len(self._programs) >= _MOST_PROGRAMS:
                self._programs.clear()
            self._programs[key] = program
        return program

    def _make(self, attributes: dict[str, Any]) -> _core.Program:
        """Names with an underscore are what `_bind` has left for steps of a graph."""
        if not any(name.startswith("_") for name in attributes):
            return self._client.operator(self.__name__, self._description.convert(attributes))
        graph = _core.Graph()
        out_type = attributes.pop("_out_type", None)
        result = self._add_to(graph, attributes)
        if out_type is not None:
            cast: Attributes = {"dtype": type_name(out_type), "same_kind": True}
            (result,) = graph.add("cast", [result], cast, {}, 1)
        graph.add_output(result)
        return self._client.prepare(graph, 0)

    def _add_to(self, graph: _core.Graph, attributes: dict[str, Any]) -> Name:
        inputs = [graph.add_input() for _ in self._description.inputs]
        return graph.add(self.__name__, inputs, self._description.convert(attributes), {}, 1)[0]

    def _pop_quantization(self, attributes: dict[str, Any]) -> Quantization:
        if not self._description.takes_quantization:
            return None
        scale, zero_point = attributes.pop("scale", None), attributes.pop("zero_point", None)
        if scale is None and zero_point is None:
            return None
        return 1.0 if scale is None else float(scale), operator.index(zero_point or 0)

    def _bind(
        self, arguments: tuple[Any, ...], out: Out, attributes: dict[str, Any]
    ) -> tuple[Any, ...]:
        """Returns the inputs, and adds to `attributes` what the other arguments imply."""
        inputs = self._match_types(self._description.bind(arguments, attributes), attributes)
        if not isinstance(out, np.ndarray):
            return inputs
        out_type = out.dtype.type  # Its repr is far quicker than the dtype's.
        if (dtype := attributes.get("dtype")) is not None:
            if np.dtype(dtype) != out.dtype and len(self._description.inputs) == len(inputs):
                attributes["_out_type"] = out_type
        elif self._description.is_ufunc:
            if self._may_differ(inputs, out):
                attributes["_out_type"] = out_type
        elif "dtype" in self._description.keywords:
            attributes["dtype"] = out_type
        return inputs

    def _match_types(self, inputs: tuple[Any, ...], attributes: dict[str, Any]) -> tuple[Any, ...]:
        if not self._takes_pair:
            return inputs
        return inputs[:-2] + match_types(
            self.__name__, inputs[-2], inputs[-1], attributes.get("dtype")
        )

    def _may_differ(self, inputs: tuple[Any, ...], out: Array) -> bool:
        """If not, the result has the type of `out`, or is one that `out` cannot hold."""
        if self.__name__ in TESTS:
            return out.dtype.kind != "b"
        dtype, operands = out.dtype, inputs[-2:] if self._takes_pair else inputs
        return any(not isinstance(x, np.ndarray | np.generic) or x.dtype != dtype for x in operands)

    def _record(self, trace: Trace, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        description = self._description
        computed = {
            description.attribute(name).name: keywords.pop(name)
            for name in list(keywords)
            if type(keywords[name]) is Symbol
        }
        attributes = description.convert(keywords)
        if not description.outputs_from:
            results = len(description.outputs)
            return as_one_or_tuple(trace.add(self.__name__, inputs, attributes, computed, results))
        count = attributes.get(description.outputs_from)
        if not isinstance(count, int) or not 1 <= count <= _MOST_OUTPUTS:
            raise ValueError(
                f"{self.__name__}: {description.outputs_from} is {count}; "
                f"it must be a number from 1 to {_MOST_OUTPUTS}"
            )
        return trace.add(self.__name__, inputs, attributes, computed, count)
