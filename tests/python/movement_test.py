"""The operators that move elements, against NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy_test import TYPES, assert_same, draw_array, draw_axis, seeded


def draw_for_each_axis(data, x, low, high):
    return [data.draw(st.integers(low, high)) for _ in x.shape]


@seeded
@given(data=st.data())
def test_new_shapes(td, data):
    x = draw_array(data, td, [*TYPES, "?"])
    axes, axis = data.draw(st.permutations(range(x.ndim))), draw_axis(data, x)
    repeats = draw_for_each_axis(data, x, 0, 2)
    for op, *arguments in [
        ("copy",),
        ("reshape", (-1, x.shape[0])),
        ("reshape", np.array(x.shape[::-1])),
        ("transpose",),
        ("transpose", axes),
        ("squeeze",),
        ("expand_dims", axis),
        ("tile", repeats),
    ]:
        assert_same(getattr(td, op)(x, *arguments), getattr(np, op)(x, *arguments))
    assert_same(td.expand(x, (2, *x.shape)), np.broadcast_to(x, (2, *x.shape)))
    assert td.shape(x).tolist() == list(x.shape)


@seeded
@given(data=st.data(), parts=st.integers(1, 4))
def test_concat_and_split(td, remote, data, parts):
    x = draw_array(data, td)
    axis, connection = draw_axis(data, x), data.draw(st.sampled_from([td, remote]))
    pieces = [np.roll(x, i) for i in range(parts)]
    whole = connection.concat(pieces, axis=axis)
    assert_same(whole, np.concatenate(pieces, axis))
    again = connection.split(whole, parts, axis)
    assert type(again) is tuple
    for got, wanted in zip(again, pieces, strict=True):
        assert_same(got, wanted)


@seeded
@given(data=st.data(), mode=st.sampled_from(["constant", "edge", "reflect", "wrap"]))
def test_pad(td, data, mode):
    x = draw_array(data, td)
    before, after = ([data.draw(st.integers(0, n - 1)) for n in x.shape] for _ in range(2))
    wanted = np.pad(x, list(zip(before, after, strict=True)), mode)
    assert_same(td.pad(x, before + after, mode=mode), wanted)


@seeded
@given(data=st.data())
def test_gather(td, data):
    x = draw_array(data, td)
    axis = draw_axis(data, x)
    indices = data.draw(st.lists(st.integers(-x.shape[axis], x.shape[axis] - 1), min_size=1))
    assert_same(td.gather(x, indices, axis), np.take(x, indices, axis))
    order = np.argsort(x, axis)
    assert_same(td.gather_elements(x, order, axis), np.take_along_axis(x, order, axis))


def test_an_operator_with_no_inputs(td, remote):
    for connection in (td, remote):
        assert_same(connection.range(2, 11, 3), np.arange(2, 11, 3))
        assert_same(connection.range(limit=1, delta=0.25, dtype="f4"), np.arange(4, dtype="f4") / 4)
