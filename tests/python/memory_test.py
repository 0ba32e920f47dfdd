"""What a receiver of a shared array reaches, and how arrays meet quotas and descriptors."""

import multiprocessing
import os
import pickle
import random
import resource
from contextlib import contextmanager

import numpy as np
import pytest
import tensord

MB = 1 << 20
SECRET = 0xA5


@pytest.fixture
def fresh(td):
    """A connection whose pool is empty."""
    with tensord.connect(td.target) as connection:
        yield connection


@contextmanager
def with_quota(tmp_path, size):
    settings = {"max_mapped_bytes_per_user": size, "cache_dir": tmp_path}
    with tensord.spawn(threads=1, opencl_device="none", **settings) as connection:
        yield connection


@contextmanager
def limited(what, most):
    before = resource.getrlimit(what)
    resource.setrlimit(what, (most, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(what, before)


def reached(shared):
    """All that the descriptor gives a receiver."""
    return os.pread(shared._fd, 1 << 26, 0)


@pytest.mark.parametrize("size", [1, 100, 4096, 5000, 65536, 88_000, 600_000, 1_000_000])
@pytest.mark.parametrize("is_result", [False, True])
def test_a_receiver_reaches_only_the_array(fresh, size, is_result):
    def make(value):
        values = np.full(size, value, "u1")
        return fresh.copy(values) if is_result else fresh.array(values)

    fresh.max(np.full(1_000_000, SECRET, "u1"))
    before, x, after = make(SECRET), make(1), make(SECRET)
    view = x[::-1]
    shared = tensord.share(x)
    assert reached(shared) == b"\1" * size

    os.pwrite(shared._fd, b"\7", 0)
    assert x[0] == view[-1] == fresh.max(x) == 7
    fresh.add(x, x, out=x)
    assert reached(shared) == b"\x0e" + b"\2" * (size - 1)
    assert (before == SECRET).all() and (after == SECRET).all()


@pytest.mark.parametrize("size", [100, 600_000])
def test_later_arrays_stay_out_of_a_receivers_reach(fresh, size):
    neighbour, x = fresh.zeros(1), fresh.array(np.ones(size, "u1"))
    with open(os.dup(tensord.share(x)._fd), "rb") as received:
        del x
        later = [fresh.array(np.full(size, SECRET, "u1")) for _ in range(3)]
        assert received.read() == b"\1" * size
    assert [fresh.min(y) for y in later] == [SECRET] * 3 and neighbour == 0


def test_a_view_must_show_the_whole_array(fresh):
    x = fresh.zeros((4, 4096), "u1")
    for part in (x[1], x[:, :2], x[::2], x.ravel()[1:], np.broadcast_to(x[0], x.shape)):
        with pytest.raises(ValueError, match="share the whole array"):
            tensord.share(part)
    for whole in (x.T[::-1], x.view("f4"), np.broadcast_to(x, (2, *x.shape))):
        assert len(reached(tensord.share(whole))) == x.size


def test_an_array_that_a_run_writes_is_not_moved_from_under_it(td, slow):
    out = td.zeros((), "f2")
    future = td.prod.submit(slow, out=out)
    with pytest.raises(tensord.Error, match="a run is writing"):
        tensord.share(out)
    assert future.cancel()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_does_not_part_an_array_from_its_parents(fresh):
    def child():
        with pytest.raises(tensord.Error, match="forked"):
            tensord.share(x)

    x = fresh.zeros(3)
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    assert process.exitcode == 0


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("size", [100, 600_000])
def test_a_forked_childs_result_outlives_the_parents(fresh, size):
    def child():
        assert replaced.wait(60) and (results[0] == 1).all()

    context = multiprocessing.get_context("fork")
    replaced, results = context.Event(), [fresh.copy(np.ones(size, "u1"))]
    process = context.Process(target=child)
    process.start()
    results.clear()
    results += [fresh.copy(np.full(size, SECRET, "u1")) for _ in range(3)]
    replaced.set()
    process.join(60)
    assert process.exitcode == 0


def test_out_may_overlap_a_second_mapping_of_its_array(fresh):
    x = fresh.array(np.arange(5000))
    same = pickle.loads(pickle.dumps(tensord.share(x))).array
    fresh.add(x, same[::-1], out=x)
    assert same.ctypes.data != x.ctypes.data and (same == 4999).all()


def test_small_results_are_packed_once_there_are_thousands(fresh):
    x, before = fresh.zeros(4, "i4"), fresh.info().counters["mapped_bytes"]
    results = []
    for i in range(20_000):
        x[:] = i
        results.append(fresh.copy(x))
    assert (np.arange(20_000) == np.array(results).T).all()
    assert fresh.info().counters["mapped_bytes"] - before < 6000 * resource.getpagesize()
    assert reached(tensord.share(results[1])) == results[1].tobytes()
    with pytest.raises(tensord.Error, match="share a copy"):
        tensord.share(results[-1])
    assert reached(tensord.share(fresh.array(results[-1]))) == results[-1].tobytes()


def test_arrays_of_any_size_come_and_go_without_meeting(fresh):
    draw, live = random.Random(0), {}
    for step in range(800):
        slot, size = draw.randrange(60), int(2 ** draw.uniform(0, 19))
        if slot in live:
            x, value = live.pop(slot)
            assert (x == value).all() and fresh.min(x) == value
        x = fresh.zeros(size, "u1")
        assert not x.any()
        x[:] = value = step % 255 + 1
        live[slot] = (fresh.copy(x) if draw.random() < 0.5 else x), value
        if draw.random() < 0.1:
            tensord.share(live[slot][0])


def test_what_a_quota_refuses_is_never_allocated(tmp_path):
    # With this limit, a memfd of 50 MB cannot even be made, and that error names no setting.
    with with_quota(tmp_path, "100M") as td:
        held, byte = td.zeros(60 * MB, "u1"), td.zeros(1, "u1")
        result = td.copy(held[: 30 * MB])
        with limited(resource.RLIMIT_FSIZE, MB):
            for size in (50 * MB, 1024 * MB):
                for call in (
                    lambda n: td.empty(n, "u1"),
                    lambda n: td.zeros(n, "u1"),
                    lambda n: td.array(np.broadcast_to(byte, n)),
                    lambda n: td.max(np.zeros(n, "u1")),
                    lambda n: td.copy(np.broadcast_to(byte, n)),
                ):
                    with pytest.raises(tensord.ResourceExhaustedError, match="bytes-per-user"):
                        call(size)
            with pytest.raises(tensord.ResourceExhaustedError, match="bytes-per-user"):
                td.copy(result)
        assert td.max(result) == 0


@pytest.mark.parametrize(("size", "count"), [(88_000, 2000), (600_000, 400)])
def test_kept_results_use_up_neither_descriptors_nor_the_quota(tmp_path, size, count):
    with with_quota(tmp_path, "64M") as td:
        x, results = td.zeros(size // 4, "i4"), []
        with limited(resource.RLIMIT_NOFILE, len(os.listdir("/proc/self/fd")) + 120):
            for i in range(count):
                x[:] = i
                results.append(td.copy(x))
        with tensord.connect(td.target) as other:
            other.zeros(32 * MB, "u1")
        assert [(y[0], y[-1], td.min(y)) for y in results] == [(i, i, i) for i in range(count)]
