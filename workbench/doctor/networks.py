"""Two whole networks with random weights, which need no download."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from workbench import io
from workbench.ir import Graph, Program, TensorType, Value

WIDTH, HEADS, LAYERS, TOKENS, VOCABULARY = 384, 12, 6, 128, 30_522  # the sizes of MiniLM


def _weights(rng: np.random.Generator, shape: tuple[int, ...], inputs: int) -> Any:
    return rng.standard_normal(shape, dtype=np.float32) / np.float32(math.sqrt(inputs))


def resnet50() -> Program:
    """The light ResNet-50 of the onnx package, for any batch, and ending at the logits."""
    program = io.load(Path(onnx.__file__).parent / "backend/test/data/light/light_resnet50.onnx")
    graph, rng = program.graph, np.random.default_rng(0)
    for value in graph.inputs:
        if value.tensor is not None:
            graph.remove_input(value)
    for node in graph.nodes:
        (result,), operands = node.results, node.operands
        if node.op_type == "ConstantOfShape" and operands[0].tensor is not None:
            shape = tuple(operands[0].tensor.numpy().tolist())
            graph.detach_output(result)
            graph.remove_node(node)
            result.tensor = _weights(rng, shape, math.prod(shape[1:]))
        elif node.op_type == "BatchNormalization":
            for value, middle in zip(operands[1:], (1, 0, 0, 1), strict=True):
                value.tensor = np.float32(rng.uniform(middle - 0.2, middle + 0.2, value.shape))  # type: ignore[arg-type]
        elif node.op_type == "Reshape":
            operands[1].tensor = np.array([0, -1])
        elif node.op_type == "Softmax":
            graph.set_outputs(operands)
            graph.remove_node(node)
    graph.inputs[0].type = TensorType(np.dtype(np.float32), ("batch", 3, 224, 224))
    return program


def encoder() -> Program:
    """A BERT-style encoder. Weights are named like '3.query.weight'."""
    graph, rng = Graph("encoder"), np.random.default_rng(0)

    def node(op_type: str, *inputs: Value, **attributes: Any) -> Value:
        return graph.add_node(op_type, inputs, attributes=attributes).results[0]

    def weight(name: str, shape: tuple[int, ...], inputs: int) -> Value:
        return graph.add_initializer(name, _weights(rng, shape, inputs))

    def dense(name: str, x: Value, inputs: int = WIDTH, outputs: int = WIDTH) -> Value:
        product = node("MatMul", x, weight(f"{name}.weight", (inputs, outputs), inputs))
        return node("Add", product, weight(f"{name}.bias", (outputs,), inputs))

    def norm(name: str, x: Value) -> Value:
        scale = graph.add_initializer(f"{name}.weight", 1 + _weights(rng, (WIDTH,), 100))
        return node("LayerNormalization", x, scale, weight(f"{name}.bias", (WIDTH,), 100))

    by_head = graph.add_initializer("by_head", [0, 0, HEADS, -1])
    merged = graph.add_initializer("merged", [0, 0, -1])
    divisor = graph.add_initializer("divisor", np.float32(math.sqrt(WIDTH / HEADS)))
    tokens = graph.add_input("tokens", "int64", ("batch", TOKENS))
    x = node("Gather", weight("embedding", (VOCABULARY, WIDTH), 1), tokens)
    for layer in range(LAYERS):
        query, key, value = (
            node("Transpose", node("Reshape", dense(f"{layer}.{part}", x), by_head), perm=axes)
            for part, axes in (
                ("query", (0, 2, 1, 3)),
                ("key", (0, 2, 3, 1)),
                ("value", (0, 2, 1, 3)),
            )
        )
        attention = node("Softmax", node("Div", node("MatMul", query, key), divisor))
        mixed = node("Transpose", node("MatMul", attention, value), perm=(0, 2, 1, 3))
        attended = dense(f"{layer}.output", node("Reshape", mixed, merged))
        x = norm(f"{layer}.norm1", node("Add", x, attended))
        hidden = node("Gelu", dense(f"{layer}.up", x, outputs=4 * WIDTH))
        x = norm(f"{layer}.norm2", node("Add", x, dense(f"{layer}.down", hidden, inputs=4 * WIDTH)))
    graph.add_output(x)
    return Program(graph)
