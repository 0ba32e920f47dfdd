"""Whole networks match ONNX Runtime within 1e-3 of each output's largest magnitude."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import tensord
from comparing import assert_matches, images, tokens
from make_models import model_path, quantized_path
from published_files import minilm

on_both_devices = pytest.mark.parametrize("device", ["cpu", "gpu"])


@on_both_devices
@pytest.mark.parametrize(
    "name, size", [("resnet18", 224), ("mobilenet_v2", 224), ("detector", 160), ("segmenter", 136)]
)
def test_dynamic_batch(td, name, size, device):
    assert_matches(td, model_path(name, size), device, [images(1, size), images(2, size)])


@on_both_devices
def test_detector_at_full_size(td, device):
    assert_matches(td, model_path("detector", batch=1), device, [images(1, 640)])


@on_both_devices
def test_transformer(td, device):
    assert_matches(td, model_path("transformer"), device, [tokens(1, 7), tokens(3, 50)])


@on_both_devices
def test_real_export_of_minilm(td, device):
    path = minilm()
    assert_matches(td, path, device, [tokens(1, 5), tokens(2, 16)])


def with_seeded_weights(model):
    """A light model fills its weights with one number, so every class has the same score."""
    graph, draw = model.graph, np.random.default_rng(0)
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    readers = {name: node for node in graph.node for name in node.input}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        name, shape = node.output[0], constants[node.input[0]]
        if len(shape) > 1:
            weights = draw.standard_normal(shape, np.float32) * (2 * shape[0] / shape.prod()) ** 0.5
        elif readers[name].op_type == "BatchNormalization" and name in readers[name].input[1::3]:
            weights = draw.uniform(0.8, 1.2, shape)  # A scale or a variance.
        else:
            weights = draw.uniform(-0.1, 0.1, shape) + name.endswith("_w_0")  # A factor, or a bias.
        graph.initializer.append(onnx.numpy_helper.from_array(weights.astype("f4"), name))
        graph.node.remove(node)
    # Softmax would hide all but the greatest score.
    assert graph.node[-1].op_type == "Softmax"
    graph.node[-1].op_type = "Identity"
    model.ir_version = 4  # From then on, an initializer need not be listed as an input.
    return model


# Exports from Caffe2, of opset 9.
@pytest.mark.parametrize("name", ["inception_v1", "inception_v2", "shufflenet", "squeezenet"])
def test_light_models_of_onnx(td, name, tmp_path):
    light = Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx"
    onnx.save(with_seeded_weights(onnx.load(light)), tmp_path / "seeded.onnx")
    feeds = [255 * images(1, 224), -1000 * images(1, 224)]
    (first,), (second,) = assert_matches(td, tmp_path / "seeded.onnx", "cpu", feeds)
    # Unless the scores depend on the class and on the image, a match says nothing.
    assert min(first.std(), (first - second).std()) > 0.02 * np.abs(first).max()


# A value that rounds the other way is off by a whole level, and later layers spread that.
@pytest.mark.parametrize("form", ["qdq", "qoperator"])
@pytest.mark.parametrize(
    "name, device",
    [("mobilenet_v2", "cpu"), ("detector", "cpu"), ("segmenter", "cpu"), ("segmenter", "gpu")],
)
def test_quantized_by_onnx_runtime(td, name, form, device):
    path = quantized_path(model_path(name, 64, batch=1), form)
    assert_matches(td, path, device, [images(1, 64)], tolerance=0.05)


@on_both_devices
def test_dynamically_quantized_minilm(td, device):
    path = minilm(quantized=True)
    assert_matches(td, path, device, [tokens(1, 12)], tolerance=0.05)


def test_precision_is_checked(td):
    path = model_path("transformer")
    with pytest.raises(tensord.InvalidArgumentError, match="precision is 'int8'"):
        td.load(path, precision="int8")
    td.load(path).publish("full")
    with pytest.raises(tensord.InvalidArgumentError, match="with which it was loaded"):
        tensord.InferenceSession("model:full", target=td.target, precision="f16")
    td.unpublish("full")
