"""The forms in which a quantized model holds one tensor: real, rounded to integers, and real again.

In QDQ form a node gives `t`, and its readers get `DequantizeLinear(QuantizeLinear(t))`. In
QOperator form there may be only the integers. The tensor is compared as its readers get it, so
its rounding is its own error and not theirs.
"""

from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np

from workbench.backends import Backend
from workbench.ir import Node, Value, graph_of, is_float, is_op
from workbench.ops import Trait, traits_of
from workbench.ops.quantization import dequantize_linear, quantize_linear
from workbench.structure.quantization import (
    Encoding,
    encoding_at,
    encodings,
    is_dequantizer,
    is_quantizer,
    selected_inputs,
    unscaled_inputs,
)

_HOST = Backend().xp


class Form(NamedTuple):
    """A value of the other model. With an `encoding` it holds the tensor's quantized numbers."""

    value: Value
    encoding: Encoding | None = None

    def decoded(self, data: Any) -> Any:
        """Its run-time value as real numbers."""
        if self.encoding is None or not isinstance(data, np.ndarray):
            return data
        _, _, axis, block_size = self.encoding
        arrays = self.encoding.arrays()
        with np.errstate(all="ignore"):
            return dequantize_linear(_HOST, data, *arrays, axis=axis, block_size=block_size)

    def encoded(self, real: Any, like: Any) -> Any:
        """Real numbers as it would hold them. `like` is a run-time value of its own."""
        if self.encoding is None or not is_real(real) or real.shape != getattr(like, "shape", None):
            return real
        _, _, axis, block_size = self.encoding
        scale, *given = self.encoding.arrays()
        zero_point = given[0] if given else np.zeros(scale.shape, like.dtype)
        settings: dict[str, Any] = {"axis": axis, "block_size": block_size, "opset": 21}
        with np.errstate(all="ignore"):
            return quantize_linear(_HOST, real, scale, zero_point, precision=None, **settings)


def is_real(data: Any) -> bool:
    return isinstance(data, np.ndarray) and is_float(data.dtype)


def find_forms(twin: Value, taken: Container[Value], *, rounds_again: bool) -> tuple[Form, ...]:
    """All that conversions alone connect with `twin`, each after the one that it is made from.

    `taken` values stand for other tensors. Without `rounds_again`, no further quantizer is passed.
    """
    known, source = encodings(graph_of(twin)), twin
    while (node := source.producer) and _converts(node) and _is_spare(node.operands[0], taken):
        if node.operands[0].graph is not twin.graph:
            break
        source = node.operands[0]
    values = [source]
    behind = _made_from(twin, source)
    for value in values:
        values += [
            node.results[0]
            for node in value.consumers
            if _converts(node) and node.inputs[0] is value
            if node.results[0] in behind
            or (node.results[0] not in taken and (rounds_again or is_dequantizer(node)))
        ]
    return tuple(Form(value, known.get(value)) for value in values)


def find_ends(forms: tuple[Form, ...], output: Value | None) -> tuple[Form, ...]:
    """The forms that leave the conversions, the most rounded first, or else the model's `output`.

    A quantizer that only repeats the rounding of a Reshape's input, say, changes nothing in a run.
    It would round the reference's values though, so the tensor is then compared before it.
    """
    if forms[0].encoding is None and rounding_form(forms) is None:
        return forms[:1]
    if output is not None:
        return tuple(form for form in forms if form.value is output)
    values = {form.value for form in forms}
    ends = [form for form in forms if form.value.is_output or readers_of(form, values)]
    return tuple(reversed(ends)) or forms[-1:]


def rounding_form(forms: tuple[Form, ...]) -> Form | None:
    """The first form in which the tensor is rounded, unless it has those levels already."""
    first = forms[0]
    if first.encoding and (node := first.value.producer) and not unscaled_inputs(node):
        return first
    if first.encoding or (_is_plain(forms) and _has_its_levels(forms)):
        return None
    return next((form for form in forms if form.encoding), None)


def readers_of(form: Form, forms: Container[Value]) -> list[Node]:
    """The nodes that compute with its numbers, as opposed to making another of the `forms`."""
    return [
        node
        for node in form.value.consumers
        if Trait.READS_ONLY_SHAPES not in traits_of(node)
        if not (node.results and node.results[0] in forms)
    ]


def _converts(node: Node) -> bool:
    return (is_quantizer(node) or is_dequantizer(node)) and encoding_at(node, 1) is not None


def _is_spare(value: Value, taken: Container[Value]) -> bool:
    return (
        value not in taken and value.producer is not None and not is_op(value.producer, "Constant")
    )


def _made_from(value: Value, source: Value) -> set[Value]:
    chain = {value}
    while value is not source and value.producer:
        chain.add(value := value.producer.operands[0])
    return chain


def _is_plain(forms: tuple[Form, ...]) -> bool:
    """Whether all conversions have one scale and zero point."""
    nodes = [form.value.producer for form in forms[1:]]
    used = [encoding for node in nodes if node and (encoding := encoding_at(node, 1))]
    return all(encoding.has_levels_of(used[0]) for encoding in used)


def _has_its_levels(forms: tuple[Form, ...]) -> bool:
    """Whether all of the tensor was copied from others that were rounded in the same way."""
    levels = next((form.encoding for form in forms if form.encoding), None)
    pending = [forms[0].value]
    while pending:
        node = pending.pop().producer
        if node and is_dequantizer(node):
            if not (levels and (earlier := encoding_at(node, 1)) and earlier.has_levels_of(levels)):
                return False
        elif node and (sources := selected_inputs(node)):
            pending += sources
        else:
            return False
    return True
