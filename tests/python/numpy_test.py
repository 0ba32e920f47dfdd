"""Reductions, floor and reorg against NumPy, on seeded shapes, views and values."""

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

TYPES = ["f4", "f2", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8"]
seeded = settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


def draw_array(data, td, types=TYPES, shape=None, moderate=False):
    """Shared or not, and perhaps sliced, reversed and transposed."""
    dtype = np.dtype(data.draw(st.sampled_from(types)))
    elements = None
    if moderate:
        elements = st.floats(-2, 2, width=16) if dtype.kind == "f" else st.integers(0, 100)
    x = data.draw(
        arrays.arrays(
            dtype,
            arrays.array_shapes(max_dims=4, max_side=9) if shape is None else shape,
            elements=elements,
        )
    )
    x = td.array(x) if data.draw(st.booleans()) else x
    if shape is None:
        x = x[tuple(slice(None, None, data.draw(st.sampled_from([1, 1, -1, 2]))) for _ in x.shape)]
        x = x.transpose(data.draw(st.permutations(range(x.ndim))))
    return x


def draw_axis(data, x):
    return data.draw(st.integers(-x.ndim, x.ndim - 1))


def assert_same(got, wanted):
    np.testing.assert_array_equal(got, wanted, strict=True)


def draw_axes(data, x):
    return {
        "axis": data.draw(st.none() | arrays.valid_tuple_axes(x.ndim)),
        "keepdims": data.draw(st.booleans()),
    }


@seeded
@given(data=st.data(), op=st.sampled_from(["min", "max", "argmin", "argmax"]))
def test_extremes(td, remote, data, op):
    x = draw_array(data, td)
    how = draw_axes(data, x)
    if op.startswith("arg"):
        how["axis"] = data.draw(st.none() | st.integers(-x.ndim, x.ndim - 1))
    got, wanted = (
        getattr(data.draw(st.sampled_from([td, remote])), op)(x, **how),
        getattr(np, op)(x, **how),
    )
    assert got.shape == wanted.shape and isinstance(got, np.ndarray) == isinstance(
        wanted, np.ndarray
    )
    np.testing.assert_array_equal(got, wanted)


@seeded
@given(data=st.data(), op=st.sampled_from(["sum", "mean", "sum_square"]))
def test_sums(td, data, op):
    x = draw_array(data, td, moderate=True)
    how = draw_axes(data, x)
    terms = x.astype("f8") ** (2 if op == "sum_square" else 1)
    reduce = np.mean if op == "mean" else np.sum
    got = getattr(td, op)(x, dtype="float64", **how)
    assert np.all(abs(got - reduce(terms, **how)) <= 1e-13 * reduce(abs(terms), **how))


@seeded
@given(data=st.data(), op=st.sampled_from(["sum", "prod"]))
def test_integers_are_totalled_in_64_bits(td, data, op):
    x = draw_array(data, td, TYPES[3:])
    how = draw_axes(data, x)
    np.testing.assert_array_equal(getattr(td, op)(x, **how), getattr(np, op)(x, **how), strict=True)


@seeded
@given(data=st.data(), in_place=st.booleans())
def test_floor(td, data, in_place):
    x = draw_array(data, td, TYPES[:3])
    with np.errstate(invalid="ignore"):
        wanted = np.floor(x)
    np.testing.assert_array_equal(td.floor(x, out=x if in_place else None), wanted, strict=True)


@seeded
@given(
    data=st.data(),
    s=st.integers(1, 3),
    c=st.integers(1, 4),
    h=st.integers(1, 5),
    w=st.integers(1, 20),
)
def test_reorg(td, data, s, c, h, w):
    x = draw_array(data, td, shape=(1, c, h * s, w * s))
    wanted = x.reshape(1, c, h, s, w, s).transpose(0, 3, 5, 1, 2, 4).reshape(1, -1, h, w)
    np.testing.assert_array_equal(td.reorg(x, s), wanted, strict=True)
