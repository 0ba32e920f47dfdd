import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


def run(*command, code=0, **options):
    done = subprocess.run(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1800,
        **options,
    )
    assert code is None or done.returncode == code, done.stdout[-4000:]
    return done.stdout


class Debian:
    """A new root, with only what apt brings in for the packages."""

    def __init__(self, path, architecture):
        self.path = path
        debs = sorted((ROOT / "build/packages").glob(f"*_{architecture}.deb"))
        assert len(debs) == 4, f"deploy/package.sh {architecture} must run first"
        release = re.search("VERSION_CODENAME=(.*)", Path("/etc/os-release").read_text())[1]
        flags = ["--variant=apt", "--skip=cleanup/apt/lists"]
        script = 'source deploy/common.sh; make_root "$@"'
        run("bash", "-ec", script, "-", release, architecture, path, *flags, cwd=ROOT)
        run("cp", *debs, path / "root")
        np.save(path / "x.npy", np.full((100, 100), 1.5, "f4"))
        self.debs = [f"/root/{deb.name}" for deb in debs]
        self.install(*self.debs)

    def run(self, script, **options):
        return run(
            "unshare",
            "--pid",
            "--fork",
            "--kill-child",
            "--mount-proc",
            f"--root={self.path}",
            "sh",
            "-ec",
            script,
            **options,
        )

    def install(self, *packages):
        self.run(
            "DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "
            + " ".join(packages)
        )


@pytest.fixture(scope="session")
def native(tmp_path_factory):
    root = tmp_path_factory.mktemp("native")
    yield Debian(root, run("dpkg", "--print-architecture").strip())
    run("rm", "-rf", "--one-file-system", root)


@pytest.fixture(scope="session")
def arm64(tmp_path_factory):
    root = tmp_path_factory.mktemp("arm64")
    yield Debian(root, "arm64")
    run("rm", "-rf", "--one-file-system", root)
