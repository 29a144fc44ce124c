"""The frame of every pass: a copy to work on, and a record of what was done to it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import onnx

from workbench.errors import listing
from workbench.ir import Graph, Node, Program, Value, constant_of, is_op, is_used
from workbench.structure.inlining import inline_functions


class Rewrite(NamedTuple):
    """A new program, and a sentence for each kind of change that made it."""

    program: Program
    changes: tuple[str, ...]


class Log:
    """Collects the nodes and values that each kind of change touched."""

    def __init__(self) -> None:
        self._names: dict[str, list[str]] = {}
        self.count = 0

    def add(self, change: str, subject: Node | Value | str | None = None) -> None:
        names = self._names.setdefault(change, [])
        if isinstance(subject, Node):
            names.append(subject.name or subject.op_type)
        elif subject is not None:
            names.append(subject if isinstance(subject, str) else subject.name)
        self.count += 1

    def finish(self, program: Program) -> Rewrite:
        sentences = (
            f"{change} ({len(names):,}): {listing(names, 3)}." if names else f"{change}."
            for change, names in self._names.items()
        )
        return Rewrite(program, tuple(sentences))


def working_copy(program: Program, log: Log, twins: dict[Any, Any] | None = None) -> Program:
    """A copy of a valid program, in which a value can be moved between scopes by its name."""
    for graph in program.top_graphs():
        graph.validate()
    copy = program.copy(twins)
    for graph in copy.top_graphs():
        rename_shadows(graph, log)
    for node in copy.all_nodes():
        _drop_spelled_domain(node)
        _correct_constant(node, log)
    return copy


def _drop_spelled_domain(node: Node) -> None:
    """A file may write ONNX's own domain as "ai.onnx", which ONNX's inference does not know."""
    if not node.domain and node.extras and b"ai.onnx" in node.extras:
        proto = onnx.NodeProto.FromString(node.extras)
        proto.ClearField("domain")
        node.extras = proto.SerializeToString()


def _correct_constant(node: Node, log: Log) -> None:
    """onnxruntime-genai declares lists as scalars, which only an unchanged model is saved with."""
    for value in node.results if is_op(node, "Constant") else ():
        tensor = constant_of(value)
        if tensor and value.shape is not None and len(value.shape) != len(tensor.shape):
            value.type = tensor.type
            log.add("Corrected the declared shapes of constants", value)


def drop_unused(values: Iterable[Value]) -> None:
    """Remove those of `values` that an edit has left without a use, and all that only fed them."""
    pending = list(values)
    while pending:
        value = pending.pop()
        if value.graph is None or is_used(value) or value.is_input:
            continue
        if (node := value.producer) is None:
            value.graph.remove_initializer(value)
        elif not any(map(is_used, node.outputs)):
            pending += node.operands
            value.graph.remove_node(node)


def rename_shadows(top: Graph, log: Log) -> None:
    """Rename each value of a subgraph whose name a graph around it uses as well."""
    scopes: dict[Graph | None, list[set[str]]] = {None: []}
    for graph in top.walk():
        outer = scopes[graph.parent.graph if graph.parent and graph is not top else None]
        values = graph.values()
        for value in values if outer else ():
            if any(value.name in names for names in outer):
                log.add("Renamed inner values that shadowed outer ones", value)
                value.name = graph.fresh_name(value.name)
        scopes[graph] = [*outer, {value.name for value in values}]


def freeze_old_weights(program: Program, log: Log) -> None:
    """Until IR version 4 every weight had to be listed as an input, but was still a constant."""
    if program.ir_version is not None and program.ir_version < 4:
        program.ir_version = 4
        for value in program.graph.inputs:
            if value.tensor is not None:
                program.graph.remove_input(value)
                log.add("Made constants of weights that an old format listed as inputs", value)


def inline_calls(program: Program, log: Log) -> dict[Node, tuple[Node, ...]]:
    """`inline_functions`, on record."""
    for function in program.functions.values():
        log.add("Inlined functions", function.name)
    sources = inline_functions(program)
    rename_shadows(program.graph, log)
    return sources
