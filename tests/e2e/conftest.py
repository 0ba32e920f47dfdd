import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("TENSORD_BUILD", ROOT / "build"))


class Tensorctl:
    root = ROOT
    build = BUILD

    def __init__(self, target, address, folder):
        self.address = address
        self.folder = folder
        self.environment = {**os.environ, "TENSORD_TARGET": target}

    def start(self, *arguments):
        command = [BUILD / "bin/tensorctl", *map(str, arguments)]
        pipe = subprocess.PIPE
        return subprocess.Popen(
            command, cwd=self.folder, env=self.environment, stdout=pipe, stderr=pipe, text=True
        )

    def __call__(self, *arguments, code=0):
        """Returns standard output, or standard error if it should fail."""
        process = self.start(*arguments)
        out, err = process.communicate(timeout=120)
        assert process.returncode == code, err
        return err if code else out

    def run(self, *arguments):
        self("run", *arguments, "-o", "out.npy")
        return np.load(self.folder / "out.npy")

    def refusal(self, *arguments, code=1):
        before = set(self.folder.iterdir())
        message = self("run", *arguments, "-o", "refused.npy", code=code)
        assert set(self.folder.iterdir()) == before
        return message


@pytest.fixture(scope="session")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("d")
    socket = folder / "a b%?#.sock"
    flags = ["--socket", socket, "--cache-dir", folder, "--listen", "127.0.0.1:0"]
    process = subprocess.Popen(
        [BUILD / "bin/tensord", *flags, "--opencl-device", "none"],
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        yield f"unix:{socket}", re.search(r"127\.0\.0\.1:\d+", process.stderr.readline())[0]
    finally:
        process.terminate()
        assert process.wait(timeout=30) == 0, process.stderr.read()


@pytest.fixture
def ctl(daemon, tmp_path):
    return Tensorctl(*daemon, tmp_path)
