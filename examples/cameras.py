"""Camera processes that each go from an NV12 frame to boxes in its pixels, in one call.

    cameras.py yolov8n.onnx
    tensorctl load yolo yolov8n.onnx && cameras.py yolo --picture street.jpg

The model takes [1, 3, height, width] RGB from 0 to 1, and gives [1, 4 + classes, anchors]: a box's
centre and size, and its scores. The daemon holds its weights once. A camera that falls behind takes
its newest frame, and gives up on one that has become stale.
"""

import argparse
import multiprocessing
import time
from dataclasses import dataclass, field
from threading import Barrier
from typing import Any

import numpy as np
import numpy.typing as npt
import tensord

Array = npt.NDArray[Any]

BUFFERS = 4  # As a V4L2 driver has.
MOST_BOXES = 100
OVERLAP = 0.45


def detector(
    td: tensord.Connection, model: tensord.Model, width: int, height: int, threshold: float
) -> tensord.Program:
    """From a frame to rows of left, top, right, bottom, score and class, and how many count."""
    sides = (model.description.inputs[0].shape or (None,) * 4)[2:]
    rows, columns = (side if isinstance(side, int) else 640 for side in sides)
    # Where letterbox puts the frame.
    ratio = min(columns / width, rows / height)
    inner = np.array([round(width * ratio), round(height * ratio)] * 2)
    origin = (([columns, rows] * 2 - inner) // 2).astype("float32")
    limits = np.array([width, height] * 2, "float32")
    zoom = (limits / inner).astype("float32")

    def detect(frame: Any) -> tuple[Any, Any]:
        image = td.preprocess(frame, format="nv12", width=columns, height=rows, fit="letterbox")
        raw = model(image)[0]
        centres, halves, scores = raw[:2].T, raw[2:4].T / 2, raw[4:]
        corners = td.concat([centres - halves, centres + halves], axis=1)
        best = td.max(scores, axis=0)
        classes = td.argmax(scores, axis=0).astype("float32")[:, None]
        # Moved apart by class, boxes suppress only their own kind, and come out by score.
        apart = corners + classes * (4 * max(rows, columns))
        kept, count = td.nms(
            apart[None],
            best[None, None],
            max_per_class=MOST_BOXES,
            iou_threshold=OVERLAP,
            score_threshold=threshold,
        )
        found = td.gather(td.concat([corners, best[:, None], classes], axis=1), kept[:, 2])
        boxes = td.minimum(td.relu((found[:, :4] - origin) * zoom), limits)
        return td.concat([boxes, found[:, 4:]], axis=1), count

    return td.trace(detect)


def make_frame(td: tensord.Connection, options: argparse.Namespace, seed: int) -> Array:
    """NV12 in shared memory, where a driver would have put it."""
    if options.picture:
        from PIL import Image

        rgb = np.asarray(Image.open(options.picture).convert("RGB"))
    else:
        rgb = np.random.default_rng(seed).integers(0, 256, (9, 16, 3), np.uint8)
    rgb = td.resize(rgb, width=options.width, height=options.height, mode="area")
    frame: Array = td.convert_color(rgb, format="rgb", to="nv12")
    return frame


@dataclass
class Report:
    latencies: list[float] = field(default_factory=list)  # From a frame's exposure to its boxes.
    boxes: Array = field(default_factory=lambda: np.empty((0, 6)))  # Those of the last frame.


def camera(number: int, options: argparse.Namespace, ready: Barrier) -> Report:
    try:
        td = tensord.connect()
        is_file = options.model.endswith(".onnx")
        model = td.load(options.model) if is_file else td.model(options.model)
        detect = detector(td, model, options.width, options.height, options.threshold)
        frames = [make_frame(td, options, number * BUFFERS + i) for i in range(BUFFERS)]
        out = tuple(td.array(x) for x in detect(frames[0]))
    finally:
        ready.wait()

    report, start, index = Report(), time.monotonic(), -1
    while True:
        index = max(index + 1, int((time.monotonic() - start) * options.rate))
        if index >= options.frames:
            return report
        exposed = start + index / options.rate
        time.sleep(max(exposed - time.monotonic(), 0))
        left = exposed + options.stale_ms / 1000 - time.monotonic()
        if left <= 0:
            continue
        try:
            rows, count = detect(frames[index % BUFFERS], out=out, timeout=left)
        except tensord.DeadlineExceededError:
            continue
        report.latencies.append(time.monotonic() - exposed)
        report.boxes = rows[:count].copy()


def show(number: int, report: Report, options: argparse.Namespace) -> None:
    done = len(report.latencies)
    line = f"camera {number}: {done * options.rate / options.frames:.1f} frames/s"
    line += f", {options.frames - done} of {options.frames} dropped"
    if done:
        median, worst = np.percentile(report.latencies, [50, 99]) * 1000
        line += f", latency p50 {median:.1f} ms, p99 {worst:.1f} ms, {len(report.boxes)} boxes"
    print(line)
    for *box, score, kind in report.boxes[:3]:
        print(f"  class {kind:.0f}, score {score:.2f}, at", *(f"{side:.0f}" for side in box))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help="an .onnx file, or the name of a published model")
    parser.add_argument("--cameras", type=int, default=4)
    parser.add_argument("--width", type=int, default=1920)
    parser.add_argument("--height", type=int, default=1080)
    parser.add_argument("--rate", type=float, default=30, help="frames a second, of each camera")
    parser.add_argument("--frames", type=int, default=300, help="how many each camera exposes")
    parser.add_argument("--stale-ms", type=float, default=1000, help="the age that drops a frame")
    parser.add_argument("--threshold", type=float, default=0.25, help="the least score of a box")
    parser.add_argument("--picture", help="what the cameras see; default: coloured squares")
    options = parser.parse_args()

    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(options.cameras) as pool:
        ready = manager.Barrier(options.cameras)
        work = [(number, options, ready) for number in range(options.cameras)]
        for number, report in enumerate(pool.starmap(camera, work, chunksize=1)):
            show(number, report, options)


if __name__ == "__main__":
    main()
