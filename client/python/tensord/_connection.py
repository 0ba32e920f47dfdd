"""A connection to a daemon."""

import inspect
import math
import operator
import os
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from tensord import _core
from tensord._futures import Reaper
from tensord._operator import Attribute, Description, Operator
from tensord._program import Array, Program, as_input
from tensord._trace import Attributes, record

Shape = SupportsIndex | Sequence[SupportsIndex]
Path = str | os.PathLike[str]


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
        self._programs: weakref.WeakSet[_core.Program] = weakref.WeakSet()
        self.operators: dict[str, Operator] = {}
        # Operators hold no reference to this, so that dropping it closes it at once.
        reaper, programs = self._reaper, self._programs

        def make(
            op: str, attributes: Attributes, quantization: tuple[float, int] | None
        ) -> Program:
            programs.add(core := client.operator(op, attributes))
            return Program(core, reaper, quantization)

        for name, text, inputs, outputs, attributes, types in client.operators():
            description = Description(
                name, text, inputs, outputs, [Attribute(*a) for a in attributes], types
            )
            self.operators[name] = Operator(description, make)
            if not hasattr(self, name):
                setattr(self, name, self.operators[name])

    def __getattr__(self, name: str) -> Operator:
        known = ", ".join(self.__dict__.get("operators", ()))
        raise AttributeError(f"the daemon has no operator {name!r}; it has {known}")

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancels its futures. Its arrays stay valid."""
        self._reaper.close()
        for program in list(self._programs):
            program.close()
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
        graph = record(function, sum(p.default is p.empty for p in positional))
        self._programs.add(
            core := self._client.prepare(graph.inputs, graph.nodes, graph.outputs, batch_window)
        )
        return Program(core, self._reaper)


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
