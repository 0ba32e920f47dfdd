"""ONNX Runtime's own sessions hand the daemon what it can run, through the plug-in provider."""

import json
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest
import tensord
from pages import examples_of
from texts import X, parse

MIXED = """g (float[2,N] x) => (float[M] y, float[2,N] a) <float two = {2}> {
    a = Mul(x, two)  b = Floor(a)  u = Unique(b)  v = Neg(u)  m = ReduceMax<keepdims = 0>(a)
    y = Add(v, m)
}"""
MODELS = {
    "all of it": ("g (float[2,N] x) => (float[2,N] y) { a = Relu(x)  y = Add(a, x) }", []),
    "around a node": (MIXED, ["Unique"]),
    "none of it": ("g (float[2,N] x) => (float[M] y) { y = Unique(x) }", ["Unique"]),
    "around values that are not tensors": (
        """g (float[2,N] x) => (float[2,N] y) <int64 zero = {0}> {
            a = Abs(x)  s = SequenceConstruct(a, x)  b = SequenceAt(s, zero)  y = Sqrt(b)
        }""",
        ["SequenceConstruct", "SequenceAt"],
    ),
    "attributes of each kind": (
        """g (float[2,N] x) => (float[N,2] y) {
            s = Shape(x)  c = ConstantOfShape<value = float[1] {1.5}>(s)
            a = LeakyRelu<alpha = 0.25>(x)  e = Einsum<equation = "ij,ij->ij">(a, c)
            f = Softmax<axis = 0>(e)  y = Transpose<perm = [1, 0]>(f)
        }""",
        [],
    ),
    "a shape that depends on the data": (
        "g (float[2,N] x) => (int64[2,M] y) { a = Relu(x)  y = NonZero(a) }",
        [],
    ),
    "a branch that takes values from around it": (
        """g (float[2,N] x) => (float[M] y) <float one = {1}> {
            u = Unique(x)  s = ReduceSum<keepdims = 0>(x)  c = Greater(s, one)
            y = If(c) <then_branch = t () => (float[M] p) { p = Add(u, one) },
                       else_branch = e () => (float[M] q) <float k = {3}> { q = Mul(u, k) }>
        }""",
        ["Unique"],
    ),
    "a loop that the daemon refuses": (
        """g (float[2,N] x) => (float[M] y) <int64 two = {2}, bool yes = {1}, int64[1] all = {-1}> {
            a = Reshape(x, all)
            y = Loop(two, yes, a) <body = b (int64 i, bool c, float[K] v) => (bool d, float[L] w) {
                d = Identity(c)  w = Unique(v)
            }>
        }""",
        ["Loop", "Identity", "Unique"],
    ),
}


def session(td, text, options=None, **settings):
    options = options or ort.SessionOptions()
    tensord.add_provider(options, target=td.target, **settings)
    return ort.InferenceSession(parse(text).SerializeToString(), options, enable_fallback=0)


def check(ours, text, **feed):
    wanted = ort.InferenceSession(parse(text).SerializeToString()).run(None, feed)
    for got, expected in zip(ours.run(None, feed), wanted, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-6, strict=True)


@pytest.mark.parametrize("name", MODELS)
def test_only_what_the_daemon_refuses_stays_behind(td, tmp_path, name):
    text, stays = MODELS[name]
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    ours = session(td, text, options)
    for x in (X, -abs(X), np.arange(14, dtype="f4").reshape(2, 7)):
        check(ours, text, x=x)
    events = [e.get("args", {}) for e in json.loads(Path(ours.end_profiling()).read_text())]
    assert {e["op_name"] for e in events if e.get("provider", "").startswith("CPU")} == set(stays)


def test_an_initializer_that_is_an_input_can_be_fed(td):
    text = "g (float[2,3] x, float gain) => (float[2,3] y) <float gain = {2}> { y = Mul(x, gain) }"
    ours = session(td, text)
    check(ours, text, x=X)
    check(ours, text, x=X, gain=np.array(5, "f4"))


def test_threads_and_forked_children_share_a_session(td):
    ours = session(td, MIXED)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: check(ours, MIXED, x=X * i), range(40)))
    before = td.info().counters["runs"]
    child = multiprocessing.get_context("fork").Process(
        target=check, args=(ours, MIXED), kwargs={"x": X}
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0 and td.info().counters["runs"] == before + 2


def test_the_daemons_rules_hold():
    with tensord.spawn(opencl_device="none", max_mapped_bytes_per_user=4 << 20) as td:
        with pytest.raises(Exception, match="max-mapped-bytes"):
            session(td, MIXED).run(None, {"x": np.zeros((2, 1 << 20), "f4")})
        with pytest.raises(Exception, match="OpenCL"):
            session(td, MIXED, device="gpu").run(None, {"x": X})
        with pytest.raises(Exception, match="priority is 'high'; it must be one of 'normal'"):
            session(td, MIXED, priority="high")


def test_the_manuals_example(td, monkeypatch):
    monkeypatch.setenv("TENSORD_TARGET", td.target)
    exec(*examples_of("docs/onnx-runtime.md", "python"), names := {})
    ours = names["open_session"](parse(MIXED).SerializeToString())
    assert ours.get_providers()[0] == "TensordExecutionProvider"
    check(ours, MIXED, x=X)


def test_with_no_daemon_the_error_says_how_to_start_one(tmp_path):
    with pytest.raises(tensord.UnavailableError, match="systemctl start tensord"):
        tensord.add_provider(ort.SessionOptions(), target=tmp_path / "none")
