"""Train and write the example "writer", a decoder with a cache that writes letter by letter.

Usage: python -m workbench.examples.make_writer   (needs torch and scikit-learn)
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional as F

from workbench.examples.fables import fables
from workbench.examples.make import Builder, Weights, layer_weights, train, write
from workbench.ir import TensorType, Value

ALPHABET = "\n" + "".join(map(chr, range(32, 127)))
WIDTH, HEADS, LAYERS, HIDDEN = 64, 4, 3, 128
HEAD_SIZE = WIDTH // HEADS
WINDOW = 96  # It looks back no further than it was trained to, so it can write on for ever.
TRAINED_LENGTH = 160
FREQUENCIES = np.tile(1000 ** -np.linspace(0, 1, HEAD_SIZE // 2, endpoint=False), 2)
NEW, PAST = "sequence_length", "past_sequence_length"
TOTAL = f"{PAST} + {NEW}"


def encoded(text: str) -> Any:
    return np.array([ALPHABET.index(letter) for letter in text])


def initial_weights() -> Weights:
    shapes, norms = {"/head": (WIDTH, len(ALPHABET))}, ["/head/norm"]
    for layer in (f"/layer.{index}" for index in range(LAYERS)):
        for part in ("query", "key", "value", "output"):
            shapes[f"{layer}/attention/{part}"] = (WIDTH, WIDTH)
        shapes[f"{layer}/mlp/up"], shapes[f"{layer}/mlp/down"] = (WIDTH, HIDDEN), (HIDDEN, WIDTH)
        norms += [f"{layer}/attention/norm", f"{layer}/mlp/norm"]
    return {
        "/embedding": layer_weights((len(ALPHABET), WIDTH), 4, 0),
        **{layer: layer_weights(shape, *shape) for layer, shape in shapes.items()},
        **{n: [make(WIDTH).requires_grad_() for make in (torch.ones, torch.zeros)] for n in norms},
    }


def loss_on(weights: Weights, text: Any, rows: int) -> Any:
    """The mean surprise at the next letter, in random pieces of the text."""
    places = torch.arange(TRAINED_LENGTH)
    angles = (places[:, None] * torch.tensor(FREQUENCIES)).float()
    behind = places[:, None] - places
    visible = (behind >= 0) & (behind < WINDOW)

    def dense(layer: str, x: Any) -> Any:
        return x @ weights[layer][0] + weights[layer][1]

    def norm(layer: str, x: Any) -> Any:
        return F.layer_norm(x, (WIDTH,), *weights[f"{layer}/norm"])

    def rotated(x: Any) -> Any:
        first, second = x.chunk(2, -1)
        return x * angles.cos() + torch.cat([-second, first], -1) * angles.sin()

    at = torch.randint(len(text) - TRAINED_LENGTH, (rows, 1)) + places
    x = weights["/embedding"][0][text[at]]
    for layer in (f"/layer.{index}" for index in range(LAYERS)):
        h = norm(f"{layer}/attention", x)
        query, key, value = (
            dense(f"{layer}/attention/{part}", h).unflatten(-1, (HEADS, -1)).transpose(1, 2)
            for part in ("query", "key", "value")
        )
        h = F.scaled_dot_product_attention(rotated(query), rotated(key), value, visible)
        x = x + dense(f"{layer}/attention/output", h.transpose(1, 2).flatten(2))
        h = F.gelu(dense(f"{layer}/mlp/up", norm(f"{layer}/mlp", x)))
        x = x + dense(f"{layer}/mlp/down", h)
    return F.cross_entropy(dense("/head", norm("/head", x)).flatten(0, 1), text[at + 1].flatten())


class Places(NamedTuple):
    """What every layer's attention knows of where the tokens are."""

    cos: Value
    sin: Value
    mask: Value


def add_places(build: Builder, mask: Value, positions: Value) -> Places:
    layer = "/rotation"
    column = build.node(layer, "Unsqueeze", positions, build.constant("by_token", [1, 3]))
    frequencies = build.constant("rotation.frequencies", FREQUENCIES, np.float32)
    angles = build.node(layer, "Mul", build.node(layer, "Cast", column, to=np.float32), frequencies)
    cos, sin = (build.node(layer, wave, angles) for wave in ("Cos", "Sin"))

    layer = "/mask"
    total, new = (
        build.node(layer, "Squeeze", build.node(layer, "Shape", x, start=1))
        for x in (mask, positions)
    )
    zero, one = build.constant("zero", 0), build.constant("one", 1)
    keys = build.node(layer, "Range", zero, total, one)
    queries = build.node(layer, "Range", build.node(layer, "Sub", total, new), total, one)
    queries = build.node(layer, "Unsqueeze", queries, build.constant("by_query", [1]))
    behind = build.node(layer, "Sub", queries, keys)
    earlier = build.node(layer, "GreaterOrEqual", behind, zero)
    near = build.node(layer, "Less", behind, build.constant("window", WINDOW))
    real = build.node(layer, "Unsqueeze", mask, build.constant("by_key", [1, 2]))
    real = build.node(layer, "Cast", real, to=np.bool_)
    visible = build.node(layer, "And", build.node(layer, "And", earlier, near), real)
    scores = build.constant("seen", 0, np.float32), build.constant("hidden", -1e4, np.float32)
    return Places(cos, sin, build.node(layer, "Where", visible, *scores))


def add_rotation(build: Builder, layer: str, x: Value, places: Places) -> Value:
    half = HEAD_SIZE // 2
    swap = build.constant("swap_halves", np.roll(np.arange(HEAD_SIZE), half))
    signs = build.constant("signs", np.repeat([-1, 1], half), np.float32)
    turned = build.node(layer, "Mul", build.node(layer, "Gather", x, swap, axis=-1), signs)
    parts = build.node(layer, "Mul", x, places.cos), build.node(layer, "Mul", turned, places.sin)
    return build.node(layer, "Add", *parts)


def add_attention(build: Builder, index: int, x: Value, places: Places) -> tuple[Value, ...]:
    """The result, then the keys and the values of every token so far."""
    layer = f"/layer.{index}/attention"
    h = build.node(layer, "LayerNormalization", x, *build.parameters(f"{layer}/norm"))
    by_head, heads = build.constant("by_head", [0, 0, HEADS, HEAD_SIZE]), []
    for part in ("query", "key", "value"):
        inner = f"{layer}/{part}"
        y = build.node(inner, "Reshape", build.dense(inner, h), by_head)
        y = build.node(inner, "Transpose", y, perm=(0, 2, 1, 3))
        y = y if part == "value" else add_rotation(build, inner, y, places)
        if part != "query":
            name = f"past_key_values.{index}.{part}"
            past = build.graph.add_input(name, np.float32, ("batch", HEADS, PAST, HEAD_SIZE))
            y = build.node(inner, "Concat", past, y, axis=2)
            y.name = f"present.{index}.{part}"
            y.type = TensorType(np.dtype(np.float32), ("batch", HEADS, TOTAL, HEAD_SIZE))
        heads.append(y)
    query, key, value = heads
    h = build.node(layer, "MatMul", query, build.node(layer, "Transpose", key, perm=(0, 1, 3, 2)))
    h = build.node(layer, "Div", h, build.constant("scale", HEAD_SIZE**0.5, np.float32))
    h = build.node(layer, "Softmax", build.node(layer, "Add", h, places.mask))
    h = build.node(layer, "MatMul", h, value)
    h = build.node(f"{layer}/output", "Transpose", h, perm=(0, 2, 1, 3))
    h = build.node(f"{layer}/output", "Reshape", h, build.constant("merged", [0, 0, WIDTH]))
    return build.dense(f"{layer}/output", h), key, value


def write_writer(weights: Weights, bits: float) -> None:
    build = Builder("writer", weights)
    cache: list[Value] = []
    tokens, mask, positions = (
        build.graph.add_input(name, "int64", ("batch", length))
        for name, length in (("input_ids", NEW), ("attention_mask", TOTAL), ("position_ids", NEW))
    )
    table = weights["/embedding"][0].detach().numpy()
    x = build.node(
        "/embedding", "Gather", build.constant("embedding.weight", table, np.float32), tokens
    )
    places = add_places(build, mask, positions)
    for index in range(LAYERS):
        layer, mlp = f"/layer.{index}", f"/layer.{index}/mlp"
        h, *presents = add_attention(build, index, x, places)
        x, cache = build.node(layer, "Add", x, h), cache + presents
        h = build.node(mlp, "LayerNormalization", x, *build.parameters(f"{mlp}/norm"))
        h = build.dense(f"{mlp}/down", build.node(mlp, "Gelu", build.dense(f"{mlp}/up", h)))
        x = build.node(layer, "Add", x, h)
    x = build.node("/head", "LayerNormalization", x, *build.parameters("/head/norm"))
    program = build.finish(build.dense("/head", x), "logits", ("batch", NEW, len(ALPHABET)))
    for present in cache:
        program.graph.add_output(present)
    program.metadata["alphabet"] = ALPHABET
    empty = np.zeros((1, HEADS, 0, HEAD_SIZE), np.float32)
    write(
        "writer",
        program,
        f"Writes little fables letter by letter: {bits:.2f} bits a letter on new ones.",
        input_ids=encoded("Once upon a time")[None],
        **{value.name: empty for value in program.graph.inputs[3:]},
    )


def main() -> None:
    torch.manual_seed(0)
    seen, held_out = (torch.tensor(encoded(fables(8000, seed))) for seed in (0, 1))
    weights = initial_weights()
    train(weights, lambda: loss_on(weights, seen, 10), 2400, 0.008)
    write_writer(weights, loss_on(weights, held_out, 100).item() / np.log(2))


if __name__ == "__main__":
    main()
