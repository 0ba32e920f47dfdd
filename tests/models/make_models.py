"""Writes test networks as ONNX files into a cache, and prints their paths.

    make_models.py [NAME]... [--size PIXELS] [--batch N] [--seeded] [-o FILE]

resnet18 has the weights of timm/resnet18.a1_in1k, from Hugging Face, unless --seeded. The others
have seeded weights, and need only numpy and onnx.
"""

import argparse
import hashlib
import os
import shutil
from pathlib import Path

import networks
import onnx
from exporter import Array

CACHE = Path.home() / ".cache" / "tensord" / "models"
# The side of each network's image. The transformer's is a length, and 0 leaves it open.
SIZES = {"resnet18": 224, "mobilenet_v2": 224, "detector": 640, "segmenter": 256, "transformer": 0}
RESNET18_REVISION = "491b427b45c94c7fb0e78b5474cc919aff584bbf"


def trained_resnet18() -> dict[str, Array]:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    weights: dict[str, Array] = load_file(
        hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors", revision=RESNET18_REVISION)
    )
    return weights


def make(name: str, size: int, batch: int | str, seeded: bool) -> onnx.ModelProto:
    if name == "resnet18":
        return networks.resnet18(batch, size, None if seeded else trained_resnet18())
    if name == "transformer":
        return networks.transformer(batch, size or "length")
    return getattr(networks, name)(batch, size)


def model_path(name: str, size: int | None = None, batch: int = 0, seeded: bool = False) -> Path:
    """The file of one of SIZES, made unless the cache has it. A batch of 0 is dynamic."""
    size = SIZES[name] if size is None else size
    seeded = seeded or name != "resnet18"
    here = Path(__file__).parent
    sources = b"".join((here / file).read_bytes() for file in ("exporter.py", "networks.py"))
    variant = f"{size}-{batch}-{'seeded' if seeded else RESNET18_REVISION[:8]}"
    path = CACHE / f"{hashlib.sha256(sources).hexdigest()[:8]}-{variant}" / f"{name}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(make(name, size, batch or "batch", seeded).SerializeToString())
        draft.replace(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes test networks as ONNX files.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(SIZES)}")
    parser.add_argument("--size", type=int, help="the image's side, or the transformer's length")
    parser.add_argument("--batch", type=int, default=0, help="default: dynamic")
    parser.add_argument("--seeded", action="store_true", help="download no weights")
    parser.add_argument("-o", "--output", type=Path, help="also copy the file here")
    options = parser.parse_args()
    if not set(options.names) <= set(SIZES):
        parser.error(f"a name must be one of {', '.join(SIZES)}")
    for name in options.names or SIZES:
        path = model_path(name, options.size, options.batch, options.seeded)
        print(shutil.copy(path, options.output) if options.output else path)


if __name__ == "__main__":
    main()
