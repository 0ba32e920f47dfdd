"""A model keeps ONNX's types and rules, where those of plain arrays are NumPy's."""

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from texts import parse, refusal


@pytest.mark.parametrize(
    "body",
    [
        "two = Constant<value = int32 {2}>()  y = Div(x, two)",
        "y = ReduceSum(x)",
        "y = ReduceMean<axes = [1]>(x)",
        "y = ReduceProd<axes = [0]>(x)",
        "y = ReduceL1<axes = [1]>(x)",
        "y = ReduceSumSquare<axes = [1]>(x)",
        'y = Einsum<equation = "ij->i">(x)',
        "axis = Constant<value = int32 {1}>()  y = CumSum(x, axis)",
        "e = Constant<value = int64 {3}>()  y = Pow(x, e)",
        "a = Abs(x)  e = Constant<value = float {0.5}>()  y = Pow(a, e)",
        """from = Constant<value_ints = [-9]>()  to = Constant<value_ints = [-99]>()
           back = Constant<value_ints = [-1]>()  y = Slice(x, from, to, back, back)""",
    ],
)
def test_integers_are_as_in_onnx_runtime(td, body):
    model = parse(f"g (int32[2,3] x) => (int32[?] y) {{ {body} }}", 17)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    x = np.array([[7, -7, 4], [-9, 1, 3]], "i4")
    (wanted,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    assert_array_equal(td.load(model.SerializeToString())(x), wanted, strict=True)


def test_a_function_of_floats_takes_no_integers(td):
    assert "Sqrt on i32" in refusal(td, "g (int32[2] x) => (int32[2] y) { y = Sqrt(x) }")
