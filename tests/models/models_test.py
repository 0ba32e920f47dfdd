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
    ours = tensord.InferenceSession(path, target=td.target, device=device)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    theirs = onnxruntime.InferenceSession(path, options)
    names = [port.name for port in theirs.get_inputs()]
    assert [port.name for port in ours.get_inputs()] == names
    for feed in feeds:
        feed = {name: feed[name] if isinstance(feed, dict) else feed for name in names}
        for got, wanted in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            # A detector's boxes would hide any error in its scores.
            for part in [np.s_[:, :4], np.s_[:, 4:]] if got.shape[1] == 84 else [...]:
                error = np.abs(got[part] - wanted[part]).max()
                assert error <= tolerance * np.abs(wanted[part]).max()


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
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    assert_matches(td, path, device, [tokens(1, 5), tokens(2, 16)])


# Exports from Caffe2, of opset 9, whose weights are all alike.
@pytest.mark.parametrize("name", ["inception_v1", "inception_v2", "shufflenet", "squeezenet"])
def test_light_models_of_onnx(td, name):
    path = Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx"
    assert_matches(td, path, "cpu", [images(1, 224)])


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
