"""The same work by NumPy, ONNX Runtime and PyTorch, each in its best form; and the right answer."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from workloads import Array, Case

Work = Callable[[], object]


def blocks(case: Case, x: Any) -> tuple[Any, tuple[int, ...]]:
    """Reorg is this view, permuted like this."""
    if case.axis == 1:
        n, c, h, w = x.shape
        return x.reshape(n, c, h // 2, 2, w // 2, 2), (0, 3, 5, 1, 2, 4)
    n, h, w, c = x.shape
    return x.reshape(n, h // 2, 2, w // 2, 2, c), (0, 1, 3, 2, 4, 5)


def check(case: Case, x: Array, got: Array) -> None:
    bound: Any = 0
    if case.op == "reorg":
        view, order = blocks(case, x)
        wanted = view.transpose(order).reshape(got.shape)
    elif case.op == "floor":
        wanted = np.floor(x)
    elif case.op in ("sum", "mean", "sum_square"):
        wide = x.astype("f8" if x.dtype.kind == "f" else "i8")
        terms = wide * wide if case.op == "sum_square" else wide
        count = x.shape[case.axis] if case.op == "mean" else 1
        total = terms.sum(case.axis)
        if x.dtype.kind == "f":
            wanted = np.asarray(total / count).astype(x.dtype)
            bound = 1e-5 * abs(terms).sum(case.axis) / count + abs(np.spacing(wanted))
        else:
            wanted = np.asarray(np.sign(total) * (abs(total) // count)).astype(x.dtype)
    else:
        wanted = getattr(np, case.op)(x, case.axis)
    if not np.all((got == wanted) | (abs(got.astype("f8") - wanted) <= bound)):
        raise AssertionError(f"tensord's result is wrong: {case}")


def with_numpy(case: Case, x: Array, like: Array) -> Work:
    out = np.empty_like(like)
    if case.op == "floor":
        return lambda: np.floor(x, out=out)
    if case.op == "reorg":
        view, order = blocks(case, x)
        moved = view.transpose(order)
        return lambda: np.copyto(out.reshape(moved.shape), moved)
    if case.op == "sum_square":
        axes = "abc"[: x.ndim]
        spec = f"{axes},{axes}->{axes.replace(axes[case.axis], '')}"
        return lambda: np.einsum(spec, x, x, out=out)
    function = getattr(np, case.op)
    if case.op.startswith("arg"):
        out = out.astype(np.intp)
    elif case.op == "mean" and x.dtype.kind != "f":
        out = out.astype("f4")
        return lambda: function(x, case.axis, "f4", out)
    elif case.op == "sum":
        return lambda: function(x, case.axis, x.dtype, out)
    return lambda: function(x, case.axis, out=out)


def with_onnx_runtime(case: Case, x: Array, like: Array, threads: int = 1) -> Work | None:
    """None if it has no such kernel. It is given a dense input, and not charged for the copy."""
    onnx, runtime = importlib.import_module("onnx"), importlib.import_module("onnxruntime")
    attributes: dict[str, object] = {"keepdims": 0, "axes": [case.axis]}
    op = "Reduce" + case.op.title().replace("_", "")
    out = np.empty_like(like)
    if case.op.startswith("arg"):
        op, attributes = "Arg" + case.op[3:].title(), {"keepdims": 0, "axis": case.axis}
        out = out.astype("i8")
    elif case.op == "floor":
        op, attributes = "Floor", {}
    elif case.op == "reorg":
        if case.axis != 1:
            return None
        op, attributes = "SpaceToDepth", {"blocksize": 2}

    def describe(name: str, array: Array) -> Any:
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        return onnx.helper.make_tensor_value_info(name, kind, array.shape)

    node = onnx.helper.make_node(op, ["x"], ["y"], **attributes)
    graph = onnx.helper.make_graph([node], op, [describe("x", x)], [describe("y", out)])
    # From opset 13, ReduceSum takes its axes as an input.
    opset = onnx.helper.make_opsetid("", 12 if case.op == "sum" else 17)
    model = onnx.helper.make_model(graph, opset_imports=[opset], ir_version=8)
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    # Or its idle threads would spin through the other contenders' turns.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    dense = np.ascontiguousarray(x)
    try:
        session = runtime.InferenceSession(model.SerializeToString(), options)
        binding = session.io_binding()
        binding.bind_cpu_input("x", dense)
        binding.bind_output("y", "cpu", 0, out.dtype, out.shape, out.ctypes.data)
        session.run_with_iobinding(binding)
    except Exception:  # It has a class of its own for each way of lacking a kernel.
        return None
    return lambda: (session.run_with_iobinding(binding), dense, out)


def with_pytorch(case: Case, x: Array) -> Work | None:
    """On the GPU, with the data there; None without PyTorch and CUDA."""
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        return None
    if not torch.cuda.is_available():
        return None
    t = torch.from_numpy(x).cuda()
    view, order = blocks(case, t) if case.op == "reorg" else (t, ())
    out = torch.empty_like(view.permute(order).contiguous() if order else t)
    forms: dict[str, Work] = {
        "floor": lambda: torch.floor(t, out=out),
        "reorg": lambda: out.copy_(view.permute(order)),
        "max": lambda: t.amax(case.axis),
        "mean": lambda: t.mean(case.axis, dtype=torch.float32),
        "sum_square": lambda: torch.linalg.vector_norm(t, dim=case.axis),
    }
    work = forms.get(case.op, lambda: getattr(t, case.op)(case.axis))
    return lambda: (work(), torch.cuda.synchronize())
