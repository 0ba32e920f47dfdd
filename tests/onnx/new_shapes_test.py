"""The daemon fuses a model once, and reuses that for other shapes. Each must still be right."""

import numpy as np
import pytest
import tensord
from texts import assert_like_onnx_runtime, model_of, normal

CONSTANTS = {
    "w": normal(4, 4, 3, 3),
    "zero": np.array([0]),
    "one": np.array([1]),
    "two": np.array([2]),
    "three": np.array([3]),
    "epsilon": np.array(1e-3, "f4"),
    "step": np.array(0.05, "f4"),
    "level": np.array(3, "i1"),
}
HEIGHT = "shape = Shape(x)  height = Gather(shape, two)"
# In each, something that a fusion depends on follows from a shape.
BODIES = {
    "a pad that joins a convolution": f"""{HEIGHT}  odd = Mod(height, two)
        pads = Concat<axis = 0>(zero, zero, odd, one, zero, zero, one, odd)
        padded = Pad(x, pads)  y = Conv(padded, w)""",
    "a factor that joins the weights": f"""{HEIGHT}  factor = Cast<to = 1>(height)
        c = Conv<pads = [1, 1, 1, 1]>(x, w)  scaled = Div(c, factor)  y = Relu(scaled)""",
    "a bound that joins a clip": f"""{HEIGHT}  top = Cast<to = 1>(height)
        c = Conv<pads = [1, 1, 1, 1]>(x, w)  y = Min(c, top)""",
    "a mean whose axes look like others": """m = ReduceMean(x, two)  d = Sub(x, m)  s = Mul(d, d)
        v = ReduceMean(s, two)  e = Add(v, epsilon)  r = Sqrt(e)  y = Div(d, r)""",
    "a mean that looks like none": """m = ReduceMean(x, three)  d = Sub(x, m)  s = Mul(d, d)
        v = ReduceMean(s, three)  e = Add(v, epsilon)  r = Sqrt(e)  y = Div(d, r)""",
    "a mean of two axes": """axes = Concat<axis = 0>(two, three)  m = ReduceMean(x, axes)
        d = Sub(x, m)  s = Mul(d, d)  v = ReduceMean(s, axes)  e = Add(v, epsilon)  r = Sqrt(e)
        y = Div(d, r)""",
    "a quantized mean": """q = QuantizeLinear(x, step, level)  d = DequantizeLinear(q, step, level)
        y = GlobalAveragePool(d)""",
    "an addend that is broadcast": """c = Conv<pads = [1, 1, 1, 1]>(x, w)  m = GlobalMaxPool(c)
        p = Conv<pads = [1, 1, 1, 1]>(m, w)  y = Add(p, x)""",
    "a scale of attention": f"""{HEIGHT}  n = Cast<to = 1>(height)
        t = Transpose<perm = [0, 1, 3, 2]>(x)
        a = MatMul(x, t)  s = Div(a, n)  p = Softmax(s)  y = MatMul(p, x)""",
    "a branch": f"""{HEIGHT}  is_tall = Greater(height, three)  y = If(is_tall) <
        then_branch = a () => (t) {{ t = Conv(x, w) }},
        else_branch = b () => (e) {{ e = Relu(x) }}>""",
    "a squeeze": "s = Squeeze(x)  y = Softmax(s)",
    "positions": f"""{HEIGHT}  at = Range(zero, height, one)  column = Unsqueeze(at, one)
        ramp = Cast<to = 1>(column)  c = Conv<pads = [1, 1, 1, 1]>(x, w)  y = Add(c, ramp)""",
}
SIZES = [(1, 4, 4), (1, 5, 1), (2, 1, 6), (1, 1, 1), (1, 7, 3), (3, 2, 9), (1, 6, 6)]


@pytest.fixture(scope="module", params=range(4))
def first(request):
    return request.param


@pytest.fixture(scope="module")
def td(first):
    """A daemon that has seen no other order."""
    with tensord.spawn(threads=2, opencl_device="none") as connection:
        yield connection


@pytest.mark.parametrize("name", BODIES)
def test_each_shape_is_right_whichever_comes_first(td, name, first):
    sizes = SIZES[first:] + SIZES[:first]
    if "pad" in name or "branch" in name:
        sizes = [(batch, height + 2, width + 2) for batch, height, width in sizes]
    feeds = [{"x": normal(batch, 4, height, width)} for batch, height, width in sizes]
    model = model_of(BODIES[name], feeds[0], CONSTANTS)
    assert_like_onnx_runtime(td, model, *feeds, tolerance=2e-4)


def test_a_quantized_product_of_two_inputs_may_outgrow_its_sums(td):
    body = "d = DequantizeLinear(x, step)  t = Transpose(d)  y = MatMul(d, t)"
    feeds = [{"x": np.full((2, terms), 255, "u1")} for terms in (8, 70_000)]
    assert_like_onnx_runtime(td, model_of(body, feeds[0], CONSTANTS), *feeds, tolerance=1e-3)


def test_a_shape_may_follow_from_a_large_value(td):
    body = """shape = Shape(x)  ones = Expand(one, shape)  count = ReduceSum<keepdims = 0>(ones)
        flat = Unsqueeze(count, zero)  y = Reshape(x, flat)"""
    feeds = [{"x": normal(rows, 500)} for rows in (2, 600, 700)]
    assert_like_onnx_runtime(td, model_of(body, feeds[0], CONSTANTS), *feeds)


def test_a_quantized_pool_may_overhang_only_at_the_second_shape(td):
    body = """q = QuantizeLinear(x, step, level)  d = DequantizeLinear(q, step, level)
        y = AveragePool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(d)"""
    feeds = [{"x": normal(1, 4, side, side)} for side in (8, 7)]
    assert_like_onnx_runtime(td, model_of(body, feeds[0], CONSTANTS), *feeds)
