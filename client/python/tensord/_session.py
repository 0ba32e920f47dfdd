"""A model behind the interface of ONNX Runtime."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensord import _core
from tensord._connection import Path, connect
from tensord._errors import from_status
from tensord._model import Model, ModelMetadata, Port, Precision
from tensord._program import Array, Device, Priority, as_input

_ONNX_TYPES = {"float32": "float", "float64": "double", "None": "bfloat16"}
_PUBLISHED = "model:"


@dataclass
class NodeArg:
    name: str
    type: str  # Such as "tensor(float)".
    shape: list[int | str | None]


def _node_arg(port: Port) -> NodeArg:
    name = str(port.dtype)
    return NodeArg(port.name, f"tensor({_ONNX_TYPES.get(name, name)})", list(port.shape or ()))


def _check_names(what: str, names: Sequence[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            message = f"the model has no {what} {name!r}; it has {', '.join(map(repr, known))}"
            raise from_status(f"INVALID_ARGUMENT: {message}".encode())


def _session_of(model: Model, device: Device, priority: Priority) -> _core.Session:
    inputs = tuple(port.name for port in model.description.inputs)
    outputs = {port.name: i for i, port in enumerate(model.description.outputs)}
    return _core.Session(model._core, inputs, outputs, device, priority)


class InferenceSession:
    """Takes the place of onnxruntime.InferenceSession. Any thread may use it.

    `path_or_bytes` may also be "model:NAME", for a published model. ONNX Runtime's options and
    providers are ignored. `target` is as for connect, and `precision` as for load.
    """

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: object = None,
        providers: object = None,
        provider_options: object = None,
        *,
        target: Path = "",
        device: Device = "auto",
        priority: Priority = "normal",
        precision: Precision = "f32",
        disabled_optimizers: object = None,
        enable_fallback: object = None,
        read_config_from_model: object = None,
    ) -> None:
        self._connection = connect(target)
        if isinstance(path_or_bytes, str) and path_or_bytes.startswith(_PUBLISHED):
            if precision != "f32":
                message = "a published model has the precision with which it was loaded"
                raise from_status(f"INVALID_ARGUMENT: {message}".encode())
            self._model = self._connection.model(path_or_bytes.removeprefix(_PUBLISHED))
        else:
            self._model = self._connection.load(path_or_bytes, precision=precision)
        self._device: Device = device
        self._priority: Priority = priority
        self._session = _session_of(self._model, device, priority)
        # By the names of the initializers that they take as inputs.
        self._overriding: dict[tuple[str, ...], _core.Session] = {(): self._session}

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._model.description.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._model.description.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._model.description.overridable]

    def get_modelmeta(self) -> ModelMetadata:
        return self._model.description.metadata

    def get_providers(self) -> list[str]:
        return ["TensordExecutionProvider"]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
    ) -> list[Array]:
        """Returns the outputs that are named, or with None all of them."""
        results = self._session.run(output_names, input_feed)
        return self._check_and_run(output_names, input_feed) if results is None else results

    def _check_and_run(self, names: Sequence[str] | None, feed: Mapping[str, Any]) -> list[Array]:
        model = self._model.description
        dtypes = {port.name: port.dtype for port in model.inputs + model.overridable}
        _check_names("input", list(feed), list(dtypes))
        _check_names("output", names or (), [port.name for port in model.outputs])
        if missing := [port.name for port in model.inputs if port.name not in feed]:
            raise from_status(f"INVALID_ARGUMENT: the feed lacks the inputs {missing}".encode())
        overridden = tuple(port.name for port in model.overridable if port.name in feed)
        if overridden not in self._overriding:
            other = self._model.overriding(*overridden)
            self._overriding[overridden] = _session_of(other, self._device, self._priority)
        arrays = {
            name: np.array(x, dtypes[name]) if isinstance(x, list) else np.asarray(as_input(x))
            for name, x in feed.items()
        }
        results = self._overriding[overridden].run(list(names or ()), arrays)
        assert results is not None
        return results
