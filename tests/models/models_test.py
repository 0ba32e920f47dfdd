"""Whole networks match ONNX Runtime within 1e-3 of each output's largest magnitude."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import tensord
from huggingface_hub import hf_hub_download
from make_models import model_path
from onnxruntime import quantization

on_both_devices = pytest.mark.parametrize("device", ["cpu", "gpu"])


def images(batch, size):
    return np.random.default_rng(batch).random((batch, 3, size, size), np.float32)


def tokens(batch, length):
    ids = np.random.default_rng(length).integers(1, 1000, (batch, length))
    mask = np.ones_like(ids)
    mask[1:, length // 2 :] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def assert_matches(td, path, device, feeds, tolerance=1e-3):
    """Returns the outputs for each feed."""
    ours = tensord.InferenceSession(path, target=td.target, device=device)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    theirs = onnxruntime.InferenceSession(path, options)
    names = [port.name for port in theirs.get_inputs()]
    assert [port.name for port in ours.get_inputs()] == names
    results = []
    for feed in feeds:
        feed = {name: feed[name] if isinstance(feed, dict) else feed for name in names}
        results.append(ours.run(None, feed))
        for got, wanted in zip(results[-1], theirs.run(None, feed), strict=True):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            # A detector's boxes would hide any error in its scores.
            for part in [np.s_[:, :4], np.s_[:, 4:]] if got.shape[1] == 84 else [...]:
                error = np.abs(got[part] - wanted[part]).max()
                assert error <= tolerance * np.abs(wanted[part]).max() < np.inf
    return results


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
    revision = "751bff37182d3f1213fa05d7196b954e230abad9"
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", revision=revision)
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


@pytest.mark.filterwarnings("ignore:this quantized model")
@pytest.mark.parametrize("form", [quantization.QuantFormat.QDQ, quantization.QuantFormat.QOperator])
def test_quantized_by_onnx_runtime(td, form, tmp_path):
    class Samples(quantization.CalibrationDataReader):
        feeds = iter([{"input": images(1, 64)}])

        def get_next(self):
            return next(self.feeds, None)

    path = tmp_path / "quantized.onnx"
    quantization.quantize_static(
        model_path("segmenter", 64),
        path,
        Samples(),
        quant_format=form,
        per_channel=True,
        op_types_to_quantize=["Conv"],
        activation_type=quantization.QuantType.QUInt8,
        reduce_range=True,  # Or ONNX Runtime's own sums saturate on some CPUs.
    )
    assert "runs in float" in td.load(path).description.notes[0]
    # A value that rounds the other way is off by a whole step, of 1/255 of its range.
    assert_matches(td, path, "cpu", [images(1, 64)], tolerance=0.03)
