"""Classifies a Raspberry Pi camera's frames without copying them.

    pi_camera.py MODEL_FILE FRAMES

The model must take f32[1, 3, SIDE, SIDE], with values from 0 to 1.
"""

import sys
from typing import Any

import numpy as np
import numpy.typing as npt
import tensord
from picamera2 import Picamera2  # type: ignore[import-not-found]


def import_frame(plane: Any, stream: dict[str, Any]) -> npt.NDArray[np.uint8]:
    width, height = stream["size"]
    memory = tensord.import_buffer(plane.fd)
    return np.ndarray((height, width, 3), "u1", memory, plane.offset, (stream["stride"], 3, 1))


def main(path: str, count: int) -> None:
    td = tensord.connect()
    model = td.load(path)
    rows, columns = (model.description.inputs[0].shape or ())[2:]

    @td.trace
    def classify(frame: Any) -> Any:
        return model(td.preprocess(frame, width=columns, height=rows, fit="crop"))

    with Picamera2() as camera:
        # The bytes of libcamera's BGR888 are red, green and blue.
        camera.configure(camera.create_video_configuration({"format": "BGR888"}))
        stream = camera.camera_configuration()["main"]
        frames = {}  # The camera uses a few buffers in turn, and each is imported once.
        camera.start()
        for _ in range(count):
            with camera.captured_request() as request:
                plane = request.request.buffers[request.stream_map["main"]].planes[0]
                if plane.fd not in frames:
                    frames[plane.fd] = import_frame(plane, stream)
                scores = classify(frames[plane.fd]).ravel()
            print(f"class {scores.argmax()}: {scores.max():.3f}")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
