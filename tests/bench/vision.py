"""Measures preprocessing and whole networks against OpenCV and ONNX Runtime."""

import importlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import frames
import numpy as np
from harness import Bench, main, medians, model_file, report, table
from peers import Work

from kernels import timer

tensord = importlib.import_module("tensord")
CORES = len(os.sched_getaffinity(0))
THREADS = sorted({1, CORES})
NO_GPU = "--opencl-device=none"


def megabytes(pid: int) -> float:
    """The proportional set size, which divides shared pages among their users."""
    found = re.search(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)
    return int(found[1]) * 1024 / 1e6 if found else float("nan")


def fastest(ways: dict[str, Work]) -> str:
    times = medians(*map(timer, ways.values()))
    return list(ways)[times.index(min(times))]


def preprocess(b: Bench) -> None:
    frame = frames.nv12_frame()
    for threads in THREADS:
        importlib.import_module("cv2").setNumThreads(threads)
        with b.daemon(f"--threads={threads}", NO_GPU), tensord.connect(b.target) as td:
            for fit in ("stretch", "letterbox"):
                program = td.preprocess.prepare(**frames.preprocess_attributes(640, fit))
                call = partial(program, td.array(frame))
                ways, result = frames.opencv_ways(frame, 640, fit), call()
                for way in ways.values():
                    np.testing.assert_allclose(way(), result, atol=6 / 255 / min(frames.DEVIATION))
                best = fastest(dict(ways))
                own, peer = medians(timer(partial(call, out=result)), timer(ways[best]), rounds=15)
                figure = f"{own:.0f} us; OpenCV ({best}) {peer:.0f}: {peer / own:.2f} times"
                what = f"1080p NV12 to 640x640 f32, {fit}, {threads} threads"
                report(what, figure, "2 times", peer >= 2 * own)


def networks(b: Bench) -> None:
    runtime = importlib.import_module("onnxruntime")
    rows = []
    names = ("resnet18", "mobilenet_v2", "detector", "segmenter", "transformer")
    for name, is_int8 in product(names, (False, True)):
        flags = ["--size=128"] * (name == "transformer")
        flags += ["--int8=dynamic" if flags else "--int8=qoperator"] * is_int8
        path = model_file(name, *flags)
        for threads in THREADS:
            options = runtime.SessionOptions()
            options.intra_op_num_threads = threads
            # Or its idle threads would spin through the other contender's turn.
            options.add_session_config_entry("session.force_spinning_stop", "1")
            session = runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
            random = np.random.default_rng(b.seed)
            feed = {
                port.name: random.random(port.shape, "f4")
                if "float" in port.type
                else np.ones(port.shape, "i8")
                for port in session.get_inputs()
            }
            with b.daemon(f"--threads={threads}", NO_GPU), tensord.connect(b.target) as td:
                call = partial(td.load(path), *map(td.array, feed.values()))
                got, wanted = call(), session.run(None, feed)[0]
                got = got[0] if isinstance(got, tuple) else got
                np.testing.assert_allclose(
                    got, wanted, atol=(0.1 if is_int8 else 1e-3) * abs(wanted).max()
                )
                own, peer = medians(timer(call), timer(partial(session.run, None, feed)), rounds=21)
            rows.append(
                [name, "int8" if is_int8 else "f32", threads, own, peer, f"{own / peer:.2f}"]
            )
    table(["Network", "Type", "Threads", "tensord", "ONNX Runtime", "Ratio (target 0.9)"], rows)


@dataclass
class Cameras:
    processes: list["subprocess.Popen[str]"]
    answers: set[str]

    def run(self) -> tuple[float, float]:
        """Frames a second in all, and the 99th percentile of a frame's milliseconds."""
        for process in self.processes:
            print(file=process.stdin, flush=True)
        times = [json.loads(p.stdout.readline()) for p in self.processes if p.stdout]
        rate = sum(len(each) / sum(each) for each in times)
        return rate, 1e3 * float(np.percentile(np.concatenate(times), 99))

    def megabytes(self) -> float:
        return sum(megabytes(process.pid) for process in self.processes)


@contextmanager
def four_cameras(*arguments: object) -> Iterator[Cameras]:
    command = [sys.executable, "-B", Path(__file__).with_name("camera.py"), 4, *arguments]
    pipe = subprocess.PIPE
    with ExitStack() as stack:
        start = partial(
            subprocess.Popen, list(map(str, command)), stdin=pipe, stdout=pipe, text=True
        )
        processes = [stack.enter_context(start()) for _ in range(4)]
        yield Cameras(processes, {p.stdout.readline() for p in processes if p.stdout})


def cameras(b: Bench) -> None:
    importlib.import_module("cv2").setNumThreads(1)
    way = fastest(dict(frames.opencv_ways(frames.nv12_frame(), 224)))
    for name in ("resnet18", "mobilenet_v2"):
        path = model_file(name)
        with b.daemon(NO_GPU) as pid, ExitStack() as stack:
            with tensord.connect(b.target) as td:
                td.load(path).publish(name)
            # The peers share the cores out, or, as they do by default, each take all.
            groups: list[Cameras] = []
            memory: list[float] = []
            for arguments in (
                ("tensord", b.target, name),
                ("peers", max(CORES // 4, 1), path, way),
                ("peers", CORES, path, way),
            ):
                groups.append(stack.enter_context(four_cameras(*arguments)))
                groups[-1].run()
                memory.append(groups[-1].megabytes() + (megabytes(pid) if not memory else 0))
            if len(set.union(*(group.answers for group in groups))) != 1:
                raise RuntimeError("the contenders found different classes")
            rounds = [[group.run() for group in groups] for _ in range(5)]
        (rate, p99), *peers = (
            [median(figure) for figure in zip(*runs, strict=True)]
            for runs in zip(*rounds, strict=True)
        )
        peer_rate, peer_p99 = max(peer[0] for peer in peers), min(peer[1] for peer in peers)
        figure = (
            f"{rate:.1f} against {peers[0][0]:.1f} and {peers[1][0]:.1f}: {rate / peer_rate:.2f}"
        )
        report(
            f"{name}, 4 processes: frames a second", figure, "1.2 times", rate >= 1.2 * peer_rate
        )
        figure = f"{p99:.0f} ms against {peers[0][1]:.0f} and {peers[1][1]:.0f}"
        report("p99", figure, "lower", p99 < peer_p99)
        figure = f"{memory[0]:.0f} MB against {memory[1]:.0f}: {memory[0] / memory[1]:.2f}"
        report("PSS in all", figure, "half", memory[0] <= memory[1] / 2)


def second_client(b: Bench) -> None:
    for name in ("resnet18", "mobilenet_v2"):
        path, x = model_file(name), np.ones((1, 3, 224, 224), "f4")
        with b.daemon(NO_GPU) as pid, tensord.connect(b.target) as first:
            first.load(path)(x)
            before = megabytes(pid)
            with tensord.connect(b.target) as second:
                second.load(path)
                share = (megabytes(pid) - before) * 1e6 / path.stat().st_size
        report(f"new daemon memory for a second {name}", f"{share:.1%}", "5%", share < 0.05)


def weights(b: Bench) -> None:
    """What a model adds to the daemon and the client. A small image keeps activations out of it."""
    x = np.ones((1, 3, 32, 32), "f4")
    for name, flags in product(("resnet18", "mobilenet_v2"), ([], ["--int8=qdq"])):
        path = model_file(name, "--size=32", *flags)
        with b.daemon(NO_GPU) as pid, tensord.connect(b.target) as td:
            td.load(model_file("segmenter", "--size=32", *flags))(x)  # Brings the code in.
            before = megabytes(pid) + megabytes(os.getpid())
            model = td.load(path)
            model(x)
            share = (megabytes(pid) + megabytes(os.getpid()) - before) * 1e6 / path.stat().st_size
        what = f"memory for {name} in {'int8' if flags else 'f32'}, over its file's size"
        report(what, f"{share:.2f}", "1.2", share <= 1.2)


def gpu_batches(b: Bench) -> None:
    path, x = model_file("resnet18"), b.ones(1, 3, 224, 224)

    def rate(*flags: str) -> float:
        with b.daemon(*flags):
            if b.ctl("info")["opencl"].get("type") != "gpu":
                return float("nan")
            figures = b.ctl("bench", path, x, "--device=gpu", "--clients=16", "--seconds=2")
            return float(figures["runs_per_s"])

    batched, alone = medians(rate, partial(rate, "--max-batch=1"))
    if np.isnan(batched):
        print("skipped: there is no GPU")
        return
    figure = f"{batched:.0f} runs a second against {alone:.0f}: {batched / alone:.2f} times"
    report("ResNet-18 on the GPU, 16 clients", figure, "2 times", batched >= 2 * alone)


if __name__ == "__main__":
    main(__doc__, [preprocess, networks, cameras, second_client, weights, gpu_batches])
