"""Attention becomes one operator, however an exporter spells it."""

import numpy as np
import pytest
from texts import assert_like_onnx_runtime, model_of, normal, operators

CONSTANTS = {
    name: np.array(x, "f4")
    for name, x in {
        "root": 8**0.5,
        "scale": 8**-0.5,
        "half": 8**-0.25,
        "low": -1e9,
        "zero": 0,
    }.items()
}
KEYS = "kt = Transpose<perm = [0, 1, 3, 2]>(k)"
END = "p = Softmax<axis = -1>(s)  y = MatMul(p, v)"
SPELLINGS = {
    "bert": f"{KEYS}  a = MatMul(q, kt)  b = Div(a, root)  s = Add(b, bias)  {END}",
    "scaled queries": f"{KEYS}  a = Mul(q, scale)  s = MatMul(a, kt)  {END}",
    "scaled scores": f"{KEYS}  a = MatMul(q, kt)  b = Mul(scale, a)  s = Add(bias, b)  {END}",
    "both scaled": f"""{KEYS}  a = Mul(q, half)  b = Mul(kt, half)  c = MatMul(a, b)
        s = Add(c, bias)  {END}""",
    "masked fill": f"{KEYS}  a = MatMul(q, kt)  s = Where(mask, low, a)  {END}",
    "gpt2": f"""{KEYS}  a = MatMul(q, kt)  b = Div(a, root)  c = Where(mask, b, low)
        s = Add(c, bias)  {END}""",
    "guarded": f"""{KEYS}  a = MatMul(q, kt)  s = Add(a, bias)  p = Softmax<axis = 3>(s)
        bad = IsNaN(p)  w = Where(bad, zero, p)  y = MatMul(w, v)""",
    "einsum": """a = Einsum<equation = "bhqd,bhkd->bhqk">(q, k)  s = Mul(a, scale)
        p = Softmax<axis = -1>(s)  y = Einsum<equation = "bhqk,bhkd->bhqd">(p, v)""",
    "the operator": "y = Attention(q, k, v, bias)",
}


def feed(queries, keys):
    arrays = {name: normal(2, 3, keys, 8, seed=ord(name)) for name in "kv"}
    masks = {"bias": normal(2, 1, queries, keys), "mask": normal(queries, keys) > 0}
    return {"q": normal(2, 3, queries, 8), **arrays, **masks}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_it_is_fused_and_right(td, spelling):
    feeds = [feed(5, 7), feed(1, 30), feed(20, 20)]
    model = model_of(SPELLINGS[spelling], feeds[0], CONSTANTS, opset=23)
    assert_like_onnx_runtime(td, model, *feeds)
    ran = operators(td.load(model), *feeds[0].values())
    assert ran.count("attention") == 1 and not {"softmax", "matmul"} & set(ran)


def test_weights_that_are_an_output_too_are_kept(td):
    model = model_of(SPELLINGS["bert"], feed(5, 7), CONSTANTS, outputs="y p")
    assert_like_onnx_runtime(td, model, feed(5, 7))


def test_a_softmax_along_the_queries_is_not_attention(td):
    model = model_of(SPELLINGS["bert"].replace("-1", "2"), feed(6, 6), CONSTANTS)
    assert_like_onnx_runtime(td, model, feed(6, 6))
