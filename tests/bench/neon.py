"""Modelled cycles of the NEON kernels against Arm Compute Library, on shapes small enough to trace.

Bytes are quantized, with scale 0.5 and zero point 0. Both libraries' results are checked.
"""

import os
import subprocess
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import peers
from cycle_model import CORES, model
from harness import Bench, main, report, table
from workloads import WORKLOADS, Case

SMALLER = {
    "segment-chw": ((21, 33, 129), 0),
    "segment-hwc": ((33, 129, 21), 2),
    "segment-u8": ((21, 33, 129), 0),
    "segment-u8-hwc": ((33, 129, 21), 2),
    "token": ((1, 151936), 1),
    "row-sum": ((64, 2048), 1),
    "column-sum": ((64, 2048), 0),
    "class-max": ((80, 2100), 0),
    "channel-mean": ((20736, 3), 0),
    "pool-i8": ((49, 1280), 0),
    "norm": ((128, 384), 1),
    "floor": ((36, 1920), 0),
    "focus": ((1, 3, 64, 160), 1),
    "passthrough": ((1, 26, 26, 64), 3),
}
CASES = [
    replace(c, shape=SMALLER[c.name][0], axis=SMALLER[c.name][1])
    for c in WORKLOADS
    if c.name in SMALLER
]
CACHE = Path.home() / ".cache/tensord"
SYSROOT = Path(os.environ.get("TENSORD_SYSROOT", CACHE / "sysroot-arm64"))
ACL = CACHE / "sysroot-acl/usr"


def build_acl_bench(program: Path) -> None:
    command = ["aarch64-linux-gnu-g++", "-O2", "-std=c++17", "-o", str(program)]
    command += [
        str(Path(__file__).with_name("acl_bench.cc")),
        f"{ACL}/lib/aarch64-linux-gnu/libarm_compute.so",
    ]
    command += ["-idirafter", f"{ACL}/include/aarch64-linux-gnu", "-idirafter", f"{ACL}/include"]
    subprocess.run([*command, "-Wl,--allow-shlib-undefined"], check=True)


def measure(program: Path, sysroot: Path, case: Case, folder: Path) -> list[float]:
    x, stem = case.memory(), folder / f"{program.name}-{case.name}"
    x.tofile(f"{stem}.x")
    words = [program, case.op, case.dtype, case.axis, f"{stem}.x", f"{stem}.y", *case.shape]
    cycles = model(list(map(str, words)), sysroot, Path(f"{stem}.log"))
    got = np.fromfile(f"{stem}.y", "i4" if case.op == "argmax" else x.dtype)
    if case.op == "mean" and x.itemsize == 1:
        np.testing.assert_allclose(got, x.mean(case.axis), atol=1)
    elif case.op in ("floor", "reorg"):
        peers.check(case, x, got.reshape(x.shape))
    else:
        peers.check(case, x, got.reshape(np.delete(x.shape, case.axis)))
    return cycles


def neon(b: Bench) -> None:
    build_acl_bench(b.folder / "acl_bench")
    programs = [(b.build / "arm64/tests/neon_bench", SYSROOT), (b.folder / "acl_bench", ACL)]
    with ProcessPoolExecutor() as pool:
        jobs = [[pool.submit(measure, *p, case, b.folder) for p in programs] for case in CASES]
        results = [(own.result(), peer.result()) for own, peer in jobs]
    rows = [
        [
            case.name,
            case,
            *(
                cell
                for own, peer in zip(*result, strict=True)
                for cell in (own, peer, f"{peer / own:.1f}")
            ),
        ]
        for case, result in zip(CASES, results, strict=True)
    ]
    table(["Case", "Work", *(title for core in CORES for title in (core, "ACL", "Lead"))], rows)
    for index, core in enumerate(CORES):
        leads = {
            case: peer[index] / own[index] for case, (own, peer) in zip(CASES, results, strict=True)
        }
        worst = min(leads, key=lambda case: leads[case])
        report(
            f"{core}: least lead", f"{leads[worst]:.2f} ({worst.name})", "1.5", leads[worst] >= 1.5
        )
        mean = geometric_mean(lead for case, lead in leads.items() if case.op != "reorg")
        report(f"{core}: geometric mean without reorg", f"{mean:.2f}", "4", mean >= 4)
        reorg = min(lead for case, lead in leads.items() if case.op == "reorg")
        report(f"{core}: least lead for reorg", f"{reorg:.0f}", "20", reorg >= 20)


if __name__ == "__main__":
    main(__doc__, [neon])
