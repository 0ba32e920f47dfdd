"""A traced function gives what the same function gives for NumPy's arrays."""

import numpy as np
import pytest
import tensord
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy_test import draw_array, seeded

X = np.arange(1, 13, dtype="f4").reshape(3, 4) / 4
ROW = np.array([1, -2, 3, 0.5], "f4")


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x - ROW) / 2 + 1,
        lambda x: (ROW - x, 2 / x, 1 - x, np.float32(3) * x, x / np.sqrt(4.0).astype("f4")),
        lambda x: (-x, abs(1 - x), x**2, 2**x, x % 0.75),
        lambda x: (x < 1, x <= 1, x > ROW, x >= 1, x == 1, x != 1, ROW > x),  # noqa: SIM300
        lambda x: ((x > 1) & (x < 2), (x < 1) | ~(x < 2), (x > 1) ^ (x > 2)),
        lambda x: (x @ x.T, X.T @ x, x @ ROW),
        lambda x: (x.reshape(2, -1), x.reshape((12,)), x.transpose(1, 0), x.transpose()),
        lambda x: (x.astype("i4") << 2 | 1, 12 >> x.astype("i4") & 6, x.astype(np.uint8) - 1),
        lambda x: (x, x, x[...]),
        lambda x: (x.astype("u1") / 255, 2 / x.astype("i2")[1:], x.astype("u1") * 0.5 + ROW),
    ],
)
def test_pythons_operators(td, function):
    def as_tuple(results):
        return results if isinstance(results, tuple) else (results,)

    for got, wanted in zip(as_tuple(td.trace(function)(X)), as_tuple(function(X)), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(got, wanted, 1e-6)


@seeded
@given(data=st.data())
def test_basic_indexing(td, data):
    x = draw_array(data, td)
    key = data.draw(arrays.basic_indices(x.shape, max_dims=6, allow_newaxis=True))
    np.testing.assert_array_equal(td.trace(lambda y: y[key])(x), x[key], strict=True)


@pytest.mark.parametrize("step", [None, 2, -1, -2, -7, 1 << 70, -(1 << 70)])
def test_slices_of_any_bounds(td, step):
    bounds = [None, *range(-7, 8), -9, 1 << 70, -(1 << 70)]
    keys = [slice(start, stop, step) for start in bounds for stop in bounds]
    for part in range(0, len(keys), 19):
        some = keys[part : part + 19]
        program = td.trace(lambda y, some=some: [y[key] for key in some])
        for x in np.arange(5), np.arange(1), np.arange(0):
            for key, got in zip(some, program(x), strict=True):
                assert got.tolist() == x[key].tolist(), key


def test_constants_keep_the_content_that_they_had(td, remote):
    for connection in (td, remote):
        weights = np.ones((1100, 1000), "f4")[::-1].T  # More than one message holds.
        program = connection.trace(lambda x: x @ weights)  # noqa: B023
        weights[:] = 0
        assert (program(np.ones(1000, "f4")) == 1000).all()


def test_lists_parts_and_computed_attributes(td):
    @td.trace
    def function(x, like):
        (whole,) = td.split(td.concat([x, ROW[None]]), 1)
        top, bottom = td.split(whole, 2)
        return td.reshape(top + bottom, td.shape(like))

    wanted = X[:2] + np.stack([X[2], ROW])
    for shape in [(8,), (4, 2)]:
        np.testing.assert_array_equal(function(X, np.empty(shape)), wanted.reshape(shape))


@pytest.mark.parametrize(
    "function, kind, says",
    [
        (lambda x: x + 256, tensord.InvalidArgumentError, "256 does not fit"),
        (lambda x: x & ROW, tensord.InvalidArgumentError, "b has type f32"),
        (lambda x: x[-5], tensord.InvalidArgumentError, "extent"),
        (lambda x: x[4], tensord.InvalidArgumentError, "extent"),
        (lambda x: x[0, :], tensord.InvalidArgumentError, "axis 1"),
        (lambda x: x[:, ..., 0], tensord.InvalidArgumentError, "axis"),
        (lambda x: x[[0, 1]], IndexError, "use gather"),
        (lambda x: x[..., ...], IndexError, "one ellipsis"),
        (lambda x: [*x], TypeError, "no content"),
        (lambda x: x if x > 0 else -x, TypeError, "no content"),
        (np.exp, TypeError, "ufunc"),
    ],
)
def test_mistakes_name_the_cause(td, function, kind, says):
    with pytest.raises(kind, match=says):
        td.trace(lambda x: function(x))(np.ones(4, "u1"))


def test_a_value_stays_in_its_own_function(td):
    kept = []
    td.trace(lambda x: kept.append(x) or td.floor(x))
    with pytest.raises(TypeError, match="belongs to the function"):
        td.trace(lambda y: td.concat([y, kept[0]]))
