"""Train and write the bundled models and their sample inputs.

Usage: python -m workbench.examples.make   (needs torch and scikit-learn)

The digits are "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak, from the
UCI Machine Learning Repository (CC BY 4.0), as scikit-learn ships them.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch.nn import functional as F

from workbench import io, runtime
from workbench.examples import FOLDER
from workbench.ir import Graph, Program, TensorType, Value

Weights = dict[str, Any]

CREDIT = "Data: E. Alpaydin and C. Kaynak, UCI Machine Learning Repository, CC BY 4.0."
WIDTH, HEADS, LAYERS, LONGEST = 32, 2, 2, 16
FREQUENCIES = np.float32(np.pi) / 2 ** np.linspace(0.5, 4, 6, dtype=np.float32)

TINY_SAMPLES: dict[str, dict[str, Any]] = {
    "chain": {"x": [-1, 0, 1, 2]},
    "diamond": {"x": np.linspace(0, np.pi / 2, 5)},
    "skip": {"x": [[1, -2, 0.5], [0, 3, -1]]},
    "einsum": {"q": [[4, 0], [0, 4]], "k": [[1, 0], [0, 1], [-1, 0]], "v": np.eye(3)},
    "loop": {"x": [2, 9, 100]},
}


class Builder:
    """Adds nodes named as exporters name them, by the layer that they belong to."""

    def __init__(self, name: str, weights: Weights, dtype: Any = np.float32) -> None:
        self.graph, self.weights, self.dtype = Graph(name), weights, dtype

    def node(self, layer: str, op_type: str, *inputs: Value, **attributes: Any) -> Value:
        name = self.graph.fresh_name(f"{layer}/{op_type}")
        outputs = [f"{name}_output"]
        return self.graph.add_node(
            op_type, inputs, name=name, outputs=outputs, attributes=attributes
        ).results[0]

    def constant(self, name: str, data: Any, dtype: Any = np.int64) -> Value:
        return self.graph.add_initializer(self.graph.fresh_name(name), np.array(data, dtype))

    def parameters(self, layer: str) -> list[Value]:
        """The layer's weight and bias."""
        stem = layer.strip("/").replace("/", ".")
        return [
            self.constant(f"{stem}.{role}", tensor.detach().numpy(), self.dtype)
            for role, tensor in zip(("weight", "bias"), self.weights[layer], strict=True)
        ]

    def dense(self, layer: str, x: Value) -> Value:
        weight, bias = self.parameters(layer)
        return self.node(layer, "Add", self.node(layer, "MatMul", x, weight), bias)

    def finish(self, y: Value, name: str, shape: Sequence[int | str]) -> Program:
        y.name, y.type = name, TensorType(np.dtype(self.dtype), tuple(shape))
        self.graph.add_output(y)
        return Program(self.graph)


def layer_weights(shape: Sequence[int], inputs: int, outputs: int) -> list[Any]:
    return [
        (torch.randn(*shape) / inputs**0.5).requires_grad_(),
        torch.zeros(outputs).requires_grad_(),
    ]


def train(weights: Weights, loss: Callable[[], Any], steps: int, rate: float) -> None:
    optimizer = torch.optim.AdamW([t for pair in weights.values() for t in pair], rate)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=steps)
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        schedule.step()


def train_digits(images: Any, labels: Any) -> Weights:
    weights = {
        "/conv1": layer_weights((8, 1, 3, 3), 9, 8),
        "/conv2": layer_weights((16, 8, 3, 3), 72, 16),
        "/classifier": layer_weights((64, 10), 64, 10),
    }

    def loss() -> Any:
        rows = torch.randint(len(images), (64,))
        x = torch.tensor(images)[rows]
        for layer in ("/conv1", "/conv2"):
            x = F.max_pool2d(F.relu(F.conv2d(x, *weights[layer], padding=1)), 2)
        weight, bias = weights["/classifier"]
        return F.cross_entropy(x.flatten(1) @ weight + bias, torch.tensor(labels)[rows])

    train(weights, loss, 1500, 0.02)
    return weights


def add_digits_network(build: Builder) -> Value:
    x = build.graph.add_input("image", build.dtype, ("batch", 1, 8, 8))
    for layer in ("/conv1", "/conv2"):
        x = build.node(layer, "Conv", x, *build.parameters(layer), pads=[1] * 4)
        x = build.node(layer, "Relu", x)
        x = build.node(layer, "MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = build.node("/classifier", "Flatten", x)
    return build.node("/classifier", "Gemm", x, *build.parameters("/classifier"))


def make_digits() -> None:
    data = load_digits()
    images = (data.images[:, None] / 16).astype(np.float32)
    seen, held_out, seen_labels, labels = train_test_split(
        images, data.target, test_size=0.2, random_state=0, stratify=data.target
    )
    weights = train_digits(seen, seen_labels)
    build = Builder("digits", weights)
    program = build.finish(add_digits_network(build), "logits", ("batch", 10))
    accuracy = np.mean(runtime.run(program, held_out)["logits"].argmax(-1) == labels)
    doc = f"Reads 8×8 handwritten digits: {accuracy:.1%} right on {len(labels)} held-out images."
    write("digits", program, f"{doc} {CREDIT}", image=held_out, label=labels)

    build = Builder("overflow", weights, np.float16)
    powers = build.node("/softmax", "Exp", add_digits_network(build))
    total = build.node("/softmax", "ReduceSum", powers, build.constant("softmax.axes", [1]))
    program = build.finish(
        build.node("/softmax", "Div", powers, total), "probabilities", ("batch", 10)
    )
    spoilt = np.isnan(runtime.run(program, held_out)["probabilities"]).any(-1)
    doc = "The digits network in float16, with a softmax that gives NaN for some images."
    write("overflow", program, f"{doc} {CREDIT}", image=held_out[np.argsort(~spoilt, stable=True)])


def train_transformer() -> Weights:
    shapes = {"/embedding/position": (4 * len(FREQUENCIES), WIDTH), "/head": (WIDTH, 10)}
    weights = {"/embedding/token": layer_weights((10, WIDTH), 1, 0)}
    for layer in (f"/encoder/layer.{index}" for index in range(LAYERS)):
        for part in ("query", "key", "value", "output"):
            shapes[f"{layer}/attention/{part}"] = (WIDTH, WIDTH)
        shapes[f"{layer}/mlp/up"], shapes[f"{layer}/mlp/down"] = (WIDTH, 64), (64, WIDTH)
        for part in ("attention", "mlp"):
            weights[f"{layer}/{part}/norm"] = [
                make(WIDTH).requires_grad_() for make in (torch.ones, torch.zeros)
            ]
    weights |= {layer: layer_weights(shape, *shape) for layer, shape in shapes.items()}

    def dense(layer: str, x: Any) -> Any:
        return x @ weights[layer][0] + weights[layer][1]

    def loss() -> Any:
        length = int(torch.randint(2, LONGEST + 1, ()))
        tokens = torch.randint(10, (64, length))
        ahead = torch.arange(length)[:, None] * torch.tensor(FREQUENCIES)
        angles = torch.cat([ahead, ahead.flip(0)], -1)
        x = weights["/embedding/token"][0][tokens]
        x = x + dense("/embedding/position", torch.cat([angles.sin(), angles.cos()], -1))
        for layer in (f"/encoder/layer.{index}" for index in range(LAYERS)):
            h = F.layer_norm(x, (WIDTH,), *weights[f"{layer}/attention/norm"])
            heads = [
                dense(f"{layer}/attention/{part}", h).unflatten(-1, (HEADS, -1)).transpose(1, 2)
                for part in ("query", "key", "value")
            ]
            h = F.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
            x = x + dense(f"{layer}/attention/output", h)
            h = F.layer_norm(x, (WIDTH,), *weights[f"{layer}/mlp/norm"])
            x = x + dense(f"{layer}/mlp/down", F.gelu(dense(f"{layer}/mlp/up", h)))
        return F.cross_entropy(dense("/head", x).flatten(0, 1), tokens.flip(1).flatten())

    train(weights, loss, 2000, 0.005)
    return weights


def add_embedding(build: Builder, tokens: Value) -> Value:
    """Each position is coded by waves, counted from the start and from the end."""
    layer = "/embedding/position"
    length = build.node(layer, "Squeeze", build.node(layer, "Shape", tokens, start=1))
    start, step = build.constant("start", 0), build.constant("step", 1)
    ahead = build.node(layer, "Range", start, length, step)
    behind = build.node(layer, "Sub", build.node(layer, "Sub", length, step), ahead)
    frequencies = build.constant("embedding.frequencies", FREQUENCIES, np.float32)
    counts = [build.node(layer, "Cast", steps, to=np.float32) for steps in (ahead, behind)]
    angles = [build.node(layer, "Einsum", n, frequencies, equation="p,f->pf") for n in counts]
    both = build.node(layer, "Concat", *angles, axis=-1)
    waves = [build.node(layer, wave, both) for wave in ("Sin", "Cos")]
    position = build.dense(layer, build.node(layer, "Concat", *waves, axis=-1))
    table = build.weights["/embedding/token"][0].detach().numpy()
    rows = build.constant("embedding.token.weight", table, np.float32)
    return build.node(
        "/embedding", "Add", build.node("/embedding", "Gather", rows, tokens), position
    )


def add_attention(build: Builder, layer: str, x: Value) -> Value:
    h = build.node(layer, "LayerNormalization", x, *build.parameters(f"{layer}/norm"))
    by_head = build.constant("by_head", [0, 0, HEADS, WIDTH // HEADS])
    heads = []
    for part, axes in (("query", (0, 2, 1, 3)), ("key", (0, 2, 3, 1)), ("value", (0, 2, 1, 3))):
        split = build.node(f"{layer}/{part}", "Reshape", build.dense(f"{layer}/{part}", h), by_head)
        heads.append(build.node(f"{layer}/{part}", "Transpose", split, perm=axes))
    scale = build.constant("scale", (WIDTH // HEADS) ** 0.5, np.float32)
    scores = build.node(layer, "Div", build.node(layer, "MatMul", *heads[:2]), scale)
    h = build.node(layer, "MatMul", build.node(layer, "Softmax", scores), heads[2])
    h = build.node(f"{layer}/output", "Transpose", h, perm=(0, 2, 1, 3))
    h = build.node(f"{layer}/output", "Reshape", h, build.constant("merged", [0, 0, WIDTH]))
    return build.dense(f"{layer}/output", h)


def make_transformer() -> None:
    build = Builder("transformer", train_transformer())
    x = add_embedding(build, build.graph.add_input("tokens", "int64", ("batch", "sequence_length")))
    for layer in (f"/encoder/layer.{index}" for index in range(LAYERS)):
        x = build.node(layer, "Add", x, add_attention(build, f"{layer}/attention", x))
        mlp = f"{layer}/mlp"
        h = build.node(mlp, "LayerNormalization", x, *build.parameters(f"{mlp}/norm"))
        h = build.dense(f"{mlp}/down", build.node(mlp, "Gelu", build.dense(f"{mlp}/up", h)))
        x = build.node(layer, "Add", x, h)
    program = build.finish(build.dense("/head", x), "logits", ("batch", "sequence_length", 10))
    tokens = np.random.default_rng(1).integers(0, 10, (500, LONGEST))
    right = (runtime.run(program, tokens)["logits"].argmax(-1) == tokens[:, ::-1]).all(-1).mean()
    doc = (
        f"Reverses up to {LONGEST} digits: {right:.1%} of {len(tokens)} new sequences wholly right."
    )
    write("transformer", program, doc, tokens=tokens[:32])


def write(name: str, program: Program, doc: str, **samples: Any) -> None:
    program.doc = doc
    io.save(program, FOLDER / f"{name}.onnx")
    np.savez_compressed(FOLDER / f"{name}.npz", **samples)
    print(f"{name}: {doc}")


def main() -> None:
    torch.manual_seed(0)
    for name, samples in TINY_SAMPLES.items():
        arrays: Weights = {key: np.array(data, np.float32) for key, data in samples.items()}
        np.savez(FOLDER / f"{name}.npz", **arrays)
    make_digits()
    make_transformer()


if __name__ == "__main__":
    main()
