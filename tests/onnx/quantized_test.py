"""The quantized operators give ONNX Runtime's very numbers, or are within one level of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from texts import model_of, onnx_runtime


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


def levels(dtype, shape, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max + 1, shape).astype(dtype)


def test_integer_products_of_the_greatest_values_are_exact(td, device):
    x, w = np.full((2, 1001), 255, "u1"), np.full((1001, 3), 255, "u1")
    model = td.load(model_of("y = MatMulInteger(x, w)", {"x": x}, {"w": w}))
    assert_array_equal(model(x, device=device), np.full((2, 3), 65090025, "i4"), strict=True)


def test_zero_points_for_each_row_and_column(td, device):
    x, w = levels("u1", (2, 3, 40)), levels("i1", (40, 5))
    constants = {"w": w, "xz": levels("u1", (2, 3, 1), 1), "wz": levels("i1", (5,), 2)}
    model = td.load(model_of("y = MatMulInteger(x, w, xz, wz)", {"x": x}, constants))
    wanted = (x.astype("i4") - constants["xz"]) @ (w.astype("i4") - constants["wz"])
    assert_array_equal(model(x, device=device), wanted, strict=True)


A, B, Y = "a, as, az", "b, bs, bz", "ys, yz"
MS = "com.microsoft."


@pytest.mark.parametrize("dtype", ["u1", "i1"])
@pytest.mark.parametrize(
    "node",
    [
        f"QLinearConv<pads = [1, 1, 1, 1]>({A}, w, ws, wz, {Y}, bias)",
        f"QLinearMatMul({A}, m, ws, wz, {Y})",
        f"{MS}QLinearAdd({A}, {B}, {Y})",
        f"{MS}QLinearMul({A}, {B}, {Y})",
        f"{MS}QLinearSigmoid({A}, {Y})",
        f"{MS}QLinearLeakyRelu<alpha = 0.3>({A}, {Y})",
        f"{MS}QLinearSoftmax<axis = 1, opset = 13>({A}, ps, yz)",
        f"{MS}QLinearConcat<axis = 1>({Y}, {A}, {B}, {A})",
        f"{MS}QLinearWhere(mask, {A}, {B}, {Y})",
        f"{MS}QLinearGlobalAveragePool({A}, {Y})",
        f"{MS}QLinearAveragePool<kernel_shape = [2, 2], strides = [2, 2]>({A}, {Y})",
        f"{MS}QLinearAveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>({A}, {Y})",
        f"{MS}QGemm<transB = 1>(flat, as, az, g, ws, wz, bias, {Y})",
        f"{MS}QGemm<transB = 1>(flat, as, az, g, ws, wz, row_bias, {Y})",
    ],
    ids=lambda node: node.removeprefix(MS).split("(")[0],
)
def test_an_operator_on_levels_is_within_one_of_onnx_runtime(td, device, node, dtype):
    feed = {"a": levels(dtype, (2, 5, 6, 7), 1), "b": levels(dtype, (2, 5, 6, 7), 2)}
    shift = 128 if dtype == "u1" else 0
    numbers = {"as": 0.02, "bs": 0.03, "ys": 0.025, "ps": 1 / 256, "ws": [1e-3, 2e-3, 3e-3]}
    constants = {name: np.array(number, "f4") for name, number in numbers.items()}
    constants |= {k: np.array(v + shift, dtype) for k, v in {"az": -9, "bz": 30, "yz": -5}.items()}
    constants["row_bias"] = np.array([[7000], [-9000]], "i4")
    # ONNX Runtime's own sums of larger weights saturate on some CPUs.
    shapes = {"w": (3, 5, 3, 3), "m": (7, 3), "g": (3, 210)}
    constants |= {name: levels("i1", shape) // 2 for name, shape in shapes.items()}
    constants |= {"wz": np.zeros(3, "i1"), "bias": np.array([700, -900, 0], "i4")}
    constants["mask"] = levels("i1", (2, 5, 6, 7)) > 0
    model = model_of(f"flat = Flatten(a)  y = {node}", feed, constants)
    (wanted,) = onnx_runtime(model).run(None, feed)
    got = td.load(model)(*feed.values(), device=device)
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    assert len(np.unique(wanted)) > 3
    assert np.abs(got.astype(int) - wanted).max() <= 1


@pytest.mark.parametrize(
    "body",
    [
        f"y = {MS}DynamicQuantizeMatMul(x, w, ws, wz, bias)",
        "q, s, z = DynamicQuantizeLinear(x)\n"
        f"y = {MS}MatMulIntegerToFloat(q, w, s, ws, z, wz, bias)",
    ],
)
def test_dynamic_quantization(td, device, body):
    x = np.random.default_rng(0).standard_normal((2, 7, 50), np.float32)
    constants = {"w": levels("i1", (50, 20)) // 2, "wz": np.zeros(20, "i1")}
    constants |= {"ws": np.linspace(0.01, 0.02, 20, dtype="f4"), "bias": np.arange(20, dtype="f4")}
    model = model_of(body, {"x": x}, constants)
    (wanted,) = onnx_runtime(model).run(None, {"x": x})
    assert_allclose(td.load(model)(x, device=device), wanted, atol=1e-4)


def test_equal_levels_cancel_whatever_the_scales(td, device):
    feed = {"a": np.arange(256).astype("u1"), "b": np.arange(256).astype("u1")}
    constants = {"s": np.array(0.37, "f4"), "t": np.array(1.2e-7, "f4"), "z": np.array(128, "u1")}
    body = "p = DequantizeLinear(a, s)  q = DequantizeLinear(b, s)  d = Sub(p, q)"
    model = model_of(body + "  y = QuantizeLinear(d, t, z)", feed, constants)
    assert_array_equal(td.load(model)(*feed.values(), device=device), 128)
