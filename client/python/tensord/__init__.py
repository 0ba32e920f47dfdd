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
from tensord._model import Model, ModelDescription, ModelMetadata, Port
from tensord._operator import Operator
from tensord._profile import Layer, Profile
from tensord._program import Program
from tensord._session import InferenceSession
from tensord._share import SharedArray, share
from tensord._spawn import spawn

__all__ = [
    "Connection",
    "DeadlineExceededError",
    "Error",
    "Future",
    "InferenceSession",
    "Info",
    "Interpreter",
    "InvalidArgumentError",
    "Layer",
    "Model",
    "ModelDescription",
    "ModelMetadata",
    "NotFoundError",
    "Operator",
    "PermissionDeniedError",
    "Port",
    "Profile",
    "Program",
    "ResourceExhaustedError",
    "SharedArray",
    "UnavailableError",
    "UnimplementedError",
    "connect",
    "share",
    "spawn",
]
