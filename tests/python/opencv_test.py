"""The image operators match OpenCV within 2 levels, on noise: the hardest picture for that."""

import cv2
import numpy as np
import pytest

MODES = {"nearest": cv2.INTER_NEAREST, "bilinear": cv2.INTER_LINEAR, "area": cv2.INTER_AREA}
NAMES = {"grey": "GRAY", "yuyv": "YUY2"}
YUV = ["nv12", "nv21", "iyuv", "yuyv", "uyvy"]
PLAIN = ["rgb", "bgr", "rgba", "bgra", "grey"]


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def frame(kind, height=70, width=130):
    if kind in YUV[:3]:
        return noise(height * 3 // 2, width)
    if kind == "grey":
        return noise(height, width)
    return noise(height, width, 2 if kind in YUV else len(kind))


def conversion(source, to):
    a, b = (NAMES.get(name, name.upper()) for name in (source, to))
    name = f"YUV2{b}_{a}" if source in YUV else f"{a}2YUV_{b}" if to in YUV else f"{a}2{b}"
    return getattr(cv2, f"COLOR_{name}", None)


def assert_near(got, wanted, levels=2.0):
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    assert np.abs(got.astype(float) - wanted).max() <= levels


def letterbox(image, width, height):
    ratio = min(width / image.shape[1], height / image.shape[0])
    w, h = round(image.shape[1] * ratio), round(image.shape[0] * ratio)
    left, top = (width - w) // 2, (height - h) // 2
    borders = top, height - h - top, left, width - w - left
    inner = cv2.resize(image, (w, h))
    return cv2.copyMakeBorder(inner, *borders, cv2.BORDER_CONSTANT, value=(114,) * 3)


PAIRS = [(a, b) for a in YUV + PLAIN for b in YUV + PLAIN if conversion(a, b) is not None]


@pytest.mark.parametrize("source, to", PAIRS)
def test_conversion(td, source, to):
    wanted = cv2.cvtColor(frame(source), conversion(source, to))
    assert_near(td.convert_color(frame(source), format=source, to=to), wanted, 1)


def test_full_range_is_that_of_jpeg(td):
    y, v, u = noise(3, 20, 50)
    wanted = cv2.cvtColor(np.dstack([y, v, u]), cv2.COLOR_YCrCb2RGB)
    luma = y.repeat(2, 0).repeat(2, 1)
    got = td.convert_color(luma, u, v, format="iyuv", to="rgb", range="full")
    assert_near(got[::2, ::2], wanted, 1)


def test_planes_with_padded_rows(td):
    buffer = td.array(noise(105, 192))
    packed = buffer[:, :130]
    wanted = cv2.cvtColor(packed.copy(), cv2.COLOR_YUV2BGR_NV12)
    for planes in (
        [packed],
        [packed[:70], packed[70:]],
        [packed[:70], buffer.reshape(105, 96, 2)[70:, :65]],
    ):
        assert_near(td.convert_color(*planes, format="nv12", to="bgr"), wanted, 1)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype, levels", [("uint8", 1), ("float32", 0.05)])
def test_resize(td, mode, dtype, levels):
    random = np.random.default_rng(1)
    sizes = [(1080, 1920, 640, 640), (720, 1280, 224, 224), (64, 96, 32, 48), (7, 9, 21, 27)]
    # Sides with a common factor put many pixels exactly between two.
    sizes += (random.integers(1, 40, (150, 4)) * random.integers(1, 8, (150, 1))).tolist()
    for i, (rows, columns, height, width) in enumerate(sizes):
        image = noise(rows, columns, *[(3,), (), (4,), (2,)][i % 4]).astype(dtype)
        wanted = cv2.resize(image, (width, height), interpolation=MODES[mode])
        assert_near(td.resize(image, width=width, height=height, mode=mode), wanted, levels)


@pytest.mark.parametrize("rows, columns", [(270, 480), (333, 101), (50, 50), (21, 256)])
def test_letterbox(td, rows, columns):
    image = noise(rows, columns, 3)
    assert_near(td.letterbox(image, width=128, height=96), letterbox(image, 128, 96), 1)


@pytest.mark.parametrize("source", [*YUV, "bgr", "rgba", "grey"])
@pytest.mark.parametrize("fit", ["stretch", "letterbox", "crop"])
def test_preprocess(td, source, fit):
    image = frame(source, 360, 500)
    rgb = cv2.cvtColor(image, conversion(source, "rgb"))
    part = rgb[:, 70:430] if fit == "crop" else rgb
    wanted = letterbox(part, 224, 224) if fit == "letterbox" else cv2.resize(part, (224, 224))
    mean, deviation = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    got = td.preprocess(
        image, format=source, width=224, height=224, fit=fit, mean=mean, deviation=deviation
    )
    assert_near((got[0].transpose(1, 2, 0) * deviation + mean) * 255, wanted.astype(float), 2.001)


def test_separate_steps_in_a_program(td):
    @td.trace
    def blob(nv12):
        bgr = td.convert_color(nv12, format="nv12", to="bgr")
        part = td.crop(bgr, left=11, top=3, width=99, height=60)
        boxed = td.letterbox(part, width=64, height=64)
        return boxed[None, ..., ::-1].transpose(0, 3, 1, 2).astype("float32") / 255

    bgr = cv2.cvtColor(frame("nv12"), cv2.COLOR_YUV2BGR_NV12)
    wanted = cv2.dnn.blobFromImage(letterbox(bgr[3:63, 11:110], 64, 64), 1 / 255, swapRB=True)
    assert_near(blob(frame("nv12")), wanted, 2.001 / 255)
