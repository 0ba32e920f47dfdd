"""Models as they are published, through their own libraries, against their own runtimes."""

import functools
import os
import re
import shutil
import subprocess
import sys
import wave
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
import tensord
from ai_edge_litert.interpreter import Interpreter
from make_models import model_path
from published_files import PACKAGES, packaged, piper_voice

sys.path.append(str(PACKAGES))


@pytest.fixture
def both(td, monkeypatch):
    """Gives what a function returns with tensord in the place of ONNX Runtime, and then without."""

    def run(function, *modules):
        made = []

        def session(*arguments, **options):
            made.append(tensord.InferenceSession(*arguments, **options, target=td.target))
            return made[-1]

        with monkeypatch.context() as patch:
            for module in (onnxruntime, *modules):
                patch.setattr(module, "InferenceSession", session)
            ours = function()
        assert made
        return ours, function()

    return run


def speak(*sentences):
    from piper import PiperVoice, SynthesisConfig

    voice, exact = PiperVoice.load(piper_voice()), SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return [next(iter(voice.synthesize(text, exact))).audio_float_array for text in sentences]


@functools.cache
def recording():
    """At 16 kHz: a second of quiet, the wake word, and two more seconds."""
    word = cv2.resize(
        speak("Alexa.")[0][None], None, fx=16000 / 22050, fy=1, interpolation=cv2.INTER_AREA
    )[0]
    audio = np.pad(word * 16000, (16000, 32000))
    return (audio + np.random.default_rng(0).normal(0, 20, audio.size)).astype("i2")


def test_piper(both):
    for ours, theirs in zip(
        *both(lambda: speak("Good morning.", "The door is open.")), strict=True
    ):
        assert ours.size == theirs.size > 10_000
        np.testing.assert_allclose(ours, theirs, atol=5e-3)


@pytest.mark.parametrize("rate, size", [(16000, 576), (8000, 288)])
def test_silero_vad(both, rate, size):
    audio = (recording()[:: 16000 // rate] / 32768).astype("f4")

    def chances():
        session = onnxruntime.InferenceSession(packaged("silero_vad", "silero_vad.onnx"))
        state, found = np.zeros((2, 1, 128), "f4"), []
        for at in range(0, audio.size - size, size * 8 // 9):
            feed = {"input": audio[None, at : at + size], "state": state, "sr": np.array(rate)}
            chance, state = session.run(None, feed)
            found.append(chance.item())
        return found

    ours, theirs = both(chances)
    np.testing.assert_allclose(ours, theirs, atol=1e-3)
    assert max(ours[:25]) < 0.5 < max(ours)


def test_openwakeword(both):
    import openwakeword

    audio = recording()

    def scores():
        np.random.seed(0)  # noqa: NPY002
        model = openwakeword.Model(vad_threshold=0.3)
        rows = [
            model.predict(chunk) for chunk in audio[: audio.size // 1280 * 1280].reshape(-1, 1280)
        ]
        return {name: [row[name] for row in rows] for name in rows[0]} | {
            "vad": [*model.vad.prediction_buffer]
        }

    ours, theirs = both(scores)
    for name, wanted in theirs.items():
        np.testing.assert_allclose(ours[name], wanted, atol=1e-3, err_msg=name)
    assert max(ours["alexa"]) > 0.5 > max(ours["hey_jarvis"])


def test_rapidocr(both):
    from rapidocr_onnxruntime import RapidOCR
    from rapidocr_onnxruntime.utils import infer_engine

    lines, picture = ["Gate 14 closes", "at noon"], np.full((200, 420, 3), 255, "u1")
    for row, line in enumerate(lines):
        cv2.putText(picture, line, (20, 70 + 80 * row), cv2.FONT_HERSHEY_SIMPLEX, 1.4, (0, 0, 0), 3)
    ours, theirs = both(lambda: RapidOCR(det_limit_side_len=200)(picture)[0], infer_engine)
    assert [row[:2] for row in ours] == [row[:2] for row in theirs]
    assert [row[1].replace(" ", "") for row in ours] == [line.replace(" ", "") for line in lines]


def test_nudenet(both):
    from nudenet import NudeDetector

    picture = cv2.resize(np.random.default_rng(0).random((9, 9, 3), np.float32), (320, 320))
    feed = {"images": picture.transpose(2, 0, 1)[None]}

    def outputs():
        detector = NudeDetector()
        return detector.detect((picture * 255).astype("u1")), detector.onnx_session.run(None, feed)[
            0
        ]

    ours, theirs = both(outputs)
    assert ours[0] == theirs[0]
    np.testing.assert_allclose(ours[1], theirs[1], 1e-3, 1e-4)


@pytest.mark.parametrize(
    "package, name",
    [
        ("mediapipe", "face_detection_short_range"),
        ("mediapipe", "face_detection_full_range_sparse"),
        ("mediapipe", "hand_landmark_lite"),
        ("mediapipe", "palm_detection_lite"),
        ("mediapipe", "selfie_segmentation_landscape"),
        ("pyopen_wakeword", "melspectrogram"),
        ("pyopen_wakeword", "embedding_model"),
        ("pyopen_wakeword", "hey_jarvis"),
    ],
)
def test_tflite(td, package, name):
    path, results = str(packaged(package, f"{name}.tflite")), []
    for model in (tensord.Interpreter(path, target=td.target), Interpreter(path)):
        if name == "melspectrogram":
            model.resize_tensor_input(0, [1, 1760], strict=True)
        model.allocate_tensors()
        [given] = model.get_input_details()
        model.set_tensor(
            given["index"], np.random.default_rng(0).random(given["shape"], np.float32)
        )
        model.invoke()
        results.append([model.get_tensor(each["index"]) for each in model.get_output_details()])
    for got, wanted in zip(*results, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-3 * np.abs(wanted).max(), strict=True)


@pytest.mark.parametrize(
    "package, ending", [("openwakeword", "onnx"), ("pyopen_wakeword", "tflite")]
)
def test_the_example_hears_the_word_beside_a_camera(td, tmp_path, package, ending):
    shutil.copy(packaged("silero_vad", "silero_vad.onnx"), tmp_path)
    for name in ("melspectrogram", "embedding_model", "alexa*"):
        shutil.copy(packaged(package, f"{name}.{ending}"), tmp_path)
    with wave.open(str(tmp_path / "said.wav"), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(recording().tobytes())
    command = [sys.executable, Path(__file__).parents[2] / "examples/voice.py", tmp_path]
    command += ["--wav", tmp_path / "said.wav", "--detector", model_path("detector", 160, batch=1)]
    text = subprocess.check_output(
        command, env={**os.environ, "TENSORD_TARGET": td.target}, text=True
    )
    assert re.fullmatch(r"1\.\d+ s: speech\n[12]\.\d+ s: heard alexa\n.* saw \d+ frames\n", text)


def test_pipers_own_command_runs_under_the_launcher(td, tmp_path):
    before = td.info().counters["cpu_runs"]
    command = [sys.executable, "-B", "-m", "tensord.launch", "--target", td.target]
    command += ["-m", "piper", "-m", piper_voice(), "-f", tmp_path / "said.wav"]
    path = os.pathsep.join([str(Path(tensord.__file__).parents[1]), str(PACKAGES)])
    done = subprocess.run(
        command, input=b"Good morning.", env=os.environ | {"PYTHONPATH": path}, capture_output=True
    )
    assert done.returncode == 0 and b"stays" not in done.stderr, done.stderr
    assert td.info().counters["cpu_runs"] > before + 1
    with wave.open(str(tmp_path / "said.wav")) as file:
        assert file.getnframes() > 10_000
