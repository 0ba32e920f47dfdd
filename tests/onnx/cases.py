"""ONNX's backend tests, from Debian's libonnx-testdata and from the installed onnx package."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

DEBIAN = Path("/usr/share/libonnx-testdata/data")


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


def read_arrays(folder: Path, kind: str) -> list[Any]:
    count = len(list(folder.glob(f"{kind}_*.pb")))
    return [as_array(onnx.load_tensor(folder / f"{kind}_{i}.pb")) for i in range(count)]


def read_case(folder: Path) -> Case:
    model = onnx.load(folder / "model.onnx")
    ports = [*model.graph.input, *model.graph.output]
    has_tensors = all(port.type.HasField("tensor_type") for port in ports)
    sets = sorted(folder.glob("test_data_set_*")) if has_tensors else []
    data_sets = [(read_arrays(each, "input"), read_arrays(each, "output")) for each in sets]
    return Case(folder.name, model, data_sets)


def debian_cases() -> Iterator[Case]:
    for path in sorted(DEBIAN.glob("*/*/model.onnx")):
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
