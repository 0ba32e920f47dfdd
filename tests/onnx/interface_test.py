"""One program gives the same with `import tensord as ort`, under the launcher, and with neither."""

import json
import os
import queue
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tensord
from texts import X, parse

MODEL = parse(
    """g (float[N,3] x) => (float[N,3] y, float[N] sum) <float gain = {2}, int64[1] one = {1}> {
        y = Mul(x, gain)  sum = ReduceSum<keepdims = 0>(x, one)
    }"""
).SerializeToString()
ENDLESS = parse(
    """g (float[2,3] x) => (float[2,3] y) <bool yes = {1}> {
        y = Loop("", yes, x) <body = b (int64 i, bool c, float[2,3] v) => (bool d, float[2,3] w) {
            d = Identity(c)  w = Neg(v)
        }>
    }"""
).SerializeToString()


@pytest.fixture(params=[tensord, onnxruntime], ids=lambda module: module.__name__)
def ort(request, td, monkeypatch, tmp_path):
    monkeypatch.setenv("TENSORD_TARGET", td.target)
    monkeypatch.chdir(tmp_path)
    return request.param


def test_usual_options(ort):
    options, run_options = ort.SessionOptions(), ort.RunOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.execution_mode, options.intra_op_num_threads = ort.ExecutionMode.ORT_SEQUENTIAL, 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    with pytest.raises(AttributeError):
        options.misspelt = 1
    assert "CPUExecutionProvider" in ort.get_available_providers() and ort.get_device() == "CPU"
    options.add_free_dimension_override_by_name("N", 2)
    session = ort.InferenceSession(MODEL, options, providers=["CPUExecutionProvider"])
    assert session.get_inputs()[0].shape == [2, 3]
    assert session.get_session_options().intra_op_num_threads == 1
    assert session.run(["sum"], {"x": X}, run_options)[0].tolist() == [3, 12]


def test_a_binding_sees_new_inputs_and_fills_given_outputs(ort):
    session, x, y = ort.InferenceSession(MODEL), X.copy(), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("sum")
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    for _ in range(2):
        x += 1
        session.run_with_iobinding(binding)
        assert np.array_equal(y, 2 * x)
        assert np.array_equal(binding.copy_outputs_to_cpu()[0], x.sum(1))
    assert binding.get_outputs()[1].data_ptr() == y.ctypes.data


def test_a_binding_copies_an_array_that_is_not_dense(ort):
    session, x = ort.InferenceSession(MODEL), np.asfortranarray(X)
    binding = ort.IOBinding(session)
    binding.bind_cpu_input("x", x)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(np.zeros_like(X)))
    [y] = binding.get_outputs()
    x[...] = 9
    session.run_with_iobinding(binding)
    assert np.array_equal(y.numpy(), 2 * X)


def test_values(ort):
    session, given = ort.InferenceSession(MODEL), ort.OrtValue.ortvalue_from_numpy(X.copy())
    given.update_inplace(-X)
    [y] = session.run_with_ort_values(["y"], {"x": given})
    assert (y.shape(), y.data_type(), y.device_name()) == ([2, 3], "tensor(float)", "cpu")
    assert np.array_equal(y.numpy(), -2 * X)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", y)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_shape_and_type([4, 3], 1))
    with pytest.raises(Exception, match=r"4, ?3"):
        session.run_with_iobinding(binding)


def test_run_async_reports_results_and_errors(ort):
    options, answers = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(MODEL, options)
    session.run_async(["sum"], {"x": X}, lambda *answer: answers.put(answer), "first")
    results, mark, error = answers.get(timeout=60)
    assert (results[0].tolist(), mark, error) == ([3, 12], "first", "")
    session.run_async(["sum"], {"x": X.T.copy()}, lambda *answer: answers.put(answer), None)
    assert "3" in answers.get(timeout=60)[2]


def test_terminate_stops_a_run_that_has_begun(ort):
    session, options = ort.InferenceSession(ENDLESS), ort.RunOptions()
    threading.Timer(0.1, setattr, (options, "terminate", True)).start()
    for _ in range(2):
        with pytest.raises(Exception, match=r"(?i)cancel|terminate"):
            session.run(None, {"x": X}, options)


def test_a_profile_is_a_list_of_events(ort):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, "times"
    session = ort.InferenceSession(MODEL, options)
    for feed in X, X.tolist():
        assert np.array_equal(session.run(None, {"x": feed})[0], 2 * X)
    path = Path(session.end_profiling())
    events = json.loads(path.read_text())
    layers = [event for event in events if event["name"].endswith("_kernel_time")]
    assert path.name.startswith("times_") and len(layers) == 4
    assert all(event["cat"] == "Node" and event["args"]["op_name"] for event in layers)
    assert sum(event["name"] == "model_run" for event in events) == 2
    assert not ort.InferenceSession(MODEL).end_profiling()


PROGRAM = """
import atexit, multiprocessing, pickle, sys
import numpy as np
import onnxruntime as ort
from helper import X

class Session(ort.InferenceSession):
    def run(self, x):
        return super().run(None, {"x": x})[0].max()

def show(session):
    print(session.run(X), session.get_providers()[0], flush=True)

def in_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()

print(__name__, sys.argv[1:], flush=True)
in_child(lambda: show(Session("known.onnx")))
first = Session("known.onnx", providers=["CPUExecutionProvider"])
show(first)
shared = ort.SessionOptions()
for _ in range(2):
    show(Session("unique.onnx", shared, ["CPUExecutionProvider"]))
options, gain = shared, ort.OrtValue.ortvalue_from_numpy(np.array(3, "f4"))
options.add_initializer("gain", gain)
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
show(Session("known.onnx", options))
in_child(lambda: show(first))
in_child(lambda: show(Session("known.onnx")))
show(first)
binding = ort.IOBinding(first)
binding.bind_cpu_input("x", X)
binding.bind_output("y")
in_child(lambda: first.run_with_iobinding(binding) or print(binding.get_outputs()[0].shape()))
first.run_with_iobinding(binding)
print(ort.InferenceSession("unique.onnx").run(None, {"x": binding.get_outputs()[0]})[0])
atexit.register(lambda: print(pickle.loads(pickle.dumps(show)).__name__))
sys.exit(7)
"""


def launch(folder, *arguments):
    command = [sys.executable, "-B", "-m", "tensord.launch", *arguments]
    path = str(Path(tensord.__file__).parents[1])
    return subprocess.run(
        command, cwd=folder, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )


@pytest.mark.parametrize("program", [["app/main.py"], ["-m", "main"]])
def test_the_launcher_leaves_to_onnx_runtime_only_what_it_must(td, tmp_path, program):
    code = tmp_path / ("" if "-m" in program else "app")
    code.mkdir(exist_ok=True)
    (code / "main.py").write_text(PROGRAM)
    (code / "helper.py").write_text("import numpy\nX = numpy.ones((2, 3), 'f4')")
    (tmp_path / "known.onnx").write_bytes(MODEL)
    unique = parse("g (float[2,3] x) => (float[N] y) { a = Add(x, x)  y = Unique(a) }")
    (tmp_path / "unique.onnx").write_bytes(unique.SerializeToString())
    done = launch(tmp_path, "--target", td.target, "--priority=background", *program, "-m", "--x")
    assert done.returncode == 7, done.stderr
    assert done.stdout.replace("ExecutionProvider", "").splitlines() == [
        "__main__ ['-m', '--x']",
        "2.0 Tensord",
        *("2.0 Tensord", "2.0 Tensord", "2.0 Tensord", "3.0 CPU", *["2.0 Tensord"] * 3),
        *("[2, 3]", "[4.]", "show"),
    ]
    assert done.stderr.count("'Unique', at node 'y'") == 1


def test_with_no_daemon_the_launcher_says_how_to_start_one(tmp_path):
    done = launch(tmp_path, "--target=unix:nowhere", "main.py")
    assert done.returncode == 1 and "systemctl start tensord" in done.stderr
