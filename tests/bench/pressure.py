"""Measures a daemon that has the default quotas of a 2 GB board, under more work than fits."""

import importlib
import itertools
import multiprocessing
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing.synchronize import Event
from statistics import median

import numpy as np
import onnx
from harness import Bench, main, medians, model_file, report

tensord = importlib.import_module("tensord")
SMALL_BOARD = [
    "--opencl-device=none",
    "--max-daemon-bytes=512M",
    "--max-daemon-bytes-per-user=409M",
    "--max-weight-bytes=512M",
    "--max-weight-bytes-per-user=409M",
    "--max-grpc-calls=512",
    "--max-grpc-calls-per-user=256",
]
IMAGE = np.ones((1, 3, 224, 224), "f4")
WIDTH = 1024
FRAME_SECONDS = 1 / 30


def dense_layers(megabytes: int, seed: int) -> bytes:
    """An ONNX model of that size, which takes rows of WIDTH."""
    random, helper = np.random.default_rng(seed), onnx.helper
    count = round(megabytes * 1e6 / (4 * WIDTH * WIDTH))
    weights = [
        onnx.numpy_helper.from_array(random.random((WIDTH, WIDTH), "f4") / WIDTH, f"w{i}")
        for i in range(count)
    ]
    nodes = [helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(count)]
    first, last = (
        [helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, ["rows", WIDTH])]
        for i in (0, count)
    )
    graph = helper.make_graph(nodes, "dense", first, last, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    return bytes(model.SerializeToString())


def milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


def waiting(b: Bench) -> None:
    with b.daemon(*SMALL_BOARD), tensord.connect(b.target) as td:
        detector, camera = td.load(model_file("detector")), td.load(model_file("mobilenet_v2"))
        frame, image = td.zeros((1, 3, 640, 640), "f4"), td.array(IMAGE)
        urgent = partial(camera, image, priority="realtime")
        alone = median(milliseconds(urgent) for _ in range(49))
        backlog = [detector.submit(frame, priority="background") for _ in range(64)]
        beside = median(milliseconds(urgent) for _ in range(49))
        failed = sum(run.exception() is not None for run in backlog)
        figure = f"{beside:.1f} ms against {alone:.1f} alone; {failed} of the 64 failed"
        report("a realtime call beside 64 background ones", figure, "all run", failed == 0)

        camera.publish("camera")
        together = threading.Barrier(200)

        def one_call() -> None:
            with tensord.connect(b.target) as own:
                model = own.model("camera")
                together.wait()
                model(IMAGE)

        with ThreadPoolExecutor(200) as pool:
            calls = [pool.submit(one_call) for _ in range(200)]
        answered = sum(call.exception() is None for call in calls)
        report("200 clients with one call each", f"{answered} answers", "200", answered == 200)


def weights(b: Bench) -> None:
    rows = np.ones((4, WIDTH), "f4")
    for count, megabytes in ((5, 50), (2, 152)):
        with b.daemon(*SMALL_BOARD), tensord.connect(b.target) as td:
            calls = [partial(td.load(dense_layers(megabytes, 0)), rows)]
            alone = median(milliseconds(calls[0]) for _ in range(20))
            calls += [partial(td.load(dense_layers(megabytes, i)), rows) for i in range(1, count)]
            times = [milliseconds(call) for call in calls * 20][count:]
            figure = f"{median(times):.1f} ms, at most {max(times):.1f}, against {alone:.1f} alone"
            what = f"{count} models of {megabytes} MB in turn"
            report(what, figure, "they fit", median(times) < 3 * alone)


def load_models(target: str, begun: Event) -> None:
    with tensord.connect(target) as td:
        model = onnx.load(model_file("resnet18"))
        begun.set()
        for step in itertools.count(1):
            for tensor in model.graph.initializer:  # The daemon holds equal weights once.
                if tensor.data_type == onnx.TensorProto.FLOAT:
                    tensor.raw_data = np.float32(step).tobytes() + tensor.raw_data[4:]
            td.load(model.SerializeToString())


def change_shapes(target: str, begun: Event) -> None:
    with tensord.connect(target) as td:
        model = td.load(model_file("transformer", "--batch=0"))
        begun.set()
        for rows, length in itertools.cycle(itertools.product(range(1, 9), range(1, 129))):
            model(*[np.ones((rows, length), "i8")] * len(model.description.inputs))


@contextmanager
def neighbours(work: Callable[[str, Event], None], target: str, count: int) -> Iterator[None]:
    context = multiprocessing.get_context("spawn")
    events = [context.Event() for _ in range(count)]
    processes = [context.Process(target=work, args=(target, event)) for event in events]
    try:
        for process, event in zip(processes, events, strict=True):
            process.start()
            event.wait(120)
        yield
        if not all(process.is_alive() for process in processes):
            raise RuntimeError("a neighbour failed")
    finally:
        for process in processes:
            process.kill()
            process.join()


def realtime(b: Bench) -> None:
    with b.daemon(*SMALL_BOARD), tensord.connect(b.target) as td:
        call = partial(td.load(model_file("mobilenet_v2")), td.array(IMAGE), priority="realtime")
        call()

        def p99(work: Callable[[str, Event], None], count: int) -> float:
            times = []
            with neighbours(work, b.target, count):
                for _ in range(round(20 * b.seconds / FRAME_SECONDS)):
                    times.append(milliseconds(call))
                    time.sleep(max(FRAME_SECONDS - times[-1] / 1e3, 0))
            return float(np.percentile(times, 99))

        alone, *beside = medians(
            partial(p99, load_models, 0),
            partial(p99, load_models, 2),
            partial(p99, change_shapes, 2),
        )
    for what, time_ in zip(("load models", "change shapes"), beside, strict=True):
        figure = f"{time_:.1f} ms against {alone:.1f} alone: {time_ / alone:.2f} times"
        measure = f"p99 of a realtime MobileNetV2 while 2 others {what}"
        report(measure, figure, "1.5 times", time_ <= 1.5 * alone)


def restart(b: Bench) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = ["--opencl-device=none", f"--listen={address}"]
    with b.daemon(*flags):
        td = tensord.connect(address)
    delays = []
    for away in (0, 0.3, 1, 2, 3, 4):
        run = td.max.submit(IMAGE)
        time.sleep(away)
        with b.daemon(*flags):
            delays.append(milliseconds(run.result))
    figure = f"at most {max(delays):.0f} ms"
    report("a remote call after the daemon is back", figure, "1.5 s", max(delays) <= 1500)


if __name__ == "__main__":
    main(__doc__, [waiting, weights, realtime, restart])
