"""Writes an int8 network, a frame, and ONNX Runtime's scores for it, into the folder given."""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from make_models import model_path, quantized_path

SIDE = 64

folder = Path(sys.argv[1])
network = quantized_path(model_path("mobilenet_v2", SIDE, batch=1), "qdq")
shutil.copy(network, folder / "network.onnx")
frame = np.random.default_rng(0).integers(0, 256, (SIDE, SIDE, 3), "u1")
frame.tofile(folder / "frame.rgb")
image = ((frame / 255 - 0.5) / 0.25).transpose(2, 0, 1)[None].astype("f4")
session = onnxruntime.InferenceSession(network)
session.run(None, {session.get_inputs()[0].name: image})[0].tofile(folder / "scores.f32")
