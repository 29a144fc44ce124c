"""Write the parts of a graph that refer to its values by name: their types and annotations."""

from collections.abc import Iterable
from typing import Any

import onnx
from onnx import ValueInfoProto

from workbench.io.fields import is_unedited, patch_text, text
from workbench.io.value_types import patch_type
from workbench.ir import Graph, Value


def declare_graph(graph: Graph, proto: onnx.GraphProto) -> None:
    """Bring the declarations in a graph's shell up to date."""
    if is_unedited(graph) and not graph.extras.is_function and not graph.captures:
        return
    everywhere = _by_name([*proto.input, *proto.output, *proto.value_info])
    for field, values in ((proto.input, graph.inputs), (proto.output, graph.outputs)):
        here = _by_name(field)
        infos = [_declaration(value, here, everywhere) for value in values]
        del field[:]
        field.extend(infos)
    survivors = _survivors(graph)
    _declare_inner_values(graph, proto, survivors, exclude={*graph.inputs, *graph.outputs})
    _follow_annotations(graph, proto, survivors)


def declare_body(graph: Graph, proto: onnx.FunctionProto) -> None:
    """Bring the declarations in a function's shell up to date."""
    if not is_unedited(graph):
        _declare_inner_values(graph, proto, _survivors(graph), exclude=set())


def _by_name(infos: Iterable[ValueInfoProto]) -> dict[str, ValueInfoProto]:
    return {text(info.name): info for info in reversed(list(infos))}


def _survivors(graph: Graph) -> dict[str, Value]:
    """The values that came from the file, by the names that they had there."""
    return {value.extras.name: value for value in graph.values() if value.extras is not None}


def _was_a_value(graph: Graph, name: str) -> bool:
    return graph.extras is not None and name in graph.extras.names


def _declaration(
    value: Value, here: dict[str, ValueInfoProto], everywhere: dict[str, ValueInfoProto]
) -> ValueInfoProto:
    name = value.name if value.extras is None else value.extras.name
    info = ValueInfoProto()
    if name in everywhere:
        info.CopyFrom(here.get(name, everywhere[name]))
    _update(info, value, may_keep_type=name in here)
    return info


def _update(info: ValueInfoProto, value: Value, *, may_keep_type: bool) -> None:
    patch_text(info, "name", value.name)
    if may_keep_type and value.extras is not None and value.extras.type == value.type:
        return
    if value.type is None:
        info.ClearField("type")
    else:
        patch_type(info.type, value.type)


def _declare_inner_values(
    graph: Graph, proto: Any, survivors: dict[str, Value], exclude: set[Value]
) -> None:
    names = {value.name for value in graph.values()}
    declared = set(exclude)
    infos = []
    for info in proto.value_info:
        name = text(info.name)
        if (value := survivors.get(name)) is not None:
            _update(info, value, may_keep_type=True)
            declared.add(value)
            if info.HasField("type") or info.doc_string or info.metadata_props:
                infos.append(info)
        elif name not in names and not _was_a_value(graph, name):
            infos.append(info)  # It never described a value of this graph, and is not ours to drop.
    for value in graph.values():
        if value.type is not None and value.tensor is None and value not in declared:
            infos.append(ValueInfoProto())
            _update(infos[-1], value, may_keep_type=False)
    proto.ClearField("value_info")
    proto.value_info.extend(infos)


def _follow_annotations(graph: Graph, proto: onnx.GraphProto, survivors: dict[str, Value]) -> None:
    """Quantization annotations follow renamed values, and go with removed ones."""
    annotations = list(proto.quantization_annotation)
    proto.ClearField("quantization_annotation")
    for annotation in annotations:
        fields: list[tuple[Any, str]] = [(annotation, "tensor_name")]
        fields += [(entry, "value") for entry in annotation.quant_parameter_tensor_names]
        for message, field in fields:
            name = text(getattr(message, field))
            if name in survivors:
                patch_text(message, field, survivors[name].name)
            elif _was_a_value(graph, name):
                break
        else:
            proto.quantization_annotation.append(annotation)
