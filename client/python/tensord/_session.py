"""A model behind the interface of ONNX Runtime."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensord._connection import Path, connect
from tensord._errors import from_status
from tensord._model import ModelMetadata, Port, Precision
from tensord._program import Array, Device, Priority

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

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._model.description.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._model.description.outputs]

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
        ports = self._model.description.inputs
        names = [port.name for port in self._model.description.outputs]
        _check_names("input", list(input_feed), [port.name for port in ports])
        _check_names("output", output_names or (), names)
        if missing := [port.name for port in ports if port.name not in input_feed]:
            raise from_status(f"INVALID_ARGUMENT: the feed lacks the inputs {missing}".encode())
        given = [(input_feed[port.name], port.dtype) for port in ports]
        inputs = [np.array(x, dtype) if isinstance(x, list) else x for x, dtype in given]
        result = self._model(*inputs, device=self._device, priority=self._priority)
        outputs = dict(zip(names, result if len(names) > 1 else [result], strict=True))
        # As in ONNX Runtime, a forked child that writes to a result changes only its own copy.
        return [outputs[name].copy() for name in output_names or names]
