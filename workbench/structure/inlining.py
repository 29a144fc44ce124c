"""Put the nodes of a branch, or of a function, in the place of the node that runs them."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

from workbench.ir import AttributeRef, Function, Graph, Node, Program, Value, topological_order
from workbench.ir.copying import copy_node
from workbench.ir.editing import take_out
from workbench.ir.queries import graph_of


def inline(
    node: Node, body: Graph, arguments: Mapping[Value, Value | None], prefix: str = ""
) -> dict[Any, Any]:
    """Replace a node by a copy of `body`. Returns the copy of each of its nodes and values."""
    graph = graph_of(node)
    twins: dict[Any, Any] = dict(arguments)
    pairs = [pair for pair in zip(take_out(node), body.outputs, strict=False) if pair[0]]
    for result, inner in pairs:
        if inner.graph is body and inner.producer is not None:
            twins.setdefault(inner, result)
    for value in body.initializers:
        if value not in twins:
            twins[value] = graph.add_initializer(graph.fresh_name(value.name), value.tensor)
    for inner_node in topological_order(body):
        for value in inner_node.results:
            if value not in twins:
                twins[value] = graph.add_value(graph.fresh_name(prefix + value.name))
        name = graph.fresh_name(prefix + (inner_node.name or inner_node.op_type))
        copy_node(inner_node, graph, twins, name=name, outputs=map(twins.get, inner_node.outputs))
    for result, inner in pairs:
        if twins.get(inner) is not result:
            graph.add_node("Identity", [twins.get(inner, inner)], outputs=[result])
    return twins


def inline_functions(program: Program) -> dict[Node, tuple[Node, ...]]:
    """Replace every call by the function's nodes.

    Returns, for each new node, the node of the function that it copies and the calls around it.
    Names in subgraphs may then shadow outer ones.
    """
    sources: dict[Node, tuple[Node, ...]] = {}
    pending = program.graph.all_nodes() if program.functions else []
    while pending:
        call = pending.pop()  # Subgraphs come last, so calls in an argument are inlined first.
        if (function := program.function_for(call)) is None:
            continue
        results, copies = call.results, inline_call(call, function)
        # An output that the function only passes on gets an Identity, which stands for the call.
        origins = {value.producer: call for value in results if value.producer}
        for copy, node in (origins | {copy: node for node, copy in copies.items()}).items():
            sources[copy] = (node, call, *sources.get(call, ()))
        pending += copies.values()
        for domain, version in function.opsets.items():
            program.opsets.setdefault(domain, version)
    program.functions = {}
    return sources


def inline_call(call: Node, function: Function) -> dict[Node, Node]:
    """Replace one call. Returns the copy of each of the function's nodes."""
    body = function.graph
    settings = {**function.attributes, **call.attributes}
    arguments = dict(zip_longest(body.inputs, call.inputs[: len(body.inputs)]))
    twins = inline(call, body, arguments, prefix=f"{call.name or function.name}/")
    copies = {node: twins[node] for node in body.all_nodes()}
    for copy in copies.values():
        for name, item in list(copy.attributes.items()):
            if not isinstance(item, AttributeRef):
                continue
            if (given := settings.get(item.name)) is None:
                del copy.attributes[name]
            else:
                copy.attributes[name] = given.copy() if isinstance(given, Graph) else given
    return copies
