"""Camera frames, and OpenCV's ways to make a network's input of one."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from workloads import Array

HEIGHT, WIDTH = 1080, 1920
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def nv12_frame() -> Array:
    """Smooth, so that resizing before the conversion gives the same picture as after it."""
    y, x = np.ogrid[: HEIGHT * 3 // 2, :WIDTH]
    frame: Array = (128 + 60 * np.sin(x / 97) * np.cos(y / 71)).astype("u1")
    frame[HEIGHT:] = frame[HEIGHT:] // 2 + 64
    return frame


def preprocess_attributes(side: int, fit: str = "stretch") -> dict[str, object]:
    size = {"width": side, "height": side}
    return {"format": "nv12", **size, "fit": fit, "mean": MEAN, "deviation": DEVIATION}


def opencv_ways(frame: Array, side: int, fit: str = "stretch") -> dict[str, Callable[[], Any]]:
    """Each returns f32 [1, 3, side, side]. Buffers are reused, and a border is drawn once."""
    cv2 = importlib.import_module("cv2")
    height = side if fit == "stretch" else side * HEIGHT // WIDTH
    top = (side - height) // 2
    full, canvas = np.empty((HEIGHT, WIDTH, 3), "u1"), np.full((side, side, 3), 114, "u1")
    picture = canvas[top : top + height]
    small = np.empty((height * 3 // 2, side), "u1")
    planes = [np.empty((height, side), "u1") for _ in range(3)]
    levels = np.arange(256) / 255
    tables = [((levels - m) / d).astype("f4") for m, d in zip(MEAN, DEVIATION, strict=True)]
    out = np.stack([np.full((side, side), table[114]) for table in tables])[None]
    blob = cv2.dnn.Image2BlobParams()
    blob.mean = tuple(255 * m for m in MEAN)
    blob.scalefactor = tuple(1 / 255 / d for d in DEVIATION)

    def convert_first() -> None:
        cv2.resize(cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12, full), (side, height), picture)

    def resize_first() -> None:
        cv2.resize(frame[:HEIGHT], (side, height), small[:height])
        chroma = frame[HEIGHT:].reshape(HEIGHT // 2, -1, 2)
        cv2.resize(chroma, (side // 2, height // 2), small[height:].reshape(height // 2, -1, 2))
        cv2.cvtColor(small, cv2.COLOR_YUV2RGB_NV12, picture)

    def by_blob() -> Any:
        return cv2.dnn.blobFromImageWithParams(canvas, blob)

    def by_table() -> Array:
        for c, plane in enumerate(cv2.split(picture, planes)):
            cv2.LUT(plane, tables[c], out[0, c, top : top + height])
        return out

    def by_scaling() -> Array:
        for c, plane in enumerate(cv2.split(picture, planes)):
            scale, shift = 1 / 255 / DEVIATION[c], -MEAN[c] / DEVIATION[c]
            cv2.addWeighted(
                plane, scale, plane, 0, shift, out[0, c, top : top + height], cv2.CV_32F
            )
        return out

    def both(first: Callable[[], None], then: Callable[[], Any]) -> Callable[[], Any]:
        def way() -> Any:
            first()
            return then()

        return way

    return {
        f"{first.__name__}, {then.__name__}": both(first, then)
        for first in (convert_first, resize_first)
        for then in (by_blob, by_table, by_scaling)
    }
