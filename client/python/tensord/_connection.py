"""A connection to a daemon."""

import difflib
import inspect
import math
import operator
import os
import warnings
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from tensord import _core
from tensord._clip import Clip
from tensord._description import Attribute, Description
from tensord._errors import from_status
from tensord._futures import Reaper
from tensord._model import Model, ModelDescription, Precision, describe
from tensord._operator import Operator
from tensord._program import Array, Program, as_input
from tensord._trace import record

Shape = SupportsIndex | Sequence[SupportsIndex]
Path = str | os.PathLike[str]

_NUMPY_NAMES = {
    "absolute": "abs",
    "concatenate": "concat",
    "isinf": "is_inf",
    "isnan": "is_nan",
    "where": "select",
}


@dataclass
class Info:
    version: str
    threads: int
    opencl_device: str  # Empty if there is none.
    limits: dict[str, int]
    counters: dict[str, int]


class Connection:
    """Each of the daemon's operators is a method. Any thread may use it."""

    def __init__(self, client: _core.Client, target: str) -> None:
        self.target = target  # As it was given.
        self._client = client
        self._reaper = Reaper(client)
        # All that holds the connection open. None refers to this, so dropping it closes it at once.
        self._handles: weakref.WeakSet[_core.Program | _core.Model] = weakref.WeakSet()
        self._descriptions = {
            row[0]: Description(*(*row[:4], [Attribute(*a) for a in row[4]], *row[5:]))
            for row in client.operators()
        }
        self._operators: dict[str, Operator] = {}

    def __getattr__(self, name: str) -> Operator:
        if name.startswith("_"):
            raise AttributeError(name)
        found = self._operator(_NUMPY_NAMES.get(name, name))
        setattr(self, name, found)
        return found

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._descriptions})

    @cached_property
    def operators(self) -> dict[str, Operator]:
        return {name: self._operator(name) for name in self._descriptions}

    def _operator(self, name: str) -> Operator:
        if name not in self._descriptions:
            similar = difflib.get_close_matches(name, self._descriptions)
            hint = f"it has {', '.join(similar)}" if similar else "`operators` lists them"
            raise AttributeError(f"the daemon has no operator {name!r}; {hint}")
        if name not in self._operators:
            description = self._descriptions[name]
            kind = Clip if name == "clip" else Operator
            self._operators[name] = kind(description, self._client, self._reaper, self._handles)
        return self._operators[name]

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancels its futures. Its arrays stay valid."""
        self._reaper.close()
        for handle in list(self._handles):
            handle.close()
        self._client.close()

    @property
    def is_local(self) -> bool:
        """Whether arrays reach the daemon through shared memory."""
        return self._client.is_local()

    def info(self) -> Info:
        return Info(*self._client.info())

    def zeros(self, shape: Shape, dtype: DTypeLike = float) -> Array:
        """A NumPy array that a local daemon uses in place, as it does any view of it."""
        extents = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
        element = np.dtype(dtype)
        if element.hasobject or min(extents, default=0) < 0:
            raise ValueError(f"there can be no shared array of {element} with the shape {extents}")
        size = math.prod(extents) * element.itemsize
        if size >= 1 << 62:
            raise MemoryError(f"an array of {element} with the shape {extents} is too large")
        return np.ndarray(extents, element, self._client.allocate(size))

    def empty(self, shape: Shape, dtype: DTypeLike = float) -> Array:
        """The same as zeros, with no promise of its content."""
        return self.zeros(shape, dtype)

    def array(self, values: Any, dtype: DTypeLike | None = None) -> Array:
        """A copy in shared memory, of an array, a DLPack tensor or nested lists."""
        source = as_input(values)
        copy = self.empty(source.shape, source.dtype if dtype is None else dtype)
        copy[...] = source
        return copy

    def trace(self, function: Callable[..., Any], *, batch_window: float = 0) -> Program:
        """Turns a function of arrays into one program, which the daemon runs as a whole.

        It is called once, with a stand-in for each parameter that has no default. A run may wait
        `batch_window` seconds for others to join its batch.
        """
        parameters = inspect.signature(function).parameters.values()
        positional = [
            p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        ]
        trace = record(function, sum(p.default is p.empty for p in positional), self._operator)
        self._handles.add(core := self._client.prepare(trace.graph, batch_window))
        for model in trace.models:
            model.release_pages()
        return Program(core, self._reaper)

    def load(self, source: Path | bytes, *, precision: Precision = "f32") -> Model:
        """Loads an ONNX or a TFLite model from a path or from bytes. Its notes are warnings.

        With the precision "f16", a device that has half precision uses it for the layers of f32.
        """
        if precision not in ("f32", "f16"):
            message = f"precision is {precision!r}; it must be 'f32' or 'f16'"
            raise from_status(f"INVALID_ARGUMENT: {message}".encode())
        if isinstance(source, bytes | bytearray | memoryview):
            given, parse = bytes(source), True
        else:
            given, parse = os.fsencode(source), False
        model = self._adopt(_core.load_model(self._client, given, parse, precision == "f16"))
        for note in model.description.notes:
            warnings.warn(note, stacklevel=2)
        return model

    def model(self, name: str) -> Model:
        """The model that was published under `name`."""
        return self._adopt(_core.find_model(self._client, name))

    def models(self) -> dict[str, ModelDescription]:
        """The published models, by name."""
        return {row[0]: describe(row) for row in _core.list_models(self._client)}

    def unpublish(self, name: str) -> None:
        """Withdraws a name. Programs that were traced with it fail until it is published again."""
        _core.unpublish(self._client, name)

    def _adopt(self, core: _core.Model) -> Model:
        return Model(core, self._reaper, self._handles)


def connect(
    target: Path = "",
    *,
    reconnect_timeout: float = 10,
    tls_ca: Path = "",
    tls_cert: Path = "",
    tls_key: Path = "",
    token_file: Path = "",
) -> Connection:
    """Connects to "unix:PATH" or "HOST:PORT": by default $TENSORD_TARGET, or the system's.

    After a restart, calls wait up to `reconnect_timeout` seconds for the next daemon. The files are
    for a remote one, and default to $TENSORD_TLS_CA, $TENSORD_TLS_CERT, $TENSORD_TLS_KEY and
    $TENSORD_TOKEN_FILE.
    """
    name = target if isinstance(target, str) else f"unix:{os.fspath(target)}"
    ca, cert, key, token = (os.fspath(path) for path in (tls_ca, tls_cert, tls_key, token_file))
    return Connection(_core.Client(name, reconnect_timeout, ca, cert, key, token), name)
