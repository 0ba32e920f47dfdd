"""The grpcurl call of docs/protocol.md."""

import json
import shutil
import subprocess

import tensord
from conftest import run
from pages import examples_of
from skipping import need

SYSTEM_SOCKET = "/run/tensord/tensord.sock"


def test_the_call_gives_the_greatest_byte(tmp_path):
    need(shutil.which("grpcurl"), "it needs grpcurl, which conda-forge has")
    (example,) = [x for x in examples_of("docs/protocol.md", "sh") if x.startswith("grpcurl")]
    assert SYSTEM_SOCKET in example
    with tensord.spawn(opencl_device="none", cache_dir=tmp_path) as td:
        call = example.replace(SYSTEM_SOCKET, td.target.removeprefix("unix:"))
        reply = run("sh", "-c", call, stdout=subprocess.PIPE).stdout
    assert json.loads(reply)["outputs"][0]["data"] == "CQ=="
