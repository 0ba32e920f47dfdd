"""Measures our own convolution kernels against XNNPACK's: on this CPU, and in modelled cycles."""

import platform
import subprocess

from cycle_model import CORES, model
from harness import Bench, main, table
from neon import SYSROOT

# Small enough to trace: channels in and out, side, kernel, stride and groups.
LAYERS = {
    "1x1": (96, 96, 14, 1, 1, 1),
    "3x3, stride 2": (32, 64, 16, 3, 2, 1),
    "3x3 (Winograd)": (64, 64, 16, 3, 1, 1),
    "3x3 depthwise": (144, 144, 28, 3, 1, 144),
}


def timed(b: Bench) -> None:
    subprocess.run([b.build / "tests/gemm_bench"], check=True)


def modelled(b: Bench) -> None:
    if platform.machine() == "aarch64":
        print("skipped: this machine is arm64, so the timed measure covers it")
        return
    program, rows = b.build / "arm64/tests/gemm_bench", []
    for name, layer in LAYERS.items():
        own, peer = (
            model([str(program), side, *map(str, layer)], SYSROOT, b.folder / "log")
            for side in ("own", "xnnpack")
        )
        cells = [cell for a, x in zip(own, peer, strict=True) for cell in (a, x, f"{x / a:.2f}")]
        rows.append([name, *cells])
    table(["Layer", *(title for core in CORES for title in (core, "XNNPACK", "Lead"))], rows)


if __name__ == "__main__":
    main(__doc__, [timed, modelled])
