"""A program that knows only ONNX Runtime. It calls a model at a steady rate, and prints each time.

onnx_program.py SECONDS MODEL_FILE PERIOD EXTENT...     a period of 0 calls without a pause
"""

import json
import os
import random
import sys
import time

import numpy as np
import onnxruntime


def main(seconds: str, path: str, period: str, *extents: str) -> None:
    # Its default is a thread for each of the machine's cores, even those that taskset leaves out.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    feed = {session.get_inputs()[0].name: np.ones(list(map(int, extents)), "f4")}
    session.run(None, feed)
    print("ready", flush=True)
    while sys.stdin.readline():
        times: list[float] = []
        due = time.perf_counter() + random.uniform(0, float(period))
        until = due + float(seconds)
        while due < until:
            time.sleep(max(due - time.perf_counter(), 0))
            start = time.perf_counter()
            session.run(None, feed)
            times.append(time.perf_counter() - start)
            due = max(due + float(period), time.perf_counter())
        print(json.dumps(times), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
