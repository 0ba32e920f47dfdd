"""Small models, from ONNX's text form."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import tensord
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def parse(text: str, opset: int = 18) -> onnx.ModelProto:
    imports = f'["": {opset}, "my": 1, "com.microsoft": 1]'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: {imports}> {text}")


def load(td: tensord.Connection, text: str, opset: int = 18) -> tensord.Model:
    return td.load(parse(text, opset).SerializeToString())


def refusal(td: tensord.Connection, source: str | bytes | Path, code: str = "UNIMPLEMENTED") -> str:
    """The message with which a text, or a file or its bytes, is refused."""
    try:
        load(td, source) if isinstance(source, str) else td.load(source)
    except tensord.Error as error:
        assert error.code == code, error
        return str(error)
    raise AssertionError("the model was loaded")


def model_of(
    body: str, inputs: Arrays, constants: Arrays | None = None, opset: int = 21, outputs: str = "y"
) -> bytes:
    """A model of the nodes in `body`. Its inputs have the types and ranks of these arrays."""
    model = parse(f"g () => () {{ {body} }}", opset)
    for name, x in inputs.items():
        dtype = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, [None] * x.ndim))
    for name, x in (constants or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(x, name))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs.split())
    serialized: bytes = model.SerializeToString()
    return serialized


def onnx_runtime(model: bytes) -> onnxruntime.InferenceSession:
    """It runs the nodes as they are written."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options)


def assert_like_onnx_runtime(
    td: tensord.Connection, model: bytes, *feeds: Arrays, tolerance: float = 1e-5
) -> None:
    """One session takes all the feeds, in order."""
    ours, theirs = tensord.InferenceSession(model, target=td.target), onnx_runtime(model)
    for feed in feeds:
        for got, wanted in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            np.testing.assert_allclose(got, wanted, tolerance, tolerance)


def normal(*shape: int, seed: int = 0) -> NDArray[np.float32]:
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def operators(model: tensord.Model, *inputs: NDArray[Any]) -> list[str]:
    """Those that run, once the daemon has fused them."""
    return [layer.op for layer in model.profile(*inputs, runs=1).layers]
