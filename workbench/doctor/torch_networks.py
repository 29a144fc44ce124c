"""The two networks of `networks` in eager PyTorch, on the same weights, as people write them."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional as F

from workbench.doctor.networks import HEADS, LAYERS, WIDTH
from workbench.ir import Node, Program, topological_order
from workbench.ir.liveness import last_uses


def _weights(program: Program, device: Any) -> dict[Any, Any]:
    values = program.graph.initializers
    return {v.name: torch.tensor(v.tensor.numpy(), device=device) for v in values if v.tensor}


def _layer(node: Node) -> Callable[..., Any]:
    settings = node.attributes
    window = {"stride": settings.get("strides", 1), "padding": settings.get("pads", (0, 0))[:2]}
    size, epsilon = settings.get("kernel_shape"), settings.get("epsilon", 1e-5)
    layers: dict[str, Callable[..., Any]] = {
        "AveragePool": lambda x: F.avg_pool2d(x, size, **window),
        "BatchNormalization": lambda x, w, b, m, v: F.batch_norm(x, m, v, w, b, eps=epsilon),
        "Conv": lambda *operands: F.conv2d(*operands, **window),
        "Gemm": F.linear,
        "MaxPool": lambda x: F.max_pool2d(x, size, **window),
        "Relu": torch.relu_,
        "Reshape": lambda x, _: x.flatten(1),
        "Sum": torch.add,
    }
    return layers[node.op_type]


def resnet50(program: Program, device: Any) -> Callable[[Any], Any]:
    graph, weights = program.graph, _weights(program, device)
    order = topological_order(graph)
    layers = [
        (_layer(node), [value.name for value in node.operands], node.results[0].name, dying)
        for node, dying in zip(order, last_uses(order, graph.outputs), strict=True)
    ]

    def forward(images: Any) -> Any:
        values = {**weights, graph.inputs[0].name: images}
        for layer, inputs, output, dying in layers:
            values[output] = layer(*[values[name] for name in inputs])
            for value in dying:
                del values[value.name]
        return values[graph.outputs[0].name]

    return forward


def encoder(program: Program, device: Any) -> Callable[[Any], Any]:
    weights = _weights(program, device)

    def dense(name: str, x: Any) -> Any:
        return F.linear(x, weights[f"{name}.weight"].T, weights[f"{name}.bias"])

    def norm(name: str, x: Any) -> Any:
        return F.layer_norm(x, (WIDTH,), weights[f"{name}.weight"], weights[f"{name}.bias"])

    def forward(tokens: Any) -> Any:
        x = F.embedding(tokens, weights["embedding"])
        for layer in range(LAYERS):
            heads = [
                dense(f"{layer}.{part}", x).unflatten(-1, (HEADS, -1)).transpose(1, 2)
                for part in ("query", "key", "value")
            ]
            mixed = F.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
            x = norm(f"{layer}.norm1", x + dense(f"{layer}.output", mixed))
            hidden = F.gelu(dense(f"{layer}.up", x))
            x = norm(f"{layer}.norm2", x + dense(f"{layer}.down", hidden))
        return x

    return forward
