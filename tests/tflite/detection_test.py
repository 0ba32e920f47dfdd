"""The operators that end a detector."""

import numpy as np
import pytest
import tensord
from flatbuffers import flexbuffers
from writer import Graph, assert_like_litert, invoke, litert, normal

ANCHORS = np.random.default_rng(0).uniform(0.2, 0.6, (60, 4)).astype("f4")
SCORES = np.random.default_rng(1).permutation(240).reshape(1, 60, 4)


@pytest.mark.parametrize("quantized", [False, True])
@pytest.mark.parametrize("threshold", [0, 0.9375, 2])
@pytest.mark.parametrize("by_class, per_box", [(False, 1), (False, 2), (True, 1)])
def test_post_processing(td, quantized, threshold, by_class, per_box):
    options = {"max_detections": 12, "max_classes_per_detection": per_box, "num_classes": 3}
    options |= {"use_regular_nms": by_class, "detections_per_class": 5, "nms_iou_threshold": 0.4}
    options |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    options["nms_score_threshold"] = float(threshold) * 240 / 256
    inputs = [normal(1, 60, 4), (SCORES / 256).astype("f4")]
    if quantized:
        inputs = [(inputs[0] * 20 + 128).astype("u1"), SCORES.astype("u1")]
    g = Graph()
    scalings = [(0.05, 128), (1 / 256, 0)] if quantized else [None, None]
    anchors = (
        g.constant((ANCHORS * 200).astype("u1"), (0.005, 0)) if quantized else g.constant(ANCHORS)
    )
    outputs = [g.tensor("f4", []) for _ in range(4)]
    operands = [*map(g.input, inputs, scalings), anchors]
    g.op("TFLite_Detection_PostProcess", operands, outputs, custom=flexbuffers.Dumps(options))
    content = g.finish(*outputs)
    got = invoke(tensord.Interpreter(model_content=content, target=td.target), *inputs)
    wanted = invoke(litert(content), *inputs)
    assert [x.shape for x in got] == [x.shape for x in wanted]
    assert got[3] == wanted[3] and (got[3] > 0) == (threshold < 1)
    # LiteRT leaves the spare rows as they were.
    rows = int(got[3][0]) * per_box
    for ours, theirs in zip(got[:3], wanted[:3], strict=True):
        np.testing.assert_allclose(ours[:, :rows], theirs[:, :rows], atol=1e-6)
        assert not ours[:, rows:].any()


@pytest.mark.parametrize("version", [4, 5])
def test_non_max_suppression(td, version):
    g, boxes, scores = Graph(), normal(30, 4), normal(30)
    settings = map(g.constant, [25, 0.3, 0.1, 0.0][: version - 1])
    outputs = [g.tensor(dtype, []) for dtype in (["i4", "i4"], ["i4", "f4", "i4"])[version - 4]]
    g.op(f"NON_MAX_SUPPRESSION_V{version}", [g.input(boxes), g.input(scores), *settings], outputs)
    assert 1 < assert_like_litert(td, g.finish(*outputs), boxes, scores)[-1] < 25
