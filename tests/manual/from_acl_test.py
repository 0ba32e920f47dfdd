"""The examples of docs/from-acl.md, against both libraries. Their first lines say which."""

import os
from pathlib import Path

from conftest import build_and_run, run
from pages import examples_of

HERE = Path(__file__).parent
ACL = Path(os.environ["ACL_SYSROOT"]) / "usr"
TRIPLET = "aarch64-linux-gnu"
ACL_COMPILER = [f"{TRIPLET}-g++", "-std=c++17"]
ACL_COMPILER += ["-idirafter", ACL / "include" / TRIPLET, "-idirafter", ACL / "include"]


def program(folder, label, headers, start=""):
    examples = [x for x in examples_of("docs/from-acl.md", "cpp") if x.startswith(f"// {label}\n")]
    assert examples
    includes = "".join(f'#include "{header}"\n' for header in headers)
    blocks = "".join(f"{{\n{example}}}\n" for example in examples)
    (folder / "main.cc").write_text(f"{includes}int main() {{\n{start}\n{blocks}}}\n")
    return folder / "main.cc"


def test_the_neon_examples_hold_in_the_real_library(tmp_path):
    source = program(tmp_path, "ACL", [HERE / "acl_prelude.h"])
    library = ACL / "lib" / TRIPLET / "libarm_compute.so"
    run(*ACL_COMPILER, source, library, "-Wl,--allow-shlib-undefined", "-o", tmp_path / "main")
    run("qemu-aarch64", "-L", ACL, tmp_path / "main")


def test_the_opencl_example_compiles(tmp_path):
    names = ["CLScheduler", "CLTensor", "functions/CLArgMinMaxLayer"]
    headers = [f"arm_compute/runtime/CL/{name}.h" for name in names]
    source = program(tmp_path, "ACL, OpenCL", headers, "using namespace arm_compute;")
    run(*ACL_COMPILER, "-fsyntax-only", source)


def test_the_tensord_examples_hold(tmp_path):
    start = "const Client client = Client::Connect().value();"
    source = program(tmp_path, "tensord", [HERE / "tensord_prelude.h"], start)
    build_and_run(source)
