"""Writes ONNX graphs in the spelling of PyTorch's exporter, with seeded weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper, numpy_helper

Array = npt.NDArray[Any]
Extents = Sequence[int | str]


class Exporter:
    """Values are known by their names."""

    def __init__(self, opset: int, seed: int) -> None:
        self.opset = opset
        self.random = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, shape: Extents, dtype: int = onnx.TensorProto.FLOAT) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def ops(self, op: str, inputs: Sequence[str], count: int, **attributes: Any) -> list[str]:
        name = f"/{op}_{len(self.nodes)}"
        outputs = [f"{name}_output_{i}" for i in range(count)]
        self.nodes.append(helper.make_node(op, inputs, outputs, name, **attributes))
        return outputs

    def op(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.ops(op, inputs, 1, **attributes)[0]

    def constant(self, value: npt.ArrayLike) -> str:
        """A Constant node, of int64 or float32."""
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        return self.op("Constant", value=numpy_helper.from_array(array))

    def weight(self, array: Array) -> str:
        name = f"weight_{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(array.astype(np.float32), name))
        return name

    def normal(self, shape: Sequence[int], deviation: float, mean: float = 0) -> Array:
        return self.random.standard_normal(shape, np.float32) * deviation + mean

    def conv(
        self,
        x: str,
        weights: Array,
        bias: Array | None = None,
        stride: int = 1,
        groups: int = 1,
        dilation: int = 1,
    ) -> str:
        """With the padding that keeps the size."""
        side = weights.shape[-1]
        return self.op(
            "Conv",
            x,
            *(self.weight(array) for array in (weights, bias) if array is not None),
            dilations=[dilation] * 2,
            group=groups,
            kernel_shape=[side] * 2,
            pads=[side // 2 * dilation] * 4,
            strides=[stride] * 2,
        )

    def seeded_conv(
        self,
        x: str,
        channels: tuple[int, int],
        side: int,
        stride: int = 1,
        groups: int = 1,
        dilation: int = 1,
        gain: float = 2**0.5,
    ) -> str:
        """From channels[0] to channels[1]. The default gain makes up for a ReLU."""
        shape = (channels[1], channels[0] // groups, side, side)
        weights = self.normal(shape, gain / (shape[1] * side * side) ** 0.5)
        return self.conv(x, weights, self.normal(shape[:1], 0.1), stride, groups, dilation)

    def max_pool(self, x: str, side: int, stride: int) -> str:
        pads = [side // 2] * 4
        return self.op(
            "MaxPool", x, ceil_mode=0, kernel_shape=[side] * 2, pads=pads, strides=[stride] * 2
        )

    def classifier(self, x: str, weights: Array, bias: Array) -> str:
        x = self.op("Flatten", self.op("GlobalAveragePool", x), axis=1)
        return self.op(
            "Gemm", x, self.weight(weights), self.weight(bias), alpha=1.0, beta=1.0, transB=1
        )

    def extent(self, x: str, axis: int) -> str:
        """x.size(axis)"""
        return self.op("Gather", self.op("Shape", x), self.constant(axis), axis=0)

    def view(self, x: str, *extents: int | str) -> str:
        """x.view(...), of numbers and results of `extent`."""
        if all(isinstance(extent, int) for extent in extents):
            return self.op("Reshape", x, self.constant(extents))
        parts = [
            self.constant([extent]) if isinstance(extent, int) else self.unsqueeze(extent, 0)
            for extent in extents
        ]
        return self.op("Reshape", x, self.op("Concat", *parts, axis=0))

    def unsqueeze(self, x: str, axis: int) -> str:
        return self.op("Unsqueeze", x, self.constant([axis]))

    def slice(self, x: str, start: str, end: str, axis: int) -> str:
        return self.op("Slice", x, start, end, self.constant([axis]))

    def model(self, **outputs: tuple[str, Extents]) -> onnx.ModelProto:
        """Each output is a name for the result of a node that nothing else uses, and its shape."""
        names = {value: name for name, (value, _) in outputs.items()}
        for node in self.nodes:
            node.output[:] = [names.get(value, value) for value in node.output]
        declared = [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
            for name, (_, shape) in outputs.items()
        ]
        graph = helper.make_graph(self.nodes, "main_graph", self.inputs, declared, self.weights)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)
