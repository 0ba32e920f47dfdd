"""The operators of networks, against their definitions in NumPy."""

import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy_test import draw_array, draw_axis, seeded

EXTENTS = st.integers(1, 20)


def draw_floats(data, td, *shape):
    return draw_array(data, td, ["f4"], shape or None, moderate=True)


def assert_close(got, wanted):
    """A few hundred products of numbers under 2, summed in f32."""
    assert (got.shape, got.dtype) == (wanted.shape, np.float32)
    np.testing.assert_allclose(got, wanted, 1e-4, 1e-4)


def windows(x, size, stride, pad, value):
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=value)
    return sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]


@seeded
@given(data=st.data(), m=EXTENTS, k=EXTENTS, n=EXTENTS)
def test_matmul(td, data, m, k, n):
    a = draw_floats(data, td, *data.draw(st.sampled_from([(m, k), (2, m, k), (k,)])))
    b, bias = draw_floats(data, td, n, k).T, draw_floats(data, td, n)
    assert_close(td.matmul(a, b), a @ b)
    assert_close(td.matmul(a, b, bias=bias), a @ b + bias)


def test_matmul_of_any_two_types(on):
    td, device = on
    draw = np.random.default_rng(0)

    def operand(code, *shape):
        """Integers have any bits, so their sums wrap. Floats are small, so theirs are exact."""
        if code in "efd?":
            return (draw.integers(-3, 4, shape) * (draw.random(shape) < 0.4)).astype(code)
        return draw.integers(np.iinfo(code).min, np.iinfo(code).max, shape, code)

    for first, second in itertools.product("?bBhHiIlLefd", repeat=2):
        a, b = operand(first, 2, 5, 9), operand(second, 18, 9).T
        with np.errstate(over="ignore"):
            wanted = a @ b
        got = td.matmul(a, b, device=device)
        if wanted.dtype == "f8":  # A 64-bit integer is rounded.
            bound = 1e-15 * (np.abs(a.astype("f8")) @ np.abs(b.astype("f8")))
            assert got.dtype == "f8" and (np.abs(got - wanted) <= bound).all(), (first, second)
        else:
            np.testing.assert_array_equal(got, wanted, first + second, strict=True)


@seeded
@given(data=st.data(), c=EXTENTS, m=EXTENTS, size=st.integers(1, 3), stride=st.integers(1, 2))
def test_convolution_and_pooling(td, data, c, m, size, stride):
    x, weights = draw_floats(data, td, 1, c, 5, 7), draw_floats(data, td, m, c, size, size)
    pad = data.draw(st.integers(0, size - 1))
    how = {"strides": (stride, stride), "pads": [pad] * 4}
    wanted = np.einsum("nchwij,mcij->nmhw", windows(x, size, stride, pad, 0), weights)
    assert_close(td.conv(x, weights, **how), wanted)
    assert_close(td.trace(lambda y: td.conv(y, weights, None, **how))(x), wanted)
    padded = windows(x, size, stride, pad, np.nan)
    assert_close(td.max_pool(x, (size, size), **how), np.nanmax(padded, (4, 5)))
    assert_close(td.average_pool(x, (size, size), **how), np.nanmean(padded, (4, 5)))


@seeded
@given(data=st.data())
def test_softmax_and_layer_norm(td, data):
    x = draw_floats(data, td)
    axis, scale = draw_axis(data, x), draw_floats(data, td, x.shape[-1])
    assert_close(td.softmax(x, axis), np.exp(x) / np.exp(x).sum(axis, keepdims=True))
    exact = x.astype("f8")
    normal = (exact - exact.mean(-1, keepdims=True)) / np.sqrt(exact.var(-1, keepdims=True) + 0.01)
    assert_close(td.layer_norm(x, epsilon=0.01), normal)
    assert_close(td.layer_norm(x, scale=scale, epsilon=0.01), normal * scale)


@seeded
@given(data=st.data(), largest=st.booleans())
def test_top_k(td, data, largest):
    x = draw_floats(data, td)
    axis = draw_axis(data, x)
    k = data.draw(st.integers(1, x.shape[axis]))
    values, indices = td.top_k(x, k, axis, largest=largest)
    wanted = np.argsort(-x if largest else x, axis, "stable").take(range(k), axis)
    np.testing.assert_array_equal(indices, wanted, strict=True)
    np.testing.assert_array_equal(values, np.take_along_axis(x, wanted, axis))


def test_a_list_of_floats_is_an_attribute(td):
    x = np.arange(4, dtype="f4").reshape(2, 2)
    for scales in ([2, 0.5], np.array([2, 0.5])):
        assert td.interpolate(x, scales=scales).shape == (4, 1)


def test_attributes_may_follow_inputs_that_are_left_out(td):
    bgr = np.arange(24, dtype="u1").reshape(2, 4, 3)
    assert (td.convert_color(bgr, "bgr", "rgb") == bgr[..., ::-1]).all()
