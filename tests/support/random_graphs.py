"""Random valid models, full of the things that passes look for."""

import numpy as np
from hypothesis import strategies as st

import workbench as wb

SHAPE = (2, 2, 3, 3)
OPSET = 13


class _Builder:
    """Every value is float32 of shape (batch, 2, 3, 3), so any operator fits anywhere."""

    def __init__(self, draw, graph, visible, flag, depth=0):
        self.draw, self.graph, self.visible = draw, graph, list(visible)
        self.flag, self.depth = flag, depth

    def grow(self, count):
        kinds = [self.unary, self.binary, self.softmax, self.reshape, self.conv_norm, self.repeat]
        kinds += [self.branch, self.loop] if self.depth < 2 else []
        for _ in range(count):
            self.visible.append(self.draw(st.sampled_from(kinds))())
        return self.visible[-1]

    def pick(self):
        return self.draw(st.sampled_from(self.visible[::-1]))

    def add(self, op_type, *inputs, **attributes):
        # Names repeat between scopes, as they may in a file.
        name = self.graph.fresh_name("v" if self.depth == 0 else f"inner{self.depth}")
        return self.graph.add_node(op_type, inputs, outputs=[name], **attributes).outputs[0]

    def constant(self, array):
        if self.draw(st.booleans()):
            return self.add("Constant", value=np.asarray(array))
        return self.graph.add_initializer(self.graph.fresh_name(f"w{self.depth}"), array)

    def weight(self, *shape, low=-0.5):
        rng = np.random.default_rng(self.draw(st.integers(0, 2)))
        return self.constant(rng.uniform(low, 1, shape).astype(np.float32))

    def unary(self):
        op_type = self.draw(st.sampled_from(["Identity", "Relu", "Neg", "Dropout", "Cast", "Tanh"]))
        return self.add(op_type, self.pick(), **({"to": 1} if op_type == "Cast" else {}))

    def binary(self):
        other = self.draw(st.sampled_from([self.pick, lambda: self.add("Neg", self.weight(3))]))()
        return self.add(self.draw(st.sampled_from(["Add", "Sub", "Max"])), self.pick(), other)

    def softmax(self):
        return self.add("Softmax", self.pick(), axis=self.draw(st.integers(-1, 3)))

    def reshape(self):
        source = self.pick()
        batch = self.add("Gather", self.add("Shape", source), self.constant(np.int64([0])))
        flat_shape = self.add("Concat", batch, self.constant(np.int64([-1])), axis=0)
        flat = self.add("Unsqueeze", self.add("Reshape", source, flat_shape), self.axes())
        return self.add("Reshape", flat, self.add("Shape", source))

    def axes(self):
        return self.constant(np.int64([1]))

    def conv_norm(self):
        op_type = self.draw(st.sampled_from(["Conv", "ConvTranspose"]))
        groups = self.draw(st.integers(1, 2))
        weights = [self.weight(2, 2 // groups, 1, 1), self.weight(2)]
        used = weights[: self.draw(st.integers(1, 2))]
        conv = self.add(op_type, self.pick(), *used, group=groups)
        if self.draw(st.booleans()):
            self.visible.append(conv)
        statistics = [self.weight(2), self.weight(2), self.weight(2), self.weight(2, low=0.5)]
        return self.add("BatchNormalization", conv, *statistics, epsilon=0.1)

    def repeat(self):
        node = self.pick().producer
        if node is None or node.subgraphs:
            return self.unary()
        return self.add(node.op_type, *node.inputs, **node.attributes)

    def branch(self):
        known = self.draw(st.none() | st.booleans())
        condition = self.flag if known is None else self.constant(np.array(known))
        bodies = {name: wb.Graph(name) for name in ("then_branch", "else_branch")}
        for body in bodies.values():
            self.fill(body, self.visible)
        return self.add("If", condition, **bodies)

    def loop(self):
        body = wb.Graph("body")
        body.add_input(f"i{self.depth}", "int64", ())
        going = body.add_input(f"going{self.depth}", "bool", ())
        state = body.add_input(f"state{self.depth}", "float32", ("batch", *SHAPE[1:]))
        body.add_output(body.add_node("Identity", [going], outputs=[f"on{self.depth}"]).outputs[0])
        body.outputs[0].type = going.type
        self.fill(body, [*self.visible, state])
        return self.add("Loop", self.constant(np.int64(2)), self.flag, self.pick(), body=body)

    def fill(self, body, visible):
        inner = _Builder(self.draw, body, visible, self.flag, self.depth + 1)
        body.add_output(inner.grow(self.draw(st.integers(1, 3))))


@st.composite
def random_models(draw):
    """A model and inputs for it."""
    graph = wb.Graph()
    x = graph.add_input("x", "float32", ("batch", *SHAPE[1:]))
    builder = _Builder(draw, graph, [x], graph.add_input("flag", "bool", ()))
    last = builder.grow(draw(st.integers(1, 8)))
    graph.set_outputs(dict.fromkeys([last, builder.pick()]))
    for value in graph.outputs:
        value.type = x.type
    data = np.random.default_rng(0).uniform(-1, 1, SHAPE).astype(np.float32)
    return wb.Model(graph, opset=OPSET), {"x": data, "flag": np.array(draw(st.booleans()))}
