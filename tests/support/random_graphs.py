"""Random valid models, made of what exporters write and what passes look for."""

import random
from typing import NamedTuple

import numpy as np

import workbench as wb

CHANNELS = 2
OPSETS = (7, 9, 10, 11, 12, 13, 16, 17, 18, 19, 20, 21, 23)
# Batch, height and width. A runtime holds a run to none of these names.
DIMENSIONS = (
    ("batch", 3, 5), (2, 3, 5), ("batch", "height", "width"), (None, None, None), ("2", "1", "4"),
    ("n", "dyn", "dyn"), ("batch size", "past", "past + 1"), ("N", "unk__1", "2*frames"),
)  # fmt: skip
SHAPE = (2, CHANNELS, 3, 5)

_BLOCKS = []


def block(since=7, needs=11):
    """A part that exists from opset `since`, and can be converted to any from `needs` on."""

    def register(method):
        _BLOCKS.append((method, since, needs))
        return method

    return register


class Case(NamedTuple):
    model: wb.Model
    feeds: dict
    oldest_opset: int  # It must convert to every opset from this one on.


class _Builder:
    """Each block gives float32 of the input's shape, so any of them fits anywhere."""

    def __init__(self, rng, graph, opset, visible, outer=None):
        self.rng, self.graph, self.opset, self.visible = rng, graph, opset, list(visible)
        self.depth = outer.depth + 1 if outer else 0
        self.root = outer.root if outer else self
        self.weights = dict(outer.weights) if outer else {}
        self.needs = 11

    def grow(self, count):
        choices = [(method, needs) for method, since, needs in _BLOCKS if since <= self.opset]
        for method, needs in self.rng.choices(choices, k=count):
            self.require(needs)
            self.visible.append(method(self))
        return self.visible[-1]

    def require(self, opset):
        self.root.needs = max(self.root.needs, opset)

    def any(self, *choices):
        return self.rng.choice(choices)

    def pick(self):
        return self.any(self.visible[-1], self.rng.choice(self.visible))

    def add(self, op_type, *inputs, **attributes):
        # Names repeat between scopes, as they may in a file.
        name = self.graph.fresh_name("v" if self.depth == 0 else f"inner{self.depth}")
        return self.graph.add_node(op_type, inputs, outputs=[name], **attributes).outputs[0]

    def with_axes(self, op_type, x, axes, **attributes):
        if self.opset < (13 if op_type in ("ReduceSum", "Squeeze", "Unsqueeze") else 18):
            return self.add(op_type, x, axes=axes, **attributes)
        return self.add(op_type, x, self.integers(*axes), **attributes)

    def constant(self, array):
        if self.any(True, False) and (self.opset >= 9 or array.dtype.kind == "f"):
            return self.add("Constant", value=np.asarray(array))
        return self.graph.add_initializer(self.graph.fresh_name(f"w{self.depth}"), array)

    def integers(self, *numbers):
        return self.constant(np.int64(numbers))

    def number(self, number):
        """A scalar, often behind a node that only passes it on."""
        match self.any("plain", "plain", "cast", "double", "reshape"):
            case "cast":
                return self.add("Cast", self.constant(np.float32(number)), to=1)
            case "double":
                return self.add("Cast", self.constant(np.float64(number)), to=1)
            case "reshape":
                return self.add("Reshape", self.constant(np.float32([number])), self.integers())
        return self.constant(np.float32(number))

    def weight(self, *shape, low=-0.5):
        """Often one that is already in use, or equal to one."""
        key = shape, low, self.any(0, 1)
        if key not in self.weights or self.rng.random() < 0.3:
            data = np.random.default_rng(key[2]).uniform(low, 1, shape)
            self.weights[key] = self.constant(data.astype(np.float32))
        return self.weights[key]

    def size(self, x, axis):
        return self.add("Gather", self.add("Shape", x), self.constant(np.int64(axis)))

    def absorb(self, x, image):
        """`x`, marked by the pixels and the size of an image that has another height and width."""
        width = self.add("Cast", self.size(image, self.any(2, 3)), to=1)
        mark = self.add("Mul", self.add("GlobalAveragePool", image), self.add("Sqrt", width))
        return self.add("Tanh", self.add("Add", x, mark))

    @block()
    def unary(self):
        op_type = self.any("Identity", "Relu", "Neg", "Dropout", "Cast", "Tanh", "Sigmoid")
        return self.add(op_type, self.pick(), **({"to": 1} if op_type == "Cast" else {}))

    @block(since=20)
    def activation(self):
        return self.add(self.any("Gelu", "HardSwish", "Mish"), self.pick())

    @block()
    def binary(self):
        other = self.pick() if self.any(True, False) else self.add("Neg", self.weight(5))
        return self.add(self.any("Add", "Sub", "Mul"), self.add("Tanh", self.pick()), other)

    @block()
    def twin(self):
        node = self.rng.choice(self.visible).producer
        if node is not None and node.op_type == "BatchNormalization":
            node = node.inputs[0].producer
        if node is None or node.subgraphs:
            return self.unary()
        return self.add("Sub", self.pick(), self.add(node.op_type, *node.inputs, **node.attributes))

    @block()
    def softmax(self):
        axis = self.rng.randint(-2 if self.opset >= 11 else 1, 3)
        return self.add(self.any("Softmax", "LogSoftmax"), self.pick(), axis=axis)

    @block()
    def clip(self):
        low, high = self.any((0.0, 6.0), (-0.3, 0.4), (-3.4e38, 0.5))
        if self.opset < 11:
            return self.add("Clip", self.pick(), min=low, max=high)
        return self.add("Clip", self.pick(), self.number(low), self.number(high))

    @block()
    def pad(self):
        x, pads, mode = self.pick(), [0, 0, 1, 0, 0, 0, 1, 2], self.any("constant", "edge", "wrap")
        if mode == "wrap":
            mode = "wrap" if self.opset >= 19 else "reflect"
            self.require(19 if self.opset >= 19 else 11)
        if self.opset < 11:
            return self.absorb(x, self.add("Pad", x, pads=pads, value=0.7, mode=mode))
        settings = [self.integers(*pads), self.number(0.7)]
        if self.opset >= 18 and self.any(True, False):
            settings = [self.integers(0, 1, 2, 1), settings[1], self.integers(-1, 2)]
        return self.absorb(x, self.add("Pad", x, *settings, mode=mode))

    @block()
    def reshape(self):
        x = self.pick()
        batch = self.with_axes("Unsqueeze", self.size(x, 0), [0])
        flat = self.add("Reshape", x, self.add("Concat", batch, self.integers(-1), axis=0))
        return self.add("Reshape", self.with_axes("Unsqueeze", flat, [1]), self.add("Shape", x))

    @block(since=10)
    def slice_by_sizes(self):
        """What lies beyond the height, along the width: nothing if their names were believed."""
        x = self.pick()
        start = self.with_axes("Unsqueeze", self.size(x, 2), [0])
        return self.absorb(x, self.add("Slice", x, start, self.integers(2**62), self.integers(3)))

    @block()
    def mean_by_count(self):
        x = self.pick()
        count = self.add("Cast", self.size(x, self.any(0, 2, 3)), to=1)
        return self.add("Sub", x, self.add("Div", self.with_axes("ReduceSum", x, [2]), count))

    @block(since=11)
    def positions(self):
        x, start, step = self.pick(), self.constant(np.int64(4001)), self.constant(np.int64(1))
        counts = self.add("Range", start, self.add("Add", start, self.size(x, 3)), step)
        angles = self.add("Mul", self.add("Cast", counts, to=1), self.number(0.7))
        return self.add("Mul", x, self.add(self.any("Sin", "Cos"), angles))

    @block()
    def conv_norm(self):
        groups = self.any(1, 2)
        weights = [self.weight(2, 2 // groups, 1, 1), self.weight(2)][: self.any(1, 2)]
        conv = self.add(self.any("Conv", "ConvTranspose"), self.pick(), *weights, group=groups)
        if self.rng.random() < 0.3:
            self.visible.append(conv)
        statistics = [self.weight(2), self.weight(2), self.weight(2), self.weight(2, low=0.5)]
        return self.add("BatchNormalization", conv, *statistics, epsilon=0.1)

    @block(since=17)
    def norm(self):
        x, axis = self.pick(), self.any(-1, 3, 2)
        kind = self.any("Layer", "Group", "RMS", "Instance")
        if kind == "Group" and self.opset >= 21:
            scales = self.weight(2), self.weight(2)
            return self.add(
                "GroupNormalization", x, *scales, num_groups=self.any(1, 2), epsilon=0.1
            )
        if kind == "RMS" and self.opset >= 23:
            return self.add("RMSNormalization", x, self.weight(5), axis=axis, epsilon=0.1)
        if kind == "Instance":
            return self.add("InstanceNormalization", x, self.weight(2), self.weight(2), epsilon=0.1)
        scales = [self.weight(*SHAPE[axis:]) for _ in range(self.any(1, 2))]
        return self.add("LayerNormalization", x, *scales, axis=axis, epsilon=0.1)

    @block()
    def epsilon(self):
        """Zero over a tiny number, which must not become zero over zero."""
        x = self.pick()
        zero = self.add("Sub", x, x)
        ratio = self.add("Div", zero, self.add("Add", zero, self.number(1e-12)))
        return self.add("Add", x, ratio)

    @block(since=9)
    def masked_softmax(self):
        """One row of the mask is all padding."""
        scores, mask = self.add("Tanh", self.pick()), self.root.mask
        lowest = self.number(self.any(-1e9, -3.4e38))
        if self.any(True, False):
            scores = self.add("Where", self.add("Cast", mask, to=9), scores, lowest)
        else:
            padding = self.add("Sub", self.number(1), self.add("Cast", mask, to=1))
            for _ in range(self.any(1, 2)):
                scores = self.add("Add", scores, self.add("Mul", padding, lowest))
                lowest = self.number(-1e9)
        return self.add("Softmax", scores, axis=3)

    @block(since=12, needs=12)
    def einsum(self):
        x = self.pick()
        if self.any(True, False):
            return self.add("Einsum", x, self.weight(2, 2), equation="bchw,cd->bdhw")
        equation = self.any("bcij,bcjk->bcik", "...ij,...jk->...ik")
        product = self.add("Einsum", self.weight(1, 2, 4, 3), x, equation=equation)
        batch = self.add("Cast", self.size(product, 0), to=1)
        return self.add("Div", self.absorb(x, product), batch)

    @block()
    def resize(self):
        x, mode = self.pick(), self.any("nearest", "linear")
        factors = self.any((2.0, 1.5), *([(0.7, 0.6), (0.7, 1.5), (1.0, 0.4)] * (self.opset >= 10)))
        if self.opset < 9:
            return self.absorb(x, self.add("Upsample", x, scales=[1.0, 1.0, *factors], mode=mode))
        scales = self.constant(np.float32([1, 1, *factors]))
        if self.any(True, False):
            parts = (self.constant(np.float32(part)) for part in ([1, 1], factors))
            scales = self.add("Concat", *parts, axis=0)
        if self.opset < 11:
            op_type = "Resize" if self.opset == 10 else "Upsample"
            return self.absorb(x, self.add(op_type, x, scales, mode=mode))
        empty = self.constant(np.float32([])) if self.opset < 13 else None
        inputs, settings = [empty, scales], {}
        if self.any(True, False):
            sizes = self.add("Mul", self.add("Cast", self.add("Shape", x), to=1), scales)
            inputs = [empty, empty, self.add("Cast", self.add("Floor", sizes), to=7)]
        elif self.opset >= 18 and self.any(True, False):
            inputs, settings = [None, self.constant(np.float32(factors[::-1]))], {"axes": [3, 2]}
        coordinates = self.any("asymmetric", "half_pixel", "align_corners")
        settings |= {"mode": mode, "coordinate_transformation_mode": coordinates}
        return self.absorb(x, self.add("Resize", x, *inputs, **settings))

    @block(since=16, needs=16)
    def scatter(self):
        x, first = self.pick(), self.integers(0)
        indices, updates = self.constant(np.int64([[1]])), self.add("Gather", x, first)
        return self.add("ScatterND", x, indices, updates, reduction=self.any("none", "add", "mul"))

    @block()
    def noise(self):
        """Too faint to tell the runtimes' generators apart."""
        if self.opset >= 22:  # ONNX Runtime has no kernel for that version.
            return self.unary()
        return self.add("Add", self.pick(), self.add("RandomNormal", shape=[5], scale=1e-9))

    @block()
    def branch(self):
        if self.depth == 2:
            return self.unary()
        known = self.any(None, True, False)
        condition = self.root.flag if known is None else self.constant(np.array(known))
        bodies = {name: wb.Graph(name) for name in ("then_branch", "else_branch")}
        for body in bodies.values():
            self.fill(body, self.visible)
        return self.add("If", condition, **bodies)

    @block()
    def loop(self):
        if self.depth == 2:
            return self.unary()
        body = wb.Graph("body")
        body.add_input(f"i{self.depth}", "int64", ())
        going = body.add_input(f"going{self.depth}", "bool", ())
        state = body.add_input(f"state{self.depth}", "float32", self.root.visible[0].shape)
        body.add_output(body.add_node("Identity", [going], outputs=[f"on{self.depth}"]).outputs[0])
        body.outputs[0].type = going.type
        self.fill(body, [*self.visible, state])
        return self.add("Loop", self.constant(np.int64(2)), self.root.flag, self.pick(), body=body)

    def fill(self, body, visible):
        inner = _Builder(self.rng, body, self.opset, visible, self)
        body.add_output(inner.grow(self.rng.randint(1, 3)))


def random_case(seed):
    rng, graph = random.Random(seed), wb.Graph()
    batch, height, width = rng.choice(DIMENSIONS)
    x = graph.add_input("x", "float32", (batch, CHANNELS, height, width))
    builder = _Builder(rng, graph, rng.choice(OPSETS), [x])
    builder.flag = graph.add_input("flag", "bool", ())
    builder.mask = graph.add_input("mask", "int64", (height, width))
    last = builder.grow(rng.randint(1, 8))
    graph.set_outputs(dict.fromkeys([last, rng.choice(builder.visible)]))
    for value in graph.outputs:
        value.type = x.type
    feeds = {
        "x": np.random.default_rng(seed).uniform(-1, 1, SHAPE).astype(np.float32),
        "flag": np.array(builder.any(True, False)),
        "mask": np.int64([[1, 1, 1, 0, 0], [0, 0, 0, 0, 0], [1, 1, 1, 1, 1]]),
    }
    # Through a file's form, so that it is a model as loaded and not one as built.
    return Case(wb.load(wb.Model(graph, opset=builder.opset).to_onnx()), feeds, builder.needs)
