import asyncio
import concurrent.futures
import gc
import inspect
import multiprocessing
import os
import pydoc
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import tensord
from waiting import eventually


def test_views_of_shared_arrays_are_not_copied(td):
    x = td.array(np.arange(3e6, dtype="f4").reshape(3, 1000, 1000) + 0.5)
    views = [x[1, ::-2].T, x[2, 5:], np.asarray(memoryview(x))[0]]
    mapped = td.info().counters["mapped_bytes"]
    for view in views:
        assert td.floor(view, out=view) is view and not (view % 1).any()
    assert td.max(np.from_dlpack(x)[1]) == x[1].max()
    assert x[1, 0, 0] % 1 == 0.5 and td.info().counters["mapped_bytes"] < mapped + 1e6


def test_other_arrays_go_through_a_reused_buffer(td):
    class Foreign:
        def __dlpack__(self, **options):
            return x.__dlpack__(**options)

        def __dlpack_device__(self):
            return x.__dlpack_device__()

    x = np.ones((300, 300), "f4")
    assert td.sum(x) == 90000
    buffers = td.info().counters["buffers"]
    assert [td.sum(y) for y in (x, x.T, Foreign(), x.astype(">f4"))] == [90000] * 4
    assert td.info().counters["buffers"] == buffers
    assert (
        td.max([[1, 5], [7, 2]], 1).tolist() == [5, 7]
        and td.sum(np.empty((0, 3), "f4"), 0).tolist() == [0] * 3
    )


def test_out_dtype_and_quantization(td):
    x = np.array([[200, 100]], "u1")
    assert td.sum(x) == 300 and td.sum(x, dtype="u1") == 44
    assert td.argmin(x, 1, out=np.zeros(1, "i8")).tolist() == [1]
    assert td.sum(x, 1, out=np.zeros(1, "f4")).tolist() == [300]
    assert td.mean(x, scale=0.5, zero_point=100, dtype="float32") == 25


@pytest.mark.parametrize(
    "call, kind, says",
    [
        (lambda td, x: td.sum(x, axis=2), tensord.InvalidArgumentError, "axis"),
        (lambda td, x: td.sum(x, axis=1.5), TypeError, "axis is 1.5"),
        (lambda td, x: td.sum(x, axis=1 << 70), TypeError, "axis is .* must fit 64 bits"),
        (lambda td, x: td.sum(x, keep=True), TypeError, "no argument 'keep'"),
        (lambda td, x: td.sum(x, 0, axis=0), TypeError, "do not fit"),
        (lambda td, x: td.sum(x, device="npu"), ValueError, "device is 'npu'"),
        (lambda td, x: td.sum(x, device="gpu"), tensord.Error, "turned off"),
        (lambda td, x: td.sum(x, timeout=-1), ValueError, "timeout"),
        (lambda td, x: td.sum(["a"]), TypeError, "<U1"),
        (lambda td, x: td.sum(np.ma.array(x)), TypeError, "mask"),
        (lambda td, x: td.floor(x, out=np.broadcast_to(x, x.shape)), ValueError, "read-only"),
        (lambda td, x: td.floor(x, out=x[0]), ValueError, "shape"),
        (lambda td, x: td.summ(x), AttributeError, "it has sum"),
        (lambda td, x: td.add(x), TypeError, "b is missing"),
        (lambda td, x: td.add(x.astype("u1"), 256), OverflowError, "256 does not fit"),
        (lambda td, x: td.add(x.astype("u1"), 256), OverflowError, "256 does not fit"),
        (lambda td, x: td.concat(x, x), TypeError, "a list of arrays"),
        (lambda td, x: td.matmul(x, x, residual=x), TypeError, "bias is missing"),
        (lambda td, x: td.empty((2, -1)), ValueError, "shape"),
        (lambda td, x: td.empty(1 << 50), tensord.ResourceExhaustedError, "cannot allocate"),
        (lambda td, x: tensord.share(x), ValueError, "not in shared memory"),
        (
            lambda td, x: tensord.connect("unix:/nonexistent/s"),
            ConnectionError,
            "is tensord running",
        ),
        (
            lambda td, x: td.trace(lambda a: td.sum(a) if a.shape else a),
            TypeError,
            "no content or shape",
        ),
        (lambda td, x: td.trace(lambda a: td.sum(x)), TypeError, "must come from"),
        (lambda td, x: tensord.spawn(thread=2).__enter__(), ValueError, "--thread"),
    ],
)
def test_mistakes_are_exceptions_that_name_the_cause(td, call, kind, says):
    with pytest.raises(kind, match=says):
        call(td, np.ones((2, 2), "f4"))


def test_help_comes_from_the_daemon(td):
    assert "argmax" in dir(td) and list(inspect.signature(td.argmax).parameters)[:2] == [
        "x",
        "axis",
    ]
    assert "last_index" in pydoc.render_doc(td.argmax) and "float16" in td.argmax.__doc__
    assert "largest=True" in td.top_k.__doc__ and "'reflect'" in td.pad.__doc__
    for name, operator in td.operators.items():
        assert getattr(td, name) is operator and operator.__doc__.startswith(f"{name}(")


def test_importing_it_is_light():
    script = "import sys, tensord; print({'asyncio', 'multiprocessing'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"set()\n"


def test_a_traced_function_is_one_run(td, remote):
    for connection in (td, remote):

        @connection.trace
        def both(x, y, axis=0):
            floored = connection.floor(x)  # noqa: B023
            return connection.sum(floored, axis), connection.max(y)  # noqa: B023

        runs = td.info().counters["runs"]
        sums, greatest = both(np.full((3, 2), 1.5, "f4"), [4, 9])
        assert (sums.tolist(), greatest) == ([3, 3], 9) and td.info().counters["runs"] == runs + 1


def test_arrays_outlive_the_connection_and_serve_another(td):
    sessions = td.info().counters["sessions"]
    with tensord.connect(td.target) as other:
        x, program = other.array([1.5, 2.5]), other.floor.prepare()
        y = program(x)
    assert (x.tolist(), y.tolist(), td.sum(x)) == ([1.5, 2.5], [1, 2], 4)
    for call in (program, other.sum):
        with pytest.raises(tensord.Error, match="closed"):
            call(x)
    tensord.connect(td.target).sum(x)
    gc.collect()
    eventually(lambda: td.info().counters["sessions"] == sessions)


def test_futures_and_asyncio(td, remote, slow):
    for connection in (td, remote):
        futures = [connection.sum.submit(np.full(5, i)) for i in range(100)]
        assert sorted(f.result() for f in concurrent.futures.as_completed(futures, 60)) == list(
            range(0, 500, 5)
        )
        assert isinstance(connection.sum.submit([1], axis=3).exception(60), ValueError)

    async def main():
        assert await asyncio.gather(*(td.max.submit([i, 0]) for i in range(3))) == [0, 1, 2]
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(td.prod.submit(slow), 0.02)

    asyncio.run(main())
    eventually(lambda: td.info().counters["runs_in_flight"] == 0)
    with tensord.connect(td.target) as other:
        future = other.prod.submit(slow)
    assert future.cancelled()


def test_a_wait_frees_the_gil_and_ends_with_ctrl_c_or_a_timeout(td, slow):
    def interrupt():
        eventually(lambda: td.info().counters["runs_in_flight"] == 1)
        os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        td.prod(slow)
    signal.signal(signal.SIGINT, previous)
    assert td.info().counters["runs_in_flight"] == 0
    with pytest.raises(TimeoutError):
        td.prod(slow, timeout=0.01)


def test_threads_share_a_connection(td):
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda i: td.sum(np.full(3, i)), range(2000))) == list(
            range(0, 6000, 3)
        )


def floor_in_place(target, shared):
    with tensord.connect(target) as td:
        td.floor(shared.array[:, ::2], out=shared.array[:, ::2])


def test_an_array_goes_to_another_process_without_a_copy(td):
    x = td.array(np.full((4, 3), 1.5))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(floor_in_place, (td.target, tensord.share(x[::-1].T)))
    assert x[:, 0].tolist() == [1.5, 1, 1.5, 1]


def test_a_spawned_daemon_ends_with_its_owner(tmp_path):
    script = f"""if True:
        import tensord, time
        with tensord.spawn(opencl_device="none", cache_dir="{tmp_path}") as td:
            print(td.target, flush=True)
            time.sleep(100)"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, text=True
    ) as owner:
        path = owner.stdout.readline().strip().removeprefix("unix:")
        assert os.path.exists(path)
        owner.kill()
    eventually(lambda: not os.path.exists(path))
