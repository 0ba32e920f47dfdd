"""The daemon's errors, as exceptions."""


class Error(Exception):
    """Its text is the daemon's, and `code` is gRPC's name for its kind, such as "ABORTED"."""

    code = "UNKNOWN"


class InvalidArgumentError(Error, ValueError):
    """The call must be changed."""


class UnavailableError(Error, ConnectionError):
    """There is no daemon, or it did not come back in time."""


class DeadlineExceededError(Error, TimeoutError):
    """The run's timeout passed."""


class PermissionDeniedError(Error, PermissionError):
    """This user, or these credentials, may not do that."""


class NotFoundError(Error, LookupError):
    """There is no such file, or no model of that name."""


class UnimplementedError(Error, NotImplementedError):
    """The daemon, or that device, lacks an operator or a type."""


class ResourceExhaustedError(Error):
    """A limit was reached: free something, or wait."""


_BY_CODE: dict[str, type[Error]] = {
    "INVALID_ARGUMENT": InvalidArgumentError,
    "UNAVAILABLE": UnavailableError,
    "DEADLINE_EXCEEDED": DeadlineExceededError,
    "PERMISSION_DENIED": PermissionDeniedError,
    "UNAUTHENTICATED": PermissionDeniedError,
    "NOT_FOUND": NotFoundError,
    "UNIMPLEMENTED": UnimplementedError,
    "RESOURCE_EXHAUSTED": ResourceExhaustedError,
}


def from_status(status: bytes) -> Error:
    """From "CODE: message"."""
    code, _, message = status.decode(errors="replace").partition(": ")
    error = _BY_CODE.get(code, Error)(message)
    error.code = code
    return error
