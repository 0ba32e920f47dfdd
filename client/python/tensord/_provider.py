"""The daemon as an execution provider of ONNX Runtime's own sessions."""

import functools
import threading
from pathlib import Path as FilePath
from typing import Any

from tensord._connection import Path, connect
from tensord._errors import from_status
from tensord._model import Precision
from tensord._program import Device, Priority
from tensord._session_options import PROVIDER

_registering = threading.Lock()


@functools.cache
def _devices() -> list[Any]:
    import onnxruntime

    library = FilePath(__file__).with_name("libtensord_onnxruntime.so")
    if not library.exists():
        raise from_status(b"UNIMPLEMENTED: this tensord was built without TENSORD_BUILD_PROVIDER")
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 24):
        raise from_status(b"UNIMPLEMENTED: tensord's provider needs ONNX Runtime 1.24 or later")
    onnxruntime.register_execution_provider_library(PROVIDER, str(library))
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]


def add_provider(
    options: Any,
    *,
    target: Path = "",
    device: Device = "auto",
    priority: Priority = "normal",
    precision: Precision = "f32",
) -> None:
    """Makes the sessions that get this onnxruntime.SessionOptions hand the daemon what it can run.

    The other nodes stay in ONNX Runtime. Give such a session no `providers`.
    """
    # ONNX Runtime would go on without the provider, after printing why.
    with connect(target) as td:
        settings = dict(target=td.target, device=device, priority=priority, precision=precision)
    with _registering:
        devices = _devices()
    options.add_provider_for_devices(devices, settings)
