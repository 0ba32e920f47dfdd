"""ONNX's backend tests, from Debian's libonnx-testdata and from the installed onnx package."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

DEBIAN = Path("/usr/share/libonnx-testdata/data")
# Debian 12's data is wrong for these. The current package has each, corrected.
DEBIAN_ERRATA = {
    # What these two expect does not align the corners.
    "test_resize_downsample_scales_linear_align_corners",
    "test_resize_downsample_scales_cubic_align_corners",
    # The input `like` does not have the shape that the model declares.
    "test_castlike_FLOAT_to_BFLOAT16",
    "test_castlike_FLOAT_to_BFLOAT16_expanded",
    "test_castlike_BFLOAT16_to_FLOAT",
    "test_castlike_BFLOAT16_to_FLOAT_expanded",
}


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    # Inputs and expected outputs. They are arrays, unless the model takes sequences or the like.
    data_sets: list[tuple[list[Any], list[Any]]]
    rtol: float = 1e-3
    atol: float = 1e-7


def as_array(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def read_arrays(folder: Path, kind: str, ports: Sequence[onnx.ValueInfoProto]) -> list[Any]:
    arrays = []
    for i, port in enumerate(ports):
        tensor = onnx.load_tensor(folder / f"{kind}_{i}.pb")
        if port.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16:
            tensor.data_type = onnx.TensorProto.BFLOAT16  # Old files call its bits uint16.
        arrays.append(as_array(tensor))
    return arrays


def read_case(folder: Path) -> Case:
    model = onnx.load(folder / "model.onnx")
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [port for port in model.graph.input if port.name not in constants]
    outputs = [*model.graph.output]
    has_tensors = all(port.type.HasField("tensor_type") for port in inputs + outputs)
    sets = sorted(folder.glob("test_data_set_*")) if has_tensors else []
    data_sets = [(read_arrays(s, "input", inputs), read_arrays(s, "output", outputs)) for s in sets]
    return Case(folder.name, model, data_sets)


def debian_cases() -> Iterator[Case]:
    for path in sorted(DEBIAN.glob("*/*/model.onnx")):
        if path.parent.name not in DEBIAN_ERRATA:
            yield read_case(path.parent)


def current_cases() -> Iterator[Case]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some cases overflow on purpose.
        generated = load_model_tests(kind="node")
    for case in generated:
        if case.model is None:  # Older packages keep them in files.
            yield read_case(Path(case.model_dir))
            continue
        data_sets = [([*map(as_array, x)], [*map(as_array, y)]) for x, y in case.data_sets]
        yield Case(case.name, case.model, data_sets, case.rtol, case.atol)
    for case in load_model_tests(kind="simple"):
        yield read_case(Path(case.model_dir))
