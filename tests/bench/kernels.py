"""Times the operators against NumPy, ONNX Runtime, PyTorch and a plain pass over the same bytes.

Every result is checked first. The contenders then take turns, and each figure is a median.
"""

import importlib
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import geometric_mean

import numpy as np
import peers
from harness import Bench, main, medians, report, table
from workloads import WORKLOADS, Array, Case, sweep

BURST = 0.02  # Seconds.
SWEEP_CASES = 120


@dataclass
class Loaded:
    """A case that a kernel_bench process holds."""

    x: Array
    result: Array
    kernel: str
    ask: Callable[[str], str]

    def timer(self, contender: str) -> Callable[[], float]:
        return lambda: float(self.ask(contender))


@contextmanager
def load(b: Bench, case: Case, device: str = "cpu") -> Iterator[Loaded]:
    memory = case.memory()
    np.save(b.folder / "x.npy", memory)
    command = [f"{b.build}/tests/kernel_bench", "--target", b.target, "bench", case.op]
    command += [f"{b.folder}/x.npy", *case.flags(), f"--device={device}", f"--seconds={BURST}"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:

        def ask(line: str) -> str:
            print(line, file=process.stdin, flush=True)
            return process.stdout.readline().strip() if process.stdout else ""

        ask("crop " + " ".join(map(str, case.shape)))
        kernel = ask(f"save {b.folder}/y.npy")
        loaded = Loaded(memory[..., : case.shape[-1]], np.load(b.folder / "y.npy"), kernel, ask)
        peers.check(case, loaded.x, loaded.result)
        yield loaded


def timer(work: peers.Work | None) -> Callable[[], float]:
    def burst() -> float:
        if work is None:
            return float("inf")
        work()
        times: list[float] = []
        while sum(times) < BURST:
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
        return float(np.median(times)) * 1e6

    return burst


@dataclass
class Row:
    case: Case
    kernel: str
    daemon: float
    alone: float
    plain: float
    numpy: float
    runtime: float

    @property
    def peer(self) -> float:
        return min(self.numpy, self.runtime)

    @property
    def lead(self) -> float:
        return self.peer / self.daemon

    @property
    def passes(self) -> float:
        return self.alone / self.plain


def measure(b: Bench, cases: list[Case], rounds: int) -> list[Row]:
    rows = []
    with b.daemon("--threads=1", "--opencl-device=none"):
        for case in cases:
            with load(b, case) as c:
                own = [c.timer(name) for name in ("daemon", "kernel", "pass1")]
                others = [
                    peers.with_numpy(case, c.x, c.result),
                    peers.with_onnx_runtime(case, c.x, c.result),
                ]
                rows.append(Row(case, c.kernel, *medians(*own, *map(timer, others), rounds=rounds)))
    return rows


def print_rows(rows: list[Row]) -> None:
    table(
        [
            "Case",
            "Work",
            "Through the daemon",
            "NumPy",
            "ONNX Runtime",
            "Lead",
            "Kernel alone",
            "Plain pass",
            "Passes",
        ],
        [
            [
                r.case.name,
                r.case,
                r.daemon,
                r.numpy,
                r.runtime,
                f"{r.lead:.1f}",
                r.alone,
                r.plain,
                f"{r.passes:.2f}",
            ]
            for r in rows
        ],
    )


def judge(what: str, rows: list[Row]) -> None:
    lead = geometric_mean(row.lead for row in rows)
    report(f"{what}: lead over the faster peer, geometric mean", f"{lead:.1f}", "3.5", lead >= 3.5)
    worst = min((row for row in rows if row.peer > 100), key=lambda row: row.lead)
    report(
        f"{what}: least lead where the peer takes over 100 us",
        f"{worst.lead:.2f} ({worst.case})",
        "0.9",
        worst.lead >= 0.9,
    )
    passes = geometric_mean(row.passes for row in rows)
    report(
        f"{what}: kernel alone in plain passes, geometric mean",
        f"{passes:.2f}",
        "1.5",
        passes <= 1.5,
    )
    worst = max(rows, key=lambda row: row.passes)
    over = sum(row.passes > 5 for row in rows)
    report(
        f"{what}: most passes; {over} of {len(rows)} are over 5",
        f"{worst.passes:.1f} ({worst.case})",
        "5",
        over == 0,
    )


def draw(b: Bench, rows: list[Row]) -> None:
    pyplot = importlib.import_module("matplotlib.pyplot")
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tensord"})
    rows = sorted(rows, key=lambda row: row.lead)
    figure, axes = pyplot.subplots(figsize=(7, 4.5), layout="constrained")
    bars = axes.barh([row.case.name for row in rows], [row.lead - 1 for row in rows], left=1)
    axes.bar_label(bars, [f"{row.lead:.1f}" for row in rows], padding=3)
    axes.set(
        xscale="log",
        xlim=(0.7 * min(rows[0].lead, 1), 2 * rows[-1].lead),
        xlabel="times as fast (log scale)",
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_title(
        "Through tensord, against the faster of NumPy and ONNX Runtime\nin process; one thread"
    )
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(b.build / "performance.svg", metadata={"Date": None, "Creator": None})


def workloads(b: Bench) -> None:
    rows = measure(b, WORKLOADS, rounds=7)
    print_rows(rows)
    judge("Workloads", rows)
    draw(b, rows)


def shapes(b: Bench) -> None:
    rows = measure(b, sweep(b.seed, SWEEP_CASES), rounds=3)
    print_rows(
        sorted(rows, key=lambda row: -row.passes)[:12] + sorted(rows, key=lambda row: row.lead)[:4]
    )
    judge("Sweep", rows)


def threads(b: Bench) -> None:
    large = [
        case.grown(128 << 20)
        for case in WORKLOADS
        if case.name in ("segment-chw", "row-sum", "column-sum", "floor")
    ]
    large.append(Case("one long row", "argmax", "f32", (32 << 20,)))
    small = [Case("small", "sum", "f32", (rows, 256), 1) for rows in (1, 64, 512, 2048)]
    for count in (n for n in (2, 8) if n <= len(os.sched_getaffinity(0))):
        many = Bench(b.build, b.folder / "many", b.seconds, b.seed)
        with (
            b.daemon("--threads=1", "--opencl-device=none"),
            many.daemon(f"--threads={count}", "--opencl-device=none"),
        ):
            for case in large + small:
                with load(b, case) as one, load(many, case) as all_:
                    contenders = [
                        one.timer("daemon"),
                        all_.timer("daemon"),
                        one.timer("pass1"),
                        all_.timer(f"pass{count}"),
                    ]
                    own_one, own_all, plain_one, plain_all = medians(*contenders, rounds=7)
                gain, plain = own_one / own_all, plain_one / plain_all
                if case in small:
                    report(
                        f"{count} threads: {case}",
                        f"{own_all:.1f} us against {own_one:.1f} on one",
                        "no slower",
                        gain >= 0.95,
                    )
                else:
                    report(
                        f"{count} threads: {case}",
                        f"{gain:.2f} times; a plain pass {plain:.2f}",
                        "85%",
                        gain >= 0.85 * plain,
                    )


def gpu(b: Bench) -> None:
    rows: list[list[object]] = []
    copies, leads, uploads = [], [], []
    with b.daemon():
        if not b.has_gpu():
            print("skipped: there is no OpenCL device")
            return
        for case in (case.grown(256 << 20) for case in WORKLOADS):
            with load(b, case, "gpu") as c:
                own, copy, torch = medians(
                    c.timer("resident"),
                    c.timer("device_copy"),
                    timer(peers.with_pytorch(case, c.x)),
                )
                copies.append(own / copy)
                leads.append(torch / own)
                rows.append(
                    [
                        case.name,
                        c.kernel,
                        own,
                        copy,
                        f"{own / copy:.2f}",
                        torch,
                        f"{torch / own:.2f}",
                    ]
                )
                if case.name in ("token", "row-sum"):
                    whole, *writes = medians(*map(c.timer, ("daemon", "write", "pinned_write")))
                    uploads.append((case.name, whole, min(writes)))
    table(["Case", "Kernel", "Resident", "Device copy", "Copies", "PyTorch", "Lead"], rows)
    report("GPU: most device copies' time", f"{max(copies):.2f}", "2", max(copies) <= 2)
    if all(np.isfinite(leads)):
        lead = geometric_mean(leads)
        report("GPU: lead over PyTorch, geometric mean", f"{lead:.2f}", "1.3", lead >= 1.3)
    for name, whole, write in uploads:
        figure = (
            f"{whole / 1000:.1f} ms against {write / 1000:.1f} to upload: {whole / write:.2f} times"
        )
        report(f"GPU: {name} from client memory", figure, "1.3 times", whole <= 1.3 * write)


def restart(b: Bench) -> None:
    drivers = str(b.folder / "drivers")  # Their own caches.
    os.environ.update(
        CUDA_CACHE_PATH=drivers, POCL_CACHE_DIR=drivers, MESA_SHADER_CACHE_DIR=drivers
    )
    arguments = [
        "run",
        "argmax",
        str(b.ones(100, 1000)),
        "--axis=1",
        "--device=gpu",
        f"--output={b.folder}/y.npy",
    ]

    def first_result(*emptied: str) -> float:
        for name in emptied:
            shutil.rmtree(b.folder / name, ignore_errors=True)
        with b.daemon():
            if not b.has_gpu():
                return float("nan")
            return float(b.ctl(*arguments)["round_trip_us"]) / 1000

    cold, warm, ours = medians(
        lambda: first_result("drivers", "cache"), first_result, lambda: first_result("drivers")
    )
    figure = f"{warm:.1f} ms against {cold:.0f} cold: {cold / warm:.0f} times sooner"
    figure += f"; {ours:.1f} ms without the driver's own cache"
    report("First GPU result after a restart", figure, "10 times", cold >= 10 * warm)


if __name__ == "__main__":
    np.seterr(all="ignore")
    main(__doc__, [workloads, shapes, threads, gpu, restart])
