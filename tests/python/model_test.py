import concurrent.futures
import gc
import resource
from pathlib import Path

import numpy as np
import pytest
import small_models
import tensord
from small_models import message, model, node
from waiting import eventually

IMAGES = np.random.default_rng(0).random((2, 3, 6, 8), "f4")
SCORES = np.pad(10 * IMAGES.mean((2, 3)), [(0, 0), (0, 1)])
BOXES = np.array([[[0, 0, 1, 1], [0, 0, 1, 1.1], [5, 5, 6, 6]]], "f4")
CONFIDENCES = np.array([[[0.5, 0.9, 0.7]]], "f4")
TWO_WAYS = model(
    [node("Add", "a b", "sum"), node("ArgMax", "a", "best", axis=1, keepdims=0)],
    {"a": ("float32", ["batch", None]), "b": ("float32", [1])},
    {"sum": ("float32", ["batch", None]), "best": ("int64", ["batch"])},
)
LABELLED = TWO_WAYS + message(
    (2, "pytorch"),
    (4, "org.example"),
    (5, 3),
    (6, "Adds."),
    (14, message((1, "names"), (2, "{0: 'café'}"))),
    (14, message((1, "stride"), (2, "32"))),
)


@pytest.fixture
def path(tmp_path):
    file = tmp_path / "modèle 1.onnx"
    file.write_bytes(small_models.colour_classifier())
    return file


def assert_scores(got):
    np.testing.assert_allclose(got, SCORES, 1e-5)


def test_a_model_is_a_function(td, remote, path):
    for classifier in (td.load(path), remote.load(str(path)), td.load(path.read_bytes())):
        assert classifier.description.inputs == [tensord.Port("image", "f4", ("batch", 3, 6, 8))]
        assert_scores(classifier(IMAGES))
        assert_scores(classifier.submit(IMAGES, priority="background").result(60))
        out = td.empty((2, 4), "f4")
        assert classifier(IMAGES, out=out) is out
        assert_scores(out)


def test_names_cannot_steer_a_terminal(td):
    port = ("float32", ["\x1b[2J"])
    loaded = td.load(model([node("Relu", "\x1b[31m", "y")], {"\x1b[31m": port}, {"y": port}))
    assert repr(loaded) == (
        r"<tensord model ('\x1b[31m': float32 ('\x1b[2J',)) -> ('y': float32 ('\x1b[2J',))>"
    )


def test_a_model_is_a_step_of_a_traced_function(td, path):
    classifier = td.load(path)
    best = td.trace(lambda x: td.argmax(classifier(x.astype("f4") / 255), axis=1))
    pixels = np.zeros((2, 3, 6, 8), "u1")
    pixels[0, 2] = pixels[1, 1] = 200
    runs = td.info().counters["runs"]
    assert best(pixels).tolist() == [2, 1] and td.info().counters["runs"] == runs + 1


@pytest.mark.parametrize("before", [lambda x: x, abs], ids=["given", "computed"])
def test_a_step_checks_its_inputs(td, before):
    same = td.load(small_models.identity("float32", ["batch", 3]))
    program = td.trace(lambda scale, x: same(before(x)) * scale)
    two = np.array(2, "f4")
    for batch in 1, 2:
        assert program(two, np.ones((batch, 3), "f4")).tolist() == [[2, 2, 2]] * batch
    for wrong in np.ones((3, 2), "f4"), np.ones(3, "f4"), np.ones((2, 3), "f8"):
        with pytest.raises(tensord.InvalidArgumentError, match=r"f32\[\?,3\]"):
            program(two, wrong)


def test_the_client_keeps_no_weights_in_memory(td, tmp_path):
    def resident_megabytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() >> 20

    ports = {"x": ("float32", [1, 2048])}, {"y": ("float32", [1, 4096])}
    path = tmp_path / "32 MB.onnx"
    path.write_bytes(model([node("MatMul", "x w", "y")], *ports, w=np.ones((2048, 4096), "f4")))
    before = resident_megabytes()
    loaded = td.load(path)
    program = td.trace(lambda x: td.max(loaded(x)))
    assert program(np.ones((1, 2048), "f4")) == 2048 and resident_megabytes() < before + 16


def test_a_published_model_outlives_its_publisher(td, remote, path):
    with tensord.connect(td.target) as publisher:
        loaded = publisher.load(path)
        loaded.publish("colours")
    with pytest.raises(tensord.Error, match="closed"):
        loaded(IMAGES)
    assert remote.models()["colours"].outputs == loaded.description.outputs
    assert_scores(remote.model("colours")(IMAGES))
    assert_scores(td.trace(lambda x: td.model("colours")(x * 2) / 2)(IMAGES))
    session = tensord.InferenceSession("model:colours", target=td.target)
    assert_scores(session.run(None, {"image": IMAGES})[0])
    td.unpublish("colours")
    assert "colours" not in td.models()
    with pytest.raises(LookupError, match="colours"):
        td.model("colours")


def test_an_output_whose_length_depends_on_the_data(td):
    suppress = td.load(small_models.suppressor())
    kept = [[0, 0, 1], [0, 0, 2]]
    assert suppress(BOXES, CONFIDENCES).tolist() == kept
    assert suppress.submit(BOXES, CONFIDENCES).result(60).tolist() == kept
    rows, count = td.trace(lambda boxes: suppress(boxes, CONFIDENCES))(BOXES)
    assert rows[:count].tolist() == kept and len(rows) == 3
    with pytest.raises(TypeError, match="no out"):
        suppress(BOXES, CONFIDENCES, out=rows)


def test_an_input_that_decides_a_shape(td):
    inputs = {"x": ("float32", [6]), "shape": ("int64", [2])}
    reshape = td.load(
        model([node("Reshape", "x shape", "y")], inputs, {"y": ("float32", [None] * 2)})
    )
    assert [reshape(np.ones(6, "f4"), s).shape for s in ([2, 3], [6, 1])] == [(2, 3), (6, 1)]


def test_notes_are_warnings_and_bad_models_are_errors(td, path):
    with pytest.warns(UserWarning, match="opset 99"):
        assert td.load(small_models.of_a_later_opset())(np.ones(2, "f4")).tolist() == [1, 1]
    ports = {"x": ("float32", [2])}, {"z": ("float32", [2])}
    with pytest.raises(NotImplementedError, match="(?s)Det.*StringNormalizer"):
        td.load(model([node("Det", "x", "y"), node("StringNormalizer", "y", "z")], *ports))
    with pytest.raises(tensord.InvalidArgumentError):
        td.load(path.read_bytes()[:-30])
    with pytest.raises(tensord.NotFoundError, match="absent.onnx"):
        td.load(path.with_name("absent.onnx"))


def describe(session):
    return [(x.name, x.type, x.shape) for x in session.get_inputs() + session.get_outputs()]


def test_an_inference_session(td, monkeypatch):
    monkeypatch.setenv("TENSORD_TARGET", td.target)
    session = tensord.InferenceSession(TWO_WAYS, None, providers=["CPUExecutionProvider"])
    assert describe(session) == [
        ("a", "tensor(float)", ["batch", None]),
        ("b", "tensor(float)", [1]),
        ("sum", "tensor(float)", ["batch", None]),
        ("best", "tensor(int64)", ["batch"]),
    ]
    feed = {"b": [10], "a": np.array([[1, 5, 2]], "f4")}
    assert [x.tolist() for x in session.run(None, feed)] == [[[11, 15, 12]], [1]]
    assert [x.dtype for x in session.run(["best", "sum"], feed, None)] == ["i8", "f4"]
    for names, given, says in [
        (["total"], feed, "no output 'total'"),
        (None, {**feed, "c": [1]}, "no input 'c'"),
        (None, {"b": [1]}, r"lacks the inputs \['a'\]"),
        (None, {**feed, "a": np.ones((1, 3))}, "f64"),
    ]:
        with pytest.raises(ValueError, match=says):
            session.run(names, given)


def test_a_session_gives_the_metadata_of_its_file(td):
    assert vars(tensord.InferenceSession(LABELLED, target=td.target).get_modelmeta()) == {
        "producer_name": "pytorch",
        "domain": "org.example",
        "description": "Adds.",
        "graph_name": "test",
        "graph_description": "",
        "version": 3,
        "custom_metadata_map": {"names": "{0: 'café'}", "stride": "32"},
    }


def test_results_stay_valid_and_hold_nothing_in_the_daemon(td):
    sessions = td.info().counters["sessions"]
    session = tensord.InferenceSession(TWO_WAYS, target=td.target)
    buffers, a = td.info().counters["buffers"], np.zeros((1, 50_000), "f4")
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        results = list(
            pool.map(lambda i, run=session.run: run(["sum"], {"a": a, "b": [i]})[0], range(100))
        )
    assert td.info().counters["buffers"] < buffers + 20
    del session
    gc.collect()
    eventually(lambda: td.info().counters["sessions"] <= sessions)
    assert all((x == i).all() for i, x in enumerate(results))
