"""However `out` overlaps the inputs, the result is as if it did not."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

SIDE = 70  # Several blocks of an element-wise kernel.
VIEWS = [
    lambda x: x[:SIDE, :SIDE],
    lambda x: x[1:, 1:],
    lambda x: x[:SIDE, :SIDE].T,
    lambda x: x[:0:-1, :SIDE],
    lambda x: x.reshape(-1)[: SIDE * SIDE].reshape(SIDE, SIDE),
]


def whole_numbers(make):
    return make(np.random.default_rng(0).integers(-9, 9, (SIDE + 1, SIDE + 1)).astype("f4"))


def test_a_row_is_subtracted_from_its_own_matrix(on):
    td, device = on
    x = whole_numbers(td.array)
    wanted = x - x[0]
    assert td.subtract(x, x[0], out=x, device=device) is x
    assert_array_equal(x, wanted)


@pytest.mark.parametrize("where", ["shared", "private", "remote"])
@pytest.mark.parametrize(
    "function",
    [
        lambda m, a, b, **out: m.subtract(a, b, **out),
        lambda m, a, b, **out: m.subtract(a, b[:, :1], **out),
        lambda m, a, b, **out: m.matmul(a, b, **out),
        lambda m, a, b, **out: m.floor(a, **out),
        lambda m, a, b, **out: m.concatenate([a[9:], b[:9]], **out),
        lambda m, a, b, **out: m.sum(a[None], axis=0, **out),
    ],
)
def test_any_views_of_one_array(td, remote, where, function):
    connection = remote if where == "remote" else td
    traced = connection.trace(lambda a, b: -function(connection, a, b))
    for first in VIEWS:
        for out in VIEWS:
            for sign, run in (1, lambda *x, **k: function(connection, *x, **k)), (-1, traced):
                x = whole_numbers(td.array if where == "shared" else np.array)
                wanted = x.copy()
                out(wanted)[:] = sign * function(np, first(x), VIEWS[0](x))
                run(first(x), VIEWS[0](x), out=out(x))
                assert_array_equal(x, wanted)
