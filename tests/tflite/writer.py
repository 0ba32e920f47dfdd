"""Writes small TFLite files, with LiteRT's own schema, and compares tensord with LiteRT on them."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
import tensord
from ai_edge_litert import interpreter
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

Array = NDArray[Any]
Scaling = tuple[Any, Any] | None  # Scales and zero points.


class Graph:
    """A subgraph. A tensor is its index."""

    def __init__(self, parent: "Graph | None" = None) -> None:
        self.model: Any = parent.model if parent else schema.ModelT()
        if parent is None:
            self.model.version, self.model.buffers = 3, [schema.BufferT()]
            self.model.subgraphs, self.model.operatorCodes = [], []
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.inputs, self.graph.operators = [], [], []
        self.index = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)

    def tensor(
        self, dtype: Any, shape: Sequence[int], scaling: Scaling = None, axis: int = 0
    ) -> int:
        tensor = schema.TensorT()
        tensor.name, tensor.shape = f"t{len(self.graph.tensors)}", list(shape)
        tensor.type = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        if scaling is not None:
            given = tensor.quantization = schema.QuantizationParametersT()
            scales, zero_points = np.broadcast_arrays(np.ravel(scaling[0]), scaling[1])
            given.scale, given.zeroPoint = scales.tolist(), zero_points.tolist()
            given.quantizedDimension = axis
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, like: Array, scaling: Scaling = None) -> int:
        self.graph.inputs.append(index := self.tensor(like.dtype, like.shape, scaling))
        return index

    def constant(self, values: Any, scaling: Scaling = None, axis: int = 0) -> int:
        """Python's numbers become int32 or float32."""
        array = np.asarray(values)
        if not isinstance(values, np.ndarray):
            array = array.astype({"i": "i4", "f": "f4", "b": "?"}[array.dtype.kind])
        index = self.tensor(array.dtype, array.shape, scaling, axis)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(array.tobytes(), "u1")
        return index

    def op(
        self,
        name: str,
        inputs: Sequence[int],
        outputs: Sequence[int],
        table: str = "",
        **options: Any,
    ) -> int:
        """`table` names the options, without "Options". Returns the first output."""
        code, op = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 2 if name == "BROADCAST_TO" else 1  # LiteRT has no other.
        if code.builtinCode == schema.BuiltinOperator.CUSTOM:
            code.customCode, op.customOptions = name, list(options.pop("custom", b""))
        op.opcodeIndex, op.inputs, op.outputs = len(self.model.operatorCodes), inputs, outputs
        if table:
            op.builtinOptionsType = getattr(schema.BuiltinOptions, f"{table}Options")
            op.builtinOptions = getattr(schema, f"{table}OptionsT")()
            assert options.keys() <= vars(op.builtinOptions).keys()
            vars(op.builtinOptions).update(options)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(op)
        return outputs[0]

    def finish(self, *outputs: int) -> bytes:
        self.graph.outputs = list(outputs)
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def invoke(model: Any, *inputs: Array) -> list[Array]:
    model.allocate_tensors()
    for detail, x in zip(model.get_input_details(), inputs, strict=True):
        model.set_tensor(detail["index"], x)
    model.invoke()
    return [model.get_tensor(detail["index"]) for detail in model.get_output_details()]


def litert(content: bytes) -> Any:
    """With its own kernels, and no delegate."""
    kernels = interpreter.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    return interpreter.Interpreter(model_content=content, experimental_op_resolver_type=kernels)


def assert_like_litert(
    td: tensord.Connection, content: bytes, *inputs: Array, tolerance: float = 2e-5
) -> list[Array]:
    """Bytes may differ by one level. Returns the outputs."""
    results = invoke(tensord.Interpreter(model_content=content, target=td.target), *inputs)
    for got, wanted in zip(results, invoke(litert(content), *inputs), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        room = 1 if got.dtype in (np.int8, np.uint8) else tolerance
        np.testing.assert_allclose(got.astype("f8"), wanted.astype("f8"), tolerance, room)
    return results


def normal(*shape: int, seed: int = 0) -> Array:
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def levels(dtype: Any, *shape: int, seed: int = 0) -> Array:
    limits = np.iinfo(dtype)
    return np.random.default_rng([seed, *shape]).integers(
        limits.min + 1, limits.max + 1, shape, dtype
    )
