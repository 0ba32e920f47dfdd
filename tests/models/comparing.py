"""Inputs for the test networks, and a comparison of their outputs with ONNX Runtime's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tensord
from exporter import Array


def images(batch: int, size: int) -> Array:
    return np.random.default_rng(batch).random((batch, 3, size, size), np.float32)


def tokens(batch: int, length: int) -> dict[str, Array]:
    ids = np.random.default_rng(length).integers(1, 1000, (batch, length))
    mask = np.ones_like(ids)
    mask[1:, length // 2 :] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def assert_matches(
    td: tensord.Connection,
    path: Path | str,
    device: Any,
    feeds: Sequence[Any],
    tolerance: float = 1e-3,
    precision: Any = "f32",
) -> list[list[Array]]:
    """`tolerance` is a share of each output's largest magnitude. Returns those for each feed."""
    ours = tensord.InferenceSession(path, target=td.target, device=device, precision=precision)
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
