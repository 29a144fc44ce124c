"""The shapes and costs of the operators that ONNX Runtime's optimizer and quantizer write.

They have no schema in the onnx package, and no kernel here beside which the rules could stand.
"""

from collections.abc import Callable
from typing import NamedTuple

from workbench.analysis import sizes
from workbench.analysis.shapes import image_rules, rules
from workbench.analysis.shapes.query import Query, Undetermined
from workbench.analysis.shapes.rules import ShapeRule, Shapes
from workbench.ir.dtypes import DType, as_dtype
from workbench.ops.machinery import Cost, CostRule, NodeShapes, Size, per_element

_MICROSOFT = "com.microsoft"


def _like_input(query: Query, slot: int) -> DType | None:
    return query.fact().dtype


class Foreign(NamedTuple):
    shapes: ShapeRule
    cost: CostRule
    dtype: Callable[[Query, int], DType | None] = _like_input


def _product_cost(depth: Callable[[NodeShapes], Size], other: int = 0) -> CostRule:
    """`depth` multiply-accumulates and `other` operations for each output element."""
    return lambda node: Cost(node.output_size() * depth(node), node.output_size() * other)


def _last_axis(node: NodeShapes) -> Size:
    return node.input()[-2 if node.attributes.get("transA") and len(node.input()) > 1 else -1]


def _filter_size(node: NodeShapes) -> Size:
    return sizes.product(node.input(1)[1:])


def _fused_matmul(query: Query) -> Shapes:
    if query.attributes.get("transBatchA") or query.attributes.get("transBatchB"):
        raise Undetermined
    return rules.gemm(query)


def _packed_matmul(query: Query) -> Shapes:
    return [(*query.shape()[:-1], query.attributes["N"])]


def _skip_normalization(query: Query) -> Shapes:
    """The result, the mean, the inverse deviation, and the sum that was normalized."""
    shape = query.shape()
    return [shape, (*shape[:-1], 1), (*shape[:-1], 1), shape]


def _embedding(query: Query) -> Shapes:
    embedded = (*query.shape(), query.shape(2)[-1])
    return [embedded, query.shape()[:1], embedded]


def _embedding_dtype(query: Query, slot: int) -> DType | None:
    return as_dtype("int32") if slot == 1 else query.fact(2).dtype


def _self_attention(query: Query) -> Shapes:
    widths = query.attributes.get("qkv_hidden_sizes")
    width = widths[2] if widths else sizes.floor_divide(query.shape(1)[1], 3)
    return [(*query.shape()[:2], width)]


def _self_attention_cost(node: NodeShapes) -> Cost:
    (batch, length, width), packed = node.input(), node.input(1)[1]
    keys = length + (node.input(4)[3] if node.has_input(4) else 0)
    value_width = node.output()[2]
    attending = _attending(node, keys, (packed - value_width) // 2)
    projected = batch * length * packed
    return Cost(projected * width + attending.macs, projected + attending.other)


def _multi_head_attention(query: Query) -> Shapes:
    if any(len(query.shape(slot)) != 3 for slot in range(3)):
        raise Undetermined  # Packed and head-major layouts.
    return [(*query.shape()[:2], query.shape(2)[2])]


def _multi_head_attention_cost(node: NodeShapes) -> Cost:
    keys = node.input(1)[1] + (node.input(6)[2] if node.has_input(6) else 0)
    return _attending(node, keys, node.input()[2])


def _attending(node: NodeShapes, keys: Size, query_width: Size) -> Cost:
    """Both products, and a scale and a softmax on every score."""
    batch, length, value_width = node.output()
    pairs = batch * length * keys
    return Cost(pairs * (query_width + value_width), 6 * pairs * node.attributes["num_heads"])


def _float32(query: Query, slot: int) -> DType:
    return as_dtype("float32")


FOREIGN: dict[tuple[str, str], Foreign] = {
    (_MICROSOFT, "Attention"): Foreign(_self_attention, _self_attention_cost),
    (_MICROSOFT, "BiasGelu"): Foreign(rules.same_shape, per_element(6)),
    (_MICROSOFT, "DynamicQuantizeMatMul"): Foreign(rules.matmul, _product_cost(_last_axis, 2)),
    (_MICROSOFT, "EmbedLayerNormalization"): Foreign(_embedding, per_element(9), _embedding_dtype),
    (_MICROSOFT, "FastGelu"): Foreign(rules.same_shape, per_element(9)),
    (_MICROSOFT, "FusedConv"): Foreign(image_rules.conv, _product_cost(_filter_size, 2)),
    (_MICROSOFT, "FusedGemm"): Foreign(rules.gemm, _product_cost(_last_axis, 2)),
    (_MICROSOFT, "FusedMatMul"): Foreign(_fused_matmul, _product_cost(_last_axis, 1)),
    (_MICROSOFT, "Gelu"): Foreign(rules.same_shape, per_element(5)),
    (_MICROSOFT, "MatMulIntegerToFloat"): Foreign(
        rules.matmul, _product_cost(_last_axis, 2), _float32
    ),
    (_MICROSOFT, "MatMulNBits"): Foreign(_packed_matmul, _product_cost(_last_axis)),
    (_MICROSOFT, "MultiHeadAttention"): Foreign(_multi_head_attention, _multi_head_attention_cost),
    (_MICROSOFT, "QuickGelu"): Foreign(rules.same_shape, per_element(5)),
    (_MICROSOFT, "RotaryEmbedding"): Foreign(rules.same_shape, per_element(3)),
    (_MICROSOFT, "SkipLayerNormalization"): Foreign(_skip_normalization, per_element(8)),
    (_MICROSOFT, "SkipSimplifiedLayerNormalization"): Foreign(_skip_normalization, per_element(5)),
    ("", "SimplifiedLayerNormalization"): Foreign(rules.same_shape, per_element(4)),
}
