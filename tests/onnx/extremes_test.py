"""Values that are not finite stay where they belong, and only a result can overflow."""

import numpy as np
import pytest
import tensord
from numpy.testing import assert_allclose, assert_array_equal
from texts import model_of, onnx_runtime

PADS = "pads = [1, 1, 1, 1]"
DENSE, DEPTHWISE = (32, 32, 3, 3), (32, 1, 3, 3)


@pytest.mark.parametrize(
    "body, filters",
    [
        (f"y = Conv<{PADS}>(x, w)", DENSE),
        (f"c = Conv<{PADS}>(x, w)  s = Add(c, x)  y = LeakyRelu(s)", DENSE),
        (f"y = Conv<{PADS}, strides = [2, 2]>(x, w)", DENSE),
        (f"y = Conv<{PADS}, group = 32>(x, w)", DEPTHWISE),
        ("y = Conv<group = 4>(x, w)", (12, 8, 1, 1)),
        ("y = ConvTranspose<strides = [2, 2]>(x, w)", (32, 5, 3, 3)),
        ("y = MatMul(x, w)", (20, 7)),
        (f"y = AveragePool<{PADS}, kernel_shape = [3, 3]>(x)", ()),
        (f"y = LpPool<{PADS}, kernel_shape = [3, 3]>(x)", ()),
        ("y = GlobalAveragePool(x)", ()),
        ("a = Constant<value_int = 2>()  y = CumSum(x, a)", ()),
    ],
)
def test_a_pixel_spoils_only_the_outputs_that_see_it(td, device, body, filters):
    draw = np.random.default_rng(0)
    x = draw.standard_normal((1, 32, 20, 20), np.float32)
    source = model_of(body, {"x": x}, {"w": np.array(draw.standard_normal(filters), "f4")})
    ours, theirs = td.load(source), onnx_runtime(source)
    for special in np.nan, np.inf, -np.inf:
        x[0, 3, 7, 8] = x[0, 31, 0, 19] = special
        (wanted,) = theirs.run(None, {"x": x})
        assert 0 < np.mean(~np.isfinite(wanted)) < 0.1
        # Sums of 288 products of normal numbers, of which Winograd loses about 1e-5.
        assert_allclose(ours(x, device=device), wanted, 1e-3, 1e-3, strict=True)


MANY = np.zeros((1, 70_000))
LARGE = np.full((1, 4, 6, 6), 60_000.0)
# Its neighbours along every axis take each value back.
CHECKED = LARGE * (-1) ** np.indices(LARGE.shape).sum(0)
HALVES = np.repeat([[60_000.0, -60_000.0]], 40, 1)
WINDOW = "kernel_shape = [3, 3]"
SCALES = np.float32([1, 1, 2, 2])


# `one` and `zero` have 4 values, `row` has 6 ones, and `column` 80.
@pytest.mark.parametrize(
    "body, x",
    [
        ("y = Softmax(x)", MANY),
        ("y = LogSoftmax(x)", MANY),
        ("y = ReduceLogSumExp(x)", MANY + 20),
        ("y = ReduceLogSum(x)", LARGE),
        ("y = ReduceMean(x)", LARGE),
        ("y = ReduceSum(x)", HALVES),
        ("y = ReduceProd(x)", np.array([1024, 1024, 2**-10, 2**-10, 3])),
        ("y = ReduceL2(x)", LARGE / 100),
        ("y = Mean(x, x, x)", LARGE),
        ("n = Neg(x)  y = Sum(x, x, n)", LARGE),
        ("a = Constant<value_int = 1>()  y = CumSum(x, a)", np.ones((1, 5000))),
        ("y = GlobalAveragePool(x)", LARGE),
        (f"y = AveragePool<{WINDOW}>(x)", LARGE),
        (f"y = LpPool<{WINDOW}>(x)", LARGE / 4),
        ("y = GlobalLpPool<p = 3>(x)", LARGE / 4),
        ("y = LayerNormalization(x, row)", CHECKED),
        ("y = RMSNormalization(x, row)", CHECKED),
        ("y = InstanceNormalization(x, one, zero)", CHECKED),
        ("y = GroupNormalization<num_groups = 2>(x, one, zero)", CHECKED),
        ("y = BatchNormalization(x, one, zero, large, large)", -LARGE),
        ("y = MeanVarianceNormalization(x)", CHECKED),
        ("y = LpNormalization(x)", CHECKED),
        ("y = LpNormalization<p = 1>(x)", CHECKED),
        ("y = LRN<size = 3>(x)", CHECKED),
        ("y = MatMul(x, column)", HALVES),
        ("y = Gemm<alpha = 0.01>(x, column)", np.abs(HALVES)),
        ('y = Einsum<equation = "ai,ai,ib->b">(x, x, tiny)', HALVES / 200),
        ("y = Conv(x, filter)", CHECKED),
        ('y = Resize<mode = "linear">(x, , scales)', CHECKED),
        ("y = Softplus(x)", CHECKED),
        ("y = Mish(x)", CHECKED),
        ('y = Gelu<approximate = "tanh">(x)', CHECKED),
        ("y = HardSwish(x)", CHECKED),
        ("y = Cosh(x)", np.array([11.5, -11.5])),
    ],
)
def test_no_step_overflows_f16(td, device, body, x):
    def model(dtype):
        constants = {"one": np.ones(4), "zero": np.zeros(4), "large": np.full(4, 60_000)}
        constants |= {"row": np.ones(6), "column": np.ones((80, 1))}
        constants |= {"tiny": np.full((80, 1), 2**-12), "filter": np.ones((2, 4, 3, 3))}
        typed = {name: constant.astype(dtype) for name, constant in constants.items()}
        opset = 23 if "RMS" in body else 21
        return model_of(body, {"x": x.astype(dtype)}, typed | {"scales": SCALES}, opset)

    (wanted,) = onnx_runtime(model("f4")).run(None, {"x": x.astype("f4")})
    assert np.abs(wanted).max() < 65504
    got = td.load(model("f2"))(x.astype("f2"), device=device)
    # One rounding to f16, whose least value is 6e-8.
    assert_allclose(got, wanted.astype("f2"), 1e-3, 6e-8, strict=True)


@pytest.mark.parametrize("op", ["Sinh", "Cosh"])
def test_half_of_a_power_that_overflows_fits(td, device, op):
    x = np.float32([-np.inf, -90, -89.2, -1e-5, 0, 3, 81, 89, np.nan])
    with np.errstate(over="ignore"):
        wanted = getattr(np, op.lower())(x)
    assert_allclose(td.load(model_of(f"y = {op}(x)", {"x": x}))(x, device=device), wanted, 1e-6)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A daemon with too little memory for the square of a long axis."""
    cache = tmp_path_factory.getbasetemp() / "cache"
    with tensord.spawn(threads=2, max_daemon_bytes="64M", cache_dir=cache) as connection:
        yield connection


@pytest.mark.parametrize(
    "body, wanted",
    [
        ("y = CumSum(x, zero)", np.cumsum),
        ("y = CumSum<reverse = 1, exclusive = 1>(x, zero)", lambda x: x.sum() - x.cumsum()),
        ("s = Sign(x)  y = CumProd(s, zero)", lambda x: np.sign(x).cumprod()),
        ('y = Einsum<equation = "i,j,j->i">(x, x, x)', lambda x: x * (x @ x)),
        ("y = Hardmax(x)", lambda x: np.arange(x.size) == x.argmax()),
    ],
)
def test_memory_is_linear(small, device, body, wanted):
    x = np.random.default_rng(0).choice(np.float32([-2, -1, 1, 2]), 48_000)
    model = small.load(model_of(body, {"x": x}, {"zero": np.array(0)}, 26))
    assert_array_equal(model(x, device=device), wanted(x))
