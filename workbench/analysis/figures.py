"""Everything that the analyzer has found, by value, node and layer."""

import functools
from collections.abc import Mapping, Sequence

from workbench.analysis import sizes
from workbench.analysis.cost.memory import Memory
from workbench.analysis.cost.totals import Costs, NodeCost, add_costs
from workbench.analysis.cost.work import Work
from workbench.analysis.frozen import find_frozen
from workbench.analysis.shapes.facts import NOTHING, Certainty, Fact
from workbench.analysis.shapes.inference import Inference, types_of
from workbench.analysis.shapes.stored import StaleShape, StoredShapes
from workbench.analysis.topology import Topology, measure_topology
from workbench.analysis.unknowns import cause_of, collect_unknowns, describe_gap
from workbench.ir import Node, Program, Value, ValueType, required_inputs
from workbench.ir.pickling import Linked
from workbench.ops.machinery import Size
from workbench.results import Amount, Column, Doubt, Group, NodeTable, Row, roll_up, snapshot
from workbench.structure import Layer, Name, Reading, families, names_in
from workbench.support import format_bytes, format_count

_COLUMNS = (
    Column("flops", "FLOPs", format_count, sizes.total),
    Column("macs", "MACs", format_count, sizes.total),
    Column("bytes_read", "read", format_bytes, sizes.total),
    Column("bytes_written", "written", format_bytes, sizes.total),
    Column("parameters", "parameters", format_count),
    Column("weight_bytes", "weights", format_bytes),
)


class Analysis(Topology, Linked):
    """The figures of a `Report`, which its summary and its JSON are written from."""

    pickles_weights = False

    def __init__(self, program: Program, inference: Inference) -> None:
        self.program, self.name = program, program.name
        self._names, self._nodes = names_in(program).frozen(), snapshot(program)
        self.labels = program.labels()
        self.families = families(program)
        self.layers = self._names.layers
        super().__init__(**vars(measure_topology(program.graph, self.families)))
        self.inputs, self.outputs = tuple(required_inputs(program.graph)), program.graph.outputs
        self.dims = {name: sizes.public(size) for name, size in inference.dims.items()}

        costs = Costs(program, inference)
        self.costs: Mapping[Node, NodeCost] = costs.own
        self.parameters, self.weight_bytes = costs.weights
        self.macs, self.flops, self.bytes_read, self.bytes_written = costs.total

        self.memory = Memory(inference, self.labels)
        self.activation_bytes = self.memory.activation_bytes
        self.peak_activation_bytes = self.memory.peak_bytes

        self.unknowns = collect_unknowns(inference, costs.gaps, self.labels)
        stored = StoredShapes(inference.dims)
        self.frozen = find_frozen(inference)
        self.stale_shapes = tuple(
            StaleShape(value.name, str(value.type), str(fact))
            for value, fact in inference.facts.items()
            if value.producer is not None and stored.is_stale(value, fact)
        )
        self._facts, self._with_bodies, self._calls = inference.facts, costs.whole, costs.calls

    # Values

    @functools.cached_property
    def types(self) -> Mapping[Value, ValueType]:
        """The type of every value of which anything is known. A formula is given as its text."""
        return types_of(self._facts)

    def shape(self, value: Name) -> tuple[Size, ...] | None:
        """A value's sizes: ints, formulas, or None where unknown.

        It is None itself when even the rank is unknown, or the value is no tensor. `certainty` and
        `explain` say how far it is known, and why.
        """
        shape = self._fact(value).shape
        return None if shape is None else tuple(map(sizes.public, shape))

    def certainty(self, value: Name) -> Certainty:
        """'exact', 'data-dependent', 'unknown', or 'assumed' from a shape stored in the file."""
        fact = self._fact(value)
        if gap := cause_of(fact):
            return gap.kind
        return Certainty.EXACT if fact.is_complete else Certainty.UNKNOWN

    def explain(self, value: Name) -> str:
        """A value's type in a sentence, with the cause of whatever is not exact."""
        fact = self._fact(value)
        start = f"{getattr(value, 'name', value)!r} is {fact}"
        if gap := cause_of(fact):
            return f"{start}, {gap.kind}: {describe_gap(gap, self.labels)}"
        if fact is NOTHING:
            return f"{start}: it lies in a body that does not run."
        return f"{start}." if fact.is_complete else f"{start}: it differs between runs of its body."

    def _fact(self, value: Name) -> Fact:
        return self._facts.get(
            value if isinstance(value, Value) else self._names.value(value), NOTHING
        )

    # Costs

    def total(self, part: Name) -> NodeCost:
        """The cost of whatever `Model.select` takes, with the bodies that its nodes run."""
        first = Reading.ENDING, Reading.OPERATOR
        match self._names.lookup(part, *first).items:
            case [Layer() as layer]:
                return self._layer_totals[layer]
            case [Node() as node]:
                inner = [self._layer_totals[layer] for layer in self.layers.bodies_run_by(node)]
                return _with_weights(self._with_bodies.get(node) or self.costs[node], inner)
        nodes = self._names.nodes(part, *first)
        within = {inner for node in nodes for inner in self._names.with_bodies([node])[1:]}
        return add_costs(self.total(node) for node in nodes if node not in within)

    def wholes(self, *figures: str) -> dict[Node, Amount]:
        """The sum of these figures for each control node and call, as `total` gives them.

        Adding up a body's rows would count both branches, one iteration, or every call. That is
        right only for weights, so there is nothing for those alone.
        """
        nodes = self._with_bodies if set(figures) & set(Work._fields) else ()
        return {node: _amount(self.total(node), figures) for node in nodes}

    def in_call(self, figures: Sequence[str], calls: tuple[Node, ...], node: Node) -> Amount | None:
        """The same for a node of a function, in one call of it. `calls` go from the outside in."""
        if not set(figures) & set(Work._fields) or node not in self.labels:
            return None
        cost, whole = self._calls.cost(calls, node), self.total(node)
        return _amount(_with_weights(cost, [whole]), figures)

    def cost_of(self, group: Group, by: str) -> NodeCost:
        """A layer's includes the work of the shared functions that it calls."""
        if by == "layer":
            return self._layer_totals[self.layers.by_path[group.name]]
        return add_costs(row.details["cost"] for row in group.rows)

    @functools.cached_property
    def node_table(self) -> NodeTable:
        """The main graph in running order, then the nodes of bodies."""
        live, rows = dict(zip(self.memory.order, self.memory.live_bytes, strict=True)), []
        for node in dict.fromkeys([*live, *self.costs]):
            cost = self.costs[node]
            figures = {column.name: getattr(cost, column.name) for column in _COLUMNS}
            if cost.runs is None:
                figures |= {name: Amount(figures[name], Doubt.ROUGH) for name in Work._fields}
            details = {
                "family": self.families[node].value,
                "shape": self.shape(node.results[0]) if node.results else None,
                "intensity": cost.intensity,
                "live_bytes": live.get(node),
                "runs": cost.runs,
                "cost": cost,
            }
            rows.append(Row(self._nodes[node], figures, details))
        return NodeTable(_COLUMNS, rows, [layer.path for layer in self.layers])

    @functools.cached_property
    def _layer_totals(self) -> dict[Layer, NodeCost]:
        totals: dict[Layer, NodeCost] = {}
        for layer in reversed(list(self.layers)):
            parts = [self._with_bodies.get(node) or self.costs[node] for node in layer.nodes]
            parts += [totals[child] for child in layer.children if child.graph is layer.graph]
            bodies = [totals[child] for child in layer.children if child.graph is not layer.graph]
            totals[layer] = _with_weights(add_costs(parts), bodies)
        return totals


def _amount(cost: NodeCost, figures: Sequence[str]) -> Amount:
    known = roll_up((getattr(cost, name) for name in figures), sizes.total).known
    return Amount(known, Doubt.ROUGH if cost.runs is None else Doubt(not cost.complete))


def _with_weights(cost: NodeCost, bodies: list[NodeCost]) -> NodeCost:
    """The work of bodies is in that of the nodes that run them, but their weights are not."""
    return cost._replace(
        parameters=cost.parameters + sum(body.parameters for body in bodies),
        weight_bytes=cost.weight_bytes + sum(body.weight_bytes for body in bodies),
    )
