"""What a call costs a program that uses the daemon as it comes, by each way in."""

import importlib
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import peers
from harness import Bench, main, medians, model_file, report, table
from peers import Work
from published import files, ocr, runtime, tensord, voice
from vision import CORES, NO_GPU, megabytes
from workloads import WORKLOADS

from kernels import load, timer

onnx = importlib.import_module("onnx")


def workloads(b: Bench) -> None:
    """With all cores and nothing pinned. ONNX Runtime has the better of one thread and all."""
    rows: list[list[Any]] = []
    with b.daemon(NO_GPU):
        for case in WORKLOADS:
            with load(b, case) as c:
                others = [peers.with_numpy(case, c.x, c.result)]
                others += filter(
                    None, (peers.with_onnx_runtime(case, c.x, c.result, n) for n in {1, CORES})
                )
                own, *theirs = medians(c.timer("daemon"), *map(timer, others), rounds=7)
            rows.append([case.name, own, min(theirs), min(theirs) / own])
    table(["Case", "tensord", "Best peer", "Lead"], [[*row[:3], f"{row[3]:.2f}"] for row in rows])
    mean, least = geometric_mean(row[3] for row in rows), min(row[3] for row in rows)
    report("lead, geometric mean", f"{mean:.2f}", "3.5", mean >= 3.5)
    report("least lead", f"{least:.2f}", "0.9", least >= 0.9)


def perceptron(width: int) -> tuple[bytes, dict[str, Any]]:
    layers = " ".join(f"m{i} = MatMul(x{i}, w{i}) x{i + 1} = Tanh(m{i})" for i in range(6))
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": 17]>
        g (float[16,{width}] x0) => (float[16,{width}] x6) {{ {layers} }}"""
    )
    weights = np.random.default_rng(0).standard_normal((6, width, width), np.float32) / width**0.5
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(w, f"w{i}") for i, w in enumerate(weights)
    )
    return model.SerializeToString(), {"x0": np.ones((16, width), "f4")}


def once(work: Work, pause: float = 0) -> Callable[[], float]:
    def measure() -> float:
        time.sleep(pause)
        start = time.perf_counter()
        work()
        return (time.perf_counter() - start) * 1e6

    return measure


def periodic(b: Bench) -> None:
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    with b.daemon(NO_GPU):
        for width in (32, 160, 300):
            model, feed = perceptron(width)
            ours = partial(tensord.InferenceSession(model, target=b.target).run, None, feed)
            theirs = partial(runtime.InferenceSession(model, options).run, None, feed)
            np.testing.assert_allclose(ours(), theirs(), atol=1e-4)
            own, peer = medians(once(ours, 0.032), once(theirs, 0.032), rounds=150)
            what = f"a network of {timer(theirs)():.0f} us, called every 32 ms"
            figure = f"{own:.0f} us against {peer:.0f}: {own / peer:.2f}"
            report(what, figure, "1.2", own <= 1.2 * peer)


def provider(b: Bench) -> None:
    with b.daemon(NO_GPU):
        for name, path, shape in (
            ("MobileNetV2", model_file("mobilenet_v2"), (1, 3, 224, 224)),
            ("NudeNet", files.packaged("nudenet", "320n.onnx"), (1, 3, 320, 320)),
            ("RapidOCR recogniser", ocr("rec"), (1, 3, 48, 320)),
            ("openWakeWord embedding", voice("embedding"), (1, 76, 32, 1)),
            ("openWakeWord alexa", voice("alexa"), (1, 16, 96)),
        ):
            options = runtime.SessionOptions()
            tensord.add_provider(options, target=b.target)
            native = tensord.InferenceSession(path, target=b.target)
            feed = {native.get_inputs()[0].name: np.random.default_rng(0).random(shape, "f4")}
            sessions = runtime.InferenceSession(path, options), native
            runs = [partial(session.run, None, feed) for session in sessions]
            np.testing.assert_allclose(runs[0]()[0], runs[1]()[0], 1e-3, 1e-3)
            through, direct = medians(*map(timer, runs), rounds=41)
            figure = f"{through:.0f} us against {direct:.0f}: {through / direct:.2f}"
            report(f"{name}, through the plug-in", figure, "1.05", through <= 1.05 * direct)


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


def by_kserve(protocol: str, address: str, x: Any) -> Work:
    triton = importlib.import_module(f"tritonclient.{protocol}")
    client, tensor = (
        triton.InferenceServerClient(address),
        triton.InferInput("images", x.shape, "FP32"),
    )
    tensor.set_data_from_numpy(x)
    return lambda: client.infer("detector", [tensor])


def by_frigate(endpoint: str, path: Path, x: Any) -> Work:
    zmq = importlib.import_module("zmq")
    camera = zmq.Context.instance().socket(zmq.REQ)
    camera.connect(endpoint)

    def ask(header: dict[str, object], content: bytes) -> Any:
        camera.send_multipart([json.dumps(header).encode(), content])
        return camera.recv()

    ask({"model_data": True, "model_name": path.name}, path.read_bytes())
    header = {"shape": x.shape, "dtype": "float32", "model_type": "yologeneric"}
    return partial(ask, header, x.tobytes())


def doors(b: Bench) -> None:
    path, x = files.packaged("nudenet", "320n.onnx"), np.ones((1, 3, 320, 320), "f4")
    grpc, http, endpoint = free_address(), free_address(), f"ipc://{b.folder}/frigate"
    with b.daemon(NO_GPU, f"--listen={grpc}", f"--listen-http={http}"), ExitStack() as stack:
        command = [f"{b.build}/bin/tensord-frigate", "--target", b.target, "--endpoint", endpoint]
        stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)
        tensord.connect(b.target).load(path).publish("detector")
        session = tensord.InferenceSession("model:detector", target=b.target)
        for name, work in (
            ("a Frigate frame", by_frigate(endpoint, path, x)),
            ("a KServe request by gRPC", by_kserve("grpc", grpc, x)),
            ("a KServe request by HTTP", by_kserve("http", http, x)),
        ):
            door, native = once(work), once(partial(session.run, None, {"images": x}))
            more = median(door() - native() for _ in range(300)) / 1000
            report(f"{name}, 320 x 320 in f32", f"{more:.2f} ms more", "1 ms", more <= 1)


def mixed(b: Bench) -> None:
    """Four cameras, a wake word and OCR, with ONNX Runtime's defaults or under the launcher."""
    camera = ("realtime" if os.geteuid() == 0 else "normal", model_file("mobilenet_v2"), 0.1)
    programs: list[tuple[Any, ...]] = [(*camera, 1, 3, 224, 224)] * 4
    programs += [("normal", voice("embedding"), 0.08, 1, 76, 32, 1)]
    programs += [("background", ocr("det"), 0, 1, 3, 480, 640)]
    script, figures = Path(__file__).with_name("onnx_program.py"), []
    for is_launched in (True, False):
        with ExitStack() as stack:
            daemon = [stack.enter_context(b.daemon(NO_GPU))] if is_launched else []
            processes = []
            for priority, *arguments in programs:
                launcher = ["-m", "tensord.launch", "--target", b.target, "--priority", priority]
                command = [sys.executable, "-B", *launcher * is_launched, script, 15, *arguments]
                pipe = subprocess.PIPE
                process = subprocess.Popen(
                    list(map(str, command)), stdin=pipe, stdout=pipe, text=True
                )
                processes.append(stack.enter_context(process))
            if any(p.stdout and p.stdout.readline() != "ready\n" for p in processes):
                raise RuntimeError("a program did not start")
            for process in processes:
                print(file=process.stdin, flush=True)
            times = [json.loads(p.stdout.readline()) for p in processes if p.stdout]
            memory = sum(map(megabytes, daemon + [p.pid for p in processes]))
        p99 = 1e3 * float(np.percentile(np.concatenate(times[:4]), 99))
        figures.append((p99, memory, len(times[-1])))
    (p99, memory, pages), (peer_p99, peer_memory, peer_pages) = figures
    figure = f"{p99:.1f} ms against {peer_p99:.1f}: {p99 / peer_p99:.2f}"
    report(f"the cameras' p99, on {CORES} cores", figure, "half", p99 <= peer_p99 / 2)
    figure = f"{memory:.0f} MB against {peer_memory:.0f}: {memory / peer_memory:.2f}"
    report("PSS in all", figure, "half", memory <= peer_memory / 2)
    print(f"OCR did {pages} pages, against {peer_pages}.")


if __name__ == "__main__":
    np.seterr(all="ignore")
    main(__doc__, [workloads, periodic, provider, doors, mixed])
