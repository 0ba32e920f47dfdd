"""One process that classifies NV12 frames as fast as it can, and prints each one's time.

camera.py SECONDS tensord TARGET MODEL_NAME
camera.py SECONDS peers THREADS MODEL_FILE OPENCV_WAY
"""

import importlib
import json
import sys
import time
from collections.abc import Callable

import frames
from workloads import Array

SIDE = 224


def by_tensord(frame: Array, target: str, name: str) -> Callable[[], int]:
    td = importlib.import_module("tensord").connect(target)
    model, attributes = td.model(name), frames.preprocess_attributes(SIDE)
    classify = td.trace(lambda nv12: td.argmax(model(td.preprocess(nv12, **attributes))))
    shared = td.array(frame)
    return lambda: int(classify(shared))


def by_peers(frame: Array, threads: str, path: str, way: str) -> Callable[[], int]:
    importlib.import_module("cv2").setNumThreads(int(threads))
    runtime = importlib.import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = int(threads)
    session = runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
    name, prepare = session.get_inputs()[0].name, frames.opencv_ways(frame, SIDE)[way]
    return lambda: int(session.run(None, {name: prepare()})[0].argmax())


def main(seconds: str, kind: str, *arguments: str) -> None:
    frame = frames.nv12_frame()
    classify = by_tensord(frame, *arguments) if kind == "tensord" else by_peers(frame, *arguments)
    print(classify(), flush=True)
    while sys.stdin.readline():
        times: list[float] = []
        until = time.perf_counter() + float(seconds)
        while (start := time.perf_counter()) < until:
            classify()
            times.append(time.perf_counter() - start)
        print(json.dumps(times), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
