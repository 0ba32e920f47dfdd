"""Listens for speech and a wake word, while a camera uses whatever time is left.

    arecord -q -f S16_LE -r 16000 -t raw | voice.py MODELS --detector yolov8n.onnx
    voice.py MODELS --wav recording.wav --detector yolov8n.onnx

The folder MODELS has silero_vad.onnx from the package silero-vad, and openWakeWord's
melspectrogram, embedding_model and wake word, as .onnx or .tflite. What each network remembers
stays in shared memory: a call reads it and writes it in place.
"""

import argparse
import multiprocessing
import sys
import time
import wave
from collections.abc import Callable, Iterator
from multiprocessing.sharedctypes import Synchronized
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import tensord

Array = npt.NDArray[Any]

RATE = 16000
TICK = 256  # Samples. Voice detection takes 2 ticks at a time, and the wake word 5.
HEARD = 5 * TICK + 480  # The spectrogram's windows reach back past a step.
QUIET_AFTER = 0.3  # Seconds.


def microphone(wav: str | None) -> Iterator[Array]:
    """Ticks of 16-bit samples. Those of a file come as slowly as a microphone's."""
    if wav is None:
        while len(data := sys.stdin.buffer.read(2 * TICK)) == 2 * TICK:
            yield np.frombuffer(data, "<i2")
        return
    with wave.open(wav) as file:
        if (file.getframerate(), file.getsampwidth()) != (RATE, 2):
            sys.exit(f"{wav} must have {RATE} samples a second, of 16 bits")
        start = time.monotonic()
        for tick in range(file.getnframes() // TICK):
            time.sleep(max(start + (tick + 1) * TICK / RATE - time.monotonic(), 0))
            yield np.frombuffer(file.readframes(TICK), "<i2")[:: file.getnchannels()]


def voice_detector(td: tensord.Connection, folder: Path) -> Callable[[Array], float]:
    model, rate = td.load(folder / "silero_vad.onnx"), np.array(RATE)
    chance, state = td.zeros((1, 1), "f4"), td.zeros((2, 1, 128), "f4")

    def detect(audio: Array) -> float:
        model(audio[:, -2 * TICK - 64 :] / 32768, state, rate, out=(chance, state))
        return float(chance.item())

    return detect


def word_detector(td: tensord.Connection, folder: Path, word: str) -> Callable[[Array], float]:
    def load(name: str) -> tensord.Model:
        return td.load(min(folder.glob(f"{name}*")))

    spectrogram, embed, classify = load("melspectrogram"), load("embedding_model"), load(word)

    def step(audio: Any, frames: Any, embeddings: Any) -> Any:
        new = spectrogram(audio).reshape(1, -1, 32, 1) / 10 + 2
        frames = td.concat([frames, new], axis=1)[:, -76:]
        embeddings = td.concat([embeddings[:, 1:], embed(frames).reshape(1, 1, -1)], axis=1)
        return classify(embeddings), frames, embeddings

    program = td.trace(step)  # Three networks, in one call.
    score, *state = (td.zeros(shape, "f4") for shape in [(1, 1), (1, 76, 32, 1), (1, 16, 96)])

    def detect(audio: Array) -> float:
        program(audio, *state, out=(score, *state))
        return float(score.item())

    for _ in range(26):  # Fills its memory with a quiet room.
        detect(np.random.default_rng().normal(0, 20, (1, HEARD)).astype("f4"))
    return detect


def camera(path: str, frames: "Synchronized[int]", stop: Event) -> None:
    """Runs a detector on 720p NV12 frames, as fast as the voice's work allows."""
    with tensord.connect() as td:
        model = td.load(path)
        sides = (model.description.inputs[0].shape or (None,) * 4)[2:]
        height, width = (side if isinstance(side, int) else 320 for side in sides)
        fit: dict[str, Any] = {
            "format": "nv12",
            "width": width,
            "height": height,
            "fit": "letterbox",
        }
        detect = td.trace(lambda frame: model(td.preprocess(frame, **fit)))
        frame = td.zeros((720 * 3 // 2, 1280), "u1")
        while not stop.is_set():
            detect(frame, priority="background")
            frames.value += 1


def listen(td: tensord.Connection, options: argparse.Namespace) -> list[float]:
    """Returns the time that each tick's work took."""
    has_voice = voice_detector(td, options.models)
    has_word = word_detector(td, options.models, options.word)
    audio, latencies = td.zeros((1, HEARD), "f4"), []
    last_voice = last_word = -np.inf
    for tick, samples in enumerate(microphone(options.wav), 1):
        start, now = time.monotonic(), tick * TICK / RATE
        audio[0] = np.concatenate([audio[0, TICK:], samples])
        if tick % 2 == 0 and has_voice(audio) > 0.5:
            if now - last_voice > QUIET_AFTER:
                print(f"{now:.2f} s: speech", flush=True)
            last_voice = now
        if tick % 5 == 0 and has_word(audio) > 0.5:
            # The score stays high for as long as the word is within the network's memory.
            if now - last_voice < 1 and now - last_word > QUIET_AFTER:
                print(f"{now:.2f} s: heard {options.word}", flush=True)
            last_word = now
        latencies.append(time.monotonic() - start)
    return latencies


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", type=Path)
    parser.add_argument("--word", default="alexa", help="how the wake word's file name starts")
    parser.add_argument("--wav", help="default: raw samples from standard input")
    parser.add_argument("--detector", help="a model of [1, 3, height, width] for the camera")
    options = parser.parse_args()

    context = multiprocessing.get_context("spawn")
    frames, stop = context.Value("q"), context.Event()
    watcher = context.Process(target=camera, args=(options.detector, frames, stop), daemon=True)
    if options.detector:
        watcher.start()
    with tensord.connect() as td:
        latencies = listen(td, options)
    stop.set()
    worst = np.percentile(latencies or [0], 99) * 1000
    print(f"a tick of 16 ms took {worst:.1f} ms at p99; the camera saw {frames.value} frames")


if __name__ == "__main__":
    main()
