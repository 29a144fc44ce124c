"""Cut a part out of a model."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

from workbench.errors import InputError, listing
from workbench.ir import Graph, Node, Program, Value, descendants, ordering, scopes_of
from workbench.ir.copying import copy_node
from workbench.ir.queries import graph_of, has_references
from workbench.passes.rewrite import Log, Rewrite, rename_shadows
from workbench.passes.shapes import merged, proven_types
from workbench.passes.simplify.cleanup import is_pure, remove_unused_functions
from workbench.structure import Item, Name, Reading, names_in, nodes_of, one_or_many

Boundary = Name | Sequence[Name] | None


def extract(
    program: Program,
    layer: Name | None = None,
    *,
    inputs: Boundary = None,
    outputs: Boundary = None,
) -> Rewrite:
    """One layer, or the nodes between named values. The boundary's values keep their names.

    Whatever else the part reads becomes an input too, but constants are copied.
    """
    if (layer is None) == (inputs is None and outputs is None):
        raise InputError(
            'Say what to extract: either a layer, as in extract("/encoder/layer.3"), '
            "or values, as in extract(inputs=[...], outputs=[...])."
        )
    if layer is not None:
        part = names_in(program).one(layer, Reading.ENDING, kind="layer")
        layer = layer if isinstance(layer, str) else names_in(program).name_of(part)
        graph, starts, ends = _around(program, part, layer)
    else:
        graph, starts, ends = _between(program, _values(program, inputs), _values(program, outputs))
    log = Log()
    cut = _Cut(program, graph, starts, ends)
    piece = dataclasses.replace(
        program.copy(),
        graph=cut.copy(),
        opsets=dict(program.opsets_of(graph)),
        name=f"{program.name}.{str(layer).strip('/').replace('/', '.') if layer else 'part'}",
    )
    piece.graph.validate()
    log.add(f"Kept {len(cut.nodes):,} of the model's {len(program.all_nodes()):,} nodes")
    for role, values in (("Inputs", piece.graph.inputs), ("Outputs", piece.graph.outputs)):
        for value in values:
            log.add(role, value)
    rename_shadows(piece.graph, log)
    remove_unused_functions(piece, log)
    return log.finish(piece)


class _Cut:
    """The nodes that `ends` need, back to `starts` or to the edge of their graph."""

    def __init__(
        self, program: Program, graph: Graph, starts: list[Value], ends: list[Value]
    ) -> None:
        self._program, self._graph, self._ends = program, graph, ends
        self._inputs = dict.fromkeys(starts)
        self._weights: list[Value] = []
        self.nodes = self._search(_fixed_values(program, graph))
        if node := next(filter(has_references, self.nodes), None):
            raise InputError(
                f"Cannot extract {node} from its function, for the call sets its attributes. "
                "Extract the call instead."
            )

    def copy(self) -> Graph:
        source = self._graph
        piece = Graph(source.name)
        piece.doc, piece.metadata, piece.extras = source.doc, dict(source.metadata), source.extras
        twins: dict[Any, Any] = {}
        for value in self._inputs:
            twins[value] = piece.add_input(_twin(value, piece))
        for value in self._weights:
            if value not in twins:
                twins[value] = _twin(value, piece)
            twins[value].tensor = value.tensor
        made = [value for node in self.nodes for value in node.results]
        twins |= {value: _twin(value, piece) for value in made if value not in twins}
        for node in self.nodes:
            outputs = [self._result(value, piece, twins) for value in node.outputs]
            copy_node(node, piece, twins, name=node.name, outputs=outputs)
        piece.set_outputs(twins[value] for value in self._ends)
        self._declare_boundary(twins)
        return piece

    def _result(self, value: Value | None, piece: Graph, twins: dict[Any, Any]) -> Value | None:
        """A node that is needed for one of its outputs may have another that was cut."""
        if value is not None and value in self._inputs:
            return piece.add_value(piece.fresh_name(value.name))
        return twins.get(value)

    def _search(self, fixed: Collection[Value]) -> list[Node]:
        nodes: set[Node] = set()
        found: set[Value] = set()
        seen, pending = set(self._inputs), self._ends[::-1]
        while pending:
            if (value := pending.pop()) in seen:
                continue
            seen.add(value)
            if value.producer is not None and (value.graph is self._graph or value in fixed):
                nodes.add(value.producer)
                pending += value.producer.operands
            else:
                found.add(value)
        scopes = scopes_of(self._graph)
        for value in (value for graph in scopes for value in graph.values() if value in found):
            if value.tensor is not None:
                self._weights.append(value)
            if not value.is_constant:
                self._inputs[value] = None
        if dangling := sorted(value.name for value in found if not value.is_defined):
            raise InputError(f"Nothing produces {listing(dangling)}. Name it among the inputs.")
        return [node for graph in scopes for node in ordering(graph).nodes if node in nodes]

    def _declare_boundary(self, twins: dict[Any, Any]) -> None:
        types = proven_types(self._program)
        for value in (*self._inputs, *self._ends):
            if value.is_input and value.graph is self._program.graph:
                continue
            twins[value].type = merged(types.get(value), value.type)


def _twin(value: Value, piece: Graph) -> Value:
    twin = piece.add_value(value.name, value.type)
    twin.extras = value.extras
    return twin


def _values(program: Program, boundary: Boundary) -> list[Value]:
    names, find = one_or_many(boundary or ()), names_in(program).values
    return list(dict.fromkeys(value for name in names for value in find(name)))


def _around(program: Program, part: Item, name: str) -> tuple[Graph, list[Value], list[Value]]:
    graph = part.graph or program.graph
    inside = {node for node in nodes_of(part) if node.graph is graph}
    nodes = [node for node in ordering(graph).nodes if node in inside]
    fixed = _fixed_values(program, graph)
    made = [value for node in nodes for value in node.results]
    computed = [value for value in made if value not in fixed] or made
    ends = [v for v in computed if v.is_output or not inside.issuperset(v.consumers)]
    ends = ends or [value for value in computed if not value.uses]
    if not ends:
        raise InputError(f"{name!r} computes nothing, so it cannot be extracted.")
    read = dict.fromkeys(value for node in nodes for value in node.operands)
    starts = [v for v in read if v.producer not in inside and v not in fixed and v.tensor is None]
    return graph, starts, ends


def _between(
    program: Program, starts: list[Value], ends: list[Value]
) -> tuple[Graph, list[Value], list[Value]]:
    boundary = [*starts, *ends]
    if not boundary:
        raise InputError("Name at least one value among the inputs or the outputs to extract.")
    graph = max(map(graph_of, boundary), key=lambda graph: len(scopes_of(graph)))
    if any(value.graph not in scopes_of(graph) for value in starts) or any(
        value.graph is not graph for value in ends
    ):
        names = listing(value.name for value in boundary)
        raise InputError(f"Cannot extract across the edge of a subgraph, as {names} would.")
    if not ends:
        reached = descendants(graph, starts)
        ends = [value for value in graph.outputs if value in reached]
    if not ends:
        raise InputError("No output of the graph depends on these inputs. Name the outputs too.")
    return graph, starts, ends


def _fixed_values(program: Program, graph: Graph) -> set[Value]:
    """The values in a graph's scope that are the same in every run."""
    fixed: set[Value] = set()
    for scope in scopes_of(graph):
        fixed.update(value for value in scope.initializers if value.is_constant)
        for node in ordering(scope).nodes:
            if fixed.issuperset(node.operands) and is_pure(node, program.opsets_of(graph)):
                fixed.update(node.results)
    return fixed
