"""Files whose numbers are quantized, in half precision or sparse."""

import numpy as np
import pytest
import tensord
from ai_edge_litert import schema_py_generated as schema
from writer import Graph, assert_like_litert, levels, normal

SHAPE = (1, 9, 7, 16)
LAYERS = """CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED ADD SUB MUL MEAN LOGISTIC SOFTMAX QUANTIZE
    HARD_SWISH PAD CONCATENATION RESIZE_BILINEAR MAX_POOL_2D AVERAGE_POOL_2D"""


def layer(g, name, dtype, x, scale):
    """One quantized operator, whose input has `scale`."""
    middle = 0 if dtype == "i1" else 128
    y = g.tensor(dtype, SHAPE, (0.11, middle - 20))
    strides = {"strideH": 1, "strideW": 1}
    products = {
        "CONV_2D": ("Conv2D", (16, 3, 3, 16), 0, strides | {"fusedActivationFunction": 3}),
        "DEPTHWISE_CONV_2D": (
            "DepthwiseConv2D",
            (1, 3, 3, 16),
            3,
            strides | {"depthMultiplier": 1},
        ),
        "FULLY_CONNECTED": ("FullyConnected", (16, 16), 0, {"keepNumDims": True}),
    }
    if name in products:
        table, shape, axis, options = products[name]
        # The older form, in u8, has one scale and a zero point.
        scales = np.linspace(0.001, 0.004, 16) if dtype == "i1" else 0.002
        weights = g.constant(levels(dtype, *shape), (scales, 0 if dtype == "i1" else 120), axis)
        bias = g.constant(levels("i2", 16).astype("i4"), (scale * scales, 0))
        return g.op(name, [x, weights, bias], [y], table, **options)
    if name in ("ADD", "SUB", "MUL"):
        other = g.constant(levels(dtype, *SHAPE, seed=1), (0.02, middle + 9))
        return g.op(name, [x, other], [y], name.title())
    if name == "MEAN":
        return g.op(
            name, [x, g.constant([1, 2])], [g.tensor(dtype, [1, 16], (0.01, middle))], "Reducer"
        )
    if name in ("LOGISTIC", "SOFTMAX"):
        options = {"table": "Softmax", "beta": 1.0} if name == "SOFTMAX" else {}
        return g.op(name, [x], [g.tensor(dtype, SHAPE, (1 / 256, middle - 128))], **options)
    if name in ("QUANTIZE", "HARD_SWISH"):
        return g.op(name, [x], [y])
    same = g.tensor(dtype, SHAPE, (scale, middle + 5))
    if name == "PAD":
        return g.op(name, [x, g.constant([[0, 0], [1, 0], [0, 2], [0, 0]])], [same])
    if name == "CONCATENATION":
        return g.op(name, [x, x], [same], "Concatenation", axis=3)
    if name == "RESIZE_BILINEAR":
        return g.op(
            name, [x, g.constant([18, 14])], [same], "ResizeBilinear", halfPixelCenters=True
        )
    return g.op(name, [x], [same], "Pool2D", filterHeight=3, filterWidth=3, strideH=2, strideW=2)


@pytest.mark.parametrize("dtype", ["i1", "u1"])
@pytest.mark.parametrize("name", LAYERS.split())
def test_a_quantized_layer_is_within_one_level(td, name, dtype):
    g, x = Graph(), levels(dtype, *SHAPE)
    content = g.finish(layer(g, name, dtype, g.input(x, (0.05, 5 if dtype == "i1" else 133)), 0.05))
    [y] = assert_like_litert(td, content, x)
    assert len(np.unique(y)) > 8


@pytest.mark.parametrize("dtype", ["i1", "u1"])
def test_layers_stay_in_integers(td, dtype):
    g, x = Graph(), levels(dtype, *SHAPE)
    y = g.input(x, (0.11, 0))
    for name in ("CONV_2D", "DEPTHWISE_CONV_2D", "ADD", "FULLY_CONNECTED"):
        y = layer(g, name, dtype, y, 0.11)
    ran = [each.op for each in td.load(g.finish(y)).profile(x, runs=1).layers]
    assert ran == ["quantized_conv", "quantized_conv", "quantized_add", "quantized_matmul"]


def product(g, x, weights):
    y = g.tensor("f4", [len(x), 8])
    return g.finish(g.op("FULLY_CONNECTED", [g.input(x), weights, -1], [y], "FullyConnected"))


def test_weights_of_half_precision_are_computed_in_f32(td):
    g, x = Graph(), normal(3, 12)
    weights = g.op(
        "DEQUANTIZE", [g.constant(normal(8, 12).astype("f2"))], [g.tensor("f4", [8, 12])]
    )
    assert_like_litert(td, product(g, x, weights), x)


def test_weights_of_int8_with_float_inputs(td):
    g, x, weights = Graph(), normal(3, 12), levels("i1", 8, 12)
    y = td.load(product(g, x, g.constant(weights, (0.01, 0))))(x)
    np.testing.assert_allclose(y, x @ weights.T * 0.01, atol=1e-5)


def sparse(g, dense, block):
    """Compressed rows of blocks of 1 by `block`."""
    blocks = dense.reshape(len(dense), -1, block)
    kept = blocks.any(2)
    index = g.constant(blocks[kept])
    tensor = g.graph.tensors[index]
    tensor.shape, tensor.sparsity = list(dense.shape), schema.SparsityParametersT()
    rows, columns, within = (schema.DimensionMetadataT() for _ in range(3))
    rows.denseSize, within.denseSize, columns.format = len(dense), block, 1
    columns.arraySegmentsType, columns.arraySegments = 1, schema.Int32VectorT()
    columns.arrayIndicesType, columns.arrayIndices = 3, schema.Uint8VectorT()
    columns.arraySegments.values = [0, *np.cumsum(kept.sum(1)).tolist()]
    columns.arrayIndices.values = np.nonzero(kept)[1].tolist()
    tensor.sparsity.dimMetadata = [rows, columns, within][: 2 + (block > 1)]
    tensor.sparsity.traversalOrder = list(range(len(tensor.sparsity.dimMetadata)))
    tensor.sparsity.blockMap = [1] if block > 1 else None
    return g.op("DENSIFY", [index], [g.tensor("f4", dense.shape)]), columns


@pytest.mark.parametrize("block", [1, 4])
def test_sparse_weights(td, block):
    g, x = Graph(), normal(3, 12)
    dense = normal(8, 12) * np.repeat(normal(8, 12 // block, seed=1) > 0, block, 1)
    weights, columns = sparse(g, dense, block)
    np.testing.assert_allclose(td.load(product(g, x, weights))(x), x @ dense.T, atol=1e-5)
    columns.arrayIndices.values[0] = 12
    with pytest.raises(ValueError, match="sparse data are damaged"):
        td.load(g.finish(*g.graph.outputs))


def test_bytes_beside_a_float_input_are_signed(td):
    g, x = Graph(), np.array([[127, -3, 50, 1]], "f4")  # LiteRT quantizes it with no loss.
    operands = [g.input(x), g.constant(levels("u1", 8, 4), (0.01, 0)), g.constant(normal(8))]
    y = g.op("FULLY_CONNECTED", operands, [g.tensor("f4", [1, 8])], "FullyConnected")
    assert_like_litert(td, g.finish(y), x)


def test_a_product_that_gives_its_sums_is_refused(td):
    g = Graph()
    x = g.input(levels("i1", 4, 4), (0.5, 0))
    with pytest.raises(tensord.UnimplementedError, match="not scaled"):
        td.load(g.finish(g.op("BATCH_MATMUL", [x, x], [g.tensor("i4", [4, 4])], "BatchMatMul")))
