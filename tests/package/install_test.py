"""The packages in clean Debian roots, and the library in projects outside the checkout."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from conftest import ROOT, run

HERE = Path(__file__).parent


@pytest.mark.parametrize("root", ["native", "arm64"])
def test_an_operator_runs_in_a_clean_root(request, root):
    debian = request.getfixturevalue(root)
    said = debian.run("""
        tensord --check-config
        ! ldd -r /usr/lib/*/libtensord*.so 2>&1 | grep -E 'not found|undefined' || exit 1
        tensord &
        timeout 60 sh -c 'until tensorctl info; do sleep 0.2; done'
        tensorctl run sum /x.npy -o /y.npy""")
    assert "= 15000 on cpu by " + ("neon" if root == "arm64" else "") in said
    for path in (
        "man/man1/tensorctl.1.gz",
        "man/man8/tensord.8.gz",
        "bash-completion/completions/tensorctl",
        "doc/tensord/copyright",
        "doc/libtensord0/copyright",
        "doc/tensord-onnxruntime/copyright",
    ):
        assert (debian.path / "usr/share" / path).is_file()


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """What `cmake --install` makes, with its daemon running."""
    prefix = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", ROOT / "build", "--prefix", prefix)
    assert (
        f"ExecStart={prefix}/bin/tensord"
        in (prefix / "lib/systemd/system/tensord.service").read_text()
    )
    flags = [f"--socket={prefix}/s", f"--cache-dir={prefix}/cache", "--opencl-device=none"]
    with subprocess.Popen([prefix / "bin/tensord", *flags]) as daemon:
        while not (prefix / "s").exists() and daemon.poll() is None:
            time.sleep(0.05)
        yield prefix
        daemon.terminate()


def library_folder(prefix):
    return next(prefix.rglob("libtensord.so")).parent


def run_client(prefix, *command, **variables):
    return run(*command, env={**os.environ, "TENSORD_TARGET": f"unix:{prefix}/s", **variables})


def build_project(folder, *flags):
    for file in (HERE / "project/CMakeLists.txt", ROOT / "examples/argmax.cc"):
        shutil.copy(file, folder)
    run("cmake", "-S", folder, "-B", folder / "build", "-G", "Ninja", *flags)
    run("cmake", "--build", folder / "build", "-j2")
    return folder / "build/argmax"


def test_find_package(prefix, tmp_path):
    assert "class 7" in run_client(prefix, build_project(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}"))


def test_pkg_config(prefix, tmp_path):
    libraries = library_folder(prefix)
    flags = run_client(
        prefix,
        "pkg-config",
        "--cflags",
        "--libs",
        "tensord",
        PKG_CONFIG_PATH=f"{libraries}/pkgconfig",
    )
    run("g++", "-std=c++20", ROOT / "examples/argmax.cc", *flags.split(), "-o", tmp_path / "argmax")
    assert "class 7" in run_client(prefix, tmp_path / "argmax", LD_LIBRARY_PATH=str(libraries))


def test_fetch_content_builds_no_server(prefix, tmp_path):
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    program = build_project(tmp_path, f"-DTENSORD_GIT=file://{ROOT}", f"-DTENSORD_TAG={commit}")
    assert "class 7" in run_client(prefix, program)
    assert not [
        path
        for path in tmp_path.rglob("*.o")
        if {"server", "kernels", "compiler", "tensorctl"} & set(path.parts)
    ]


def test_the_library_hides_grpc_protobuf_and_abseil(prefix):
    library = library_folder(prefix) / "libtensord.so"
    symbols = run("nm", "-DC", library)
    assert "tensord::Client::Connect" in symbols
    for name in ("grpc", "gpr_", "protobuf", "absl", "re2", "upb"):
        assert name not in symbols and name not in run("readelf", "-d", library)


def test_beside_another_protobuf_and_grpc(prefix, tmp_path):
    """PyPI's are years newer than Debian's, and here their symbols are global."""
    run("/usr/bin/python3", "-m", "venv", tmp_path)
    run(tmp_path / "bin/pip", "install", "-q", "--only-binary=:all:", "grpcio-tools")
    libraries = library_folder(prefix)
    plugin = [
        HERE / "plugin.cc",
        f"-I{prefix}/include",
        f"-L{libraries}",
        "-ltensord",
        f"-Wl,-rpath,{libraries}",
    ]
    run("g++", "-std=c++20", "-shared", "-fPIC", *plugin, "-o", tmp_path / "plugin.so")
    proto = prefix / "share/tensord/proto"
    for order in ("before", "after"):
        said = run_client(
            prefix, tmp_path / "bin/python", HERE / "host.py", tmp_path / "plugin.so", proto, order
        )
        assert said == "through the library 6, through grpcio 9\n"
