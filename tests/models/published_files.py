"""Where the published models are: in packages that tests/run.sh unpacks, or on Hugging Face."""

from pathlib import Path

from huggingface_hub import hf_hub_download

PACKAGES = Path(__file__).parents[2] / "build" / "published"


def packaged(package: str, name: str) -> Path:
    """`name` may have wildcards."""
    return min((PACKAGES / package).rglob(name))


def minilm(quantized: bool = False) -> Path:
    name = "onnx/model_quantized.onnx" if quantized else "onnx/model.onnx"
    revision = "751bff37182d3f1213fa05d7196b954e230abad9"
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", name, revision=revision))


def piper_voice() -> Path:
    """Its settings lie beside it."""
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    revision = "787e2bde51f316fdd6727dbe37b765f37c766413"
    paths = [
        hf_hub_download("rhasspy/piper-voices", name + end, revision=revision)
        for end in (".json", "")
    ]
    return Path(paths[-1])
