"""Small networks on NEON: the arm64 daemon in qemu, as cores with and without each extension.

$TENSORD_EMULATED is the command that runs that daemon.
"""

import os
import shlex
import subprocess
import time
import warnings

import numpy as np
import onnx
import pytest
import tensord
from comparing import assert_matches, images, tokens
from exporter import Exporter
from make_models import model_path, quantized_path


@pytest.fixture(scope="module", params=["cortex-a76", "cortex-a53"])
def core(request):
    if "TENSORD_EMULATED" not in os.environ:
        pytest.skip("it needs the arm64 daemon; tests/run.sh arm64 builds that")
    return request.param


@pytest.fixture(scope="module")
def td(core, tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm")
    command = [*shlex.split(os.environ["TENSORD_EMULATED"]), f"--socket={folder}/s", "--threads=2"]
    command += ["--opencl-device=none", f"--cache-dir={folder}", "--state-dir=none"]
    with subprocess.Popen(command, env={**os.environ, "QEMU_CPU": core}) as daemon:
        try:
            while not (folder / "s").exists():
                assert daemon.poll() is None
                time.sleep(0.1)
            with tensord.connect(f"unix:{folder}/s") as connection:
                yield connection
        finally:
            daemon.kill()


@pytest.mark.parametrize(
    "name, size", [("mobilenet_v2", 32), ("segmenter", 64), ("transformer", 0)]
)
def test_f32_and_f16(td, core, name, size):
    feed = images(1, size) if size else tokens(2, 9)
    path = model_path(name, size, batch=1 if size else 0)
    ((full,),) = assert_matches(td, path, "cpu", [feed])
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        ((half,),) = assert_matches(td, path, "cpu", [feed], 2e-2, precision="f16")
    lacks_f16 = core == "cortex-a53"
    assert any("computes in f32" in str(note.message) for note in notes) == lacks_f16
    assert np.array_equal(half, full) == lacks_f16


@pytest.mark.parametrize(
    "name, size, form",
    [("mobilenet_v2", 64, "qdq"), ("detector", 64, "qoperator"), ("transformer", 0, "dynamic")],
)
def test_int8(td, name, size, form):
    feed = images(1, size) if size else tokens(2, 9)
    path = quantized_path(model_path(name, size, batch=1 if size else 0), form)
    assert_matches(td, path, "cpu", [feed], tolerance=0.05)


@pytest.mark.parametrize("layers, channels", [(6, 32), (16, 32), (10, 96)])
def test_a_plain_chain_does_not_drift_in_f16(td, core, tmp_path, layers, channels):
    e, shape = Exporter(opset=17, seed=layers), [1, channels, 16, 16]
    x = e.input("x", shape)
    for _ in range(layers):
        weights = e.normal((channels, channels, 3, 3), (2 / 9 / channels) ** 0.5)
        x = e.op("Conv", e.op("Relu", x), e.weight(weights), pads=[1] * 4)
    onnx.save(e.model(y=(x, shape)), tmp_path / "chain.onnx")
    feed = np.random.default_rng(0).standard_normal(shape, "f4")
    with warnings.catch_warnings(action="ignore"):
        assert_matches(td, tmp_path / "chain.onnx", "cpu", [feed], 2e-2, precision="f16")
