"""An operator as a method with NumPy's argument names, made from the daemon's description."""

import inspect
import operator
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensord._futures import Future
from tensord._program import Device, Out, Priority, Program
from tensord._trace import Attributes, Symbol

_NUMPY_NAMES = {"keep_dims": "keepdims"}
_MOST_PROGRAMS = 256
_COMMON_HELP = """\
scale, zero_point
    Mark the input as quantized.
out
    An array for the result. It also gives the dtype.
device
    "auto", "cpu" or "gpu".
priority
    "normal", "realtime" or "background".
timeout
    In seconds."""


def _type_name(dtype: Any) -> str:
    """As the daemon spells it, in which "i8" would be 8 bits; for NumPy it is 8 bytes."""
    found = np.dtype(dtype)
    return f"{found.kind}{8 * found.itemsize}" if found.kind in "fiu" else found.name


def _integers(value: Any) -> list[int]:
    return [operator.index(i) for i in (value if isinstance(value, tuple | list) else [value])]


_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "bool": bool,
    "int": operator.index,
    "float": float,
    "string": str,
    "ints": _integers,
}


@dataclass
class Attribute:
    name: str
    type: str
    help: str
    required: bool


@dataclass
class Description:
    name: str
    help: str
    inputs: list[str]
    outputs: list[str]
    attributes: list[Attribute]
    types: list[str]


class Operator:
    """Call it with its inputs, then its first attribute, such as `axis`; name the rest."""

    def __init__(
        self,
        description: Description,
        make: Callable[[str, Attributes, tuple[float, int] | None], Program],
    ) -> None:
        self._description, self._make = description, make
        self._attributes = {_NUMPY_NAMES.get(a.name, a.name): a for a in description.attributes}
        self._programs: dict[object, Program] = {}
        self.__name__ = description.name
        self.__signature__ = self._signature()
        entries = [
            f"{name}\n" + textwrap.indent(textwrap.fill(a.help), "    ")
            for name, a in self._attributes.items()
        ]
        self.__doc__ = "\n".join(
            [
                f"{self.__name__}{self.__signature__}",
                "",
                description.help,
                "",
                *entries,
                _COMMON_HELP,
                "",
                f"Input types: {', '.join(description.types)}.",
            ]
        )

    def _signature(self) -> inspect.Signature:
        make = inspect.Parameter
        parameters = [make(name, make.POSITIONAL_ONLY) for name in self._description.inputs]
        for i, (name, attribute) in enumerate(self._attributes.items()):
            default = (
                make.empty if attribute.required else False if attribute.type == "bool" else None
            )
            parameters.append(
                make(name, make.KEYWORD_ONLY if i else make.POSITIONAL_OR_KEYWORD, default=default)
            )
        common = {
            "scale": None,
            "zero_point": None,
            "out": None,
            "device": "auto",
            "priority": "normal",
            "timeout": None,
        }
        return inspect.Signature(
            parameters + [make(n, make.KEYWORD_ONLY, default=d) for n, d in common.items()]
        )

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
        inputs = self._split(arguments, out, attributes)
        for x in inputs:
            if type(x) is Symbol:
                if out is not None or (device, priority, timeout) != ("auto", "normal", None):
                    raise TypeError(
                        "out, device, priority and timeout are for the call of the traced program"
                    )
                return x.graph.add(
                    self.__name__, inputs, len(self._description.outputs), self._convert(attributes)
                )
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
        inputs = self._split(arguments, out, attributes)
        return self.prepare(**attributes).submit(
            *inputs, out=out, device=device, priority=priority, timeout=timeout
        )

    def prepare(self, **attributes: Any) -> Program:
        """This operator with its attributes fixed, which saves a little on each call."""
        # Its repr tells 1 from 1.0, and takes lists.
        key = repr(attributes)
        if (program := self._programs.get(key)) is None:
            scale, zero_point = attributes.pop("scale", None), attributes.pop("zero_point", None)
            quantized = scale is not None or zero_point is not None
            quantization = (
                (1.0 if scale is None else float(scale), operator.index(zero_point or 0))
                if quantized
                else None
            )
            program = self._make(self.__name__, self._convert(attributes), quantization)
            if len(self._programs) >= _MOST_PROGRAMS:
                self._programs.clear()
            self._programs[key] = program
        return program

    def _split(
        self, arguments: tuple[Any, ...], out: Out, attributes: dict[str, Any]
    ) -> tuple[Any, ...]:
        """Returns the inputs, and adds to `attributes` what the other arguments imply."""
        count = len(self._description.inputs)
        if len(arguments) != count:
            first = next(iter(self._attributes), None)
            if len(arguments) != count + 1 or first is None or first in attributes:
                raise TypeError(f"the arguments do not fit {self.__name__}{self.__signature__}")
            attributes[first] = arguments[count]
        if (
            isinstance(out, np.ndarray)
            and "dtype" in self._attributes
            and attributes.get("dtype") is None
        ):
            attributes["dtype"] = out.dtype
        return arguments[:count]

    def _convert(self, given: dict[str, Any]) -> Attributes:
        converted: Attributes = {}
        for name, value in given.items():
            if (attribute := self._attributes.get(name)) is None:
                raise TypeError(
                    f"{self.__name__}() has no argument {name!r}; it takes {self.__signature__}"
                )
            if value is None:
                continue
            try:
                converted[attribute.name] = (
                    _type_name(value) if name == "dtype" else _CONVERSIONS[attribute.type](value)
                )
            except (TypeError, ValueError) as error:
                raise TypeError(f"{self.__name__}: {name} is {value!r}: {error}") from None
        return converted
