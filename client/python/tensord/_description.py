"""An operator's description, and how the arguments of a Python call fit it."""

import inspect
import operator
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

Attributes = dict[str, bool | int | float | str | list[int] | list[float]]

_NUMPY_NAMES = {"keep_dims": "keepdims"}
_QUANTIZATION = {"scale": None, "zero_point": None}
_RUN_OPTIONS = {"out": None, "device": "auto", "priority": "normal", "timeout": None}
_QUANTIZATION_HELP = """\
scale, zero_point
    Mark the inputs as quantized."""
_RUN_HELP = """\
out
    An array for the result, or a tuple of them.
device
    "auto", "cpu" or "gpu".
priority
    "normal", "realtime" or "background".
timeout
    In seconds."""


def type_name(dtype: Any) -> str:
    """As the daemon spells it, in which "i8" would be 8 bits; for NumPy it is 8 bytes."""
    found = np.dtype(dtype)
    return f"{found.kind}{8 * found.itemsize}" if found.kind in "fiu" else found.name


def _as_list(value: Any) -> Iterable[Any]:
    return value if isinstance(value, tuple | list | range) else [value]


_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "bool": bool,
    "int": operator.index,
    "float": float,
    "string": str,
    "ints": lambda value: [operator.index(i) for i in _as_list(value)],
    "floats": lambda value: [float(x) for x in _as_list(value)],
}


@dataclass
class Attribute:
    name: str
    type: str
    help: str
    required: bool
    default: object
    choices: list[str]

    def manual(self) -> str:
        text = self.help
        if self.choices and self.name != "dtype":
            text += f" One of {', '.join(map(repr, self.choices))}."
        if self.default is not None and self.name == "dtype":
            text += f" Default: {self.default}."
        return textwrap.indent(textwrap.fill(text), "    ")

    @property
    def shown_default(self) -> object:
        if self.required:
            return inspect.Parameter.empty
        if self.type == "bool":
            return bool(self.default)
        # The daemon's names for types are not NumPy's.
        return None if self.name == "dtype" else self.default

    def convert(self, value: Any) -> Any:
        if self.name == "dtype":
            return type_name(value)
        converted = _CONVERSIONS[self.type](
            value.tolist() if isinstance(value, np.ndarray) else value
        )
        if any(type(x) is int and not -(1 << 63) <= x < 1 << 63 for x in _as_list(converted)):
            raise ValueError("it must fit 64 bits")
        return converted


@dataclass
class Description:
    name: str
    help: str
    inputs: list[str]
    outputs: list[str]
    attributes: list[Attribute]
    types: list[str]
    optional_inputs: int
    repeats_input: bool
    outputs_from: str
    in_place: bool

    @cached_property
    def keywords(self) -> dict[str, Attribute]:
        """The attributes, by their names in Python."""
        return {_NUMPY_NAMES.get(a.name, a.name): a for a in self.attributes}

    @cached_property
    def takes_quantization(self) -> bool:
        """Whether the keywords `scale` and `zero_point` are free to describe the inputs."""
        return bool(self.inputs) and not _QUANTIZATION.keys() & {*self.inputs, *self.keywords}

    @cached_property
    def is_ufunc(self) -> bool:
        """Whether, as for NumPy's, the type of `out` has no say in the computation."""
        return self.in_place and self.takes_quantization and self.name != "cast"

    @cached_property
    def positional(self) -> list[str]:
        """The attributes that may follow the inputs without their names.

        They end at a flag or a dtype, which NumPy's functions have in another order.
        """
        names: list[str] = []
        for name, attribute in self.keywords.items():
            if attribute.type == "bool" or (names and name == "dtype"):
                break
            names.append(name)
        return names

    def bind(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        """Returns the inputs, and leaves the attributes in `keywords`."""
        count = len(self.inputs)
        if len(arguments) == count and not self.optional_inputs and not self.repeats_input:
            return arguments
        given = count
        if self.optional_inputs:  # They end at a word, as in convert_color(x, "bgr", "rgb").
            given = next((i for i, x in enumerate(arguments[:count]) if isinstance(x, str)), count)
        extra = arguments[given:]
        named = dict(zip(self.positional, extra, strict=False))
        if len(named) < len(extra) or named.keys() & keywords.keys():
            self._refuse_arguments()
        keywords.update(named)
        inputs = list(arguments[:given])
        inputs += [keywords.pop(name, None) for name in self.inputs[len(inputs) :]]
        while len(inputs) > count - self.optional_inputs and inputs[-1] is None:
            inputs.pop()
        for name, value in zip(self.inputs, inputs, strict=False):
            if value is None:
                self._refuse_arguments(f"; {name} is missing")
        if self.repeats_input and len(inputs) == count:
            if not isinstance(inputs[-1], tuple | list):
                self._refuse_arguments(f"; {self.inputs[-1]} must be a list of arrays")
            inputs += inputs.pop()
        return tuple(inputs)

    def _refuse_arguments(self, detail: str = "") -> NoReturn:
        raise TypeError(f"the arguments do not fit {self.name}{self.signature}{detail}")

    def attribute(self, keyword: str) -> Attribute:
        if keyword not in self.keywords:
            raise TypeError(f"{self.name}() has no argument {keyword!r}; it takes {self.signature}")
        return self.keywords[keyword]

    def convert(self, keywords: dict[str, Any]) -> Attributes:
        """As the daemon takes them. None is the same as absent."""
        converted: Attributes = {}
        for keyword, value in keywords.items():
            attribute = self.attribute(keyword)
            if value is None:
                continue
            try:
                converted[attribute.name] = attribute.convert(value)
            except (TypeError, ValueError) as error:
                raise TypeError(f"{self.name}: {keyword} is {value!r}: {error}") from None
        return converted

    @cached_property
    def signature(self) -> inspect.Signature:
        make = inspect.Parameter
        needed = len(self.inputs) - self.optional_inputs
        parameters = [
            make(name, make.POSITIONAL_OR_KEYWORD, default=make.empty if i < needed else None)
            for i, name in enumerate(self.inputs)
        ]
        defaults = {name: attribute.shown_default for name, attribute in self.keywords.items()}
        defaults |= (_QUANTIZATION if self.takes_quantization else {}) | _RUN_OPTIONS
        for name, default in defaults.items():
            kind = make.POSITIONAL_OR_KEYWORD if name in self.positional else make.KEYWORD_ONLY
            parameters.append(make(name, kind, default=default))
        # A required attribute may follow one with a default, as in range(start, limit).
        return inspect.Signature(parameters, __validate_parameters__=False)

    def manual(self) -> str:
        lines = [f"{self.name}{self.signature}", "", self.help, ""]
        if self.repeats_input:
            lines += [self.inputs[-1], "    A list of arrays."]
        for name, attribute in self.keywords.items():
            lines += [name, attribute.manual()]
        lines += [_QUANTIZATION_HELP] * self.takes_quantization + [_RUN_HELP, ""]
        if self.types:
            lines.append(f"Input types: {', '.join(self.types)}.")
        if self.outputs_from:
            lines.append(f"Returns a tuple of `{self.outputs_from}` arrays.")
        elif len(self.outputs) > 1:
            lines.append(f"Returns ({', '.join(self.outputs)}).")
        return "\n".join(lines)
