"""A model behind the interface of LiteRT."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensord import _core
from tensord._connection import Path, connect
from tensord._errors import InvalidArgumentError
from tensord._model import Model, Port, Precision
from tensord._program import Array, Device, Priority, as_input

_SIGNATURE = "signature"
_ALIAS = "signature."


def _first_shape(port: Port) -> tuple[int, ...]:
    if port.usual_shape is not None:
        return port.usual_shape
    return tuple(n if isinstance(n, int) else 1 for n in port.shape or ())


def _signature(port: Port) -> list[int]:
    return [n if isinstance(n, int) else -1 for n in port.shape or ()]


class Interpreter:
    """Takes the place of LiteRT's Interpreter. One thread at a time may use it.

    Only the model's inputs and outputs can be set and read. LiteRT's delegates, threads and other
    options are ignored. `target` is as for connect, and `precision` as for load.
    """

    def __init__(
        self,
        model_path: Path | None = None,
        model_content: bytes | None = None,
        experimental_delegates: object = None,
        num_threads: int | None = None,
        *,
        target: Path = "",
        device: Device = "auto",
        priority: Priority = "normal",
        precision: Precision = "f32",
        **options: object,
    ) -> None:
        source = model_content if model_path is None else model_path
        if source is None or (model_path is not None and model_content is not None):
            raise ValueError("give either model_path or model_content")
        self._connection = connect(target)
        self._options = device, priority
        model = self._connection.load(source, precision=precision)
        self._description = model.description
        ports = self._description.inputs + self._description.outputs
        indices = [i if port.index is None else port.index for i, port in enumerate(ports)]
        self._inputs = indices[: len(self._description.inputs)]
        self._outputs = indices[len(self._inputs) :]
        self._ports = dict(zip(indices, ports, strict=True))
        self._tensors = {i: np.zeros(_first_shape(p), p.dtype) for i, p in self._ports.items()}
        self._is_allocated = self._is_resized = self._takes_any_shape = False
        self._use(model)

    def get_input_details(self) -> list[dict[str, Any]]:
        return [self._details(index) for index in self._inputs]

    def get_output_details(self) -> list[dict[str, Any]]:
        return [self._details(index) for index in self._outputs]

    def get_tensor_details(self) -> list[dict[str, Any]]:
        return [self._details(index) for index in sorted(self._ports)]

    def resize_tensor_input(
        self, input_index: int, tensor_size: Sequence[int], strict: bool = False
    ) -> None:
        """With `strict`, only the extents that the model leaves open may change."""
        port = self._port(input_index, self._inputs, "an input")
        shape, declared = [int(n) for n in tensor_size], _signature(port)
        if declared and len(shape) != len(declared):
            raise ValueError(f"input {port.name!r} has {len(declared)} axes, not {len(shape)}")
        if [
            n if fixed == -1 else fixed for fixed, n in zip(declared, shape, strict=False)
        ] != shape:
            if strict:
                raise RuntimeError(f"input {port.name!r} is {declared}; it cannot be {shape}")
            if not self._takes_any_shape:
                self._use(self._model.resizable())
                self._takes_any_shape = True
        if self._tensors[input_index].shape != tuple(shape):
            self._tensors[input_index] = np.zeros(shape, port.dtype)
            self._is_allocated, self._is_resized = False, True

    def allocate_tensors(self) -> None:
        """Gives the outputs the shapes that follow from those of the inputs."""
        if self._is_resized:
            self._shape_outputs()
        elif not self._is_allocated and any(p.shape is None for p in self._description.outputs):
            # The shapes may follow from inputs that have yet to be set.
            with contextlib.suppress(InvalidArgumentError):
                self._shape_outputs()
        self._is_allocated, self._is_resized = True, False

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        port = self._port(tensor_index, self._inputs, "an input")
        tensor, array = self._tensors[tensor_index], as_input(value)
        if array.dtype != tensor.dtype or array.shape != tensor.shape:
            raise ValueError(
                f"input {port.name!r} is {tensor.dtype} {tensor.shape}; "
                f"it was given {array.dtype} {array.shape}"
            )
        tensor[...] = array

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        """A copy."""
        return self.tensor(tensor_index)().copy()

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that returns the tensor itself, until the next invoke or allocate_tensors."""
        if tensor_index not in self._ports:
            self._port(tensor_index, sorted(self._ports), "an input or an output")
        return lambda: self._tensors[tensor_index]

    def invoke(self) -> None:
        if not self._is_allocated:
            raise RuntimeError("call allocate_tensors before invoke")
        tensors = self._tensors
        results = self._session.run(None, {name: tensors[i] for name, i in self._feed}, None, None)
        assert results is not None
        tensors.update(zip(self._outputs, results, strict=True))

    def reset_all_variables(self) -> None:
        """Has nothing to do, since a model with variables is refused."""

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        key = self._description.metadata.custom_metadata_map.get(_SIGNATURE)
        names = {"inputs": self._aliases(self._inputs), "outputs": self._aliases(self._outputs)}
        return {} if key is None else {key: {side: sorted(each) for side, each in names.items()}}

    def get_signature_runner(self, signature_key: str | None = None) -> "SignatureRunner":
        keys = list(self.get_signature_list())
        if not keys or signature_key not in (None, *keys):
            raise ValueError(f"there is no signature {signature_key!r}; the model has {keys}")
        return SignatureRunner(self, self._aliases(self._inputs), self._aliases(self._outputs))

    def _shape_outputs(self) -> None:
        shapes = self._model._core.output_shapes(tuple(self._tensors[i] for i in self._inputs))
        for index, shape in zip(self._outputs, shapes, strict=False):
            self._tensors[index] = np.zeros(shape, self._ports[index].dtype)

    def _use(self, model: Model) -> None:
        self._model = model
        self._feed = [(str(place), index) for place, index in enumerate(self._inputs)]
        names = tuple(name for name, _ in self._feed)
        self._session = _core.Session(model._core, names, {}, *self._options)

    def _port(self, index: int, among: list[int], what: str) -> Port:
        if index not in among:
            raise ValueError(f"tensor {index} is not {what} of the model; those are {among}")
        return self._ports[index]

    def _aliases(self, indices: list[int]) -> dict[str, int]:
        custom = self._description.metadata.custom_metadata_map
        return {custom[f"{_ALIAS}{i}"]: i for i in indices if f"{_ALIAS}{i}" in custom}

    def _details(self, index: int) -> dict[str, Any]:
        port, tensor = self._ports[index], self._tensors[index]
        scale, zero_point = port.quantization or (0.0, 0)
        count = int(port.quantization is not None)
        return {
            "name": port.name,
            "index": index,
            "shape": np.array(tensor.shape, np.int32),
            "shape_signature": np.array(_signature(port), np.int32),
            "dtype": tensor.dtype.type,
            "quantization": (scale, zero_point),
            "quantization_parameters": {
                "scales": np.full(count, scale, np.float32),
                "zero_points": np.full(count, zero_point, np.int32),
                "quantized_dimension": 0,
            },
            "sparsity_parameters": {},
        }


class SignatureRunner:
    """A function from a signature's inputs, by name, to its outputs."""

    def __init__(self, model: Interpreter, inputs: dict[str, int], outputs: dict[str, int]) -> None:
        self._model, self._inputs, self._outputs = model, inputs, outputs

    def __call__(self, **feed: Any) -> dict[str, Array]:
        if feed.keys() != self._inputs.keys():
            raise ValueError(f"the inputs are {sorted(self._inputs)}, not {sorted(feed)}")
        for name, value in feed.items():
            self._model.resize_tensor_input(self._inputs[name], np.shape(value))
            self._model.set_tensor(self._inputs[name], value)
        self._model.allocate_tensors()
        self._model.invoke()
        return {name: self._model.get_tensor(index) for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, dict[str, Any]]:
        return {name: self._model._details(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, dict[str, Any]]:
        return {name: self._model._details(index) for name, index in self._outputs.items()}
