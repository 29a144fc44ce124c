"""Whether a program is fit to be saved."""

from collections.abc import Callable, Iterator
from typing import Any

import onnx

from workbench.errors import GraphError
from workbench.io.fields import is_unedited
from workbench.io.writer import ONNX_ERRORS, outline
from workbench.ir import Program

_RUNTIME_DOMAIN = "com.microsoft"
# ONNX Runtime's tools write these in ONNX's own domain, at opsets that lack them.
_RUNTIME_OPERATORS = frozenset({"LayerNormalization", "SimplifiedLayerNormalization"})


def check(program: Program, confirm_sizes: Callable[[Program], bool] | None = None) -> None:
    """Raise `GraphError` unless the program passes our validation and ONNX's checker.

    An edited one must pass strict type and shape inference too: that is what finds a swapped
    operator that does not fit. The order of nodes, and an unknown rank, are no faults.

    ONNX infers some sizes wrongly, such as that of a pool whose last window lies in the padding.
    So when it objects to sizes alone, `confirm_sizes` may overrule it.
    """
    for graph in program.top_graphs():
        graph.validate()
    proto = outline(program)
    _disown_runtime_operators(proto)
    _forget_types_of_constants(proto)
    try:
        onnx.checker.check_model(_with_ranks(proto))
        if not all(map(is_unedited, program.top_graphs())):
            try:
                _infer(proto)
            except onnx.shape_inference.InferenceError:
                if not (confirm_sizes and _has_sound_types(proto) and confirm_sizes(program)):
                    raise
    except ONNX_ERRORS as error:
        raise GraphError(" ".join(str(error).split())[:1000]) from None


def _infer(proto: onnx.ModelProto) -> None:
    onnx.shape_inference.infer_shapes(proto, check_type=True, strict_mode=True)


def _has_sound_types(proto: onnx.ModelProto) -> bool:
    """Whether inference passes once no size is declared. This changes `proto`."""
    for graph in _graphs(proto.graph):
        for info in (*graph.input, *graph.output, *graph.value_info):
            for dim in info.type.tensor_type.shape.dim:
                dim.Clear()
    try:
        _infer(proto)
    except onnx.shape_inference.InferenceError:
        return False
    return True


def _disown_runtime_operators(proto: onnx.ModelProto) -> None:
    """Move them to a domain that the checker knows nothing about."""
    owners: list[Any] = [proto, *proto.functions]
    for owner in owners:
        body = proto.graph if owner is proto else owner
        opsets = {entry.domain: entry.version for entry in owner.opset_import}
        nodes = (node for graph in _graphs(body) for node in graph.node if not node.domain)
        for node in (node for node in nodes if node.op_type in _RUNTIME_OPERATORS):
            if not onnx.defs.has(node.op_type, opsets.get("", 1)):
                node.domain = _RUNTIME_DOMAIN
                if _RUNTIME_DOMAIN not in opsets:
                    owner.opset_import.add(domain=_RUNTIME_DOMAIN, version=1)
                    opsets[_RUNTIME_DOMAIN] = 1


def _forget_types_of_constants(proto: onnx.ModelProto) -> None:
    """A Constant tells its own type. onnxruntime-genai declares its vectors to be scalars."""
    for graph in _graphs(proto.graph):
        constants = {name for n in graph.node if n.op_type == "Constant" for name in n.output}
        for info in graph.value_info:
            if info.name in constants:
                info.ClearField("type")


def _graphs(body: Any) -> Iterator[Any]:
    """A graph or a function, and the graphs in it."""
    yield body
    for attribute in (attribute for node in body.node for attribute in node.attribute):
        for graph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            yield from _graphs(graph)


def _with_ranks(proto: onnx.ModelProto) -> onnx.ModelProto:
    """The checker wants a rank for each input and output, but runtimes do without."""
    ranked = onnx.ModelProto()
    ranked.CopyFrom(proto)
    for info in (*ranked.graph.input, *ranked.graph.output):
        if info.type.HasField("tensor_type"):
            info.type.tensor_type.shape.SetInParent()
    for info in ranked.graph.output:
        if not info.type.WhichOneof("value"):  # The result of an operator that has no schema.
            info.type.CopyFrom(onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, []))
    return ranked
