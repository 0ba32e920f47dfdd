"""An index that is out of range is an error that names the node and the index. No other is."""

import numpy as np
import pytest
import tensord
from numpy.testing import assert_array_equal
from texts import X, model_of, onnx_runtime

# Each node, indices that reach both ends of the range, and some of which one is just past it.
GATHERS = [
    ("Gather<axis = 1>", [2, -3], [0, 3], 3),
    ("Gather", [[1], [-2]], [[-3], [1]], -3),
    ("Gather", 1, 1 << 32, 1 << 32),
    ("GatherElements", [[1, -2, 0]], [[0, 2, 0]], 2),
    ("GatherElements<axis = -1>", [[2], [-3]], [[2], [-4]], -4),
    # Counted through the whole of x, each of these bad places would be within it.
    ("GatherND", [[1, 2], [-2, -3]], [[0, 3], [1, 1]], 3),
    ("GatherND", [[1], [-2]], [[1], [-3]], -3),
    ("GatherND<batch_dims = 1>", [[2], [-3]], [[4], [0]], 4),
]


@pytest.mark.parametrize("node, good, bad, index", GATHERS)
def test_a_bad_index_is_named(td, device, node, good, bad, index):
    good, bad = np.array(good), np.array(bad)
    body = f"[lookup] y = {node}(x, i)"
    says = f"{node.split('<')[0]} 'lookup'.*the index {index} is out of range"
    source = model_of(body, {"x": X, "i": good})
    model = td.load(source)
    with pytest.raises(tensord.InvalidArgumentError, match=says):
        model(X, bad, device=device)
    (wanted,) = onnx_runtime(source).run(None, {"x": X, "i": good})
    assert_array_equal(model(X, good, device=device), wanted, strict=True)
    with pytest.raises(tensord.InvalidArgumentError, match=says):
        td.load(model_of(body, {"x": X}, {"i": bad}))(X, device=device)


@pytest.mark.parametrize(
    "body, i",
    [
        ("s = Shape(x)  y = Gather(s, i)", [2]),
        ("y = GatherElements(x, i)", [[0, 0, 0, 0]]),
        ("y = GatherND(x, i)", [[0, 0, 0]]),
        ("y, places = TopK(x, i)", [4]),
        ("y = CumSum(x, i)", 2),
        ("y = ReduceSum(x, i)", [-3]),
        ("y = Squeeze(x, i)", [2]),
        ("y = Unsqueeze(x, i)", [3]),
        ("y = Slice(x, i, i, i)", [2]),
        ("y, z = Split<axis = 1>(x, i)", [2, 2]),
        ("p = Concat<axis = 0>(i, i)  y = Pad(x, p, , i)", [2]),
        ("y = CenterCropPad<axes = [2]>(x, i)", [2]),
        ("y = Resize<axes = [2]>(x, , , i)", [2]),
        ("y = Transpose<perm = [0, 2]>(x)", 0),
        ("y = Flatten<axis = 3>(x)", 0),
        ("y = Hardmax<axis = 2>(x)", 0),
        ("v = Constant<value_ints = [0, 1]>()  y = OneHot<axis = 3>(x, i, v)", 2),
        ("s = Constant<value_floats = [1.0, 1.0, 1.0]>()  y = QuantizeLinear<axis = 2>(x, s)", 0),
        ("y = GatherND<batch_dims = 1>(x, i)", [[1]]),
        ("y = QuantizeLinear<block_size = 2>(x, x)", 0),
        ("s = ReduceMax(x, i)  y = QuantizeLinear<block_size = 2>(x, s)", [1]),
    ],
)
def test_no_other_operator_takes_a_bad_index_or_axis(td, body, i):
    with pytest.raises(tensord.InvalidArgumentError):
        td.load(model_of(body, {"x": X}, {"i": np.array(i)}))(X)


@pytest.mark.parametrize(
    "body, i",
    [
        ("y = Gather(x, i)", np.zeros((0, 2), "i8")),
        ("y = GatherND(x, i)", np.zeros((0, 2), "i8")),
        ("y = Trilu(x, i)", 9),
        ("y = Trilu<upper = 0>(x, i)", -9),
        ("y = Trilu<upper = 0>(x, i)", 1 << 62),
        ("y = EyeLike<k = 3>(x)", 0),
        ("v = Constant<value_ints = [5, 7]>()  d = Size(v)  y = OneHot(i, d, v)", [2, -2, -3]),
        ("n = Neg(i)  y = Slice(x, n, i)", [9, 9]),
        ('y = Pad<mode = "edge">(x, i)', [9, 0, 0, 9]),
        ('y = Pad<mode = "wrap">(x, i)', [1, 7, 2, 0]),
        ("y = CenterCropPad<axes = [-1, -2]>(x, i)", [9, 1]),
        ('y = Resize<nearest_mode = "ceil">(x, , , i)', [9, 9]),
        (
            "s = Constant<value = float[2,2] {1, 2, 3, 4}>()"
            "y = QuantizeLinear<block_size = 2>(x, s)",
            0,
        ),
    ],
)
def test_what_reaches_past_an_end_by_right_is_no_error(td, device, body, i):
    model = model_of(body, {"x": X}, {"i": np.array(i)})
    (wanted,) = onnx_runtime(model).run(None, {"x": X})
    assert_array_equal(td.load(model)(X, device=device), wanted, strict=True)


SUPPRESS = """rows = NonMaxSuppression(boxes, scores, most, iou)
    kept = Gather<axis = 1>(rows, two)  INDICES  y = Gather(table, indices)"""


# Suppression keeps boxes 2 and 1 of 4, so two rows are spare.
@pytest.mark.parametrize(
    "indices",
    [
        "indices = Sub(kept, two)",
        "indices = Gather(links, kept)",
        "byte = Cast<to = 2>(kept)  indices = Cast<to = 6>(byte)",
        "indices = Mul(rows, one)",
    ],
)
def test_only_the_counted_rows_of_suppression_are_indices(td, indices):
    feed = {
        "boxes": np.float32([[[0, 0, 2, 2], [0, 0, 2, 2.1], [4, 4, 6, 6], [4, 4, 6, 6.1]]]),
        "scores": np.float32([[[0.1, 0.9, 0.95, 0.2]]]),
        "table": np.float32([10, 20, 30]),
    }
    constants = {"most": np.int64([4]), "iou": np.float32([0.5]), "links": np.int64([9, 2, 0, 9])}
    constants |= {"one": np.array(1), "two": np.array(2)}
    source = model_of(SUPPRESS.replace("INDICES", indices), feed, constants)
    model = td.load(source)
    assert_array_equal(model(*feed.values()), onnx_runtime(source).run(None, feed)[0], strict=True)
    if "Sub" not in indices:
        with pytest.raises(tensord.InvalidArgumentError, match="the index 2 is out of range"):
            model(feed["boxes"], feed["scores"], feed["table"][:2])
