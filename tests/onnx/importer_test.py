"""What the backend tests leave out: functions, branches, binding, counts and refusals."""

import numpy as np
import pytest
import tensord
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator
from texts import X, assert_like_onnx_runtime, load, model_of, normal, operators, parse, refusal


def test_describes_its_ports(td):
    model = load(
        td,
        """g (float[N,3] x, float[3] w) => (int64[N,?] y) <float[3] w = {1, 2, 3}> {
            sum = Add(x, w)
            y = Cast<to = 7>(sum)
        }""",
    )
    ports = [*model.description.inputs, *model.description.outputs]
    assert [(port.name, port.dtype, port.shape) for port in ports] == [
        ("x", np.float32, ("N", 3)),
        ("y", np.int64, ("N", None)),
    ]
    assert_array_equal(model(X), X + [1, 2, 3])
    with pytest.raises(tensord.Error, match=r"input 'x' is f32\[3,2\]; it must be f32\[\?,3\]"):
        model(X.T)


def test_outputs_may_be_inputs_constants_or_equal(td):
    text = """g (float[2,3] x) => (float x, float a, float b, int64 c) {
        a = Relu(x)  b = Identity(a)  c = Constant<value_ints = [4, 5]>()
    }"""
    for got, wanted in zip(load(td, text)(X), [X, X, X, [4, 5]], strict=True):
        assert_array_equal(got, wanted)


def test_all_that_is_missing_is_listed_at_once(td):
    message = refusal(
        td,
        """g (float[1,1,2,2] x, bool c, string s) => (float y, int64 indices) {
            a = Det(x)
            b = my.Secret(a)
            d = Resize<mode = "sinc">(b, , x)
            e = Relu<novel = 1>(d)
            f, indices = MaxPool<kernel_shape = [1, 1]>(e)
            g = Cast<to = 17>(f)
            y = If(c) <then_branch = t () => (float z) { z = Unique(g) },
                       else_branch = e () => (float z) { z = Neg(g) }>
        }""",
    )
    for part in [
        "'Det'",
        "'Secret' of 'my'",
        "Resize with mode 'sinc'",
        "Relu with the attribute 'novel'",
        "output 1 of MaxPool",
        "float8e4m3fn",
        "type string",
        "'Unique'",
    ]:
        assert part in message


@pytest.mark.parametrize(
    "body, says",
    [
        ("y = Add(x, z)", "'z' is used, but nothing before makes it"),
        ("y = Add(x)", "input 1 is required"),
        ("y = Softmax<axis = 1.5>(x)", "axis has the wrong type"),
        ("y = MatMul(x, x)", "matmul"),
        ("i = Cast<to = 6>(x)  y = Add(x, i)", "types f32 and i32; they must match"),
    ],
)
def test_mistakes_are_found_at_load(td, body, says):
    assert says in refusal(td, f"g (float[2,3] x) => (float y) {{ {body} }}", "INVALID_ARGUMENT")


FUNCTION = '<domain: "my", opset_import: ["": 18, "my": 1]>'


def test_functions_with_attributes_defaults_and_overloads(td):
    model = parse(
        f"""g (float[2,3] x) => (float a, float b, float c) {{
            a = my.Twice<s = 0.5>(x)  b = my.Twice(x)  c = my.Twice(x)
        }}
        {FUNCTION} Leak <slope: float = 0.25> (x, low) => (y) {{
            z = LeakyRelu<alpha: float = @slope>(x)  y = Clip(z, low)
        }}
        {FUNCTION} Twice <s> (x) => (y) {{
            z = my.Leak<slope: float = @s>(x)  y = my.Leak<slope: float = @s>(z)
        }}
        {FUNCTION} Twice (x) => (y) {{ y = Add(x, x) }}"""
    )
    model.functions[2].overload = model.graph.node[2].overload = "sum"
    assert_array_equal(td.load(model.SerializeToString())(-X), [-X / 4, -X / 16, -2 * X])


def test_functions_cannot_recurse_or_multiply_without_end(td):
    main = "g (float[1] x) => (float y) { y = my.F0(x) }"
    endless = f"{main} {FUNCTION} F0 (x) => (y) {{ y = my.F0(x) }}"
    assert "calls itself" in refusal(td, endless, "INVALID_ARGUMENT")
    doubling = [f"F{i} (x) => (y) {{ z = my.F{i + 1}(x) y = my.F{i + 1}(z) }}" for i in range(30)]
    parts = [main, *doubling, "F30 (x) => (y) { y = Relu(x) }"]
    assert "a graph of this size" in refusal(td, f" {FUNCTION} ".join(parts))
    chain = [f"F{i} (x) => (y) {{ y = my.F{i + 1}(x) }}" for i in range(40)]
    assert "too deep" in refusal(td, f" {FUNCTION} ".join([main, *chain]), "INVALID_ARGUMENT")


@pytest.mark.parametrize("rows, wanted", [(1, (3,)), (2, (2, 3))])
def test_if_on_a_static_shape(td, rows, wanted):
    text = """g (float[ROWS,3] x) => (float y) <int64[1] zero = {0}, int64[1] one = {1}> {
        rows = Shape<end = 1>(x)
        single = Equal(rows, one)
        y = If(single) <then_branch = t () => (float z) { z = Squeeze(x, zero) },
                        else_branch = e () => (float z) { z = Identity(x) }>
    }"""
    assert load(td, text.replace("ROWS", str(rows)))(X[:rows]).shape == wanted
    assert load(td, text)(X[:rows]).shape == wanted


SQUEEZE_IF_ONE = """g (float[N,1,4] x) => (float y) <int64[1] axis = {AXIS}, int64[1] one = {1}> {
    EXTENT
    single = Equal(extent, one)
    y = If(single) <then_branch = t () => (float z) { z = Squeeze(x, axis) },
                    else_branch = e () => (float z) { z = Identity(x) }>
}"""
GATHER = "all = Shape(x)  extent = Gather(all, axis)"


@pytest.mark.parametrize(
    "extent, axis, wanted",
    [
        (GATHER, 1, (4,)),
        (GATHER, -2, (4,)),
        (GATHER, 2, (1, 4)),
        ("extent = Shape<start = 1, end = -1>(x)", 1, (4,)),
        ("rest = Shape<start = 1>(x)  extent = Gather(rest, axis)", 1, (1, 4)),
        ("all = Shape(x)  extent = Shape(all)", 1, (1, 4)),
    ],
)
def test_if_on_a_fixed_extent_beside_a_dynamic_one(td, extent, axis, wanted):
    model = load(td, SQUEEZE_IF_ONE.replace("EXTENT", extent).replace("AXIS", str(axis)))
    for batch in 1, 2:
        x = np.arange(4 * batch, dtype=np.float32).reshape(batch, 1, 4)
        assert_array_equal(model(x), x.reshape(batch, *wanted), strict=True)


@pytest.mark.parametrize("axis", [0, -3])
def test_if_on_a_dynamic_extent(td, axis):
    model = load(td, SQUEEZE_IF_ONE.replace("EXTENT", GATHER).replace("AXIS", str(axis)))
    assert [model(np.zeros((n, 1, 4), "f4")).shape for n in (1, 2)] == [(1, 4), (2, 1, 4)]


def test_inputs_that_decide_a_shape_are_bound_for_each_value(td):
    model = load(td, "g (float[2,3] x, int64[2] r) => (float y) { y = Tile(x, r) }")
    for repeats in [*range(40), 1]:
        assert_array_equal(model(X, np.array([1, repeats])), np.tile(X, (1, repeats)))


def test_a_shape_may_depend_on_data(td):
    text = """g (int64[N,3] x) => (float y) {
        most = ReduceMax<axes = [0], keepdims = 0>(x)  y = ConstantOfShape(most)
    }"""
    assert load(td, text, 13)(np.array([[1, 5, 2], [3, 0, 1]])).shape == (3, 5, 2)


SUPPRESS = """g (float[1,4,4] boxes, float[1,1,4] scores) => (int64 kept, float y)
    <int64[1] most = {9223372036854775807}, float[1] iou = {0.5}, int64[1] two = {2},
     int64[1] one = {1}, int64[1] zero = {0}, float half = {0.5}> {
    rows = NonMaxSuppression(boxes, scores, most, iou)
    column = Gather<axis = 1>(rows, two)
    kept = Squeeze(column, one)
    table = Squeeze(boxes, zero)
    chosen = Gather(table, kept)
    LAST
}"""


def test_counts_carry_through_rows(td):
    model = load(td, SUPPRESS.replace("LAST", "y = Mul(chosen, half)"))
    boxes = np.float32([[[0, 0, 2, 2], [0, 0, 2, 2.1], [4, 4, 6, 6], [4, 4, 6, 6.1]]])
    model.publish("suppress")
    for each in model, td.model("suppress"):
        kept, y = each(boxes, np.float32([[[0.1, 0.9, 0.95, 0.2]]]))
        assert_array_equal(kept, [2, 1])
        assert_array_equal(y, boxes[0, [2, 1]] / 2)


@pytest.mark.parametrize(
    "op, wanted",
    [("ReduceSum", [[24]]), ("Shape", [2, 4]), ("Transpose", [[4, 0], [4, 0], [6, 2], [6, 2]])],
)
def test_what_follows_suppression_sees_only_the_kept_rows(td, op, wanted):
    model = load(td, SUPPRESS.replace("LAST", f"y = {op}(chosen)"))
    boxes = np.float32([[[0, 0, 2, 2], [0, 0, 2, 2], [4, 4, 6, 6], [4, 4, 6, 6]]])
    assert model(boxes, np.float32([[[0.1, 0.9, 0.95, 0.2]]]))[1].tolist() == wanted


@pytest.mark.parametrize(
    "node, shapes",
    [
        ('Einsum<equation = "bchw,bnc->bnhw">(a, b)', [(2, 3, 4, 5), (2, 6, 3)]),
        ('Einsum<equation = "ijx, kj">(a, b)', [(2, 3, 4), (5, 3)]),
        ('Einsum<equation = "ij,jk,kl->li">(a, b, c)', [(2, 3), (3, 4), (4, 5)]),
        ('Einsum<equation = "ai,bj,ij->ba">(a, b, c)', [(2, 3), (5, 4), (3, 4)]),
        ('Einsum<equation = "ab,ab->">(a, b)', [(2, 3), (2, 3)]),
        ("Gemm<transA = 1, beta = 0.5>(a, b, c)", [(3, 2), (3, 4), (2, 1)]),
        ("LayerNormalization<axis = 1>(a, b, c)", [(2, 3, 4), (4,), (3, 1)]),
        ("Clip(a, b)", [(2, 3), ()]),
    ],
)
def test_against_the_reference(td, node, shapes):
    draw = np.random.default_rng(0)
    feed = {"abc"[i]: draw.random(shape, np.float32) for i, shape in enumerate(shapes)}
    inputs = ", ".join(f"float[] {name}" for name in feed)
    model = parse(f"g ({inputs}) => (float y) {{ y = {node} }}")
    (wanted,) = ReferenceEvaluator(model).run(None, feed)
    got = td.load(model.SerializeToString())(*feed.values())
    assert got.shape == wanted.shape
    assert_allclose(got, wanted, 1e-5, 1e-6)


def test_softmax_before_opset_13_spans_the_later_axes(td):
    model = load(td, "g (float[1,2,3] x) => (float y) { y = Softmax(x) }", opset=11)
    assert_allclose(model(X[None]), np.exp(X[None]) / np.exp(X).sum(), 1e-5)


@pytest.mark.parametrize("opset", [7, 13])
def test_batch_normalization_with_statistics_is_training(td, opset):
    text = """g (float[2,3] x) => (float y) <float[3] c = {4, 4, 4}> {
        OUTPUTS = BatchNormalization<epsilon = 0.0>(x, c, c, c, c)
    }"""
    assert_allclose(load(td, text.replace("OUTPUTS", "y"), opset)(X), 2 * X - 4, atol=1e-6)
    training = parse(text.replace("OUTPUTS", "y, mean, var, saved_mean, saved_var"), opset)
    assert "BatchNormalization in training" in refusal(td, training.SerializeToString())


def test_a_newer_opset_is_noted(td):
    with pytest.warns(match="opset 99 is newer"):
        model = load(td, "g (float[2,3] x) => (float y) { y = Relu(x) }", opset=99)
    assert_array_equal(model(X), X)


@pytest.mark.parametrize("channels, side", [(1, 2), (3, 2), (2, 3)])
def test_a_narrow_deconvolution_is_a_pointwise_layer(td, channels, side):
    weights = {"w": normal(6, channels, side, side), "b": normal(channels)}
    feeds = [{"x": normal(*shape)} for shape in [(1, 6, 5, 7), (2, 6, 4, 3)]]
    body = f"up = ConvTranspose<strides = [{side}, {side}]>(x, w, b)  y = Sigmoid(up)"
    model = model_of(body, feeds[0], weights)
    assert_like_onnx_runtime(td, model, *feeds)
    assert operators(td.load(model), feeds[0]["x"]) == ["conv", "depth_to_space"]
