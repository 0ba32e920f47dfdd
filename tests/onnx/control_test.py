"""Branches, loops, and shapes that depend on data."""

import socket
import time

import numpy as np
import pytest
import tensord
from texts import X, assert_like_onnx_runtime, load, model_of, normal, parse

BRANCH = """g (float[N] x) => (float[M] y) {
    zero = Constant<value = float {0}>()
    total = ReduceSum<keepdims = 0>(x)
    positive = Greater(total, zero)
    y = If(positive) <
        then_branch = a () => (float[M] t) { t = Concat<axis = 0>(x, x) },
        else_branch = b () => (float[M] e) { e = Neg(x) }>
}"""
# Doubles x until its sum passes 100, and keeps each trip's sum.
DOUBLING = """g (int64 most, float[N] x) => (float[N] y, float[T] sums) {
    yes = Constant<value = bool {1}>()
    limit = Constant<value = float {100}>()
    y, sums = Loop(most, yes, x) <body = b (int64 i, bool c, float[N] v)
        => (bool d, float[N] w, float s) {
        w = Add(v, v)
        s = ReduceSum<keepdims = 0>(w)
        d = Less(s, limit)
    }>
}"""
GROWING = """g (int64 most, float[N] x) => (float[M] y) {
    yes = Constant<value = bool {1}>()
    y = Loop(most, yes, x) <body = b (int64 i, bool c, float[K] v) => (bool d, float[L] w) {
        w = Concat<axis = 0>(v, v)
        d = Identity(c)
    }>
}"""
NESTED = """g (int64 most, float[2] x) => (float[2] y) {
    yes = Constant<value = bool {1}>()
    two = Constant<value = int64 {2}>()
    y = Loop(most, yes, x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) {
        d = Identity(c)
        rest = Mod(i, two)
        odd = Cast<to = 9>(rest)
        w = If(odd) <
            then_branch = t () => (float[2] p) {
                p = Loop(i, yes, v) <body = n (int64 j, bool e, float[2] u)
                    => (bool f, float[2] z) {
                    f = Identity(e)
                    z = Add(u, x)
                }>
            },
            else_branch = o () => (float[2] q) { q = Neg(v) }>
    }>
}"""
# The loop's results are its inputs, in the other order.
SWAPPING = """g (int64 most, float[N] a, float[M] b) => (float[P] x, float[Q] y) {
    yes = Constant<value = bool {1}>()
    x, y = Loop(most, yes, a, b) <body = s (int64 i, bool c, float[K] u, float[L] v)
        => (bool d, float[L] p, float[K] q) {
        d = Identity(c)
        p = Identity(v)
        q = Identity(u)
    }>
}"""
SCAN = """g (float[2] start, float[2, T] x) => (float[2] last, float[2, T] y) {
    last, y = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [1],
        scan_input_directions = [1],
        body = b (float[2] s, float[2] row) => (float[2] n, float[2] o) {
            n = Add(s, row)
            o = Mul(n, row)
        }>
}"""
PREDICTED_LENGTH = """g (float[N] durations) => (float[M] y) {
    zero = Constant<value = int64 {0}>()
    one = Constant<value = int64 {1}>()
    whole = Ceil(durations)
    total = ReduceSum<keepdims = 0>(whole)
    length = Cast<to = 7>(total)
    frames = Range(zero, length, one)
    y = Cast<to = 1>(frames)
}"""
FOREVER = np.array(2**63 - 1)
ZEROS = np.zeros(2, "f4")


def check(td, text, *feeds):
    model = parse(text)
    names = [port.name for port in model.graph.input]
    arrays = [dict(zip(names, map(np.asarray, feed), strict=True)) for feed in feeds]
    assert_like_onnx_runtime(td, model.SerializeToString(), *arrays)


def test_a_branch_follows_the_data(td):
    check(td, BRANCH, [X[1]], [-X[1]], [X[0, :1]], [X[1]])


def test_a_loop_ends_by_its_count_or_its_condition(td):
    check(td, DOUBLING, [3, X[0]], [50, X[0]], [50, X[1, :2]], [1, X[0]], [0, X[0]])


def test_the_body_ends_a_loop_that_has_no_condition(td):
    check(td, DOUBLING.replace("most, yes, x", 'most, "", x'), [50, X[0]])


def test_rows_keep_their_rank_after_no_trip(td):
    text = """g (int64 most, float[3] x) => (int64[T, 1, N] rows) {
        yes = Constant<value = bool {1}>()
        rows = Loop(most, yes) <body = b (int64 i, bool c) => (bool d, int64[1, N] row) {
            d = Identity(c)
            row = NonZero(x)
        }>
    }"""
    check(td, text, [0, X[0]], [2, X[0]])


def test_each_trip_of_nested_loops_draws_anew(td):
    text = """g (int64 most) => (float[T, U, 4] y) {
        yes = Constant<value = bool {1}>()
        y = Loop(most, yes) <body = a (int64 i, bool c) => (bool d, float[U, 4] rows) {
            d = Identity(c)
            rows = Loop(most, yes) <body = b (int64 j, bool e) => (bool f, float[4] row) {
                f = Identity(e)
                row = RandomUniform<shape = [4], seed = 1.0>()
            }>
        }>
    }"""
    assert len(np.unique(load(td, text)(np.array(3)))) == 36


def test_a_loop_of_new_shapes_leaves_room_for_other_plans():
    with tensord.spawn(threads=1, opencl_device="none") as td:
        assert load(td, GROWING.replace("(v, v)", "(v, x)"))(np.array(4000), ZEROS).size == 8002
        assert td.info().counters["plans"] < 1500


def test_what_a_loop_carries_may_change_its_shape(td):
    check(td, GROWING, *([trips, X[1]] for trips in (0, 1, 5)))
    check(td, SWAPPING, *([trips, X[0], X[1, :2]] for trips in range(4)))


def test_blocks_nest_and_see_outer_values(td):
    check(td, NESTED, *([trips, X[1, :2]] for trips in (0, 1, 2, 7)))


def test_scan_takes_any_axis_and_direction(td):
    check(td, SCAN, [ZEROS + 1, X], [ZEROS, normal(2, 9)])


def test_a_length_that_the_model_predicts(td):
    check(td, PREDICTED_LENGTH, [X[0]], [X[1] / 2], [ZEROS], [np.ones(300, "f4")])


def test_work_goes_on_after_nonzero(td):
    body = "at = NonZero(mask)  rows = Transpose(at)  kept = GatherND(x, rows)  y = Softmax(kept)"
    feeds = [{"x": normal(4, 5), "mask": normal(4, 5, seed=1) > least} for least in (0, 1, -9, 9)]
    assert_like_onnx_runtime(td, model_of(body, feeds[0], outputs="y rows"), *feeds)


def test_work_goes_on_after_suppression(td):
    body = """kept = NonMaxSuppression(boxes, scores, most, overlap, least)
        column = Slice(kept, two, three, one)
        best = Gather<axis = 1>(boxes, column)
        y = ReduceSum<keepdims = 0>(best, one)
        z = Shape(best)"""
    constants = {"most": [20], "one": [1], "two": [2], "three": [3]}
    constants = {name: np.array(x) for name, x in constants.items()}
    constants |= {"overlap": np.array([0.3], "f4"), "least": np.array([0.2], "f4")}
    feeds = [
        {"boxes": normal(1, 30, 4, seed=seed), "scores": normal(1, 2, 30, seed=seed) - lower}
        for seed, lower in [(0, 0), (1, 1), (2, 9)]
    ]
    assert_like_onnx_runtime(td, model_of(body, feeds[0], constants, outputs="y z"), *feeds)


def test_an_input_may_decide_a_shape_with_any_number_of_values(td):
    model = load(td, "g (float[1] x, int64[1] n) => (float[N] y) { y = Expand(x, n) }")
    for length in [*range(40), 3]:
        assert model(X[1, :1], np.array([length])).tolist() == [3] * length
    model.publish("repeat")
    assert td.model("repeat")(X[1, :1], np.array([2])).tolist() == [3, 3]
    td.unpublish("repeat")


def test_a_loop_is_one_step_of_a_traced_function(td):
    model = load(td, GROWING)
    traced = td.trace(lambda trips, x: td.sum(model(trips, x + 1)))
    assert traced(np.array(3), X[0]) == 8 * 6


def test_out_must_have_the_shape_that_the_run_finds(td):
    model, out = load(td, BRANCH), td.zeros(6, "f4")
    model(X[1], out=out)
    assert out.tolist() == [3, 4, 5] * 2
    with pytest.raises(tensord.InvalidArgumentError, match=r"f32\[3\]"):
        model(-X[1], out=out)


def test_a_remote_client_gets_open_shapes():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with tensord.spawn(opencl_device="none", listen=address), tensord.connect(address) as remote:
        assert load(remote, GROWING)(np.array(18), X[1]).tolist() == [3, 4, 5] * 2**18


def test_an_error_in_a_trip_names_its_node(td):
    text = GROWING.replace("Concat<axis = 0>(v, v)", "Gather(x, i)").replace(
        "float[L] w", "float w"
    )
    with pytest.raises(tensord.InvalidArgumentError, match="Gather 'w'"):
        load(td, text)(np.array(9), X[0])


@pytest.fixture(scope="module")
def small():
    with tensord.spawn(threads=1, opencl_device="none", max_daemon_bytes="64M") as connection:
        yield connection


def test_an_endless_loop_obeys_its_deadline(small):
    with pytest.raises(tensord.DeadlineExceededError):
        load(small, NESTED)(FOREVER, ZEROS, timeout=0.1)


@pytest.mark.parametrize("text", [NESTED, SWAPPING], ids=["with work", "with none"])
def test_an_endless_loop_leaves_room_for_others_and_can_be_cancelled(small, text):
    model = load(small, text)
    running = model.submit(FOREVER, *[ZEROS] * (len(model.description.inputs) - 1))
    time.sleep(0.05)
    with tensord.connect(small.target) as other:
        for priority in ("normal", "background"):
            assert other.sum(X, timeout=30, priority=priority) == 15
    assert not running.done()
    running.cancel()
    running._ended.wait(30)
    assert running.cancelled()


@pytest.mark.parametrize(
    "text, inputs",
    [(GROWING, [FOREVER, X[0]]), (PREDICTED_LENGTH, [np.full(300, 1e7, "f4")])],
    ids=["a loop", "a range"],
)
def test_a_size_from_the_data_obeys_the_quota(small, text, inputs):
    with pytest.raises(tensord.ResourceExhaustedError, match="daemon.bytes"):
        load(small, text)(*inputs)
    assert load(small, GROWING)(np.array(20), X[0]).size == 3 << 20
