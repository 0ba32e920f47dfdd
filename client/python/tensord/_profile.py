"""The time that each layer of a model takes."""

import json
import os
import statistics
import time
from dataclasses import dataclass

from tensord import _core
from tensord._session_options import PROVIDER


@dataclass(frozen=True)
class Layer:
    """A node, or several that were fused, which have the name of their last."""

    name: str
    op: str
    kernel: str
    seconds: float  # In one run, as the median of all.
    calls: int  # In one run. A layer in a loop has several.


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class Profile:
    """`layers` are in the order in which they run. It prints as a table, slowest first."""

    def __init__(self, runs: "list[list[_core._LayerRow]]") -> None:
        self._runs = runs
        times: dict[tuple[str, str, str], list[list[int]]] = {}
        for i, run in enumerate(runs):
            for name, op, kernel, _, length in run:
                times.setdefault((name, op, kernel), [[] for _ in runs])[i].append(length)
        self.layers = [
            Layer(*key, statistics.median(map(sum, each)) / 1e9, max(map(len, each)))
            for key, each in times.items()
        ]

    def __str__(self) -> str:
        total = sum(layer.seconds for layer in self.layers) or 1
        rows = [("us", "share", "calls", "op", "kernel", "layer")]
        for x in sorted(self.layers, key=lambda layer: -layer.seconds):
            numbers = (f"{x.seconds * 1e6:.1f}", f"{x.seconds / total:.1%}", str(x.calls))
            rows.append((*numbers, x.op, x.kernel, printable(x.name)))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        aligns = [str.rjust] * 3 + [str.ljust] * 3
        return "\n".join(
            "  ".join(
                align(cell, width) for align, cell, width in zip(aligns, row, widths, strict=True)
            ).rstrip()
            for row in rows
        )

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the runs, one after another, as JSON that Perfetto opens."""
        events = []
        origin = 0
        for run in self._runs:
            for name, op, kernel, start, length in run:
                times = {"ts": (origin + start) / 1e3, "dur": length / 1e3}
                place = {"ph": "X", "pid": 1, "tid": 1}
                events.append({"name": name, "cat": op, "args": {"kernel": kernel}} | times | place)
            origin += max((start + length for *_, start, length in run), default=0)
        with open(path, "w", encoding="utf-8") as file:
            json.dump({"traceEvents": events}, file)


class SessionProfile:
    """The runs of an InferenceSession, for a file in the form that ONNX Runtime writes."""

    _MOST_RUNS = 10_000

    def __init__(self, prefix: str) -> None:
        self._path = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{id(self):x}.json"
        self._origin = time.monotonic_ns()
        self._runs: list[tuple[int, list[list[_core._LayerRow]]]] = []

    def begin_run(self) -> "list[list[_core._LayerRow]] | None":
        """The list to which the run is to append its layers, unless enough are kept."""
        if len(self._runs) >= self._MOST_RUNS:
            return None
        layers: list[list[_core._LayerRow]] = []
        self._runs.append((time.monotonic_ns() - self._origin, layers))
        return layers

    def save(self) -> str:
        events = []

        def add(category: str, name: str, start: int, length: int, **details: str) -> None:
            times = {"ts": start // 1000, "dur": length // 1000}
            place = {"ph": "X", "pid": os.getpid(), "tid": 1}
            events.append({"cat": category, "name": name, "args": details} | times | place)

        for origin, ended in self._runs:
            for layers in ended:
                for name, op, kernel, start, length in layers:
                    details = {"op_name": op, "kernel": kernel, "provider": PROVIDER}
                    add("Node", f"{name}_kernel_time", origin + start, length, **details)
                end = max((start + length for *_, start, length in layers), default=0)
                add("Session", "model_run", origin, end)
        with open(self._path, "w", encoding="utf-8") as file:
            json.dump(events, file)
        return self._path
