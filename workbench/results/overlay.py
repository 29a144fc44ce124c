"""A number for each node, to be painted on the graph."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from workbench.errors import InputError
from workbench.ir import Node, Program
from workbench.results.amounts import Amount, roll_up, worst
from workbench.results.nodes import NodeInfo, join_nodes, snapshot
from workbench.structure import names_in
from workbench.support import format_figure


@dataclass(frozen=True, eq=False)
class Overlay:
    """What `color=` paints. Any object whose `overlay()` returns one can be given as `color=`.

        Overlay("Time", seconds_by_label, format_seconds)
        Overlay("Local error", error_by_node, fold="max", log=True)

    `values` is keyed by nodes or by their labels; a node that is left out stays grey, and None is
    unknown. A folded layer shows the sum or the maximum of its nodes. `log` suits values of many
    magnitudes. `measured` says what the labels stood for, so that a related model can be painted.
    `wholes` has the figure of a control node or a call with all that it runs, where that is known
    better than by adding up the nodes inside. `in_call(calls, node)` gives the figure of a
    function's node in one of its calls, or None if only the sum over them is known.
    `estimates` are the nodes whose figure is only their part of one that was measured for several.
    With `is_harmless`, even the largest figure is no fault, and so nothing is painted red.
    """

    title: str
    values: Mapping[Any, Any]
    format: Callable[[float], str] = format_figure
    fold: Literal["sum", "max"] = "sum"
    log: bool = False
    measured: Sequence[NodeInfo] = ()
    wholes: Mapping[Any, Any] = dataclasses.field(default_factory=dict)
    in_call: Callable[[tuple[Node, ...], Node], Amount | None] | None = None
    estimates: frozenset[Any] = frozenset()
    is_harmless: bool = False

    def combined(self, parts: Iterable[Any]) -> Amount:
        return roll_up(parts, sum if self.fold == "sum" else worst)

    def total(self, nodes: Iterable[Node], program: Program) -> Amount:
        """Of some nodes together. The overlay must be `on` their program."""
        counted = dict.fromkeys(node for node in nodes if node in self.values)
        for node in [node for node in counted if node in self.wholes]:
            for inner in names_in(program).with_bodies([node])[1:]:
                counted.pop(inner, None)
        return self.combined(self.wholes.get(node, self.values[node]) for node in counted)

    def on(self, program: Program) -> "Overlay":
        """Keyed by the program's own nodes."""
        nodes: Mapping[Any, Node] = program.nodes_by_label()
        if self.measured:
            twins = program.cache.get(
                ("twins", tuple(self.measured)),
                lambda: join_nodes(self.measured, snapshot(program).values()),
            )
            nodes = {own.label: nodes[twin.label] for own, twin in twins.items()}
        labels = program.labels()
        values, wholes, estimates = (
            {
                node: amount
                for key, amount in given.items()
                if (node := key if key in labels else nodes.get(getattr(key, "name", key)))
            }
            for given in (self.values, self.wholes, dict.fromkeys(self.estimates))
        )
        if self.values and not values:
            raise InputError(f"{self.title!r} was measured on another model: no node is in both.")
        return dataclasses.replace(
            self, values=values, measured=(), wholes=wholes, estimates=frozenset(estimates)
        )
