"""An index out of range is an error that names it."""

import numpy as np
import pytest
import tensord

X = np.array([10, 20, 30], "f4")


@pytest.mark.parametrize("dtype", ["i4", "i8"])
@pytest.mark.parametrize("op", ["gather", "gather_elements"])
def test_an_index_out_of_range(on, op, dtype):
    td, device = on
    gather = getattr(td, op)
    assert gather(X, np.array([-3, 2], dtype), device=device).tolist() == [10, 30]
    for bad in (3, -4, np.iinfo(dtype).max, np.iinfo(dtype).min):
        indices = np.zeros(5000, dtype)
        indices[4321] = bad
        with pytest.raises(ValueError, match=f"{op}: the index {bad} is out of range .* 3 elem"):
            gather(X, indices, device=device)
        filled = gather(X, indices, mode="fill", device=device)
        assert filled[4320:4323].tolist() == [10, 0, 10]


def test_a_computed_index_names_its_node(on):
    td, device = on
    shifted = td.trace(lambda x, i: td.sum(td.gather(x, i + 1)))
    assert shifted(X, np.array([0, 1]), device=device) == 50
    with pytest.raises(ValueError, match=r"node \d+: gather: the index 3 "):
        shifted(X, np.array([0, 2]), device=device)


def test_a_constant_index(td):
    with pytest.raises(ValueError, match="the index 7 "):
        td.trace(lambda x: td.gather(x, np.array([7])))(X)


def test_nothing_can_be_taken_from_nothing(td):
    assert td.gather(X[:0], np.zeros(0, "i8")).shape == (0,)
    with pytest.raises(ValueError, match="the index 0 "):
        td.gather(X[:0], np.zeros(1, "i8"))


def test_a_bad_index_fails_only_its_own_run(on, remote):
    td, device = on
    runs = [td.gather.submit(X, np.array([i % 4]), device=device) for i in range(40)]
    for i, run in enumerate(runs):
        if i % 4 == 3:
            assert isinstance(run.exception(), tensord.Error)
        else:
            assert run.result() == X[i % 4]
    with pytest.raises(ValueError, match="the index 3 "):
        remote.gather(X, np.array([3]))
