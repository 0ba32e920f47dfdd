"""examples/cameras.py runs, and finds the boxes that OpenCV, ONNX Runtime and NumPy find."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
from make_models import model_path

EXAMPLE = Path(__file__).parents[2] / "examples" / "cameras.py"
SIDE = 160
THRESHOLD = 0.05  # Seeded weights give low scores.


def peers_boxes(frame):
    rgb = cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12)
    size = np.array(rgb.shape[1::-1])
    inner = np.round(size * SIDE / size.max()).astype(int)
    left, top = origin = (SIDE - inner) // 2
    boxed = np.full((SIDE, SIDE, 3), 114, np.uint8)
    boxed[top : top + inner[1], left : left + inner[0]] = cv2.resize(rgb, tuple(inner))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model_path("detector", SIDE, batch=1), options)
    raw = session.run(None, {"images": cv2.dnn.blobFromImage(boxed, 1 / 255)})[0][0].T
    scores, classes = raw[:, 4:].max(1), raw[:, 4:].argmax(1)
    low, sides = raw[:, :2] - raw[:, 2:4] / 2, raw[:, 2:4]
    kept = cv2.dnn.NMSBoxesBatched(np.hstack([low, sides]), scores, classes, THRESHOLD, 0.45)
    corners = [np.clip((point - origin) * size / inner, 0, size) for point in (low, low + sides)]
    return np.column_stack([*corners, scores, classes])[kept]


# Each side shrinks 3 times, so both ways give the network the same pixels but for rare roundings.
@pytest.mark.parametrize("width, height", [(480, 270), (360, 480)])
def test_boxes_match_the_peers(td, width, height):
    squares = np.random.default_rng(1).integers(0, 256, (9, 16, 3), np.uint8)
    rgb = td.resize(squares, width=width, height=height, mode="nearest")
    frame = td.convert_color(rgb, format="rgb", to="nv12")
    model = td.load(model_path("detector", SIDE, batch=1))
    detect = runpy.run_path(EXAMPLE)["detector"](td, model, width, height, THRESHOLD)
    rows, count = detect(frame)
    wanted = peers_boxes(frame)
    assert count == len(wanted) >= 5
    # Close scores may change places.
    for row in wanted:
        assert (np.abs(rows[:count] - row) <= [0.5, 0.5, 0.5, 0.5, 0.005, 0]).all(1).any()


def run_example(td, *arguments):
    sizes = ["--width=320", "--height=240", f"--threshold={THRESHOLD}"]
    command = [sys.executable, EXAMPLE, *arguments, *sizes]
    environment = {**os.environ, "TENSORD_TARGET": td.target}
    text = subprocess.check_output(command, env=environment, text=True, timeout=300)
    return [int(count) for count in re.findall(r"(\d+) of \d+ dropped", text)], text


def test_four_cameras_run_a_published_model(td):
    td.load(model_path("detector", SIDE, batch=1)).publish("yolo")
    dropped, text = run_example(td, "yolo", "--frames=3", "--rate=5", "--stale-ms=60000")
    td.unpublish("yolo")
    assert len(dropped) == 4 and max(dropped) < 3 and text.count("latency") == 4
    assert "  class " in text


def test_stale_frames_are_dropped(td):
    path = model_path("detector", SIDE, batch=1)
    dropped, _ = run_example(td, path, "--cameras=1", "--frames=5", "--stale-ms=0.5")
    assert dropped == [5]
