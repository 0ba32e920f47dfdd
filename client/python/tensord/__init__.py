"""The client of tensord, a compute daemon for ARM boards.

with tensord.connect() as td:
    x = td.empty((21, 513, 513), "float32")  # A NumPy array in shared memory.
    mask = td.argmax(x, axis=0)
"""

from tensord._connection import Connection, Info, connect
from tensord._errors import (
    DeadlineExceededError,
    Error,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnavailableError,
    UnimplementedError,
)
from tensord._futures import Future
from tensord._interpreter import Interpreter
from tensord._io_binding import IOBinding, OrtValue
from tensord._model import Model, ModelDescription, ModelMetadata, Port
from tensord._operator import Operator
from tensord._profile import Layer, Profile
from tensord._program import Program
from tensord._provider import add_provider
from tensord._session import InferenceSession, NodeArg
from tensord._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from tensord._share import SharedArray, import_buffer, share
from tensord._spawn import spawn

__all__ = [
    "Connection",
    "DeadlineExceededError",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Future",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "Info",
    "Interpreter",
    "InvalidArgumentError",
    "Layer",
    "Model",
    "ModelDescription",
    "ModelMetadata",
    "NodeArg",
    "NotFoundError",
    "Operator",
    "OrtValue",
    "PermissionDeniedError",
    "Port",
    "Profile",
    "Program",
    "ResourceExhaustedError",
    "RunOptions",
    "SessionOptions",
    "SharedArray",
    "UnavailableError",
    "UnimplementedError",
    "add_provider",
    "connect",
    "get_available_providers",
    "get_device",
    "import_buffer",
    "set_default_logger_severity",
    "share",
    "spawn",
]
