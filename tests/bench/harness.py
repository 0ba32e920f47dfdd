"""What the benchmark scripts share: daemons, taking turns, and printing."""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Figures = dict[str, Any]


@dataclass
class Bench:
    build: Path
    folder: Path
    seconds: float
    seed: int

    @property
    def target(self) -> str:
        return f"unix:{self.folder}/s"

    @contextmanager
    def daemon(self, *flags: str) -> Iterator[int]:
        self.folder.mkdir(exist_ok=True)
        command = [f"{self.build}/bin/tensord", f"--socket={self.folder}/s", "--state-dir=none"]
        with subprocess.Popen(
            [*command, f"--cache-dir={self.folder}/cache", *flags], stderr=subprocess.PIPE
        ) as process:
            try:
                if process.stderr is None or b"serving" not in process.stderr.readline():
                    raise RuntimeError("tensord did not start")
                self.ctl("info")  # Waits for the OpenCL device.
                yield process.pid
            finally:
                process.terminate()

    def ctl(self, *arguments: object) -> Figures:
        command = [f"{self.build}/bin/tensorctl", "--target", self.target, *map(str, arguments)]
        figures: Figures = json.loads(subprocess.check_output([*command, "--json"]))
        return figures

    def bench(self, *arguments: object) -> Figures:
        return self.ctl("bench", *arguments, f"--seconds={self.seconds}")

    def ones(self, *shape: int) -> Path:
        path = self.folder / "x.npy"
        np.save(path, np.ones(shape, "f4"))
        return path

    def has_gpu(self) -> bool:
        return bool(self.ctl("info")["opencl"]["state"] == "ready")


def model_file(name: str, *flags: str) -> Path:
    """One of the test networks, with seeded weights and a batch of 1."""
    script = Path(__file__).parents[1] / "models" / "make_models.py"
    command = [sys.executable, "-B", str(script), name, "--batch=1", "--seeded", *flags]
    return Path(subprocess.check_output(command, text=True).strip())


def medians(*measures: Callable[[], float], rounds: int = 3) -> list[float]:
    """The contenders take turns, so that a change in the machine's speed touches all alike."""
    samples = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def table(titles: list[str], rows: Sequence[Sequence[object]]) -> None:
    def text(cell: object) -> str:
        if isinstance(cell, float):
            return f"{cell:,.0f}" if math.isfinite(cell) else "-"
        return str(cell)

    lines: list[Sequence[object]] = [titles, ["---"] * len(titles), *rows]
    for cells in lines:
        print("|", " | ".join(map(text, cells)), "|", flush=True)


def report(measure: str, figure: str, target: str, met: bool) -> None:
    print(f"| {measure} | {figure} | {target} | {'met' if met else 'missed'} |", flush=True)


def main(description: str | None, measures: list[Callable[[Bench], None]]) -> None:
    by_name = {measure.__name__: measure for measure in measures}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("measures", nargs="*", help=f"any of {', '.join(by_name)}; default: all")
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each tensorctl bench")
    parser.add_argument("--seed", type=int, default=0, help="for random shapes")
    args = parser.parse_args()
    if unknown := set(args.measures) - set(by_name):
        parser.error(f"there is no measure {unknown.pop()}")
    for name in args.measures or by_name:
        print(f"\n{name}:", flush=True)
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            by_name[name](Bench(args.build, Path(folder), args.seconds, args.seed))
