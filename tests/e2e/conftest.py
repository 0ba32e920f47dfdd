import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from skipping import need
from waiting import eventually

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
    flags += ["--state-dir", folder]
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


class Site:
    """A folder that any user can enter, with processes that end with the test."""

    root = ROOT
    build = BUILD
    eventually = staticmethod(eventually)
    need = staticmethod(need)

    def __init__(self, folder):
        self.folder, self.processes = folder, []
        folder.chmod(0o777)
        for name in ("bin/tensord", "bin/tensorctl", "tests/soak_client"):
            shutil.copy(BUILD / name, folder)
        np.save(folder / "x.npy", np.full((100, 100), 1.5, "f4"))
        (folder / "run").mkdir()
        self.socket = folder / "run/s"
        self.environment = {**os.environ, "TENSORD_TARGET": f"unix:{self.socket}"}
        self.environment["STATE_DIRECTORY"] = str(folder / "state")
        self.environment["PATH"] = f"{folder}:{os.environ['PATH']}:/usr/sbin"

    def need_root(self):
        need(os.geteuid() == 0, "it needs root, for other users and namespaces")

    def start(self, *command, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, **options}
        environment = {**self.environment, **(env or {})}
        process = subprocess.Popen(
            list(map(str, command)), cwd=self.folder, env=environment, **options
        )
        self.processes.append(process)
        return process

    def run(self, *command, code=0, **options):
        process = self.start(*command, **options)
        said = process.communicate(timeout=120)[0]
        assert process.returncode == code, said
        return said

    def ctl(self, *arguments, **options):
        return self.run("tensorctl", *arguments, **options)

    def sum(self, *flags, **options):
        return self.ctl("run", "sum", "x.npy", "-o", "/dev/null", *flags, **options)

    def info(self, *flags):
        return json.loads(self.ctl("info", "--json", *flags))

    def daemon(self, *flags, through=(), opencl=False, **options):
        """Returns once it serves, with its `log` and any TCP `address`."""
        log = self.folder / f"log{len(self.processes)}"
        flags += () if opencl else ("--opencl-device=none",)
        for flag, value in (("--socket", self.socket), ("--cache-dir", self.folder / "cache")):
            flags += () if flag in flags else (flag, value)
        with log.open("w") as file:
            process = self.start(*through, "tensord", *flags, stdout=file, **options)
        eventually(lambda: "serving on unix" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        process.log = log.read_text
        process.address = (re.findall(r" and (\S+:\d+)", process.log()) or [None])[0]
        return process

    def steady_client(self, target=None, way="ring", through=()):
        """It makes checked requests until `finish`, which fails if any did."""
        target = target or f"unix:{self.socket}"
        process = self.start(*through, "soak_client", target, way, 1, stdin=subprocess.PIPE)

        def advance():
            os.set_blocking(process.stdout.fileno(), False)
            earlier = process.stdout.buffer.read() or b""
            os.set_blocking(process.stdout.fileno(), True)
            assert process.stdout.buffer.read(2) == b"..", (
                earlier.strip(b".") + process.stdout.buffer.read()
            )

        def finish():
            advance()
            said = process.communicate(timeout=60)[0]
            assert process.returncode == 0, said.strip(".")

        process.advance, process.finish = advance, finish
        advance()
        return process


@pytest.fixture
def site():
    with tempfile.TemporaryDirectory() as folder:
        made = Site(Path(folder))
        yield made
        for process in made.processes:
            process.kill()
            process.wait()
