"""The cases that kernels.py and neon.py measure."""

import math
import random
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Case:
    name: str
    op: str
    dtype: str
    shape: Shape
    axis: int = 0  # For reorg, the axis of the channels.
    padding: int = 0  # Unused elements after each row.

    def __str__(self) -> str:
        where = {"floor": "", "reorg": ", NCHW" if self.axis == 1 else ", NHWC"}
        text = f"{self.op} of {self.dtype} {'x'.join(map(str, self.shape))}"
        text += where.get(self.op, f", axis {self.axis}")
        return text + (f", rows padded by {self.padding}" if self.padding else "")

    @property
    def numpy_type(self) -> "np.dtype[Any]":
        return np.dtype(f"{self.dtype[0]}{int(self.dtype[1:]) // 8}")

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.numpy_type.itemsize

    @property
    def keeps_integers(self) -> bool:
        """Whether it asks for a total in the input's type, which is what most peers give."""
        return self.op in ("sum", "mean", "sum_square") and self.numpy_type.kind != "f"

    def flags(self) -> list[str]:
        if self.op == "reorg":
            return ["--stride=2", f"--layout={'nchw' if self.axis == 1 else 'nhwc'}"]
        if self.op == "floor":
            return []
        return [f"--axis={self.axis}", *[f"--dtype={self.dtype}"] * self.keeps_integers]

    def memory(self) -> Array:
        """Seeded values, with the padding."""
        rng = np.random.default_rng(0)
        shape = (*self.shape[:-1], self.shape[-1] + self.padding)
        if self.numpy_type.kind == "f":
            spread = 0.001 if self.op == "prod" else 16
            values = 1 + (rng.random(shape, np.float32) - 0.5) * spread
            return np.asarray(values, self.numpy_type)
        limits = np.iinfo(self.numpy_type)
        return np.asarray(rng.integers(limits.min, limits.max, shape, self.numpy_type))

    def grown(self, size: int) -> "Case":
        """The same along a longer outer axis, or a new one where the outer axis is a short one
        that is reduced."""
        times = round(size / self.bytes)
        if self.axis == 0 and self.op.startswith("arg"):
            return replace(self, shape=(times, *self.shape), axis=1)
        return replace(self, shape=(self.shape[0] * times, *self.shape[1:]))


WORKLOADS = [
    Case("segment-chw", "argmax", "f32", (21, 513, 513), 0),
    Case("segment-hwc", "argmax", "f32", (513, 513, 21), 2),
    Case("segment-u8", "argmax", "u8", (21, 513, 513), 0),
    Case("segment-u8-hwc", "argmax", "u8", (513, 513, 21), 2),
    Case("token", "argmax", "f32", (32, 151936), 1),
    Case("row-sum", "sum", "f32", (2048, 2048), 1),
    Case("column-sum", "sum", "f32", (2048, 2048), 0),
    Case("class-max", "max", "f32", (4, 80, 8400), 1),
    Case("channel-mean", "mean", "f32", (2073600, 3), 0),
    Case("pool-i8", "mean", "i8", (32, 49, 1280), 1),
    Case("norm", "sum_square", "f32", (8192, 384), 1),
    Case("floor", "floor", "f32", (1080, 1920, 3)),
    Case("floor-f16", "floor", "f16", (1080, 1920, 3)),
    Case("focus", "reorg", "f32", (1, 3, 640, 640), 1),
    Case("passthrough", "reorg", "u8", (1, 208, 208, 64), 3),
]


def sweep(seed: int, count: int) -> list[Case]:
    """Random cases of 128 KB to 16 MB, drawn to find cliffs."""
    rng = random.Random(seed)
    cases = []
    for index in range(count):
        op = rng.choice(
            ["argmax", "argmin", "sum", "mean", "max", "min", "sum_square", "floor", "reorg"]
        )
        dtype = rng.choice(
            ["f32", "f16"] if op == "floor" else ["f32", "f32", "f16", "u8", "i8", "i16", "i32"]
        )
        elements = int(2 ** rng.uniform(17, 24)) * 8 // int(dtype[1:])
        narrow, short, odd = (
            rng.choice([2, 3, 5, 21]),
            rng.randint(6, 100),
            rng.randrange(101, 1500, 2),
        )
        forms: dict[str, tuple[Shape, int]] = {
            "narrow rows": ((0, narrow), 1),
            "narrow columns": ((0, narrow), 0),
            "short rows": ((0, short), 1),
            "few rows": ((narrow, 0), 0),
            "one long row": ((0,), 0),
            "middle axis": ((0, short, odd), 1),
            "middle axis, narrow": ((0, short, narrow), 1),
            "odd rows": ((0, odd), 1),
            "odd columns": ((0, odd), 0),
        }
        if op == "reorg":
            forms = {
                "planes": ((1, 0, 2 * short, 2 * odd), 1),
                "pixels": ((0, 2 * short, 2 * odd, narrow), 3),
            }
        form = rng.choice(list(forms))
        extents, axis = forms[form]
        free = max(1, elements // math.prod(extent or 1 for extent in extents))
        shape = tuple(extent or free for extent in extents)
        padding = (
            rng.randint(1, 40) if len(shape) > 1 and shape[-1] > 100 and rng.random() < 0.4 else 0
        )
        cases.append(Case(f"{index}: {form}", op, dtype, shape, axis, padding))
    return cases
