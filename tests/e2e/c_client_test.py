"""A C program uses the library through c.h."""

import subprocess

import pytest
from small_models import model, node


@pytest.mark.parametrize("is_remote", [False, True])
def test_the_c_interface(ctl, is_remote):
    port, path = ("float32", ["N", 3]), ctl.folder / "doubler.onnx"
    path.write_bytes(model([node("Add", "x x", "y")], {"x": port}, {"y": port}))
    ctl("load", "doubler", path)
    environment = ctl.environment | ({"TENSORD_TARGET": ctl.address} if is_remote else {})
    try:
        command = [ctl.build / "tests/c_client", path]
        assert subprocess.check_output(command, env=environment, timeout=120) == b"done\n"
    finally:
        ctl("unload", "doubler")
