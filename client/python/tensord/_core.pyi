"""The C++ client. Each call that may wait releases the GIL."""

from typing import Any

from numpy.typing import NDArray

_Attribute = bool | int | float | str | list[int]
_Arrays = tuple[NDArray[Any], ...]
_Node = tuple[str, list[str], list[str], dict[str, _Attribute]]
_AttributeRow = tuple[str, str, str, bool]
_OperatorRow = tuple[str, str, list[str], list[str], list[_AttributeRow], list[str]]

Memory = Any  # Has the buffer protocol, which types cannot name before Python 3.12.

def import_memory(fd: int, /) -> Memory: ...
def export_array(array: NDArray[Any], /) -> tuple[int, int]: ...

class Running:
    def ready(self) -> bool: ...
    def cancel(self) -> None: ...
    def wait(self) -> _Arrays: ...

class Program:
    def close(self) -> None: ...
    def start(
        self,
        inputs: _Arrays,
        outputs: _Arrays,
        device: str,
        priority: str,
        timeout: float | None,
        quantization: tuple[float, int] | None,
        /,
    ) -> Running: ...
    def run(
        self,
        inputs: _Arrays,
        outputs: _Arrays,
        device: str,
        priority: str,
        timeout: float | None,
        quantization: tuple[float, int] | None,
        /,
    ) -> _Arrays: ...

class Client:
    def __init__(
        self,
        target: str,
        reconnect_timeout: float,
        tls_ca: str,
        tls_cert: str,
        tls_key: str,
        token_file: str,
        /,
    ) -> None: ...
    def close(self) -> None: ...
    def is_local(self) -> bool: ...
    def completion_fd(self) -> int: ...
    def clear_completions(self) -> None: ...
    def allocate(self, size: int, /) -> Memory: ...
    def operators(self) -> list[_OperatorRow]: ...
    def info(self) -> tuple[str, int, str, dict[str, int], dict[str, int]]: ...
    def operator(self, op: str, attributes: dict[str, _Attribute], /) -> Program: ...
    def prepare(
        self, inputs: list[str], nodes: list[_Node], outputs: list[str], batch_window: float, /
    ) -> Program: ...
