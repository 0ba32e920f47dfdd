"""What a process has made before a fork works in its children, and goes on working in it."""

import multiprocessing
import os
import threading
from pathlib import Path

import numpy as np
import pytest
import tensord

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def in_children(work, count=1):
    context = multiprocessing.get_context("fork")
    children = [context.Process(target=work, args=(i,), daemon=False) for i in range(count)]
    for child in children:
        child.start()
    for child in children:
        child.join(60)
        child.kill()
    assert [child.exitcode for child in children] == [0] * count


def test_children_and_grandchildren_run_the_parents_programs(td):
    weights = np.arange(200_000, dtype="f4")
    program, shared = td.trace(lambda x: td.max(td.add(x, weights))), td.array(np.ones(1, "f4"))

    def use(i):
        for n in range(50):
            assert program(np.full(1, i + n, "f4")) == 199_999 + i + n
        assert program.submit(shared).result(60) == 200_000
        assert tensord.connect(td.target).sum(td.array([i, 1])) == i + 1

    use(0)
    in_children(lambda i: (use(i), in_children(use)), 3)
    use(0)


def test_a_child_writes_to_an_inherited_array_and_leaves_the_parents_run(td, slow):
    def child(_):
        td.floor(np.array([7.5]), out=x)
        td.close()

    x, busy = td.zeros(1), td.prod.submit(slow)
    in_children(child)
    assert x[0] == 7 and busy.cancel()


def test_a_fork_may_come_while_other_threads_call(td):
    def call():
        while not stop.is_set():
            td.sum(np.ones(np.random.randint(1, 2000)))
            td.sum.submit(np.ones(3)).result()

    def child(_):
        assert td.sum(np.ones(5)) == td.sum.submit(np.ones(5)).result(60) == 5

    stop = threading.Event()
    threads = [threading.Thread(target=call) for _ in range(3)]
    for thread in threads:
        thread.start()
    try:
        for _ in range(10):
            in_children(child, 3)
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def test_a_local_connection_starts_no_thread(td):
    def child(_):
        tensord.connect(td.target).sum([1, 2])
        assert len(list(Path("/proc/self/task").iterdir())) == 1

    in_children(child)


def test_a_child_finds_a_relative_target_from_another_folder(td, monkeypatch):
    def child(_):
        os.chdir("/")
        assert nearby.sum([1, 2]) == 3

    socket = Path(td.target.removeprefix("unix:"))
    monkeypatch.chdir(socket.parent)
    nearby = tensord.connect(f"unix:{socket.name}")
    in_children(child)


def test_after_grpc_a_child_reaches_only_a_local_daemon(td, remote):
    def child(_):
        for call in (lambda: remote.sum([1]), lambda: tensord.connect(remote.target)):
            with pytest.raises(tensord.Error, match="forked"):
                call()
        assert td.sum([1, 2]) == 3

    in_children(child)
    assert remote.sum([1, 2]) == 3
