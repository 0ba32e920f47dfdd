"""Random graphs match ONNX Runtime, whatever the daemon fuses, views or lays out anew.

Every operator here is continuous, so rounding cannot make a large difference. TENSORD_TEST_SEED
changes the graphs.
"""

import os

import numpy as np
from numpy.testing import assert_allclose
from texts import model_of, onnx_runtime

FIRST_SEED = 1000 * int(os.environ.get("TENSORD_TEST_SEED", 0))
FUNCTIONS = ["Relu", "LeakyRelu", "Sigmoid", "HardSwish", "Gelu", "Tanh", "Abs", "Neg", "Elu"]


class RandomGraph:
    """Its values have four axes. Each method of LAYERS adds nodes, and returns the last."""

    def __init__(self, seed):
        self.draw = np.random.default_rng(seed)
        self.nodes, self.constants = [], {}
        shape = self.pick(1, 2), self.pick(1, 3, 16, 24), self.pick(1, 5, 18), self.pick(4, 17)
        self.values = {"x": self.normal(*shape)}
        ends = ["x"]
        for _ in range(self.draw.integers(3, 10)):
            # Mostly a chain, which can be fused, with branches, which must stop that.
            x = ends[-1] if self.chance(0.8) else self.pick(*self.values)
            ends.append(self.pick(*self.LAYERS)(self, x, self.values[x].shape))
        self.outputs = sorted({ends[-1], self.pick(*ends[1:])})

    def pick(self, *choices):
        return choices[self.draw.integers(len(choices))]

    def chance(self, probability):
        return self.draw.random() < probability

    def normal(self, *shape):
        return self.draw.standard_normal(shape, np.float32)

    def add(self, op, *inputs, **attributes):
        """An input is a value's name or a constant. ONNX Runtime works out the new value."""
        names = []
        for given in inputs:
            names.append(given if isinstance(given, str) else f"c{len(self.constants)}")
            if not isinstance(given, str):
                self.constants[names[-1]] = np.asarray(given)
        settings = ", ".join(f"{key} = {value!r}" for key, value in attributes.items())
        y = f"v{len(self.nodes)}"
        node = f"{y} = {op}<{settings}>({', '.join(names)})".replace("<>", "").replace("'", '"')
        feed = {name: self.values[name] for name in names if name in self.values}
        constants = {name: self.constants[name] for name in names if name in self.constants}
        (self.values[y],) = onnx_runtime(model_of(node, feed, constants, outputs=y)).run(None, feed)
        self.nodes.append(node)
        return y

    def function(self, x, shape):
        if self.chance(0.2):
            return self.add("Clip", x, np.float32(-0.5), np.float32(1))
        if self.chance(0.2):
            return self.add("Mul", x, self.add("Sigmoid", x))
        return self.add(self.pick(*FUNCTIONS), x)

    def arithmetic(self, x, shape):
        alike = [name for name, value in self.values.items() if value.shape == shape]
        other = self.normal(*[self.pick(1, extent) for extent in shape][self.pick(0, 1, 3, 4) :])
        operands = [x, self.pick(*alike) if self.chance(0.5) else other]
        return self.add(
            self.pick("Add", "Add", "Sub", "Mul", "Max"), *operands[:: self.pick(1, -1)]
        )

    def batch_norm(self, x, shape):
        scale, bias, mean, deviation = self.normal(4, shape[1])
        return self.add("BatchNormalization", x, scale, bias, mean, 1 + deviation**2)

    def epilogue(self, y):
        for layer in self.batch_norm, self.arithmetic, self.function:
            y = layer(y, self.values[y].shape) if self.chance(0.5) else y
        return y

    def convolution(self, x, shape):
        size, groups = self.pick(1, 3, 3), self.pick(1, 1, shape[1])
        filters = self.pick(3, 16, 24) if groups == 1 else groups
        weights = self.normal(filters, shape[1] // groups, size, size)
        weights /= weights[0].size ** 0.5
        pads = [size // 2 + self.pick(0, 0, 1) for _ in range(4)]
        if self.chance(0.3):
            x, pads = self.add("Pad", x, [0, 0, *pads[:2], 0, 0, *pads[2:]]), [0] * 4
        operands = [x, weights, self.normal(filters)][: self.pick(2, 3)]
        strides = [self.pick(1, 1, 2)] * 2
        return self.epilogue(self.add("Conv", *operands, group=groups, pads=pads, strides=strides))

    def transposed_convolution(self, x, shape):
        weights = self.normal(shape[1], self.pick(2, 8), 2, 3) / shape[1] ** 0.5
        return self.epilogue(self.add("ConvTranspose", x, weights, strides=[self.pick(1, 2), 1]))

    def product(self, x, shape):
        weights = self.normal(shape[3], self.pick(1, 6, 17)) / shape[3] ** 0.5
        return self.epilogue(self.add("MatMul", x, weights))

    def pool(self, x, shape):
        window = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [self.pick(1, 2)] * 2}
        return self.add(self.pick("MaxPool", "AveragePool"), x, **window)

    def along_an_axis(self, x, shape):
        axis = self.pick(0, 1, 2, 3)
        op = self.pick("ReduceMean", "ReduceMax", "ReduceL2", "CumSum", "Softmax", "Concat")
        if op == "Softmax":
            return self.add(op, x, axis=axis)
        if op == "Concat":
            return self.add(op, self.function(x, shape), x, axis=axis)
        return self.add(op, x, axis if op == "CumSum" else [axis])

    def layer_norm(self, x, shape):
        # A small epsilon would magnify the rounding of a row that is almost constant.
        return self.add("LayerNormalization", x, *self.normal(2, shape[3]), epsilon=0.1)

    def view(self, x, shape):
        order = self.draw.permutation(4).tolist()
        if self.chance(0.4):
            return self.add("Transpose", x, perm=order)
        if self.chance(0.4):
            return self.add("Reshape", x, [shape[axis] for axis in order])
        start, end, step = self.pick((shape[order[0]] // 2, 999, 1), (0, 999, 2), (-1, -999, -1))
        return self.add("Slice", x, [start], [end], order[:1], [step])

    def resample(self, x, shape):
        axis = self.pick(1, 2, 3)
        if self.chance(0.5):
            return self.add(
                "Gather", x, self.draw.integers(-shape[axis], shape[axis], 5), axis=axis
            )
        sizes = [*shape[:2], self.pick(3, 12), self.pick(2, 19)]
        return self.add("Resize", x, "", "", sizes, mode=self.pick("nearest", "linear"))

    LAYERS = [function, arithmetic, batch_norm, convolution, convolution, transposed_convolution]
    LAYERS += [product, pool, along_an_axis, layer_norm, view, view, resample]


def test_random_graphs(td, device):
    for seed in range(FIRST_SEED, FIRST_SEED + (150 if device == "cpu" else 25)):
        graph = RandomGraph(seed)
        body, x = "\n".join(graph.nodes), graph.values["x"]
        model = model_of(body, {"x": x}, graph.constants, outputs=" ".join(graph.outputs))
        results = td.load(model)(x, device=device)
        results = results if len(graph.outputs) > 1 else [results]
        # Winograd errs by about 1e-5 of its inputs, and later nodes may take the rest away.
        tolerance = 1e-4 * max(np.abs(value).max() for value in graph.values.values())
        for name, got in zip(graph.outputs, results, strict=True):
            trace = f"{name} of graph {seed}, where x is {x.shape}:\n{body}"
            assert_allclose(got, graph.values[name], 0, tolerance, err_msg=trace, strict=True)
