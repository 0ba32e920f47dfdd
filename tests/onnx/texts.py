"""Small models, from ONNX's text form."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import tensord

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def parse(text: str, opset: int = 18) -> onnx.ModelProto:
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "my": 1]> {text}')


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
