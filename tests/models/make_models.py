"""Writes test networks as ONNX files into a cache, and prints their paths.

    make_models.py [NAME]... [--size PIXELS] [--batch N] [--seeded] [--int8 FORM] [-o FILE]

resnet18 has the weights of timm/resnet18.a1_in1k, from Hugging Face, unless --seeded. The others
have seeded weights, and need only numpy and onnx. --int8 quantizes with ONNX Runtime's tools.
"""

import argparse
import hashlib
import os
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import networks
import numpy as np
import onnx
from exporter import Array

CACHE = Path.home() / ".cache" / "tensord" / "models"
# The side of each network's image. The transformer's is a length, and 0 leaves it open.
SIZES = {"resnet18": 224, "mobilenet_v2": 224, "detector": 640, "segmenter": 256, "transformer": 0}
# QDQ has i8 activations, and QOperator u8 ones. Both have i8 weights, with a scale per channel.
FORMS = ("qdq", "qoperator", "dynamic")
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


def quantized_path(source: Path, form: str) -> Path:
    """A model's file in one of FORMS, beside it. A static form needs one input of a fixed shape."""
    from onnxruntime import quantization

    path = source.with_stem(f"{source.stem}-{form}")
    if path.exists():
        return path
    with tempfile.TemporaryDirectory(dir=source.parent) as folder:
        prepared, draft = Path(folder, "prepared.onnx"), Path(folder, "draft.onnx")
        quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
        # Without reduce_range, ONNX Runtime's own sums saturate on some CPUs.
        if form == "dynamic":
            quantization.quantize_dynamic(prepared, draft, per_channel=True, reduce_range=True)
        else:
            (port,) = onnx.load(source).graph.input
            shape = [extent.dim_value for extent in port.type.tensor_type.shape.dim]
            feeds = iter([{port.name: np.random.default_rng(0).random(shape, np.float32)}])
            is_qdq = form == "qdq"
            quantization.quantize_static(
                prepared,
                draft,
                SimpleNamespace(get_next=lambda: next(feeds, None)),
                quant_format=quantization.QuantFormat["QDQ" if is_qdq else "QOperator"],
                activation_type=quantization.QuantType["QInt8" if is_qdq else "QUInt8"],
                per_channel=True,
                reduce_range=not is_qdq,
            )
        draft.replace(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes test networks as ONNX files.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(SIZES)}")
    parser.add_argument("--size", type=int, help="the image's side, or the transformer's length")
    parser.add_argument("--batch", type=int, default=0, help="default: dynamic")
    parser.add_argument("--seeded", action="store_true", help="download no weights")
    parser.add_argument("--int8", choices=FORMS, help="quantize it; give --batch too")
    parser.add_argument("-o", "--output", type=Path, help="also copy the file here")
    options = parser.parse_args()
    if not set(options.names) <= set(SIZES):
        parser.error(f"a name must be one of {', '.join(SIZES)}")
    for name in options.names or SIZES:
        path = model_path(name, options.size, options.batch, options.seeded)
        if options.int8:
            path = quantized_path(path, options.int8)
        print(shutil.copy(path, options.output) if options.output else path)


if __name__ == "__main__":
    main()
