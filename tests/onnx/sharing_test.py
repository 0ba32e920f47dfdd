"""Runs of one model share a pass over its weights, and its memory goes when its clients have."""

import contextlib
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensord
from texts import model_of, normal
from waiting import eventually

TENSORCTL = Path(tensord.__file__).parents[2] / "bin/tensorctl"
WEIGHTS = {f"w{i}": normal(512, 512, seed=i) / 22 for i in range(8)}
LAYERS = "".join(f"m{i} = MatMul(x{i}, w{i})  x{i + 1} = Tanh(m{i})  " for i in range(8))
MODEL = model_of(LAYERS, {"x0": normal(1, 512)}, WEIGHTS, outputs="x8")


@pytest.fixture
def td():
    with tensord.spawn(threads=1, opencl_device="none") as connection:
        yield connection


def models(td):
    command = [TENSORCTL, "top", "--json", "--interval=0.001", "--target", td.target]
    return json.loads(subprocess.check_output(command))["models"]


def test_waiting_runs_share_a_batch_whatever_wraps_them_and_keep_their_bits(td):
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(tensord.connect(td.target)) for _ in range(4)]
        calls = [client.load(MODEL) for client in clients]
        calls[1] = clients[1].trace(lambda x, model=calls[1]: model(x * 2) + 1)
        inputs = [normal(rows, 512) for rows in (3, 5, 1, 9)]
        alone = [call(x) for call, x in zip(calls, inputs, strict=True)]
        before = td.info().counters
        for _ in range(20):
            futures = [call.submit(x) for call, x in zip(calls, inputs, strict=True)]
            for future, wanted in zip(futures, alone, strict=True):
                assert np.array_equal(future.result(), wanted)
        after = td.info().counters
    runs, batches = (after[name] - before[name] for name in ("cpu_runs", "cpu_batches"))
    assert runs == 80 and batches < runs


def test_a_run_that_fails_leaves_the_rest_of_its_batch(td):
    feed = {"x": normal(4, 512), "at": np.array([1, 2])}
    body = "x0 = Gather(x, at)  " + LAYERS
    model = td.load(model_of(body, feed, WEIGHTS, outputs="x8"))
    wanted = model(*feed.values())
    futures = [model.submit(feed["x"], feed["at"] + 9 * (i == 3)) for i in range(8)]
    with pytest.raises(tensord.InvalidArgumentError):
        futures.pop(3).result()
    assert all(np.array_equal(future.result(), wanted) for future in futures)


def test_a_model_goes_when_its_last_client_has(td, tmp_path):
    (tmp_path / "deep.onnx").write_bytes(MODEL)
    with tensord.connect(td.target) as first:
        model = first.load(tmp_path / "deep.onnx")
        with tensord.connect(td.target) as second:
            second.load(tmp_path / "deep.onnx")(normal(2, 512))
        model(normal(2, 512))
        [row] = models(td)
        assert row["name"] == "deep" and row["weight_bytes"] >= 8 << 20 and row["run_bytes"] > 0
    eventually(lambda: not models(td))


def test_shared_weights_count_for_each_model(td, tmp_path):
    (tmp_path / "a.onnx").write_bytes(MODEL)
    other = model_of(LAYERS + "y = Neg(x8)", {"x0": normal(1, 512)}, WEIGHTS)
    (tmp_path / "b.onnx").write_bytes(other)
    loaded = [td.load(tmp_path / name) for name in ("a.onnx", "b.onnx")]
    for model in loaded:
        model(normal(2, 512))
    assert [row["weight_bytes"] >= 8 << 20 for row in models(td)] == [True, True]
