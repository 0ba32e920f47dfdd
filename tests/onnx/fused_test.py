"""The operators that ONNX Runtime's optimizer and quantizer leave in a file."""

import numpy as np
import pytest
from texts import assert_like_onnx_runtime, model_of, normal

FEED = {"x": normal(2, 5, 8), "z": normal(2, 5, 8, seed=1)}
VECTORS = {name: normal(8, seed=i) for i, name in enumerate(("bias", "gamma", "beta"))}


@pytest.mark.parametrize(
    "node",
    [
        "Gelu(x)",
        "BiasGelu(x, bias)",
        "FastGelu(x)",
        "FastGelu(x, bias)",
        "QuickGelu<alpha = 1.5>(x)",
        "FusedMatMul<transA = 1>(x, z)",
        "FusedMatMul<transB = 1, alpha = 0.5>(x, z)",
        "SkipLayerNormalization(x, z, gamma)",
        "SkipLayerNormalization<epsilon = 0.1>(x, z, gamma, beta, bias)",
    ],
)
def test_operator(td, node):
    assert_like_onnx_runtime(td, model_of(f"y = com.microsoft.{node}", FEED, VECTORS), FEED)


@pytest.mark.parametrize("scales", [(2,), (2, 24)])
def test_a_quantized_lstm(td, scales):
    body = """y = com.microsoft.DynamicQuantizeLSTM<hidden_size = 6, direction = "bidirectional">(
        x, w, r, b, "", "", "", "", scale, zero, scale, zero)"""
    constants = {
        "w": (normal(2, 8, 24) * 15).astype("i1"),
        "r": (normal(2, 6, 24) * 15).astype("i1"),
        "b": normal(2, 48),
        "scale": 0.01 + abs(normal(*scales)) / 100,
        "zero": np.zeros(scales, "i1"),
    }
    # ONNX Runtime quantizes the input and the state too.
    assert_like_onnx_runtime(td, model_of(body, FEED, constants), FEED, tolerance=0.02)
