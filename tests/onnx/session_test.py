"""tensord.InferenceSession describes a model, and answers, as ONNX Runtime's does."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import small_models
import tensord
from texts import X, assert_like_onnx_runtime, parse


def labelled():
    model = parse(
        """g (float[batch,?] a, float[1] b) => (float[batch,?] sum, int64[batch] best) {
            sum = Add(a, b)  best = ArgMax<axis = 1, keepdims = 0>(a)
        }"""
    )
    model.producer_name, model.domain, model.doc_string = "pytorch", "org.example", "Adds."
    model.model_version = 3
    onnx.helper.set_model_props(model, {"names": "{0: 'café'}", "stride": "32"})
    return model.SerializeToString()


def describe(session):
    return [(x.name, x.type, x.shape) for x in session.get_inputs() + session.get_outputs()]


IMAGES = np.random.default_rng(0).random((2, 3, 6, 8), "f4")
BOXES = np.float32([[[0, 0, 1, 1], [0, 0, 1, 1.1], [5, 5, 6, 6]]])


@pytest.mark.parametrize(
    "make, feed",
    [
        (small_models.colour_classifier, {"image": IMAGES}),
        (labelled, {"a": X, "b": [0.5]}),
        (small_models.suppressor, {"boxes": BOXES, "scores": np.float32([[[0.5, 0.9, 0.7]]])}),
    ],
)
def test_answers_as_onnx_runtime_does(td, make, feed):
    theirs = onnxruntime.InferenceSession(make())
    ours = tensord.InferenceSession(make(), target=td.target)
    assert describe(ours) == describe(theirs)
    for name, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(theirs.get_modelmeta(), name), name
    for got, wanted in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
        np.testing.assert_allclose(got, wanted, 1e-5, strict=True)


def test_an_initializer_that_is_also_an_input_can_be_fed(td):
    model = parse(
        """g (float[2,3] x, float[3] gain, int64[2] shape) => (float[?,?] y)
            <float[3] gain = {1, 2, 3}, int64[2] shape = {3, 2}> {
            scaled = Mul(x, gain)  y = Reshape(scaled, shape)
        }"""
    ).SerializeToString()
    gain, shape = {"gain": X[1]}, {"shape": np.array([1, 6])}
    feeds = [{"x": X} | more for more in ({}, gain, shape, shape | gain, {})]
    assert_like_onnx_runtime(td, model, *feeds)
    session = tensord.InferenceSession(model, target=td.target)
    assert [port.name for port in session.get_inputs()] == ["x"]
    assert [port.name for port in session.get_overridable_initializers()] == ["gain", "shape"]


def test_a_profile_has_each_layer_as_a_table_and_a_trace(td, tmp_path):
    profile = td.load(small_models.colour_classifier()).profile(IMAGES, runs=3)
    assert [(x.name, x.calls) for x in profile.layers] == [
        ("GlobalAveragePool 'means'", 1),
        ("MatMul 'scores'", 1),
    ]
    assert all(x.seconds > 0 and x.kernel in str(profile) for x in profile.layers)
    profile.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert len(events) == 6 and sorted(events, key=lambda event: event["ts"]) == events
