"""Runs that go on while the caller does."""

import concurrent.futures
import os
import select
import threading
import weakref
from collections.abc import Callable, Generator
from typing import Any

from tensord import _core
from tensord._errors import Error


class Future(concurrent.futures.Future[Any]):
    """A run in flight. It can be awaited too. Leave its arrays alone until it is done."""

    def __init__(self, running: _core.Running, unpack: Callable[[Any], Any]) -> None:
        super().__init__()
        self._running: _core.Running | None = running
        self._unpack = unpack
        self._ended = threading.Event()

    def cancel(self) -> bool:
        """Stops the run, even one that has begun. Waits up to a second to hear that it has."""
        if (running := self._running) is not None:
            running.cancel()
            self._ended.wait(1)
        return self.cancelled()

    def __await__(self) -> Generator[Any, None, Any]:
        import asyncio  # Whoever awaits has it already; the others are spared its megabytes.

        return asyncio.wrap_future(self).__await__()

    def _end_if_ready(self) -> bool:
        running = self._running
        if running is None or not running.ready():
            return False
        self._running = None
        try:
            self.set_result(self._unpack(running.wait()))
        except Exception as error:
            if isinstance(error, Error) and error.code == "CANCELLED":
                super().cancel()
                self.set_running_or_notify_cancel()
            else:
                self.set_exception(error)
        self._ended.set()
        return True


class Reaper:
    """The thread that ends a connection's futures. It lasts a second longer than they do."""

    def __init__(self, client: _core.Client) -> None:
        self._client = client
        self._begin()
        _reapers.add(self)

    def _begin(self) -> None:
        self._lock = threading.Lock()
        self._futures: set[Future] = set()
        self._thread: threading.Thread | None = None
        self._wake = -1
        self._closing = False

    def add(self, future: Future) -> Future:
        if future._end_if_ready():
            return future
        with self._lock:
            self._futures.add(future)
            if self._thread is None:
                self._wake = os.eventfd(0, os.EFD_CLOEXEC)
                self._thread = threading.Thread(target=self._serve, name="tensord", daemon=True)
                self._thread.start()
            os.eventfd_write(self._wake, 1)
        return future

    def close(self) -> None:
        """Cancels the runs in flight."""
        if self._thread is None:
            return
        with self._lock:
            self._closing = True
            futures, thread = list(self._futures), self._thread
            if thread is not None:
                os.eventfd_write(self._wake, 1)
        for future in futures:
            future.cancel()
        if thread is not None and thread is not threading.current_thread():
            thread.join()

    def _serve(self) -> None:
        poller = select.poll()
        poller.register(self._wake, select.POLLIN)
        poller.register(self._client.completion_fd(), select.POLLIN)
        while True:
            ready = dict(poller.poll(1000))
            if self._wake in ready:
                os.eventfd_read(self._wake)
            self._client.clear_completions()
            with self._lock:
                futures = list(self._futures)
            ended = [future for future in futures if future._end_if_ready()]
            with self._lock:
                self._futures.difference_update(ended)
                if not self._futures and (self._closing or not ready):
                    self._thread = None
                    os.close(self._wake)
                    return


_reapers: weakref.WeakSet[Reaper] = weakref.WeakSet()


def _after_fork() -> None:
    """A child has neither the thread nor the runs of its parent."""
    for reaper in _reapers:
        if reaper._thread is not None:
            os.close(reaper._wake)
        reaper._begin()


os.register_at_fork(after_in_child=_after_fork)
