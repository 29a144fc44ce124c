"""Small models and their altered copies, for the tests of comparisons."""

import tracemalloc

import numpy as np

import workbench as wb

HEADER = '<ir_version: 10, opset_import: ["": 21, "local": 1]> '


def parse(text):
    return wb.parse(HEADER + text)


def chain(body, outputs="float[N] y", inputs="float[N] x", weights=""):
    """A model of these lines, such as "[first] h = Neg(x) [second] y = Abs(h)"."""
    return parse(f"g ({inputs}) => ({outputs}) {f'<{weights}>' if weights else ''} {{ {body} }}")


def network(depth=3, width=8, dtype="float32"):
    """Layers /layer0 and so on, each a MatMul with the weight w0 and so on, and a Tanh."""
    rng, graph = np.random.default_rng(0), wb.Graph("network")
    value = graph.add_input("x", dtype, ("N", width))
    for index in range(depth):
        data = (rng.standard_normal((width, width)) / width**0.5).astype(dtype)
        weight = graph.add_initializer(f"w{index}", data)
        for op, operands, output in (("MatMul", [weight], "h"), ("Tanh", [], "a")):
            name, outputs = f"/layer{index}/{op}", [f"{output}{index}"]
            (value,) = graph.add_node(op, [value, *operands], name=name, outputs=outputs).outputs
    graph.add_output(value)
    return wb.Model(graph)


def batch(seed=0, rows=4, width=8):
    return {"x": np.random.default_rng(seed).standard_normal((rows, width), dtype=np.float32)}


def scaled(model, **factors):
    """A copy in which each named weight is multiplied by its factor."""
    other = model.copy()
    for name, factor in factors.items():
        value = other.graph.value(name)
        weight = value.tensor.numpy()
        value.tensor = (weight * factor).astype(weight.dtype)
    return other


def blamed(diff):
    """The names of the first node to diverge and of the worst."""
    return tuple(node and node.name for node in (diff.first_divergence, diff.worst))


def relative_error(actual, expected):
    expected = np.asarray(expected, np.float64)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
