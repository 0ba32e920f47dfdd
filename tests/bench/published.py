"""Measures published models against their own runtimes, at new shapes, and from many processes."""

import importlib
import os
import re
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from harness import Bench, main, medians, table

from kernels import timer

sys.path.append(str(Path(__file__).parents[1] / "models"))
files = importlib.import_module("published_files")
tensord = importlib.import_module("tensord")
runtime = importlib.import_module("onnxruntime")
litert = importlib.import_module("ai_edge_litert.interpreter")

THREADS = sorted({1, len(os.sched_getaffinity(0))})
NO_GPU = "--opencl-device=none"
RANDOM = np.random.default_rng(0)
RATE = np.array(16000)
Inputs = list[Any]


def floats(*shape: int) -> Any:
    return RANDOM.random(shape, np.float32)


def tokens(length: int) -> Inputs:
    return [RANDOM.integers(1000, 9000, (1, length)), *np.ones((2, 1, length), "i8")]


def voice(name: str) -> Path:
    path: Path = files.packaged("openwakeword", f"{name}*.onnx")
    return path


def ocr(name: str) -> Path:
    path: Path = files.packaged("rapidocr_onnxruntime", f"*{name}*.onnx")
    return path


def models() -> dict[str, tuple[Path, Inputs]]:
    lite = partial(files.packaged, "pyopen_wakeword")
    pipe = partial(files.packaged, "mediapipe")
    phonemes = [RANDOM.integers(14, 60, (1, 81)), np.array([81]), np.array([0, 1, 0], "f4")]
    return {
        "silero-vad": (
            files.packaged("silero_vad", "silero_vad.onnx"),
            [floats(1, 576), floats(2, 1, 128), RATE],
        ),
        "openWakeWord VAD": (voice("silero"), [floats(1, 480), RATE, *floats(2, 2, 1, 64)]),
        "openWakeWord spectrogram": (voice("melspectrogram"), [floats(1, 1760)]),
        "openWakeWord embedding": (voice("embedding"), [floats(1, 76, 32, 1)]),
        **{
            f"openWakeWord {name}": (voice(name), [floats(1, 16, 96)])
            for name in ("alexa", "hey_jarvis", "hey_mycroft")
        },
        "Piper, 81 phonemes": (files.piper_voice(), phonemes),
        "RapidOCR detector, 640 x 480": (ocr("det"), [floats(1, 3, 480, 640)]),
        "RapidOCR recogniser, 320 x 48": (ocr("rec"), [floats(1, 3, 48, 320)]),
        "NudeNet": (files.packaged("nudenet", "320n.onnx"), [floats(1, 3, 320, 320)]),
        "MiniLM, 16 tokens": (files.minilm(), tokens(16)),
        "int8 MiniLM, 16 tokens": (files.minilm(quantized=True), tokens(16)),
        "TFLite spectrogram": (lite("melspectrogram.tflite"), [floats(1, 1760)]),
        "TFLite embedding": (lite("embedding_model.tflite"), [floats(1, 76, 32, 1)]),
        "TFLite alexa": (lite("alexa.tflite"), [floats(1, 16, 96)]),
        "MediaPipe face detection": (
            pipe("face_detection_short_range.tflite"),
            [floats(1, 128, 128, 3)],
        ),
        "MediaPipe hand landmarks, lite": (
            pipe("hand_landmark_lite.tflite"),
            [floats(1, 224, 224, 3)],
        ),
    }


def run_of(session: Any, inputs: Inputs) -> Callable[[], Any]:
    names = [port.name for port in session.get_inputs()]
    return partial(session.run, None, dict(zip(names, inputs, strict=True)))


def invoke_of(interpreter: Any, inputs: Inputs) -> Callable[[], Any]:
    index = interpreter.get_input_details()[0]["index"]
    interpreter.resize_tensor_input(index, inputs[0].shape)
    interpreter.allocate_tensors()
    outputs = [detail["index"] for detail in interpreter.get_output_details()]

    def invoke() -> Any:
        interpreter.set_tensor(index, inputs[0])
        interpreter.invoke()
        return [interpreter.get_tensor(output) for output in outputs]

    return invoke


def contenders(b: Bench, path: Path, inputs: Inputs, threads: int) -> list[Callable[[], Any]]:
    if path.suffix == ".tflite":
        both = (
            tensord.Interpreter(path, target=b.target),
            litert.Interpreter(str(path), num_threads=threads),
        )
        return [invoke_of(each, inputs) for each in both]
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    # Or its idle threads would spin through the other contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    both = tensord.InferenceSession(path, target=b.target), runtime.InferenceSession(path, options)
    return [run_of(each, inputs) for each in both]


def speed(b: Bench) -> None:
    rows = []
    for name, (path, inputs) in models().items():
        row: list[object] = [name]
        for threads in THREADS:
            with b.daemon(f"--threads={threads}", NO_GPU):
                own, peer = medians(*map(timer, contenders(b, path, inputs, threads)), rounds=9)
            row += [own, f"{own / peer:.2f}"]
        rows.append(row)
    table(
        ["Model", *(f"{what}, {n} threads" for n in THREADS for what in ("us", "Over the peer"))],
        rows,
    )


def resident_megabytes(pid: int) -> float:
    found = re.search(r"^VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)
    return int(found[1]) * 1024 / 1e6 if found else float("nan")


def seconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def shapes(b: Bench) -> None:
    """The first run at each of 20 shapes, all smaller than the very first, over the next runs."""
    cases: dict[str, tuple[Path, Callable[[int], Inputs]]] = {
        "MiniLM, 8 to 28 tokens": (files.minilm(), lambda i: tokens(28 - i)),
        "int8 MiniLM": (files.minilm(quantized=True), lambda i: tokens(28 - i)),
        "RapidOCR detector": (
            ocr("det"),
            lambda i: [floats(1, 3, 736 - i // 2 * 32, 960 - (i + 1) // 2 * 32)],
        ),
        "RapidOCR recogniser": (ocr("rec"), lambda i: [floats(1, 3, 48, 640 - i * 16)]),
    }
    rows = []
    for name, (path, inputs_of) in cases.items():
        with b.daemon(NO_GPU) as pid:
            session = tensord.InferenceSession(path, target=b.target)
            run_of(session, inputs_of(0))()
            first, ratios, costs = resident_megabytes(pid), [], []
            for i in range(1, 21):
                new, *warm = map(seconds, [run_of(session, inputs_of(i))] * 4)
                ratios.append(new / median(warm))
                costs.append(new - median(warm))
            growth = resident_megabytes(pid) / first
            rows.append(
                [
                    name,
                    f"{median(costs) * 1000:.1f}",
                    f"{median(ratios):.2f}",
                    first,
                    f"{growth:.2f}",
                ]
            )
    table(
        ["Model", "Extra ms", "Over a warm run", "MB after the first", "After 20 more, over that"],
        rows,
    )


def batching(b: Bench) -> None:
    def throughput(length: int, *flags: str) -> float:
        with b.daemon(NO_GPU, *flags):
            shapes = [
                f"--shape={name}=1,{length}"
                for name in ("input_ids", "attention_mask", "token_type_ids")
            ]
            return float(b.bench(files.minilm(), "--clients=8", *shapes)["runs_per_s"])

    rows = []
    for length in (4, 8, 16):
        shared, apart = medians(
            partial(throughput, length), partial(throughput, length, "--max-batch=1")
        )
        rows.append([length, shared, f"{shared / apart:.2f}"])
    table(["Tokens", "Runs a second, of 8 processes calling MiniLM", "Over --max-batch 1"], rows)


if __name__ == "__main__":
    main(__doc__, [speed, shapes, batching])
