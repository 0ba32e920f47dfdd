"""The quantized operators give ONNX Runtime's very numbers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from texts import model_of, onnx_runtime

pytestmark = pytest.mark.filterwarnings("ignore:this quantized model")


@pytest.mark.parametrize("opset", [19, 21, 23])
@pytest.mark.parametrize(
    "how, shape, dtype",
    [
        ("", (), "u1"),
        ("<axis = 0>", (6,), "i1"),
        ("<axis = -1>", (50,), "i2"),
        ("<axis = 1, block_size = 16>", (6, 4), "u1"),
    ],
)
def test_f16_there_and_back(td, device, opset, how, shape, dtype):
    if opset == 19:  # It has neither blocks nor 16-bit integers.
        how, shape, dtype = ("", (), "i1") if "block" in how else (how, shape, "u1")
    draw = np.random.default_rng(0)
    x = draw.uniform(-30, 30, (6, 50)).astype("f2")
    x[0, :2] = 60_000, -60_000
    constants = {
        "scale": np.array(draw.uniform(0.1, 0.3, shape), "f2"),
        "zero": np.array(draw.integers(0, 100, shape), dtype),
    }
    body = f"q = QuantizeLinear{how}(x, scale, zero)  y = DequantizeLinear{how}(q, scale, zero)"
    model = model_of(body, {"x": x}, constants, opset, "q y")
    wanted = onnx_runtime(model).run(None, {"x": x})
    for got, right in zip(td.load(model)(x, device=device), wanted, strict=True):
        assert_array_equal(got, right, strict=True)


@pytest.mark.parametrize("are_constant", [True, False])
@pytest.mark.parametrize(
    "op, x_shape, w_shape",
    [
        ("MatMulInteger", (3, 1001), (1001, 5)),
        ("MatMulInteger", (3, 9001), (9001, 5)),
        ("ConvInteger", (1, 129, 9, 9), (8, 129, 3, 3)),
    ],
)
def test_integer_sums_are_exact_past_what_f32_counts(
    td, device, op, x_shape, w_shape, are_constant
):
    draw = np.random.default_rng(0)
    x, w = (draw.integers(200, 256, shape, np.uint8) for shape in (x_shape, w_shape))
    feed, constants = ({"x": x}, {"w": w}) if are_constant else ({"x": x, "w": w}, {})
    model = model_of(f"y = {op}(x, w, zero)", feed, constants | {"zero": np.array(3, "u1")})
    (wanted,) = onnx_runtime(model).run(None, feed)
    assert wanted.min() > 2**24
    assert_array_equal(td.load(model)(*feed.values(), device=device), wanted, strict=True)
