"""Compiles programs for a Mali-G610 and a V3D, and reads the compiler's output. run.sh calls it."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

ROOT, OUT = map(Path, sys.argv[1:3])
PRODUCTS = {"direct", "depthwise", "dots", "strided", "merge", "pack", "product", "wide"}
# Valhall's units, by the start of an instruction's name. CVT takes the rest. `units` checks this
# against the compiler's own totals.
UNITS = {
    "fma": "FMA|FADD|IDPADD|LDEXP",
    "sfu": "IMUL|[LR]SHIFT|MUX|FRCP|FRSQ|FEXP|FLOG|FSIN|FCOS|FATAN|FPCLASS|POPCOUNT|BITREV|CLPER",
    "ls": "LOAD|STORE|LD_|ST_|LEA_|ATOM",
    "t": "TEX",
}
# What Mesa takes a core to do in a cycle.
RATES = {"fma": 64, "cvt": 64, "sfu": 16, "ls": 1, "t": 8}


def run(driver: str, debug: str, *command: object) -> str:
    """With a new cache, since a kernel that is found there is not printed."""
    warm = OUT / f"cache-{driver}"
    settings = {
        "QEMU_SET_ENV": f"LD_PRELOAD=lib{driver}_noop_drm_shim.so",
        "OCL_ICD_VENDORS": "libRusticlOpenCL.so.1",
        "RUSTICL_ENABLE": driver,
        "PAN_GPU_ID": "a867",
        "V3D_DEBUG": debug,
        "BIFROST_MESA_DEBUG": debug,
    }

    def launch(cache: Path, *words: object) -> str:
        env = os.environ | settings | {"MESA_SHADER_CACHE_DIR": str(cache.resolve())}
        line = ["qemu-aarch64", "-L", str(ROOT), *map(str, words)]
        done = subprocess.run(line, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        return done.stdout.decode() + "\n== ended" * (done.returncode == 0)

    if not warm.exists():  # Mesa's library of built-in functions takes long to prepare.
        launch(warm, OUT / "compile")
    with tempfile.TemporaryDirectory() as folder:
        return launch(shutil.copytree(warm, Path(folder) / "cache"), *command)


def programs(mode: str) -> dict[str, Path]:
    """One for each kernel, of f32 where there is a choice; for the products, one of each kind."""
    chosen: dict[str, tuple[tuple[bool, int, str], Path]] = {}
    for path in (OUT / mode).iterdir():
        options, source = path.read_text().split("\n", 1)
        defined = dict(re.findall(r"-D(\w+)=?(\w*)", options))
        kernels = ["reduce_" + name[7:] for name in defined if name.startswith("KERNEL_")]
        name = "+".join(kernels or re.findall(r"kernel void (\w+)", source))
        if name in {"direct", "depthwise", "dots"}:
            types = {
                "23": "f32",
                "10": "f16",
                "7": "bf16",
                "0": "i8" if defined["IS_SIGNED"] == "1" else "u8",
            }
            name += " " + types[defined["FRACTION_BITS"]]
            name += " in half" * (defined.get("IN_HALF") == "1")
            name += " with zero points" * ("HAS_WEIGHTS_ZERO" in defined)
        elif name == "product":
            name += " " + defined["COLUMNS"]
        elif name == "interpret":
            name += (
                " "
                + defined["BITS"]
                + " f64" * ("DOUBLES" in defined)
                + " series" * ("SERIES" in defined)
            )
        rank = (defined["FRACTION_BITS"] == "23", int(defined.get("GROUP_SIZE", 1)), options)
        if "kernel void" in source and (name not in chosen or rank > chosen[name][0]):
            chosen[name] = rank, path
    return {name: path for name, (_, path) in sorted(chosen.items())}


def units(code: list[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for line in code:
        unit = next((unit for unit, names in UNITS.items() if re.match(names, line)), "cvt")
        counts[unit] += 2 if unit == "cvt" and re.match(r"\S*\.[su]64", line) else 1
    return counts


def main_loop(code: list[str]) -> list[str]:
    """The first loop that loads, and makes at least 8 multiply-adds."""
    for end, line in enumerate(code):
        if back := re.match(r"BRANCH.*offset:-(\d+)", line):
            body = code[end + 1 - int(back[1]) : end + 1]
            counts = units(body)
            if counts["fma"] >= 8 and counts["ls"] + counts["t"] > 0:
                return body
    return []


def shaders(output: str) -> Iterator[tuple[str, list[str]]]:
    """The line of statistics of each, and its instructions."""
    start = 0
    for line in re.finditer(r"^.*KERNEL shader: (\d+) instrs.*", output, re.M):
        code = re.findall(r"^   ([A-Z].*)", output[start : line.start()], re.M)
        start = line.end()
        yield line[0], code


def row(name: str, statistics: str, code: list[str]) -> str:
    def stated(what: str) -> str:
        return str(re.findall(rf"([\d.:]+) {what}", statistics)[0])

    cells = [name, stated("registers"), stated("spills").split(":")[0]]
    if loop := main_loop(code):
        for unit in ("fma", "cvt", "sfu"):
            total = float(stated(unit)) * RATES[unit]
            assert abs(units(code)[unit] - total) <= 0.12 * total + 4, (
                name,
                unit,
                units(code),
                total,
            )
        cycles = {unit: count / RATES[unit] for unit, count in units(loop).items()}
        useful = sum(bool(re.match(r"FMA\.|IDPADD", line)) for line in loop) / RATES["fma"]
        arithmetic = max(cycles.get(unit, 0) for unit in ("fma", "cvt", "sfu"))
        cells += [f"{useful / arithmetic:.0%}", f"{useful / max(cycles.values()):.0%}"]
    return "| " + " | ".join(cells) + " |"


def compile_ours(part: str) -> bool:
    driver, mode = ("v3d", "no_int64") if part == "v3d" else ("panfrost", "fp16")
    is_whole, seen = True, set[tuple[str, bool]]()
    for name, path in programs(mode).items():
        kernel = name.split()[0]
        if part != "v3d" and (kernel in PRODUCTS) != (part == "products"):
            continue
        # This compiler is slow, so it gets one program for each kernel that a V3D would use.
        kind = kernel, "8" in name
        if part == "v3d" and (kernel == "tiled" or kind in seen):
            continue
        seen.add(kind)
        # The programs were recorded on PoCL, which lacks an extension that Rusticl has.
        (OUT / "program.cl").write_text("-DHAS_cl_khr_integer_dot_product " + path.read_text())
        has_loop = part == "products" and kernel in {"direct", "depthwise", "dots"}
        output = run(
            driver,
            "shaders,shaderdb" if has_loop else "shaderdb",
            OUT / "compile",
            OUT / "program.cl",
        )
        if "== built" not in output or (part != "v3d" and not any(shaders(output))):
            is_whole = False
            print(f"| {name} | failed: {output.strip().splitlines()[-1]} |", flush=True)
        elif part == "v3d":
            print(f"| {name} | compiles |", flush=True)
        else:
            for statistics, code in shaders(output):
                print(row(name, statistics, code if has_loop else []), flush=True)
    return is_whole and bool(seen)


def compile_acl() -> bool:
    for layer in ("pointwise", "conv", "depthwise"):
        for dtype in ("f32", "f16", "i8"):
            output = run("panfrost", "shaders,shaderdb", OUT / "acl", layer, dtype)
            assert output.endswith("== ended"), output[-500:]
            made = list(shaders(output))
            statistics, code = max(made, key=lambda shader: units(main_loop(shader[1]))["fma"])
            print(row(f"ACL {layer} {dtype}", statistics, code), flush=True)
    return True


print("| Kernel | Registers | Spills | Multiply-adds in its arithmetic | With loads |")
parts = sys.argv[3:] or ["products", "others", "acl", "v3d"]
results = [compile_acl() if part == "acl" else compile_ours(part) for part in parts]
sys.exit(not all(results))
