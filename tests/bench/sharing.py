"""Measures the daemon's overhead, batching, placement and sharing against their targets.

Each figure is a ratio of measurements made in the same run, by real client processes.
"""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from harness import Bench, Figures, main, medians, report


@contextmanager
def clients(b: Bench, settings: list[list[object]]) -> Iterator[list["subprocess.Popen[str]"]]:
    """Yields load_client processes that are ready to start."""
    with ExitStack() as stack:
        processes = []
        for words in settings:
            command = [f"{b.build}/tests/load_client", *map(str, words)]
            pipe = subprocess.PIPE
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
            if process.stdout is None or process.stdout.readline() != "ready\n":
                raise RuntimeError("a client did not start")
        yield processes


def together(b: Bench, *settings: list[object]) -> list[Figures]:
    with clients(b, list(settings)) as processes:
        for process in processes:
            print(file=process.stdin, flush=True)
        return [json.loads(process.communicate()[0]) for process in processes]


def headline(b: Bench) -> None:
    x = np.random.default_rng(0).random((21, 513, 513), "f4")
    np.save(b.folder / "x.npy", x)
    out = np.empty((513, 513), np.intp)

    def numpy_us() -> float:
        start = time.perf_counter()
        x.argmax(0, out=out)
        return (time.perf_counter() - start) * 1e6

    with b.daemon("--threads=1", "--opencl-device=none"):
        own, peer = medians(
            lambda: b.bench("argmax", b.folder / "x.npy", "--axis=0")["p50_us"],
            lambda: medians(numpy_us, rounds=15)[0],
        )
    figure = f"{own:.0f} us; NumPy {np.__version__} {peer:.0f} us: {peer / own:.1f} times as fast"
    report("argmax of f32 21x513x513, axis 0, one thread", figure, "8 times", peer / own >= 8)


def overhead(b: Bench) -> None:
    x = b.ones(16)
    with b.daemon():
        ping, ring, grpc = medians(
            lambda: b.ctl("ping")["p50_us"],
            lambda: b.bench("floor", x)["p50_us"],
            lambda: b.bench("floor", x, "--transport=grpc")["p50_us"],
            rounds=7,
        )
    figure = f"{ring:.1f} us: 1/{ping / ring:.0f} of an empty gRPC call ({ping:.0f} us)"
    report("floor of 16 floats, by ring", figure, "1/20", ping / ring >= 20)
    figure = f"{grpc:.0f} us: {grpc / ping:.2f} times"
    report("the same by gRPC", figure, "1.3 times", grpc / ping <= 1.3)


def batching(b: Bench) -> None:
    x = b.ones(256)

    def throughput(*flags: str) -> float:
        with b.daemon(*flags):
            if not b.has_gpu():
                return float("nan")
            return float(b.bench("floor", x, "--device=gpu", "--clients=16")["runs_per_s"])

    batched, single = medians(throughput, lambda: throughput("--max-batch=1"))
    figure = f"{batched:.0f} runs/s against {single:.0f}: {batched / single:.1f} times"
    report("16 clients on the GPU, against --max-batch 1", figure, "3 times", batched >= 3 * single)


def placement(b: Bench) -> None:
    with b.daemon():
        devices = ["auto", "cpu", "gpu"] if b.has_gpu() else ["auto", "cpu"]
        for kilobytes in (1, 16, 256, 4096, 65536, 262144):
            x = b.ones(kilobytes, 256)

            def median_on(device: str, x: Path = x) -> Callable[[], float]:
                return lambda: b.bench("sum", x, "--axis=1", f"--device={device}")["p50_us"]

            auto, *forced = medians(*map(median_on, devices), rounds=5)
            best = min(forced)
            times = ", ".join(f"{d} {t:.1f}" for d, t in zip(devices, [auto, *forced], strict=True))
            met = auto <= max(1.1 * best, best + 2)
            report(f"auto, sum of {kilobytes} KB", f"{times} us", "10% or 2 us", met)


def realtime(b: Bench) -> None:
    def urgent(target: str, rows: int) -> list[object]:
        return [target, rows, 1, 4000, "realtime", 4 * b.seconds, "cpu"]

    def p99(target: str, rows: int, others: int) -> Callable[[], float]:
        background: list[object] = [target, 16384, 2, 0, "background", 4 * b.seconds, "cpu"]
        return lambda: together(b, urgent(target, rows), *[background] * others)[0]["p99_us"]

    with b.daemon("--opencl-device=none"):
        rows = 4096
        for _ in range(2):  # Finds the size that takes 1 ms.
            rows = int(rows * 1000 / together(b, urgent(b.target, rows))[0]["p50_us"])
        alone, beside, own_alone, own_beside = medians(
            *(p99(target, rows, others) for target in (b.target, "own") for others in (0, 4))
        )
    figure = (
        f"{beside:.0f} us against {alone:.0f} alone: {beside / alone:.2f} times; with pools of "
        f"their own, {own_beside:.0f} against {own_alone:.0f}: {own_beside / own_alone:.1f} times"
    )
    report("p99 of a 1 ms realtime job beside 4 others", figure, "2 times", beside <= 2 * alone)


def fairness(b: Bench) -> None:
    def share_on(device: str) -> float:
        rest = [0, "normal", 4 * b.seconds, device]
        flood, modest = together(b, [b.target, 8192, 200, *rest], [b.target, 8192, 8, *rest])
        return float(100 * modest["runs"] / (modest["runs"] + flood["runs"]))

    with b.daemon():
        for device in ["cpu", "gpu"] if b.has_gpu() else ["cpu"]:
            (share,) = medians(partial(share_on, device))
            measure = f"share of a client with 8 runs in flight beside one with 200, {device}"
            report(measure, f"{share:.1f}%", "45 to 55%", 45 <= share <= 55)


def idle(b: Bench) -> None:
    def cpu_seconds(pid: int) -> float:
        tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9

    client: list[object] = [b.target, 1, 1, 0, "normal", 0, "cpu"]
    with b.daemon("--opencl-device=none") as pid, clients(b, [client] * 50):
        time.sleep(11)  # The daemon tidies up after the clients' first runs.
        before = cpu_seconds(pid)
        time.sleep(10)
        percent = (cpu_seconds(pid) - before) * 10
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    megabytes = pages * os.sysconf("SC_PAGESIZE") / 1e6
    figure = f"{percent:.3f}% of a core, {megabytes:.1f} MB resident"
    report("idle, 50 clients connected", figure, "0.1%, 30 MB", percent < 0.1 and megabytes < 30)


def scaling(b: Bench) -> None:
    x = b.ones(16)

    def for_clients(count: int) -> Callable[[], float]:
        return lambda: 1e6 / b.bench("floor", x, f"--clients={count}")["runs_per_s"]

    def for_nodes(count: int) -> Callable[[], float]:
        nodes = [{"op": "floor", "inputs": [f"{i}"], "outputs": [f"{i + 1}"]} for i in range(count)]
        program = b.folder / f"chain{count}.json"
        graph = {"inputs": [{"name": "0"}], "nodes": nodes, "outputs": [f"{count}"]}
        program.write_text(json.dumps(graph))
        return lambda: b.bench(program, x)["p50_us"] / count

    with b.daemon("--opencl-device=none"):
        for what, measure, few in (
            ("clients", for_clients, 1),
            ("clients", for_clients, 10),
            ("nodes", for_nodes, 100),
        ):
            before, after = medians(measure(few), measure(10 * few))
            figure = f"{before:.2f} us, then {after:.2f} us each: {after / before:.2f} times"
            report(f"{few}, then {10 * few} {what}", figure, "1.5 times", after < 1.5 * before)


if __name__ == "__main__":
    main(__doc__, [headline, overhead, batching, placement, realtime, fairness, idle, scaling])
