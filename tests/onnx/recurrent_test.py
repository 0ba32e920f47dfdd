"""LSTM, GRU and RNN, and state that stays in a client's buffer."""

import itertools

import numpy as np
import pytest
from texts import assert_like_onnx_runtime, model_of, normal, operators

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
FEATURES, HIDDEN = 6, 20


def weights(op, directions):
    rows = GATES[op] * HIDDEN
    shapes = {"w": (rows, FEATURES), "r": (rows, HIDDEN), "b": (2 * rows,), "p": (3 * HIDDEN,)}
    return {name: normal(directions, *shape) / 4 for name, shape in shapes.items()}


def feed(op, directions, steps, batch):
    lengths = np.random.default_rng(steps).integers(1, steps + 1, batch, np.int32)
    states = {name: normal(directions, batch, HIDDEN, seed=ord(name)) for name in "hc"}
    if op != "LSTM":
        del states["c"]
    return {"x": normal(steps, batch, FEATURES), "lengths": lengths, **states}


VARIANTS = [
    ("LSTM", ""),
    ("LSTM", "clip = 0.7, input_forget = 1,"),
    ("GRU", ""),
    ("GRU", "linear_before_reset = 1,"),
    ("RNN", ""),
]


@pytest.mark.parametrize(
    "variant, direction", [*itertools.product(VARIANTS, ["forward", "reverse", "bidirectional"])]
)
def test_each_cell_matches_onnx_runtime(td, variant, direction):
    op, attributes = variant
    directions = 2 if direction == "bidirectional" else 1
    outputs, more = ("y last_h last_c", ", c, p") if op == "LSTM" else ("y last_h", "")
    body = f"""{outputs.replace(" ", ", ")} = {op}
        <{attributes} hidden_size = {HIDDEN}, direction = "{direction}">
        (x, w, r, b, lengths, h{more})"""
    feeds = [feed(op, directions, *size) for size in [(1, 1), (9, 1), (5, 7), (40, 2)]]
    model = model_of(body, feeds[0], weights(op, directions), outputs=outputs)
    assert_like_onnx_runtime(td, model, *feeds, tolerance=1e-4)
    assert operators(td.load(model), *feeds[1].values()) == ["matmul", op.lower()]


def test_state_stays_in_a_shared_buffer_between_calls(td):
    body = f'y, next_h, next_c = LSTM<hidden_size = {HIDDEN}>(x, w, r, b, "", h, c)'
    whole = feed("LSTM", 1, 6, 1)
    del whole["lengths"]
    model = td.load(model_of(body, whole, weights("LSTM", 1), outputs="y next_h next_c"))
    wanted = model(*whole.values())
    h, c, y = td.array(whole["h"]), td.array(whole["c"]), td.zeros((1, 1, 1, HIDDEN), "f4")
    for step, x in enumerate(whole["x"]):
        model(x[None], h, c, out=(y, h, c))
        np.testing.assert_allclose(y[0], wanted[0][step], atol=1e-6)
    np.testing.assert_allclose(c, wanted[2], atol=1e-6)


@pytest.mark.parametrize("rows", [4, 1 << 12], ids=["copied", "in place"])
def test_a_step_appends_to_a_cache(td, rows):
    cache, row, at = td.zeros((rows, 64), "f4"), normal(1, 64), np.array([[0]])
    body = "next = ScatterND(cache, at, row)  y = ReduceSum<keepdims = 0>(next)"
    model = td.load(model_of(body, {"cache": cache, "at": at, "row": row}, outputs="next y"))
    total = td.zeros((), "f4")
    for step in range(4):
        model(cache, at + step, row * step, out=(cache, total))
    assert np.array_equal(cache[:4], row * np.arange(4, dtype="f4")[:, None])
    assert not cache[4:].any() and total == pytest.approx(6 * row.sum(), 1e-4)


def test_large_state_that_is_read_after_it_is_written_is_still_right(td):
    x = normal(300, 300)
    state, other = td.array(x), td.zeros(x.shape, "f4")
    body = "next = Relu(x)  turned = Transpose(x)  y = MatMul(next, turned)"
    td.load(model_of(body, {"x": x}, outputs="next y"))(state, out=(state, other))
    np.testing.assert_allclose(other, np.maximum(x, 0) @ x.T, atol=1e-3)
