"""The networks that the tests and benchmarks run. Images are float32 NCHW."""

from collections.abc import Mapping

import numpy as np
import onnx
from exporter import Array, Exporter


def resnet18(batch: int | str, size: int, trained: Mapping[str, Array] | None) -> onnx.ModelProto:
    """With timm's names for the weights, and batch normalisation left unfolded."""
    e = Exporter(opset=17, seed=18)

    def get(name: str, shape: tuple[int, ...], deviation: float, mean: float = 0) -> Array:
        return e.normal(shape, deviation, mean) if trained is None else trained[name]

    def layer(x: str, conv: str, norm: str, shape: tuple[int, int, int], stride: int) -> str:
        inputs, outputs, side = shape
        deviation = (1.5 / (inputs * side * side)) ** 0.5
        weights = get(f"{conv}.weight", (outputs, inputs, side, side), deviation)
        means = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}
        parameters = [e.weight(get(f"{norm}.{k}", (outputs,), 0.1, v)) for k, v in means.items()]
        x = e.conv(x, weights, stride=stride)
        return e.op("BatchNormalization", x, *parameters, epsilon=1e-5, momentum=0.9)

    x = e.input("input", [batch, 3, size, size])
    x = e.max_pool(e.op("Relu", layer(x, "conv1", "bn1", (3, 64, 7), 2)), 3, 2)
    inputs = 64
    for stage, width in enumerate((64, 128, 256, 512), 1):
        for block in (f"layer{stage}.0", f"layer{stage}.1"):
            stride = width // inputs
            y = e.op("Relu", layer(x, f"{block}.conv1", f"{block}.bn1", (inputs, width, 3), stride))
            y = layer(y, f"{block}.conv2", f"{block}.bn2", (width, width, 3), 1)
            if stride > 1:
                names = f"{block}.downsample.0", f"{block}.downsample.1"
                x = layer(x, *names, (inputs, width, 1), stride)
            x, inputs = e.op("Relu", e.op("Add", y, x)), width
    x = e.classifier(x, get("fc.weight", (1000, 512), 512**-0.5), get("fc.bias", (1000,), 0.1))
    return e.model(logits=(x, [batch, 1000]))


def mobilenet_v2(batch: int | str, size: int) -> onnx.ModelProto:
    """As torchvision's, exported with batch normalisation folded."""
    e = Exporter(opset=13, seed=2)

    def relu6(x: str) -> str:
        return e.op("Clip", x, e.constant(0.0), e.constant(6.0))

    x = relu6(e.seeded_conv(e.input("input", [batch, 3, size, size]), (3, 32), 3, 2))
    inputs = 32
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1)]
    for expansion, width, blocks, stride in [*stages, (6, 160, 3, 2), (6, 320, 1, 1)]:
        for block in range(blocks):
            hidden = inputs * expansion
            y = relu6(e.seeded_conv(x, (inputs, hidden), 1)) if expansion > 1 else x
            y = relu6(e.seeded_conv(y, (hidden, hidden), 3, 1 if block else stride, hidden))
            y = e.seeded_conv(y, (hidden, width), 1, gain=0.5 if block else 0.9)
            x, inputs = e.op("Add", x, y) if block else y, width
    x = relu6(e.seeded_conv(x, (320, 1280), 1))
    x = e.classifier(x, e.normal((1000, 1280), 1280**-0.5), e.normal((1000,), 0.1))
    return e.model(logits=(x, [batch, 1000]))


def detector(batch: int | str, size: int) -> onnx.ModelProto:
    """YOLOv8n's layers. The output is [batch, 84, anchors]: a box's centre, width and height in
    pixels, and the scores of 80 classes. `size` is a multiple of 32."""
    e = Exporter(opset=17, seed=8)

    def conv(x: str, inputs: int, outputs: int, side: int, stride: int = 1) -> str:
        # Large values keep SiLU near to ReLU, with which they neither fade nor explode.
        x = e.seeded_conv(x, (inputs, outputs), side, stride, gain=16 if inputs == 3 else 1.4)
        return e.op("Mul", x, e.op("Sigmoid", x))

    def c2f(x: str, inputs: int, outputs: int, blocks: int, shortcut: bool) -> str:
        half = outputs // 2
        parts = e.ops("Split", [conv(x, inputs, outputs, 1), e.constant([half] * 2)], 2, axis=1)
        for _ in range(blocks):
            y = conv(conv(parts[-1], half, half, 3), half, half, 3)
            parts.append(e.op("Add", parts[-1], y) if shortcut else y)
        return conv(e.op("Concat", *parts, axis=1), half * len(parts), outputs, 1)

    def upsample(x: str) -> str:
        modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        scales = e.constant([1.0, 1.0, 2.0, 2.0])
        return e.op("Resize", x, "", scales, cubic_coeff_a=-0.75, mode="nearest", **modes)

    def join(*parts: str) -> str:
        return e.op("Concat", *parts, axis=1)

    x = conv(e.input("images", [batch, 3, size, size]), 3, 16, 3, 2)
    stages = []
    for width, blocks in (32, 1), (64, 2), (128, 2), (256, 1):
        x = c2f(conv(x, width // 2, width, 3, 2), width, width, blocks, True)
        stages.append(x)
    pooled = [conv(x, 256, 128, 1)]
    for _ in range(3):
        pooled.append(e.max_pool(pooled[-1], 5, 1))
    top = conv(join(*pooled), 512, 256, 1)
    middle = c2f(join(upsample(top), stages[2]), 384, 128, 1, False)
    p3 = c2f(join(upsample(middle), stages[1]), 192, 64, 1, False)
    p4 = c2f(join(conv(p3, 64, 64, 3, 2), middle), 192, 128, 1, False)
    p5 = c2f(join(conv(p4, 128, 128, 3, 2), top), 384, 256, 1, False)

    count = batch if isinstance(batch, int) else e.extent(p3, 0)
    levels, anchors, strides = [], [], []
    for x, width, stride in (p3, 64, 8), (p4, 128, 16), (p5, 256, 32):
        heads = []
        # As after training, few scores are high.
        for outputs, bias in (64, 1), (80, -5):
            y = conv(conv(x, width, outputs, 3), outputs, outputs, 3)
            weights = e.normal((outputs, outputs, 1, 1), 0.035 * outputs**-0.5)
            heads.append(e.conv(y, weights, e.normal((outputs,), 0.1, bias)))
        levels.append(e.view(join(*heads), count, 144, -1))
        anchors.append(np.indices((size // stride,) * 2)[::-1].reshape(1, 2, -1) + 0.5)
        strides.append(np.full((1, (size // stride) ** 2), float(stride)))
    total = sum(level.size for level in strides)
    x = e.op("Concat", *levels, axis=2)
    boxes, scores = e.ops("Split", [x, e.constant([64, 80])], 2, axis=1)

    # Each side's distance is the mean of a distribution over 16 bins.
    bins = e.op("Transpose", e.view(boxes, count, 4, 16, total), perm=[0, 2, 1, 3])
    sides = e.conv(e.op("Softmax", bins, axis=1), np.arange(16).reshape(1, 16, 1, 1))
    sides = e.view(sides, count, 4, total)
    four = e.op("Gather", e.op("Shape", sides), e.constant([1]), axis=0)
    two = e.op("Div", e.op("Add", four, e.constant([1])), e.constant([2]))
    ends = [e.op("Mul", two, e.constant([i])) for i in (1, 2)]
    points = np.concatenate(anchors, 2)
    low = e.op("Sub", e.constant(points), e.slice(sides, e.constant([0]), ends[0], 1))
    high = e.op("Add", e.constant(points), e.slice(sides, ends[0], ends[1], 1))
    boxes = join(e.op("Div", e.op("Add", low, high), e.constant(2.0)), e.op("Sub", high, low))
    boxes = e.op("Mul", boxes, e.constant(np.concatenate(strides, 1)))
    return e.model(output0=(join(boxes, e.op("Sigmoid", scores)), [batch, 84, total]))


def segmenter(batch: int | str, size: int) -> onnx.ModelProto:
    """An encoder, a pyramid of dilated convolutions, and a decoder of transposed ones.
    The output is [batch, 21, size, size]. `size` is a multiple of 8."""
    e = Exporter(opset=16, seed=21)

    def conv(x: str, inputs: int, outputs: int, side: int, stride: int = 1, rate: int = 1) -> str:
        return e.op("Relu", e.seeded_conv(x, (inputs, outputs), side, stride, dilation=rate))

    def resize_like(x: str, other: str) -> str:
        sizes = [e.unsqueeze(e.extent(other, axis), 0) for axis in (2, 3)]
        image = e.op("Cast", e.op("Concat", *sizes, axis=0), to=onnx.TensorProto.INT64)
        kept = e.slice(e.op("Shape", x), e.constant([0]), e.constant([2]), 0)
        modes = {"coordinate_transformation_mode": "half_pixel", "nearest_mode": "floor"}
        shape = e.op("Concat", kept, image, axis=0)
        return e.op("Resize", x, "", "", shape, cubic_coeff_a=-0.75, mode="linear", **modes)

    def grow(x: str, inputs: int, outputs: int, side: int, pad: int, extra: int) -> str:
        weights = e.normal((inputs, outputs, side, side), (8 / (inputs * side * side)) ** 0.5)
        x = e.op(
            "ConvTranspose",
            *(x, e.weight(weights), e.weight(e.normal((outputs,), 0.1))),
            dilations=[1, 1],
            group=1,
            kernel_shape=[side] * 2,
            output_padding=[extra] * 2,
            pads=[pad] * 4,
            strides=[2, 2],
        )
        return e.op("Relu", x)

    image = e.input("input", [batch, 3, size, size])
    half = conv(image, 3, 16, 3, 2)
    quarter = conv(conv(half, 16, 32, 3, 2), 32, 32, 3)
    x = conv(conv(quarter, 32, 64, 3, 2), 64, 64, 3, rate=2)
    whole = resize_like(conv(e.op("GlobalAveragePool", x), 64, 32, 1), x)
    pyramid = [conv(x, 64, 32, 1), *(conv(x, 64, 32, 3, rate=rate) for rate in (3, 6, 9)), whole]
    x = conv(e.op("Concat", *pyramid, axis=1), 160, 64, 1)
    x = conv(e.op("Concat", grow(x, 64, 32, 2, 0, 0), quarter, axis=1), 64, 32, 3)
    x = e.op("Add", grow(x, 32, 16, 3, 1, 1), half)
    x = resize_like(e.seeded_conv(x, (16, 21), 1, gain=1), image)
    return e.model(out=(x, [batch, 21, size, size]))


def transformer(batch: int | str, length: int | str) -> onnx.ModelProto:
    """Two layers of BERT at opset 14, where layer normalisation and GELU are spelled out. It takes
    int64 `input_ids` under 1000 and an `attention_mask`, of up to 128 tokens."""
    e = Exporter(opset=14, seed=14)
    width, heads = 128, 4

    def linear(x: str, inputs: int, outputs: int) -> str:
        product = e.op("MatMul", x, e.weight(e.normal((inputs, outputs), inputs**-0.5)))
        return e.op("Add", e.weight(e.normal((outputs,), 0.1)), product)

    def norm(x: str) -> str:
        x = e.op("Sub", x, e.op("ReduceMean", x, axes=[-1]))
        variance = e.op("ReduceMean", e.op("Pow", x, e.constant(2.0)), axes=[-1])
        x = e.op("Div", x, e.op("Sqrt", e.op("Add", variance, e.constant(1e-12))))
        x = e.op("Mul", x, e.weight(e.normal((width,), 0.1, 1)))
        return e.op("Add", x, e.weight(e.normal((width,), 0.1)))

    def gelu(x: str) -> str:
        erf = e.op("Erf", e.op("Div", x, e.constant(2**0.5)))
        return e.op("Mul", e.op("Mul", x, e.op("Add", erf, e.constant(1.0))), e.constant(0.5))

    def project(x: str, order: list[int]) -> str:
        y = linear(x, width, width)
        y = e.view(y, e.extent(y, 0), e.extent(y, 1), heads, width // heads)
        return e.op("Transpose", y, perm=order)

    ids = e.input("input_ids", [batch, length], onnx.TensorProto.INT64)
    mask = e.input("attention_mask", [batch, length], onnx.TensorProto.INT64)
    mask = e.op("Cast", e.unsqueeze(e.unsqueeze(mask, 1), 2), to=onnx.TensorProto.FLOAT)
    lowest = e.constant(float(np.finfo(np.float32).min))
    mask = e.op("Mul", e.op("Sub", e.constant(1.0), mask), lowest)
    positions = e.op("Range", e.constant(0), e.extent(ids, 1), e.constant(1))
    words = e.op("Gather", e.weight(e.normal((1000, width), 1)), ids)
    places = e.op("Gather", e.weight(e.normal((128, width), 1)), e.unsqueeze(positions, 0))
    x = norm(e.op("Add", words, places))
    for _ in range(2):
        scores = e.op("MatMul", project(x, [0, 2, 1, 3]), project(x, [0, 2, 3, 1]))
        scores = e.op("Add", e.op("Div", scores, e.constant((width // heads) ** 0.5)), mask)
        y = e.op("MatMul", e.op("Softmax", scores, axis=-1), project(x, [0, 2, 1, 3]))
        y = e.op("Transpose", y, perm=[0, 2, 1, 3])
        y = e.view(y, e.extent(y, 0), e.extent(y, 1), width)
        x = norm(e.op("Add", linear(y, width, width), x))
        x = norm(e.op("Add", linear(gelu(linear(x, width, 4 * width)), 4 * width, width), x))
    return e.model(last_hidden_state=(x, [batch, length, width]))
