"""Operators that sample or scatter at places that the data gives, and Fourier transforms."""

import itertools

import numpy as np
import pytest
import tensord
from texts import assert_like_onnx_runtime, model_of, normal


def check(td, node, feed, constants=None, tolerance=1e-4):
    model = model_of(f"y = {node}", feed, constants, opset=20)
    assert_like_onnx_runtime(td, model, feed, tolerance=tolerance)


@pytest.mark.parametrize(
    "mode, padding, align",
    [*itertools.product(["linear", "nearest", "cubic"], ["zeros", "border", "reflection"], [0, 1])],
)
def test_grid_sample(td, mode, padding, align):
    node = (
        f'GridSample<mode = "{mode}", padding_mode = "{padding}", align_corners = {align}>(x, grid)'
    )
    check(td, node, {"x": normal(2, 3, 5, 7), "grid": normal(2, 6, 4, 2)})


@pytest.mark.parametrize(
    "ratio, mode", [*itertools.product([0, 2], ["half_pixel", "output_half_pixel"])]
)
def test_roi_align(td, ratio, mode):
    corners = np.sort(np.random.default_rng(0).uniform(-2, 22, (9, 2, 2)), axis=1)
    feed = {
        "x": normal(2, 3, 10, 9),
        "rois": corners.reshape(9, 4).astype("f4"),
        "at": np.arange(9) % 2,
    }
    node = f"""RoiAlign<output_height = 3, output_width = 2, spatial_scale = 0.5,
        sampling_ratio = {ratio}, coordinate_transformation_mode = "{mode}">(x, rois, at)"""
    check(td, node, feed)


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
def test_scatter_combines_repeated_indices(td, reduction):
    at = np.random.default_rng(0).integers(-5, 5, (4, 9))
    feed = {"x": normal(4, 5), "at": at, "updates": normal(4, 9)}
    check(td, f'ScatterElements<axis = 1, reduction = "{reduction}">(x, at, updates)', feed)
    feed = {"x": normal(5, 3), "at": at[..., None], "updates": normal(4, 9, 3)}
    check(td, f'ScatterND<reduction = "{reduction}">(x, at, updates)', feed)


@pytest.mark.parametrize("node", ["ScatterElements(x, at, x)", "ScatterND(x, at, x)"])
def test_an_index_out_of_range_is_an_error(td, node):
    feed = {"x": normal(2, 1), "at": np.array([[0], [2]])}
    with pytest.raises(tensord.InvalidArgumentError, match="Scatter.*2"):
        td.load(model_of(f"y = {node}", feed))(*feed.values())


@pytest.mark.parametrize("length", [1, 2, 7, 12, 97, 400, 1024, 1155])
def test_dft_of_any_length(td, length):
    x = normal(2, length, 2)
    y = td.load(model_of("y = DFT(x)", {"x": x}, opset=20))(x)
    wanted = np.fft.fft(x.view("c8").astype("c16"), axis=1)
    np.testing.assert_allclose(y.view("c8"), wanted, atol=1e-6 * length)


def test_stft(td):
    constants = {"step": np.array(160), "window": np.hanning(400).astype("f4")}
    check(td, "STFT(x, step, window)", {"x": normal(2, 3000, 1)}, constants, tolerance=1e-2)
