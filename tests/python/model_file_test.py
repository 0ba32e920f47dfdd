"""A loaded model stays the one that was loaded."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import tensord
from small_models import message, node, value_info

COUNT = 300_000  # Over a megabyte, so that the file is not simply read.


@contextmanager
def daemon(folder):
    program = Path(tensord.__file__).with_name("tensord")
    flags = [f"--socket={folder}/s", f"--cache-dir={folder}", "--opencl-device=none"]
    with subprocess.Popen([program, *flags], stderr=subprocess.PIPE) as process:
        try:
            assert any(b"serving on unix" in line for line in process.stderr)
            yield
        finally:
            process.kill()


def write_model(folder, value, is_external):
    """Writes into the files that are there."""
    weights = np.full(COUNT, value, "f4").tobytes()
    (folder / "data").write_bytes(weights)
    stored = (
        [(13, message((1, "location"), (2, "data"))), (14, 1)] if is_external else [(9, weights)]
    )
    graph = message(
        (1, node("Mul", "x w", "y")),
        (5, message((1, COUNT), (2, 1), (8, "w"), *stored)),
        (11, value_info("x", ("float32", [1]))),
        (12, value_info("y", ("float32", [COUNT]))),
    )
    (folder / "m.onnx").write_bytes(message((1, 8), (7, graph), (8, message((2, 13)))))


@pytest.mark.parametrize("is_external", [False, True])
@pytest.mark.parametrize("has_disk", [True, False])
def test_files_are_overwritten_and_truncated(tmp_path_factory, monkeypatch, is_external, has_disk):
    folder, x = tmp_path_factory.mktemp("m"), np.ones(1, "f4")
    monkeypatch.setenv("TMPDIR", str(folder if has_disk else folder / "absent"))
    write_model(folder, 2, is_external)
    with daemon(folder):
        td = tensord.connect(folder / "s")
        model = td.load(folder / "m.onnx")
    write_model(folder, 3, is_external)
    with daemon(folder):
        assert (model(x) == 2).all() and (td.load(folder / "m.onnx")(x) == 3).all()
    for name in ("m.onnx", "data"):
        (folder / name).write_bytes(b"")
    with daemon(folder):
        assert (model(x) == 2).all() and td.trace(lambda a: td.min(model(a)))(x) == 2
