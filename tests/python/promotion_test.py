"""Every type and pair of types gets NumPy 2's value and type, on each device.

NumPy 1 differs for Python's numbers, for i64 against u64, and in rounding integers. The wanted
results for those are spelled out.
"""

import itertools
import operator

import numpy as np
import pytest
import tensord
from numpy.testing import assert_allclose, assert_array_equal

TYPES = [np.dtype(code) for code in "?bBhHiIlLefd"]
PAIRS = list(itertools.product(TYPES, TYPES))
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
BINARY = [
    *["add", "subtract", "multiply", "divide", "power", "minimum", "maximum", "mod", "fmod"],
    *["logical_and", "logical_or", "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor"],
    *["shift_left", "shift_right", *COMPARISONS],
]
CURVES = ["sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh"]
UNARY = [
    *["abs", "negative", "sign", "reciprocal", "floor", "ceil", "trunc", "round"],
    *["isnan", "isinf", "logical_not", "bitwise_not", *CURVES],
]
NUMPY_NAMES = {"shift_left": "left_shift", "shift_right": "right_shift"}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def sample(dtype, seed):
    """Small values, the type's extremes, and any others."""
    rng = np.random.default_rng(seed)
    if dtype.kind == "b":
        return rng.random(40) < 0.5
    if dtype.kind == "f":
        edges = [0, np.nan, np.inf, -np.inf, np.finfo(dtype).max]
        others = rng.standard_normal(19) * 50
    else:
        limits = np.iinfo(dtype)
        edges = [0, limits.min, limits.max, limits.max - 1, limits.max // 2 + 1]
        others = rng.integers(limits.min, limits.max, 19, dtype)
    small = rng.integers(0 if dtype.kind == "u" else -4, 5, 16)
    return rng.permutation(np.concatenate([np.array(x, dtype) for x in (edges, others, small)]))


def assert_as_numpy(got, wanted, about, exact=True):
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), about
    if exact or wanted.dtype.kind != "f":
        assert_array_equal(got, wanted, str(about))
    else:
        limits = np.finfo(wanted.dtype)
        units = 1 if wanted.dtype == "f2" else 16
        assert_allclose(got, wanted, units * limits.eps, limits.tiny, err_msg=str(about))


def numpy_of(op, *operands):
    """None where NumPy refuses the types."""
    if all(x.dtype.kind in "biu" for x in operands):
        if op in COMPARISONS:
            operands = [x.astype(object) for x in operands]
        if op in ("floor", "ceil", "trunc"):
            return operands[0]
    try:
        return getattr(np, NUMPY_NAMES.get(op, op))(*operands)
    except TypeError:
        return None


def check(on, op, *operands):
    td, device = on
    wanted = numpy_of(op, *operands)
    if wanted is None:
        with pytest.raises(tensord.InvalidArgumentError):
            getattr(td, op)(*operands, device=device)
        return
    # OpenCL lets a device round an f32 quotient either way.
    rounds = device == "gpu" and op in ("divide", "reciprocal") and wanted.dtype != "f8"
    assert_as_numpy(
        getattr(td, op)(*operands, device=device),
        wanted,
        (op, *(x.dtype for x in operands)),
        exact=not rounds and op not in ("power", *CURVES),
    )


@pytest.mark.parametrize("op", BINARY)
def test_pairs(on, op):
    for seed, (first, second) in enumerate(PAIRS):
        a, b = sample(first, seed), sample(second, seed + 1)
        if op == "power" and np.promote_types(first, second).kind != "f":
            b = np.maximum(b, np.zeros_like(b))  # NumPy refuses negative ones.
        check(on, op, a, b)


@pytest.mark.parametrize("op", UNARY)
def test_functions(on, op):
    for seed, dtype in enumerate(TYPES):
        x = sample(dtype, seed)
        # NumPy leaves the reciprocal of an integer 0 to the CPU.
        check(on, op, x[x != 0] if op == "reciprocal" and dtype.kind != "f" else x)


def test_where_and_concatenate(on):
    td, device = on
    for seed, (first, second) in enumerate(PAIRS):
        a, b, c = sample(first, seed), sample(second, seed + 1), sample(TYPES[seed % 11], seed + 2)
        about = first, second, c.dtype
        assert_as_numpy(td.where(c, a, b, device=device), np.where(c, a, b), about)
        assert_as_numpy(td.concat([a, b, c], device=device), np.concatenate([a, b, c]), about)


def weak_type(dtype, number):
    if dtype.kind == "f" or isinstance(number, bool):
        return dtype
    return np.dtype("f8" if isinstance(number, float) else "i8" if dtype.kind == "b" else dtype)


@pytest.mark.parametrize("number", [True, 3, 0.1])
@pytest.mark.parametrize("op", ["add", "multiply", "divide", "maximum", "mod", "less"])
def test_a_python_number_is_weak(on, op, number):
    td, device = on
    for step in (1, -1):
        traced = td.trace(lambda y, step=step: getattr(td, op)(*[y, number][::step]))
        for dtype in TYPES:
            x = sample(dtype, 0)
            wanted = numpy_of(op, *[x, np.full(1, number, weak_type(dtype, number))][::step])
            if np.__version__ >= "2":
                assert_as_numpy(getattr(np, op)(*[x, number][::step]), wanted, dtype)
            eager = getattr(td, op)(*[x, number][::step], device=device)
            for got in eager, traced(x, device=device):
                assert_as_numpy(got, wanted, dtype, exact=op != "divide")


@pytest.mark.parametrize(
    "function, wanted",
    [
        (lambda td, x: td.divide(x, 255), np.array([0, 128 / 255, 1])),
        (lambda td, x: td.divide(x, 256), np.array([0, 0.5, 255 / 256])),
        (lambda td, x: td.divide(x, -2, dtype="int16"), np.array([0, -64, -127], "i2")),
        (lambda td, x: td.divide(x, 3, dtype="uint8"), np.array([0, 42, 85], "u1")),
        (lambda td, x: td.multiply(x, 0.5), np.array([0, 64, 127.5])),
        (lambda td, x: td.multiply(x, np.float32(0.5)), np.array([0, 64, 127.5], "f4")),
        (lambda td, x: td.multiply(td.cast(x, "f4"), np.float64(2)), np.array([0, 256, 510.0])),
        (lambda td, x: td.add(x, np.int64(1)), np.array([1, 129, 256])),
        (lambda td, x: td.add(x, x, dtype="int32"), np.array([0, 256, 510], "i4")),
        (lambda td, x: td.sqrt(x, dtype="float32"), np.sqrt(np.array([0, 128, 255], "f4"))),
        (lambda td, x: td.add(x, 300, dtype="int32"), np.array([300, 428, 555], "i4")),
        (lambda td, x: td.add(td.cast(x, "f2"), 0.1, dtype="f8"), np.array([0.1, 128.1, 255.1])),
        (lambda td, x: td.less(x, 256), np.ones(3, bool)),
        (lambda td, x: td.equal(x, -1), np.zeros(3, bool)),
        (lambda td, x: td.logical_and(x, 256), np.array([False, True, True])),
        (lambda td, x: td.where(x, x, 0.5), np.array([0.5, 128, 255])),
        (lambda td, x: td.clip(x, -5, 200), np.array([0, 128, 200], "u1")),
        (lambda td, x: td.clip(x, 0.5, 200), np.array([0.5, 128, 200])),
        (lambda td, x: td.clip(x, 1.0, 200.0), np.array([1.0, 128, 200])),
        (lambda td, x: td.clip(x, np.float32(1), 200), np.array([1, 128, 200], "f4")),
        (lambda td, x: td.clip(x, max=np.array([9, -9, 9], "i1")), np.array([0, -9, 9], "i2")),
        (lambda td, x: td.clip(td.cast(x, "i8"), 2**62 + 1), np.full(3, 2**62 + 1)),
    ],
)
def test_bytes(td, function, wanted):
    x = np.array([0, 128, 255], "u1")
    assert_as_numpy(function(td, x), wanted, "eager")
    assert_as_numpy(td.trace(lambda y: function(td, y))(x), wanted, "traced")


def test_what_would_lose_a_value_is_refused(td):
    x = np.array([0, 128, 255], "u1")
    with pytest.raises(OverflowError, match="256 does not fit"):
        td.add(x, 256)
    with pytest.raises(tensord.InvalidArgumentError, match="dtype is u8, but the result is f64"):
        td.multiply(x, 0.5, dtype="u1")
    for op, number in (td.multiply, 0.5), (td.divide, 255):
        with pytest.raises(tensord.InvalidArgumentError, match="f64"):
            op(x, number, out=x)


def test_a_bound_beyond_the_type_clips_nothing(td):
    x = np.array([0, 128, 255], "u1")
    assert_as_numpy(td.clip(x, -(1 << 70), 1 << 70), x, "numbers")


def test_an_integer_has_no_negative_power(td):
    bases, exponents = np.array([2, 3], "i4"), td.array([1, -2], "i4")
    for call in [
        lambda: td.power(bases, -2),
        lambda: td.power(bases, exponents),
        lambda: td.trace(lambda x: x**-2)(bases),
        lambda: td.trace(lambda x, y: x ** (y + 0))(bases, exponents),
    ]:
        with pytest.raises(ValueError, match="negative power -2"):
            call()
    assert td.power(bases[0], exponents, dtype="f8").tolist() == [2, 0.25]
    exponents[:] = 3
    assert td.power(-bases, exponents, out=exponents).tolist() == [-8, -27]


@pytest.mark.parametrize("op", ["add", "divide", "minimum", "less", "sqrt", "floor", "shift_left"])
@pytest.mark.parametrize("keyword", ["dtype", "out"])
def test_dtype_converts_the_inputs_and_out_the_result(td, op, keyword):
    if keyword == "dtype" and op in ("less", "floor"):
        op = {"less": "subtract", "floor": "abs"}[op]
    for seed, (given, to) in enumerate(PAIRS):
        operands = [sample(given, seed + i) for i in range(1 if op in UNARY else 2)]
        usual = numpy_of(op, *operands)
        if usual is None or not np.can_cast(usual.dtype, to, "same_kind"):
            continue
        if keyword == "out":
            got = getattr(td, op)(*operands, out=np.empty(usual.shape, to))
            assert_as_numpy(got, usual.astype(to), (given, to))
        elif op != "shift_left" or to.kind != "f":
            got = getattr(td, op)(*operands, dtype=to)
            assert_as_numpy(got, numpy_of(op, *(x.astype(to) for x in operands)), (given, to))


@pytest.mark.parametrize(
    "function, wanted",
    [
        (
            lambda td, x: td.multiply(x, 0x9E3779B97F4A7C15),
            [0x9E3779B97F4A7C15, 0x61C8864680B583EB],
        ),
        (lambda td, x: td.less(x, 1 << 64), [True, True]),
        (lambda td, x: td.divide(x, 1 << 64), [2.0**-64, 1]),
        (lambda td, x: td.multiply(td.cast(x, "f8"), 1 << 70), [2.0**70, 2.0**134]),
    ],
)
def test_numbers_beyond_i64(td, function, wanted):
    x = np.array([1, (1 << 64) - 1], "u8")
    assert function(td, x).tolist() == wanted
    assert td.trace(lambda y: function(td, y))(x).tolist() == wanted


@pytest.mark.parametrize("op", ["sum", "prod", "mean", "min", "max"])
def test_reductions(on, op):
    td, device = on
    # On OpenCL each type is a program to build.
    for dtype in TYPES if device == "cpu" else map(np.dtype, ["?", "u1"]):
        x = sample(dtype, 1).reshape(5, 8)
        if dtype.kind == "f":
            x = np.random.default_rng(1).uniform(0.5, 2, x.shape).astype(dtype)
        got = getattr(td, op)(x, 1, device=device)
        wanted = getattr(np, op)(x, 1)
        assert got.dtype == wanted.dtype, dtype
        if wanted.dtype.kind == "f":
            scale = getattr(np, op)(abs(x.astype("f8")), 1)
            assert (abs(got - wanted) <= 8 * np.finfo(wanted.dtype).eps * scale).all(), dtype
        else:
            assert_array_equal(got, wanted, str(dtype))
        for to in TYPES[1:9] if op in ("sum", "prod") else []:
            # NumPy leaves a float that is out of an integer's range to the CPU.
            terms = x.astype("i8") if dtype.kind == "f" else x
            wanted = getattr(np, op)(terms, 1, to)
            assert_as_numpy(getattr(td, op)(x, 1, dtype=to, device=device), wanted, (dtype, to))


@pytest.mark.parametrize("op", [operator.add, operator.mul, operator.truediv, operator.lt])
def test_a_traced_chain_rounds_and_wraps_at_each_step(td, op):
    def function(a, b):
        return op(a * a, b) + a

    traced = td.trace(function)
    for seed, (first, second) in enumerate(PAIRS):
        a, b = sample(first, seed), sample(second, seed + 1)[:, None]
        assert_as_numpy(traced(a, b), function(a, b), (first, second))
