"""Fold a BatchNormalization into the convolution before it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.ir import Node, Value, constant_of, graph_of, has_references, is_op
from workbench.ir.schemas import attributes_with_defaults
from workbench.passes.simplify.growth import Budget, freed_bytes


def fuse_batch_norm(norm: Node, opsets: Mapping[str, int], budget: Budget) -> bool:
    """The convolution gets weights of its own, and its result gets the name of the norm's."""
    conv = _fusable_convolution(norm, opsets)
    if conv is None:
        return False
    operands = [*norm.inputs[1:], *filter(None, conv.inputs[1:])]
    tensors = [tensor for tensor in map(constant_of, operands) if tensor is not None]
    if len(tensors) < len(operands):
        return False
    growth = tensors[4].nbytes - freed_bytes(conv, conv.inputs[1:2])
    if not budget.allows(growth):
        return False
    scale, shift, mean, variance, weight, *bias = (t.numpy().astype(np.float64) for t in tensors)
    groups = conv.attributes.get("group", 1)
    is_transposed = conv.op_type == "ConvTranspose"
    if weight.ndim < 3 or len(weight) % groups:
        return False
    channels = weight.shape[1] * groups if is_transposed else len(weight)
    if any(vector.shape != (channels,) for vector in (scale, shift, mean, variance, *bias)):
        return False
    with np.errstate(all="ignore"):
        factor = scale / np.sqrt(variance + attributes_with_defaults(norm, opsets)["epsilon"])
        dtype = tensors[4].dtype
        weight = _scaled(weight, factor, groups, is_transposed).astype(dtype)
        offset = ((sum(bias) - mean) * factor + shift).astype(dtype)
    if not (np.isfinite(weight).all() and np.isfinite(offset).all()):
        return False
    budget.spend(growth)
    _rewire(conv, norm, weight, offset)
    return True


def _fusable_convolution(norm: Node, opsets: Mapping[str, int]) -> Node | None:
    if not is_op(norm, "BatchNormalization") or len(norm.inputs) != 5 or len(norm.results) != 1:
        return None
    settings = attributes_with_defaults(norm, opsets)
    is_inference = settings.get("is_test", 1) and not settings.get("training_mode")
    source = norm.inputs[0]
    if source is None or source.graph is not norm.graph or len(source.uses) > 1 or source.is_output:
        return None
    conv = source.producer
    if conv is None or not is_op(conv, "Conv", "ConvTranspose") or not any(conv.inputs[1:2]):
        return None
    return conv if is_inference and not has_references(norm) and not has_references(conv) else None


def _scaled(
    weight: NDArray[Any], factor: NDArray[Any], groups: int, is_transposed: bool
) -> NDArray[Any]:
    """Each output channel of a weight times its factor."""
    if is_transposed:  # (input channels, output channels of one group, *kernel)
        grouped = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
        scaled: NDArray[Any] = grouped * factor.reshape(groups, 1, -1, 1)
    else:
        scaled = weight.reshape(len(factor), -1) * factor[:, None]
    return scaled.reshape(weight.shape)


def _rewire(conv: Node, norm: Node, weight: NDArray[Any], bias: NDArray[Any]) -> None:
    graph, stem = graph_of(conv), conv.name or "conv"
    source, result = conv.results[0], norm.results[0]

    def constant(role: str, data: NDArray[Any]) -> Value:
        return graph.add_initializer(graph.fresh_name(f"{stem}_fused_{role}"), data)

    conv.inputs = [conv.inputs[0], constant("weight", weight), constant("bias", bias)]
    source.name, source.extras = result.name, result.extras
    source.type = result.type or source.type
    graph.replace_all_uses(result, source)
    graph.remove_node(norm)
