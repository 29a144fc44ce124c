"""A part of a model, with the inputs that it really gets there."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from workbench import runtime
from workbench.errors import WorkbenchError
from workbench.ir import (
    Graph,
    Listed,
    Node,
    Program,
    TensorType,
    Value,
    descendants,
    required_inputs,
)
from workbench.ir.types import type_of
from workbench.passes.extraction import extract

_FIRST_TURNS = 16


class Piece(NamedTuple):
    """Its values keep the names that they have in the model."""

    program: Program
    inputs: dict[str, Any]

    def only(self, nodes: Collection[Node]) -> Piece | None:
        """These nodes of the main graph, or None where what they read cannot be computed.

        A value that they read themselves stays inside, since asking for it would change fusion.
        """
        kept, graph = set(nodes), self.program.graph
        read = dict.fromkeys(value for node in nodes for value in node.operands)
        starts = [value for value in read if value.producer and value.producer not in kept]
        ends = [value for node in nodes for value in _ends(node, kept)]
        variable = descendants(graph, required_inputs(graph))
        try:
            data = self._values(starts)
            program = extract(self.program, inputs=starts, outputs=ends).program
            for name in (value.name for value in starts if value not in variable):
                _freeze(program.graph, name, data[name])
            return _fed(program, {**self.inputs, **data})
        except WorkbenchError:
            return None

    def bodies(self) -> Iterator[Piece]:
        """The branches, loop bodies and functions of the main graph, each time that they run."""
        for graph, data in self._entries():
            with suppress(WorkbenchError):  # It may compute nothing, or need its call's attributes.
                ends = [value for value in graph.outputs if value.producer in graph.nodes]
                yield _fed(extract(self.program, outputs=ends).program, data)

    def _entries(self) -> Iterator[tuple[Graph, dict[str, Any]]]:
        """Of a long loop, the first turns and the last, which is where a failing run ends."""
        turns: Counter[Graph] = Counter()
        last: dict[Graph, dict[str, Any]] = {}
        with suppress(WorkbenchError):
            execution, frame = runtime.start(self.program, self.inputs), None
            while not execution.done:
                execution.advance(1)
                if len(execution.frames) > 1 and execution.frames[1] is not frame:
                    frame = execution.frames[1]
                    graph = frame.plan.graph
                    last[graph] = {
                        value.name: list(data) if isinstance(data, Listed) else data
                        for value, data in frame.values.items()
                        if value is not None
                    }
                    turns[graph] += 1
                    if turns[graph] <= _FIRST_TURNS:
                        yield graph, last.pop(graph)
        yield from last.items()

    def _values(self, values: Sequence[Value]) -> dict[str, Any]:
        names = [value.name for value in values]
        return runtime.run(self.program, self.inputs, outputs=names) if names else {}


def _ends(node: Node, kept: set[Node]) -> Sequence[Value]:
    used = [value for value in node.results if value.uses or value.is_output] or node.results
    return [value for value in used if value.is_output or kept.isdisjoint(value.consumers)]


def _freeze(graph: Graph, name: str, data: Any) -> None:
    """A constant stays one, as optimizers treat it differently from an input."""
    if isinstance(data, np.ndarray):
        value = graph.value(name)
        value.tensor = data
        graph.remove_input(value)


def _fed(program: Program, data: Mapping[str, Any]) -> Piece:
    """Where inference could not tell the type of an input or an output, its data does."""
    graph = program.graph
    piece = Piece(program, {v.name: data[v.name] for v in graph.inputs if v.name in data})
    for value in filter(_is_untyped, graph.inputs):
        value.type = type_of(data[value.name])
    untyped = list(filter(_is_untyped, graph.outputs))
    with suppress(WorkbenchError):  # It may be the very failure that is being looked for.
        for value, result in zip(untyped, piece._values(untyped).values(), strict=True):
            value.type = type_of(result)
    return piece


def _is_untyped(value: Value) -> bool:
    type = value.type
    return type is None or (isinstance(type, TensorType) and type.shape is None)
