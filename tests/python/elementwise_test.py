"""The element-wise operators against NumPy, on seeded shapes, views and values."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy_test import TYPES, assert_same, draw_array, seeded

FLOATS, INTEGERS = TYPES[:3], TYPES[3:]
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
EXACT_PAIRS = {
    **dict.fromkeys(["add", "subtract", "multiply", "minimum", "maximum", *COMPARISONS], TYPES),
    **dict.fromkeys(["bitwise_and", "bitwise_or", "bitwise_xor"], [*INTEGERS, "?"]),
    **dict.fromkeys(["mod", "fmod"], INTEGERS),
    **dict.fromkeys(["logical_and", "logical_or", "logical_xor"], ["?"]),
    "divide": FLOATS,
}
EXACT = ["ceil", "round", "trunc", "abs", "negative", "sign", "isnan", "isinf"]
CURVES = {
    **{name: getattr(np, name) for name in ["exp", "expm1", "log", "log1p", "sqrt"]},
    **{name: getattr(np, name) for name in ["sin", "cos", "tanh", "reciprocal"]},
    "erf": np.vectorize(math.erf, "d"),
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(x, 0),
    "hard_swish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
}


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def draw_broadcastable(data, td, *types):
    shapes = data.draw(
        arrays.mutually_broadcastable_shapes(num_shapes=len(types), max_side=19, min_side=0)
    )
    return [draw_array(data, td, [t], s) for t, s in zip(types, shapes.input_shapes, strict=True)]


@seeded
@given(data=st.data(), op=st.sampled_from(list(EXACT_PAIRS)))
def test_pairs_broadcast(td, data, op):
    dtype = data.draw(st.sampled_from(EXACT_PAIRS[op]))
    a, b = draw_broadcastable(data, td, dtype, dtype)
    assert_same(getattr(td, op)(a, b), getattr(np, op)(a, b))


@seeded
@given(data=st.data(), op=st.sampled_from(["subtract", "maximum", "less"]), first=st.booleans())
def test_a_number_takes_the_type_of_the_array(td, data, op, first):
    x = draw_array(data, td)
    number = data.draw(st.integers(0, 127) | st.just(0.1 if x.dtype.kind == "f" else True))
    step = -1 if first else 1
    wanted = getattr(np, op)(*[x, np.full(1, number, x.dtype)][::step])
    assert_same(getattr(td, op)(*[x, number][::step]), wanted)
    assert_same(td.trace(lambda y: getattr(td, op)(*[y, number][::step]))(x), wanted)


def test_numbers_alone_have_numpys_types(td):
    assert_same(td.add(1, 2), np.int64(3))
    assert_same(td.add(1, 0.5), np.float64(1.5))
    assert_same(td.add(np.float32(1), 0.5), np.float32(1.5))


@seeded
@given(data=st.data(), op=st.sampled_from(EXACT))
def test_exact_functions(td, data, op):
    x = draw_array(data, td, FLOATS)
    assert_same(getattr(td, op)(x), getattr(np, op)(x))


@seeded
@given(data=st.data(), op=st.sampled_from(list(CURVES)))
def test_curves(td, data, op):
    x = draw_array(data, td, ["f4"], moderate=True) * np.float32(7.3)
    np.testing.assert_allclose(getattr(td, op)(x), CURVES[op](x.astype("f8")), 1e-5, 1e-6)


@seeded
@given(data=st.data(), dtype=st.sampled_from(TYPES))
def test_where_clip_and_cast(td, data, dtype):
    condition, a, b = draw_broadcastable(data, td, "?", dtype, dtype)
    assert_same(td.where(condition, a, b), np.where(condition, a, b)[()])
    assert_same(td.where(condition, a, 3), np.where(condition, a, a.dtype.type(3))[()])
    x = draw_array(data, td, moderate=True)
    assert_same(td.clip(x, 1, 50), np.clip(x, 1, 50))
    assert_same(td.clip(x, None, 1), np.clip(x, None, 1))
    assert_same(td.cast(abs(x), dtype), abs(x).astype(dtype))


def test_inputs_named_scale_and_zero_point_are_inputs(td):
    x, scale, zero = np.array([-1, 0.5, 200], "f4"), np.float32(0.5), np.uint8(10)
    stored = td.quantize(x, scale=scale, zero_point=zero)
    assert_same(stored, np.array([8, 11, 255], "u1"))
    assert td.dequantize(stored, scale, zero).tolist() == [-1, 0.5, 122.5]
    assert td.dequantize(stored, scale).tolist() == [4, 5.5, 127.5]
