"""Runs a program that was written for ONNX Runtime, unchanged, with its models in the daemon."""

import argparse
import functools
import importlib.util
import operator
import os
import sys
import types
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import onnxruntime

import tensord
from tensord._errors import from_status
from tensord._model import Precision
from tensord._profile import printable
from tensord._program import Priority

_THEIR_SESSION = onnxruntime.InferenceSession
_THEIR_OPTIONS = onnxruntime.SessionOptions
_with_provider: weakref.WeakSet[Any] = weakref.WeakSet()  # Options, which sessions may share.


@functools.cache
def _say_once(text: str) -> None:
    print(f"tensord.launch: {printable(text)}", file=sys.stderr)


def _noting(name: str) -> Callable[..., Any]:
    def call(options: Any, *arguments: Any, **keywords: Any) -> Any:
        options.changes_model = name
        return getattr(_THEIR_OPTIONS, name)(options, *arguments, **keywords)

    return call


class SessionOptions(_THEIR_OPTIONS):  # type: ignore[misc, valid-type]
    """Remembers a call that changes the model, which ONNX Runtime's own class does not tell."""

    changes_model = ""
    add_initializer = _noting("add_initializer")
    add_external_initializers = _noting("add_external_initializers")
    add_external_initializers_from_files_in_memory = _noting(
        "add_external_initializers_from_files_in_memory"
    )

    def add_free_dimension_override_by_name(self, name: str, extent: int) -> None:
        super().add_free_dimension_override_by_name(name, extent)
        self._extents: dict[str, int] = getattr(self, "_extents", {}) | {name: extent}


class InferenceSession:
    """Passes each call on: to tensord's session where that can serve, or else to ONNX Runtime's."""

    settings: dict[str, Any]

    def __init__(
        self, path_or_bytes: Any, sess_options: Any = None, *arguments: Any, **keywords: Any
    ) -> None:
        name = "a model" if isinstance(path_or_bytes, bytes) else str(path_or_bytes)
        self.__session: Any
        if getattr(sess_options, "optimized_model_filepath", ""):
            reason = "its options ask for the optimized model"
        elif call := getattr(sess_options, "changes_model", ""):
            reason = f"its options have had {call}"
        else:
            try:
                self.__session = _open(name, path_or_bytes, sess_options, self.settings)
                return
            except tensord.UnimplementedError as error:
                reason = str(error)
        if sess_options is not None and sess_options in _with_provider:
            # Another session has had these options, and only a list of providers overrides theirs.
            arguments, keywords = (), keywords | {"providers": ["CPUExecutionProvider"]}
            keywords.pop("provider_options", None)
        self.__session = _THEIR_SESSION(path_or_bytes, sess_options, *arguments, **keywords)
        _say_once(f"{name} stays in ONNX Runtime: {reason}")

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("__", "_InferenceSession__")):
            raise AttributeError(name)
        return getattr(self.__session, name)

    # Programs keep this as a bound method, and subclasses call it through super().
    def run(self, *arguments: Any, **keywords: Any) -> Any:
        return self.__session.run(*arguments, **keywords)


def _open(name: str, model: Any, options: Any, settings: dict[str, Any]) -> Any:
    """A session of tensord's, which is the lighter, or else one of theirs with the provider."""
    try:
        session = tensord.InferenceSession(model, options, **settings)
    except (tensord.UnavailableError, tensord.PermissionDeniedError):
        raise
    except tensord.Error as error:
        refusal = error
    else:
        # A program may pass its values on to a session of theirs.
        session._value_of = onnxruntime.OrtValue.ortvalue_from_numpy
        return session
    options = SessionOptions() if options is None else options
    if options not in _with_provider:
        try:
            tensord.add_provider(options, **settings)
        except tensord.UnimplementedError as error:
            raise from_status(f"UNIMPLEMENTED: {refusal}; and {error}".encode()) from None
        _with_provider.add(options)
    theirs = _THEIR_SESSION(model, options)
    _say_once(f"of {name}, ONNX Runtime keeps what the daemon refuses: {refusal}")
    return theirs


def _check_daemon(target: str, priority: Priority) -> None:
    try:
        with tensord.connect(target) as td:
            td.abs(0.0, priority=priority)  # Fails if this user may not have the priority.
    except tensord.Error as error:
        sys.exit(f"tensord.launch: {error}")


def _run_as_main(name: str, is_module: bool) -> None:
    """Unlike runpy, it leaves the program as __main__, for the threads that outlive its code."""
    program = types.ModuleType("__main__")
    if is_module:
        spec = importlib.util.find_spec(name)
        if spec is not None and spec.submodule_search_locations is not None:
            spec = importlib.util.find_spec(f"{name}.__main__")
        if spec is None or spec.origin is None:
            sys.exit(f"tensord.launch: there is no module {name!r} to run")
        program.__spec__, program.__package__ = spec, spec.parent
        name = sys.argv[0] = spec.origin
    else:
        sys.path[0] = os.path.dirname(os.path.realpath(name))
    try:
        source = Path(name).read_bytes()
    except OSError as error:
        sys.exit(f"tensord.launch: {error}")
    program.__file__ = os.path.abspath(name)
    sys.modules["__main__"] = program
    exec(compile(source, program.__file__, "exec"), vars(program))


def main() -> None:
    parser = argparse.ArgumentParser("python -m tensord.launch", description=__doc__)
    parser.add_argument("--target", default="", help="default: $TENSORD_TARGET, or the system's")
    parser.add_argument("--priority", choices=get_args(Priority), default="normal")
    parser.add_argument("--precision", choices=get_args(Precision), default="f32")
    parser.add_argument("-m", dest="is_module", action="store_true", help="PROGRAM is a module")
    parser.add_argument("command", metavar="PROGRAM [ARG]...", nargs=argparse.REMAINDER)
    settings = vars(parser.parse_args())
    command, is_module = settings.pop("command"), settings.pop("is_module")
    if not command:
        parser.error("name a script, or a module after -m")
    _check_daemon(settings["target"], settings["priority"])

    InferenceSession.settings = settings
    onnxruntime.InferenceSession, onnxruntime.SessionOptions = InferenceSession, SessionOptions
    onnxruntime.IOBinding = operator.methodcaller("io_binding")
    sys.argv = command
    _run_as_main(command[0], is_module)


if __name__ == "__main__":
    main()
