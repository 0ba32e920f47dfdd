"""The random operators."""

import numpy as np
import pytest
from texts import model_of

LIKE = {"x": np.full(40_000, 0.3, "f4")}


@pytest.mark.parametrize(
    "node, mean, deviation",
    [
        ("RandomUniformLike<low = 2.0, high = 5.0>(x)", 3.5, 0.75**0.5),
        ("RandomNormalLike<mean = -1.0, scale = 2.0>(x)", -1, 2),
        ("RandomNormal<shape = [200, 200]>()", 0, 1),
        ("Bernoulli(x)", 0.3, 0.21**0.5),
        ("Multinomial<sample_size = 40000>(logits)", 1.25, 0.6875**0.5),
    ],
)
def test_draws_are_distributed_as_asked_and_differ_between_runs(td, node, mean, deviation):
    logits = np.log([[1, 1, 2]], dtype="f4")
    model = td.load(model_of(f"y = {node}", LIKE, {"logits": logits}))
    first, second = model(LIKE["x"]).ravel(), model(LIKE["x"]).ravel()
    # Each bound is at least six standard errors.
    assert first.mean() == pytest.approx(mean, abs=deviation / 30)
    assert first.std() == pytest.approx(deviation, rel=0.03)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.04
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.04


def test_a_seed_repeats_its_draws(td):
    body = "y = RandomNormalLike<seed = 1.0>(x)  z = RandomNormalLike<seed = 2.0>(x)"
    model = td.load(model_of(body, LIKE, outputs="y z"))
    (y, z), (again, _) = model(LIKE["x"]), model(LIKE["x"])
    assert np.array_equal(y, again) and not np.array_equal(y, z)


def test_two_nodes_with_no_seed_differ(td):
    body = "a = RandomUniformLike(x)  b = RandomUniformLike(x)  y = Sub(a, b)"
    assert td.load(model_of(body, LIKE))(LIKE["x"]).std() > 0.3
