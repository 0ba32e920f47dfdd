"""Nearest Resize takes the very neighbours that ONNX Runtime takes."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from texts import model_of, onnx_runtime

COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"]
COORDINATES += ["asymmetric", "tf_half_pixel_for_nn"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
SCALES = [0.1, 1 / 6, 0.3, 1 / 3, 0.6, 2 / 3, 0.7, 0.9, 1, 1.01, 1.2, 4 / 3, 1.5, 2, 2.1, 3, 7]


def assert_same(td, device, nodes, constants, shapes, opset=19):
    """Node i makes y from x and constant i, which it calls c."""
    body = " ".join(f"y{i} = {node.replace(' c)', f' c{i})')}" for i, node in enumerate(nodes))
    named = {f"c{i}": constant for i, constant in enumerate(constants)}
    outputs = " ".join(f"y{i}" for i in range(len(nodes)))
    model = model_of(body, {"x": np.zeros(shapes[0], "f4")}, named, opset, outputs)
    ours, theirs = td.load(model), onnx_runtime(model)
    for shape in shapes:
        x = np.arange(np.prod(shape), dtype="f4").reshape(shape)
        results = zip(ours(x, device=device), theirs.run(None, {"x": x}), strict=True)
        for node, constant, (got, wanted) in zip(nodes, constants, results, strict=True):
            if not np.array_equal(got, wanted):
                assert_array_equal(got, wanted, f"{node} of {shape} with {constant}")


@pytest.mark.parametrize("coordinates, rounding", [*itertools.product(COORDINATES, ROUNDINGS)])
def test_every_mode(td, device, coordinates, rounding):
    node = f'Resize<coordinate_transformation_mode = "{coordinates}", nearest_mode = "{rounding}">'
    sizes = [1, 2, 3, 7, 14, 30, 41, 224]
    nodes = [f"{node}(x, , c)"] * len(SCALES) + [f"{node}(x, , , c)"] * len(sizes)
    constants = [np.float32([scale]) for scale in SCALES] + [np.int64([size]) for size in sizes]
    lengths = [10, 14, 21, 30, 82, 999] if device == "cpu" else [30]
    assert_same(td, device, nodes, constants, [(length,) for length in lengths])


@pytest.mark.parametrize("opset", [9, 10, 13])
def test_images_in_each_opset(td, device, opset):
    node = {9: "Upsample(x, c)", 10: "Resize(x, c)", 13: "Resize(x, , c)"}
    scales = [scale for scale in SCALES if scale >= 1 or opset > 9]
    constants = [np.float32([1, 1, *pair]) for pair in zip(scales, np.roll(scales, 5), strict=True)]
    constants.append(np.float32([1, 1, 2, 2]))
    assert_same(td, device, [node[opset]] * len(constants), constants, [(1, 2, 18, 30)], opset)


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_keeping_the_aspect(td, device, policy):
    node = f'Resize<keep_aspect_ratio_policy = "{policy}", axes = [3, 2]>(x, , , c)'
    constants = [np.int64(pair) for pair in itertools.product([3, 7, 14, 45], repeat=2)]
    assert_same(td, device, [node] * 16, constants, [(1, 1, 18, 30), (1, 2, 21, 14)])
