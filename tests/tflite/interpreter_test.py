"""tensord.Interpreter, and TFLite files wherever a model is taken."""

import numpy as np
import pytest
import tensord
from ai_edge_litert import schema_py_generated as schema
from writer import Graph, invoke, levels, litert, normal

X = levels("i1", 1, 5, 4)


def averager():
    """Its middle extent is open, and its input is not its first tensor."""
    g = Graph()
    axes = g.constant([1])
    x = g.input(X, (0.5, 3))
    g.graph.tensors[x].shapeSignature = [1, -1, 4]
    real = g.op("DEQUANTIZE", [x], [g.tensor("f4", X.shape)])
    y = g.op("MEAN", [real, axes], [g.tensor("f4", [1, 4])], "Reducer")
    signature, aliases = schema.SignatureDefT(), [schema.TensorMapT(), schema.TensorMapT()]
    for alias, name, index in zip(aliases, ("frames", "mean"), (x, y), strict=True):
        alias.name, alias.tensorIndex = name, index
    signature.signatureKey, signature.inputs, signature.outputs = "serve", aliases[:1], aliases[1:]
    g.model.signatureDefs = [signature]
    return g.finish(y)


@pytest.fixture
def both(td):
    return tensord.Interpreter(model_content=averager(), target=td.target), litert(averager())


def test_details_are_those_of_litert(both):
    ours, theirs = both
    for side in ("get_input_details", "get_output_details"):
        [got], [wanted] = getattr(ours, side)(), getattr(theirs, side)()
        np.testing.assert_equal(
            got,
            {key: wanted[key] for key in got}
            | {
                "quantization_parameters": {
                    key: wanted["quantization_parameters"][key]
                    for key in got["quantization_parameters"]
                }
            },
        )
    assert ours.get_signature_list() == theirs.get_signature_list()


@pytest.mark.parametrize("shape, strict", [((1, 9, 4), True), ((3, 2, 6), False)])
def test_inputs_can_be_resized(both, shape, strict):
    for model in both:
        model.resize_tensor_input(1, shape, strict=strict)
        model.allocate_tensors()
        assert model.get_output_details()[0]["shape"].tolist() == [shape[0], shape[2]]
    np.testing.assert_allclose(*(invoke(model, levels("i1", *shape))[0] for model in both), 1e-6)


def test_misuse_raises_what_litert_raises(both):
    for model in both:
        with pytest.raises(RuntimeError):
            model.invoke()
        with pytest.raises(RuntimeError):
            model.resize_tensor_input(1, [2, 5, 4], strict=True)
        model.allocate_tensors()
        for index, value in [(1, X.astype("f4")), (1, X[:, :2]), (99, X)]:
            with pytest.raises(ValueError):
                model.set_tensor(index, value)


def test_a_tensor_can_be_filled_in_place_and_a_result_is_a_copy(both):
    for model in both:
        model.allocate_tensors()
        model.tensor(1)()[...] = 5
        model.invoke()
        first = model.get_tensor(3)
        model.set_tensor(1, X)
        model.invoke()
        assert first.tolist() == [[1] * 4]


def test_a_signature_runs_by_name(both):
    x = levels("i1", 1, 7, 4)
    np.testing.assert_allclose(
        *(model.get_signature_runner()(frames=x)["mean"] for model in both), 1e-6
    )


def test_a_signature_has_details(both):
    for runner in (model.get_signature_runner() for model in both):
        assert runner.get_input_details()["frames"]["quantization"] == (0.5, 3)
        assert runner.get_output_details()["mean"]["index"] == 3


@pytest.mark.parametrize("declared", [[2, 3], []])
def test_tensors_of_unknown_rank(td, declared):
    g = Graph()
    x = g.input(np.zeros(declared, "f4"))
    content = g.finish(g.op("NEG", [x], [g.tensor("f4", [])]))
    for model in tensord.Interpreter(model_content=content, target=td.target), litert(content):
        if not declared:
            model.resize_tensor_input(x, [2, 3])
        model.allocate_tensors()
        assert model.get_output_details()[0]["shape"].tolist() == [2, 3]
        assert np.array_equal(invoke(model, normal(2, 3))[0], -normal(2, 3))


def test_a_file_is_known_by_its_content(td, tmp_path):
    (tmp_path / "model").write_bytes(averager())
    wanted = invoke(litert(averager()), X)[0]
    session = tensord.InferenceSession(tmp_path / "model", target=td.target)
    assert [(x.name, x.type, x.shape) for x in session.get_inputs()] == [
        ("t1", "tensor(int8)", [1, None, 4])
    ]
    np.testing.assert_allclose(session.run(None, {"t1": X})[0], wanted, 1e-6)
    td.load(tmp_path / "model").publish("averager")
    assert td.models()["averager"].inputs[0].quantization == (0.5, 3)
    np.testing.assert_allclose(td.model("averager")(X), wanted, 1e-6)
    td.unpublish("averager")


def test_a_refusal_lists_every_cause_with_its_node(td):
    g = Graph()
    x = g.op("FlexErf", [g.input(normal(2))], [g.tensor("f4", [2])])
    x = g.op("UNIQUE", [x], [g.tensor("f4", [2])])
    state = g.tensor("f4", [2])
    g.graph.tensors[state].isVariable = True
    with pytest.raises(tensord.UnimplementedError) as refusal:
        td.load(g.finish(g.op("ADD", [x, state], [g.tensor("f4", [2])])))
    for words in (
        "'FlexErf', at node 't1'",
        "built-in operators",
        "'UNIQUE', at node 't2'",
        "variable",
    ):
        assert words in str(refusal.value)


def test_a_subgraph_that_calls_itself_is_refused(td):
    g = Graph()
    x = g.input(np.array(True))
    y = g.op("IF", [x, x], [g.tensor("?", [])], "If", thenSubgraphIndex=0, elseSubgraphIndex=0)
    with pytest.raises(tensord.InvalidArgumentError, match="calls itself"):
        td.load(g.finish(y))


def test_a_damaged_file_gives_an_error_or_a_model(td):
    content, random = averager(), np.random.default_rng(0)
    for length in range(8, len(content) // 2, 7):
        with pytest.raises(tensord.InvalidArgumentError, match="damaged or cut short"):
            td.load(content[:length])
    refused = 0
    for _ in range(500):
        damaged = np.frombuffer(content, "u1").copy()
        damaged[random.integers(8, len(content), 2)] = random.choice([0, 1, 4, 127, 255], 2)
        try:
            td.load(damaged.tobytes())
        except (
            tensord.InvalidArgumentError,
            tensord.UnimplementedError,
            tensord.ResourceExhaustedError,
        ):
            refused += 1
    assert 0 < refused < 500
