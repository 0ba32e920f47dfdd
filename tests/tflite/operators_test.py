"""Each operator gives what LiteRT's does, whether its input has its channels first or last."""

import numpy as np
import pytest
from writer import Graph, assert_like_litert, normal

X = normal(2, 6, 8, 4)
SAME, VALID = 0, 1
RELU, RELU6 = 1, 3
FILTER, BIAS = normal(5, 3, 2, 4), normal(5)


def case(name, *inputs, table="", dtype="f4", outputs=1, **options):
    """Among `inputs`, `...` is the image. The others are constants."""
    return pytest.param(name, inputs or (...,), table, dtype, outputs, options, id=name)


def window(padding, down, across, **more):
    return {"padding": padding, "strideH": down, "strideW": across, **more}


def strided(begin, end, strides, **masks):
    return case("STRIDED_SLICE", ..., begin, end, strides, table="StridedSlice", **masks)


UNARY = """ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC LOG_SOFTMAX NEG RELU RELU6 RELU_0_TO_1
    RELU_N1_TO_1 ROUND SIGN SIN SQUARE TANH ZEROS_LIKE"""
PADS = [[0, 0], [1, 2], [3, 0], [0, 1]]
CASES = [
    *map(case, UNARY.split()),
    case("LEAKY_RELU", table="LeakyRelu", alpha=0.3),
    case("GELU", table="Gelu", approximate=True),
    case("SOFTMAX", table="Softmax", beta=0.5),
    case("L2_NORMALIZATION", table="L2Norm"),
    case("CAST", dtype="i4"),
    case("ADD", ..., normal(4), table="Add", fusedActivationFunction=RELU),
    case("SUB", normal(8, 1), ..., table="Sub", fusedActivationFunction=RELU6),
    case("MUL", ..., normal(2, 1, 1, 4), table="Mul"),
    case("DIV", ..., 3.0, table="Div"),
    case("PRELU", ..., normal(1, 1, 4)),
    case("POW", 2.0, ...),
    case("ADD_N", ..., X * 2, ...),
    *(case(op, ..., normal(8, 4)) for op in ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")),
    *(case(op, ..., -0.3) for op in ("FLOOR_DIV", "FLOOR_MOD")),
    *(case(op, ..., 0.0, dtype="?") for op in ("LESS", "GREATER_EQUAL", "NOT_EQUAL")),
    case("SELECT", [True, False], ..., -X),
    case("SELECT_V2", normal(8, 4) > 0, ..., 1.0),
    case(
        "CONV_2D",
        ...,
        FILTER,
        BIAS,
        table="Conv2D",
        **window(SAME, 2, 3, fusedActivationFunction=RELU6),
    ),
    case("CONV_2D", ..., FILTER, BIAS, table="Conv2D", **window(VALID, 1, 1, dilationHFactor=2)),
    case("CONV_2D", ..., normal(6, 1, 3, 2), normal(6), table="Conv2D", **window(SAME, 1, 1)),
    *(
        case(
            "DEPTHWISE_CONV_2D",
            ...,
            normal(1, 3, 3, 4 * n),
            normal(4 * n),
            table="DepthwiseConv2D",
            **window(SAME, n, 2, depthMultiplier=n),
        )
        for n in (1, 2)
    ),
    *(
        case(
            "TRANSPOSE_CONV",
            [2, *size, 5],
            FILTER,
            ...,
            BIAS,
            table="TransposeConv",
            **window(*settings),
        )
        for size, settings in [
            ((12, 16), (SAME, 2, 2)),
            ((11, 23), (SAME, 2, 3)),
            ((14, 9), (VALID, 2, 1)),
        ]
    ),
    *(
        case(op, table="Pool2D", **window(padding, 2, 1, filterHeight=3, filterWidth=2))
        for op in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
        for padding in (SAME, VALID)
    ),
    case("FULLY_CONNECTED", ..., normal(5, 32), BIAS, table="FullyConnected"),
    case("FULLY_CONNECTED", ..., normal(5, 4), BIAS, table="FullyConnected", keepNumDims=True),
    case("BATCH_MATMUL", ..., normal(3, 8), table="BatchMatMul", adjX=True, adjY=True),
    *(
        case(op, ..., size, table=table, **options)
        for op, table in [
            ("RESIZE_BILINEAR", "ResizeBilinear"),
            ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
        ]
        for options in ({}, {"alignCorners": True}, {"halfPixelCenters": True})
        for size in ([11, 16], [3, 5])
    ),
    *(
        case(op, ..., axes, table="Reducer", keepDims=keep)
        for op, axes in [
            ("MEAN", [1, 2]),
            ("SUM", [-1, 3]),
            ("REDUCE_MAX", 1),
            ("REDUCE_PROD", [0, 2]),
        ]
        for keep in (False, True)
    ),
    case("ARG_MAX", ..., 3, table="ArgMax", dtype="i8", outputType=4),
    case("ARG_MIN", ..., 1, table="ArgMin", dtype="i4", outputType=2),
    case("CUMSUM", ..., 2, table="Cumsum", exclusive=True, reverse=True),
    case("RESHAPE", ..., [3, -1]),
    case("RESHAPE", table="Reshape", newShape=[12, 32]),
    case("TRANSPOSE", ..., [3, 1, 0, 2]),
    case("EXPAND_DIMS", ..., -2),
    case("TILE", ..., [1, 2, 1, 3]),
    case("BROADCAST_TO", ..., [2, 2, 6, 8, 4]),
    case("SHAPE", table="Shape", dtype="i4", outType=2),
    case("RANK", dtype="i4"),
    *(case("CONCATENATION", ..., -X, table="Concatenation", axis=axis) for axis in (1, -1)),
    case("PACK", ..., -X, table="Pack", axis=2, valuesCount=2),
    case("UNPACK", table="Unpack", axis=-1, num=4, outputs=4),
    case("SPLIT", 3, ..., table="Split", numSplits=2, outputs=2),
    case("SPLIT_V", ..., [1, -1, 2], 2, table="SplitV", numSplits=3, outputs=3),
    case("PAD", ..., PADS),
    case("PADV2", ..., PADS, 2.5),
    *(case("MIRROR_PAD", ..., PADS, table="MirrorPad", mode=mode) for mode in (0, 1)),
    case("DEPTH_TO_SPACE", table="DepthToSpace", blockSize=2),
    case("SPACE_TO_DEPTH", table="SpaceToDepth", blockSize=2),
    case("SPACE_TO_BATCH_ND", ..., [2, 3], [[1, 1], [0, 1]]),
    case("BATCH_TO_SPACE_ND", ..., [1, 2], [[1, 0], [2, 3]]),
    case("SLICE", ..., [0, 1, 2, 1], [1, -1, 3, 2]),
    case("REVERSE_V2", ..., [2]),
    strided([0, 1, 7, 0], [2, -1, 1, 3], [1, 2, -2, 1]),
    strided([0, 3, 3, 0], [0, 0, 0, 2], [1, -1, 1, 1], beginMask=3, endMask=7),
    strided([-1, 2, 0], [0, 3, 5], [1, 1, 1], shrinkAxisMask=3),
    strided([0, 0, 1], [0, 0, 2], [1, 1, 1], ellipsisMask=1, newAxisMask=2, shrinkAxisMask=4),
    case("GATHER", ..., [[3, 0], [1, 1]], table="Gather", axis=2),
    case("GATHER", ..., [[3, 0], [5, 1]], table="Gather", axis=1, batchDims=1),
    case("GATHER_ND", ..., [[1, 5], [0, 2]]),
    case("EMBEDDING_LOOKUP", [1, 0, 1], ...),
    case("SCATTER_ND", [[2], [2]], ..., [3, 6, 8, 4]),
]


@pytest.mark.parametrize("after_a_layer", [False, True])
@pytest.mark.parametrize("name, inputs, table, dtype, outputs, options", CASES)
def test_operator(td, after_a_layer, name, inputs, table, dtype, outputs, options):
    g = Graph()
    x = g.input(X)
    if after_a_layer:
        pool = window(VALID, 1, 1, filterHeight=1, filterWidth=1)
        x = g.op("MAX_POOL_2D", [x], [g.tensor("f4", X.shape)], "Pool2D", **pool)
    operands = [x if given is ... else g.constant(given) for given in inputs]
    results = [g.tensor(dtype, []) for _ in range(outputs)]
    g.op(name, operands, results, table, **options)
    assert_like_litert(td, g.finish(*results), X)


def test_top_k_one_hot_and_where(td):
    g = Graph()
    x, values, indices = g.input(normal(3, 9)), g.tensor("f4", [3, 2]), g.tensor("i4", [3, 2])
    g.op("TOPK_V2", [x, g.constant(2)], [values, indices])
    settings = map(g.constant, (9, True, False))
    hot = g.op("ONE_HOT", [indices, *settings], [g.tensor("?", [3, 2, 9])], "OneHot", axis=-1)
    places = g.op("WHERE", [hot], [g.tensor("i8", [6, 3])])
    assert_like_litert(td, g.finish(values, indices, places), normal(3, 9))


def test_a_spectrum(td):
    g = Graph()
    x = g.input(normal(3, 1, 50))
    spectrum = g.op("RFFT2D", [x, g.constant([1, 64])], [g.tensor("c8", [3, 1, 33])])
    parts = [g.op(op, [spectrum], [g.tensor("f4", [3, 1, 33])]) for op in ("COMPLEX_ABS", "IMAG")]
    assert_like_litert(td, g.finish(*parts), normal(3, 1, 50))


@pytest.mark.parametrize("start", [0.5, 30, 500])
def test_if_and_while(td, start):
    x = np.array([start], "f4")

    def subgraph(op, number, dtype="f4"):
        sub = Graph(g)
        sub.finish(sub.op(op, [sub.input(x), sub.constant(number)], [sub.tensor(dtype, [1])]))
        return sub.index

    g = Graph()
    loop = {
        "condSubgraphIndex": subgraph("LESS", 100.0, "?"),
        "bodySubgraphIndex": subgraph("MUL", 3.0),
    }
    grown = g.op("WHILE", [g.input(x)], [g.tensor("f4", [1])], "While", **loop)
    is_large = g.op("GREATER", [grown, g.constant(200.0)], [g.tensor("?", [1])])
    branches = {
        "thenSubgraphIndex": subgraph("SUB", 7.0),
        "elseSubgraphIndex": subgraph("DIV", 4.0),
    }
    y = g.op("IF", [is_large, grown], [g.tensor("f4", [1])], "If", **branches)
    assert_like_litert(td, g.finish(y), x)


@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize("centres", [False, True])
def test_nearest_neighbours_at_any_ratio(td, corners, centres):
    for old, new in [((14, 26), (46, 22)), ((6, 2), (74, 82)), ((3, 5), (6, 40)), ((9, 4), (1, 2))]:
        g, x = Graph(), normal(1, *old, 2)
        operands, y = [g.input(x), g.constant(new)], g.tensor("f4", [1, *new, 2])
        options = {"alignCorners": corners, "halfPixelCenters": centres}
        g.op("RESIZE_NEAREST_NEIGHBOR", operands, [y], "ResizeNearestNeighbor", **options)
        assert_like_litert(td, g.finish(y), x)


def test_declared_shapes_within_a_model_may_be_stale(td):
    g = Graph()
    x = g.op("NEG", [g.input(X)], [g.tensor("f4", [])])
    x = g.op("MIRROR_PAD", [x, g.constant(PADS)], [g.tensor("f4", [1] * 4)], "MirrorPad", mode=1)
    channels = X.shape[3] + sum(PADS[3])
    operands = [x, g.constant(normal(2, 1, 1, channels)), g.constant(normal(2))]
    y = g.op("CONV_2D", operands, [g.tensor("f4", [])], "Conv2D", strideH=1, strideW=1)
    assert_like_litert(td, g.finish(y), X)
