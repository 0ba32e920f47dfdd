"""Neural networks."""

import weakref
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tensord import _core
from tensord._futures import Future, Reaper
from tensord._profile import Profile
from tensord._program import Array, Device, Out, Priority, Program, as_input, as_one_or_tuple
from tensord._trace import Symbol, Trace, refuse_run_options

Precision = Literal["f32", "f16"]


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    name: str
    dtype: np.dtype[Any] | None  # None for bf16, which NumPy lacks.
    # An extent that is not fixed is its name, or None. All is None if even the rank is unknown.
    shape: tuple[int | str | None, ...] | None
    # If the number of rows depends on the data: which output of the model's program counts them.
    count_output: int | None = None
    usual_shape: tuple[int, ...] | None = None  # What the file suggests, if that is not `shape`.
    # The scale and the zero point by which its integers stand for numbers, if the file says.
    quantization: tuple[float, int] | None = None
    index: int | None = None  # Among the tensors of a TFLite file.


@dataclass(frozen=True)
class ModelMetadata:
    """What a model's file says about it, under ONNX Runtime's names."""

    producer_name: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int  # 2**63 - 1 if the file gives none, as in ONNX Runtime.
    custom_metadata_map: dict[str, str]


@dataclass(frozen=True)
class ModelDescription:
    name: str
    inputs: list[Port]
    outputs: list[Port]
    notes: list[str]  # What a user should be told, such as that the CPU cannot compute in f16.
    weight_bytes: int  # For a published model.
    metadata: ModelMetadata  # A published model has only custom_metadata_map.
    overridable: list[Port]  # The constants that Model.overriding can turn into inputs.


def _port(row: "_core._PortRow") -> Port:
    name, dtype, extents, names, count_output, usual, scales, zero_points, index = row
    shape = None
    if extents is not None:
        names = names + [""] * (len(extents) - len(names))
        shape = tuple(n if n >= 0 else names[i] or None for i, n in enumerate(extents))
    return Port(
        name,
        np.dtype(dtype) if dtype else None,
        shape,
        count_output,
        None if usual is None else tuple(usual),
        (scales[0], zero_points[0]) if len(scales) == 1 else None,
        index,
    )


def describe(row: "_core._ModelRow") -> ModelDescription:
    name, inputs, outputs, notes, size, metadata, overridable = row
    return ModelDescription(
        name,
        [*map(_port, inputs)],
        [*map(_port, outputs)],
        notes,
        size,
        ModelMetadata(*metadata),
        [*map(_port, overridable)],
    )


class Model:
    """An ONNX or TFLite model in the daemon. Any thread may call it, with the inputs in order."""

    def __init__(self, core: _core.Model, reaper: Reaper, handles: "weakref.WeakSet[Any]") -> None:
        """The connection closes all that is in `handles` when it closes."""
        self._core, self._reaper, self._handles = core, reaper, handles
        handles.add(core)
        self.description = describe(core.describe())

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{port.name!r}: {port.dtype} {port.shape}" for port in ports)
            for ports in (self.description.inputs, self.description.outputs)
        )
        return f"<tensord model ({inputs}) -> ({outputs})>"

    def __call__(
        self,
        *inputs: Any,
        out: Out = None,
        device: Device = "auto",
        priority: Priority = "normal",
        timeout: float | None = None,
    ) -> Any:
        """Returns the output, or a tuple of several.

        In a traced function it is one step. There, an output whose rows depend on the data keeps
        its greatest length, and the counts of such rows follow the outputs.
        """
        for x in inputs:
            if type(x) is Symbol:
                refuse_run_options(out, device, priority, timeout)
                return self._record(x.trace, inputs)
        arrays = tuple(map(as_input, inputs))
        return self._program(arrays, out)(
            *arrays, out=out, device=device, priority=priority, timeout=timeout
        )

    def submit(
        self,
        *inputs: Any,
        out: Out = None,
        device: Device = "auto",
        priority: Priority = "normal",
        timeout: float | None = None,
    ) -> Future:
        """The same as a call, without waiting."""
        arrays = tuple(map(as_input, inputs))
        return self._program(arrays, out).submit(
            *arrays, out=out, device=device, priority=priority, timeout=timeout
        )

    def profile(
        self, *inputs: Any, runs: int = 10, device: Device = "auto", priority: Priority = "normal"
    ) -> Profile:
        """Times each layer in `runs` runs, after one to warm up. "auto" means the CPU here."""
        if runs < 1:
            raise ValueError(f"runs is {runs}; it must be at least 1")
        arrays = tuple(map(as_input, inputs))
        return Profile([self._core.profile(arrays, device, priority) for _ in range(runs + 1)][1:])

    def overriding(self, *names: str) -> "Model":
        """The same model, with these of `description.overridable` as further inputs."""
        return Model(self._core.overriding(list(names)), self._reaper, self._handles)

    def resizable(self) -> "Model":
        """The same model, with inputs that take any extents, whatever the file declares."""
        return Model(self._core.resizable(), self._reaper, self._handles)

    def publish(self, name: str) -> None:
        """Lets every client of the daemon run it by `name`, until it is unpublished."""
        self._core.publish(name)

    def _program(self, inputs: tuple[Array, ...], out: Out) -> Program:
        if out is not None and any(p.count_output is not None for p in self.description.outputs):
            raise TypeError("this model takes no out, as an output's length depends on the data")
        return Program(self._core.program_for(inputs), self._reaper, unpack=self._trim)

    def _trim(self, outputs: tuple[Array, ...]) -> Any:
        return as_one_or_tuple(
            tuple(
                x if port.count_output is None else x[: outputs[port.count_output].item()]
                for port, x in zip(self.description.outputs, outputs, strict=False)
            )
        )

    def _record(self, trace: Trace, inputs: tuple[Any, ...]) -> Any:
        trace.models.append(self._core)
        names = self._core.add_to(trace.graph, [trace.name_of(x) for x in inputs])
        return as_one_or_tuple(tuple(Symbol(trace, name) for name in names))
