"""The examples in the manual, and the files that they take for granted."""

import re
from pathlib import Path

import numpy as np
from small_models import model, node

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]


def examples_of(page: str, language: str) -> list[str]:
    text = (ROOT / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def write_models(folder: Path, example: str) -> None:
    """Makes a stand-in for each ONNX file that is named: a segmenter, or ImageNet's shapes."""
    weights = np.random.default_rng(0).standard_normal((1000, 3, 1, 1), "float32")
    for name in re.findall(r"[\w-]+\.onnx\b", example):
        if "seg" in name:
            file = model(
                [node("Conv", "image weights", "scores")],
                {"image": ("float32", [1, 3, "height", "width"])},
                {"scores": ("float32", [1, 21, "height", "width"])},
                weights=weights[:21],
            )
        else:
            file = model(
                [
                    node("GlobalAveragePool", "image", "means"),
                    node("Conv", "means weights", "column"),
                    node("Flatten", "column", "scores"),
                ],
                {"image": ("float32", ["batch", 3, 224, 224])},
                {"scores": ("float32", ["batch", 1000])},
                weights=weights,
            )
        (folder / name).write_bytes(file)
