"""A model behind the interface of ONNX Runtime."""

import functools
import os
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensord import _core
from tensord._connection import Path, connect
from tensord._errors import from_status
from tensord._io_binding import IOBinding, OrtValue, type_name
from tensord._model import Model, ModelMetadata, Port, Precision
from tensord._profile import SessionProfile
from tensord._program import Array, Device, Priority, as_input
from tensord._session_options import PROVIDER, SessionOptions

_PUBLISHED = "model:"


@dataclass
class NodeArg:
    name: str
    type: str  # Such as "tensor(float)".
    shape: list[int | str | None]


def _node_arg(port: Port, extents: Mapping[Any, int]) -> NodeArg:
    return NodeArg(port.name, type_name(port.dtype), [extents.get(n, n) for n in port.shape or ()])


def _as_array(x: Any, dtype: np.dtype[Any] | None) -> Array:
    if isinstance(x, list):
        return np.array(x, dtype)
    # An OrtValue may be ONNX Runtime's own.
    return np.asarray(as_input(x.numpy() if hasattr(x, "is_tensor") else x))


@functools.cache
def _callers() -> ThreadPoolExecutor:
    """The threads that wait for the runs of run_async."""
    return ThreadPoolExecutor(thread_name_prefix="tensord-async")


os.register_at_fork(after_in_child=_callers.cache_clear)


def _check_names(what: str, names: Sequence[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            message = f"the model has no {what} {name!r}; it has {', '.join(map(repr, known))}"
            raise from_status(f"INVALID_ARGUMENT: {message}".encode())


def _session_of(model: Model, device: Device, priority: Priority) -> _core.Session:
    inputs = tuple(port.name for port in model.description.inputs)
    outputs = {port.name: i for i, port in enumerate(model.description.outputs)}
    return _core.Session(model._core, inputs, outputs, device, priority)


class InferenceSession:
    """Takes the place of onnxruntime.InferenceSession. Any thread may use it.

    `path_or_bytes` may also be "model:NAME", for a published model. Providers are ignored, as are
    all options but those for profiling. `target` is as for connect, and `precision` as for load.
    """

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: object = None,
        providers: object = None,
        provider_options: object = None,
        *,
        target: Path = "",
        device: Device = "auto",
        priority: Priority = "normal",
        precision: Precision = "f32",
        disabled_optimizers: object = None,
        enable_fallback: object = None,
        read_config_from_model: object = None,
    ) -> None:
        self._connection = connect(target)
        if isinstance(path_or_bytes, str) and path_or_bytes.startswith(_PUBLISHED):
            if precision != "f32":
                message = "a published model has the precision with which it was loaded"
                raise from_status(f"INVALID_ARGUMENT: {message}".encode())
            self._model = self._connection.model(path_or_bytes.removeprefix(_PUBLISHED))
        else:
            self._model = self._connection.load(path_or_bytes, precision=precision)
        self._device: Device = device
        self._priority: Priority = priority
        self._session = _session_of(self._model, device, priority)
        # By the names of the initializers that they take as inputs.
        self._overriding: dict[tuple[str, ...], _core.Session] = {(): self._session}
        self._options = SessionOptions() if sess_options is None else sess_options
        self._value_of: Callable[[Array], OrtValue] = OrtValue
        self._extents = dict(getattr(sess_options, "_extents", {}))
        self._profile: SessionProfile | None = None
        if getattr(sess_options, "enable_profiling", False):
            self._profile = SessionProfile(getattr(sess_options, "profile_file_prefix", ""))

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port, self._extents) for port in self._model.description.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port, self._extents) for port in self._model.description.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [_node_arg(port, self._extents) for port in self._model.description.overridable]

    def get_modelmeta(self) -> ModelMetadata:
        return self._model.description.metadata

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(self, providers: object = None, provider_options: object = None) -> None:
        """Has nothing to do, since the daemon runs the model."""

    def disable_fallback(self) -> None:
        """Has nothing to do, since there is no other provider."""

    enable_fallback = disable_fallback

    def get_session_options(self) -> object:
        return self._options

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def end_profiling(self) -> str:
        """Writes the layers of the runs so far, and returns the file's name; or "" if it is off."""
        profile, self._profile = self._profile, None
        return "" if profile is None else profile.save()

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
    ) -> list[Array]:
        """Returns the outputs that are named, or with None all of them."""
        if run_options is not None and getattr(run_options, "terminate", False):
            raise from_status(b"CANCELLED: the run options say to terminate")
        runs = None if self._profile is None else self._profile.begin_run()
        results = self._session.run(output_names, input_feed, run_options, runs)
        if results is None:
            session, arrays = self._check(output_names, input_feed)
            results = session.run(list(output_names or ()), arrays, run_options, runs)
            assert results is not None
        return results

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: object = None,
    ) -> list[OrtValue]:
        return [*map(self._value_of, self.run(output_names, input_dict_ort_values, run_options))]

    def run_with_iobinding(self, iobinding: IOBinding, run_options: object = None) -> None:
        iobinding._run(functools.partial(self.run, run_options=run_options))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: object = None,
    ) -> None:
        """Another thread calls `callback` with the outputs, `user_data` and any error's text."""
        names, feed = list(output_names or ()), dict(input_feed)

        def run() -> None:
            try:
                results, failure = self.run(names, feed, run_options), ""
            except Exception as error:
                results, failure = [], str(error)
            try:
                callback(results, user_data, failure)
            except Exception:
                traceback.print_exc()

        _callers().submit(run)

    def _check(
        self, names: Sequence[str] | None, feed: Mapping[str, Any]
    ) -> tuple[_core.Session, dict[str, Array]]:
        """The session that takes this feed, and the feed as plain arrays."""
        model = self._model.description
        dtypes = {port.name: port.dtype for port in model.inputs + model.overridable}
        _check_names("input", list(feed), list(dtypes))
        _check_names("output", names or (), [port.name for port in model.outputs])
        if missing := [port.name for port in model.inputs if port.name not in feed]:
            raise from_status(f"INVALID_ARGUMENT: the feed lacks the inputs {missing}".encode())
        overridden = tuple(port.name for port in model.overridable if port.name in feed)
        if overridden not in self._overriding:
            other = self._model.overriding(*overridden)
            self._overriding[overridden] = _session_of(other, self._device, self._priority)
        arrays = {name: _as_array(x, dtypes[name]) for name, x in feed.items()}
        return self._overriding[overridden], arrays
