"""Writes small ONNX files. The numbers are those of the fields in onnx.proto."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Field = tuple[int, int | str | bytes]
Port = tuple[str, Sequence[int | str | None]]  # A NumPy type, and a shape.

TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7, "float16": 10}


def varint(number: int) -> bytes:
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def message(*fields: Field) -> bytes:
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(data)) + data
    return encoded


def node(op: str, inputs: str, outputs: str, **attributes: int | list[int]) -> bytes:
    """The names are separated by spaces."""
    fields: list[Field] = [(1, name) for name in inputs.split()]
    fields += [(2, name) for name in outputs.split()]
    for name, value in attributes.items():
        values = (
            [(3, value), (20, 2)] if isinstance(value, int) else [*((8, x) for x in value), (20, 7)]
        )
        fields.append((5, message((1, name), *values)))
    return message(*fields, (4, op))


def value_info(name: str, port: Port) -> bytes:
    extents = [b"" if x is None else message((2 if isinstance(x, str) else 1, x)) for x in port[1]]
    tensor = message((1, TYPES[port[0]]), (2, message(*((1, extent) for extent in extents))))
    return message((1, name), (2, message((1, tensor))))


def model(
    nodes: Sequence[bytes],
    inputs: Mapping[str, Port],
    outputs: Mapping[str, Port],
    **weights: NDArray[Any],
) -> bytes:
    graph: list[Field] = [(2, "test"), *((1, each) for each in nodes)]
    for name, x in weights.items():
        extents = [(1, extent) for extent in x.shape]
        graph.append((5, message(*extents, (2, TYPES[x.dtype.name]), (8, name), (9, x.tobytes()))))
    graph += [(11, value_info(*item)) for item in inputs.items()]
    graph += [(12, value_info(*item)) for item in outputs.items()]
    return message((1, 8), (7, message(*graph)), (8, message((2, 13))))


def identity(dtype: str, shape: Sequence[int | str | None]) -> bytes:
    return model([node("Identity", "x", "y")], {"x": (dtype, shape)}, {"y": (dtype, shape)})


def colour_classifier() -> bytes:
    """Its four scores are 10 times the mean of each channel of an 8x6 image, and 0."""
    nodes = [
        node("GlobalAveragePool", "image", "means"),
        node("Flatten", "means", "row"),
        node("MatMul", "row weights", "scores"),
    ]
    return model(
        nodes,
        {"image": ("float32", ["batch", 3, 6, 8])},
        {"scores": ("float32", ["batch", 4])},
        weights=10 * np.eye(3, 4, dtype="float32"),
    )


def of_a_later_opset() -> bytes:
    """Copies two floats. Loading it gives a note."""
    opsets = [message((8, message((2, version)))) for version in (13, 99)]
    return identity("float32", [2]).removesuffix(opsets[0]) + opsets[1]


def suppressor() -> bytes:
    """Keeps up to 3 boxes, so the length of its output depends on the data."""
    return model(
        [node("NonMaxSuppression", "boxes scores most overlap", "kept")],
        {"boxes": ("float32", [1, None, 4]), "scores": ("float32", [1, 1, None])},
        {"kept": ("int64", [None, 3])},
        most=np.array([3], "int64"),
        overlap=np.array([0.5], "float32"),
    )
