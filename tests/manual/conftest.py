import os
import subprocess

import tensord
from pages import ROOT

BUILD = ROOT / "build"


def run(*command, **options):
    return subprocess.run(command, check=True, timeout=600, **options)


def build_and_run(source):
    """In its own folder, with libtensord.so and a daemon of its own."""
    folder = source.parent
    paths = [f"-I{BUILD}/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib"]
    compiler = ["gcc", "-std=c99"] if source.suffix == ".c" else ["g++", "-std=c++20"]
    run(*compiler, source, *paths, "-ltensord", "-o", folder / "main")
    with tensord.spawn(cache_dir=folder / "cache") as td:
        run(folder / "main", cwd=folder, env={**os.environ, "TENSORD_TARGET": td.target})
