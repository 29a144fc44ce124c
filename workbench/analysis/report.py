"""`analyze`, and the report that it gives."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from workbench import hooks
from workbench.analysis import export, sizes, summary
from workbench.analysis.costs import Costs, NodeCost, add_costs
from workbench.analysis.layer_tree import Layer, layers
from workbench.analysis.memory import Memory
from workbench.analysis.roles import families
from workbench.analysis.shapes.facts import NOTHING, Certainty, Fact
from workbench.analysis.shapes.inference import Dims, Inference, InputShapes, infer
from workbench.analysis.shapes.stored import StaleShape, StoredShapes
from workbench.analysis.structure import Structure, measure_structure
from workbench.analysis.unknowns import cause_of, collect_unknowns, describe_gap
from workbench.collector import collector_paused
from workbench.errors import unknown_name
from workbench.ir import Node, Program, Value, ValueType
from workbench.ops import registry
from workbench.ops.cost import Size
from workbench.runtime.dims import input_shapes
from workbench.runtime.feeds import Inputs, required_inputs

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


def analyze(
    program: Program,
    inputs: Inputs = None,
    *,
    dims: Dims | None = None,
    shapes: InputShapes | None = None,
) -> Report:
    """See `Model.analyze`. Without real inputs, the report is kept until the graph is edited."""

    def build() -> Report:
        with collector_paused():
            return Report(program, infer(program, inputs, dims, shapes))

    if inputs is not None:
        return build()
    settled = tuple(input_shapes(program.graph, dims, shapes).values())
    return program.cache.get(("report", settled, tuple(shapes or ()), registry().version), build)


class Report(Structure):
    """How big a model is, how much work and memory it takes, and where.

        report = model.analyze(dims={"batch_size": 1, "sequence_length": 128})
        report.macs, report.peak_activation_bytes
        report.shape("any/value")
        report.table(by="layer")

    Structure: `node_count`, `tensor_count`, `input_count`, `output_count`, `op_counts`,
    `family_counts`, `depth`, `longest_path`, `avg_fanout`, `avg_consumers`, `max_consumers`.
    Cost: `parameters`, `macs`, `flops`, `bytes_read`, `bytes_written`, and `costs` by node.
    Memory: `weight_bytes`, `activation_bytes`, `peak_activation_bytes`, and more in `memory`.

    A total is an int, or a SymPy formula while a dimension has no number. It is a lower bound when
    `unknowns` is not empty. `stale_shapes` lists what the file stores wrongly.
    """

    def __init__(self, program: Program, inference: Inference) -> None:
        self.name = program.name
        self.labels = program.labels()
        self.families = families(program)
        self.layers = layers(program)
        super().__init__(**vars(measure_structure(program.graph, self.families)))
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
        self.stale_shapes = tuple(
            StaleShape(value.name, str(value.type), str(fact))
            for value, fact in inference.facts.items()
            if value.producer is not None and stored.is_stale(value, fact)
        )
        self._inference, self._with_bodies = inference, costs.whole

    # Values

    @property
    def types(self) -> Mapping[Value, ValueType]:
        """The type of every value of which anything is known. A formula is given as its text."""
        return self._inference.types

    def shape(self, value: str | Value) -> tuple[Size, ...] | None:
        """A value's sizes: ints, formulas, or None where unknown.

        It is None itself when even the rank is unknown, or the value is no tensor. `certainty` and
        `explain` say how far it is known, and why.
        """
        shape = self._fact(value).shape
        return None if shape is None else tuple(map(sizes.public, shape))

    def certainty(self, value: str | Value) -> Certainty:
        """'exact', 'data-dependent', 'unknown', or 'assumed' from a shape stored in the file."""
        fact = self._fact(value)
        if gap := cause_of(fact):
            return gap.kind
        return Certainty.EXACT if fact.is_complete else Certainty.UNKNOWN

    def explain(self, value: str | Value) -> str:
        """A value's type in a sentence, with the cause of whatever is not exact."""
        fact = self._fact(value)
        start = f"{getattr(value, 'name', value)!r} is {fact}"
        if gap := cause_of(fact):
            return f"{start}, {gap.kind}: {describe_gap(gap, self.labels)}"
        if fact is NOTHING:
            return f"{start}: it lies in a body that does not run."
        return f"{start}." if fact.is_complete else f"{start}: it differs between runs of its body."

    def _fact(self, value: str | Value) -> Fact:
        if not isinstance(value, Value):
            if value not in self._values:
                raise unknown_name("value", value, self._values)
            value = self._values[value]
        return self._inference.facts.get(value, NOTHING)

    @functools.cached_property
    def _values(self) -> dict[str, Value]:
        """Bodies may reuse names, so the main graph comes first."""
        index: dict[str, Value] = {}
        for value in (*self._inference.facts, *(v for node in self.labels for v in node.results)):
            index.setdefault(value.name, value)
        return index

    # Costs

    def total(self, part: Node | Layer | str) -> NodeCost:
        """The cost of a node with the bodies that it runs, or of a layer or a layer's path."""
        if isinstance(part, Node):
            self.layers.layer_of(part)
            inner = [self._layer_totals[layer] for layer in self.layers.bodies_run_by(part)]
            return _with_weights(self._with_bodies.get(part) or self.costs[part], inner)
        return self._layer_totals[part if isinstance(part, Layer) else self.layers.find(part)]

    @functools.cached_property
    def _layer_totals(self) -> dict[Layer, NodeCost]:
        totals: dict[Layer, NodeCost] = {}
        for layer in reversed(list(self.layers)):
            parts = [self._with_bodies.get(node) or self.costs[node] for node in layer.nodes]
            parts += [totals[child] for child in layer.children if child.graph is layer.graph]
            bodies = [totals[child] for child in layer.children if child.graph is not layer.graph]
            totals[layer] = _with_weights(add_costs(parts), bodies)
        return totals

    # Showing

    def table(self, by: str = "node") -> pd.DataFrame:
        """A DataFrame with a row for each "node", "op", "family" or "layer".

        A layer's row includes the layers below it. An unknown figure is missing, never 0.
        """
        from workbench.analysis.tables import make_table

        return make_table(self, by)

    def plot(self) -> Figure:
        """The memory timeline: the bytes that are alive as each node runs."""
        return self.memory.plot()

    def to_dict(self) -> dict[str, Any]:
        """The report as plain JSON data. A formula is its text, and an unknown figure None."""
        return export.to_dict(self)

    def __repr__(self) -> str:
        return summary.as_text(self)

    def _repr_html_(self) -> str:
        return str(hooks.render("report").report_html(self))


def _with_weights(cost: NodeCost, bodies: list[NodeCost]) -> NodeCost:
    """The work of bodies is in that of the nodes that run them, but their weights are not."""
    return cost._replace(
        parameters=cost.parameters + sum(body.parameters for body in bodies),
        weight_bytes=cost.weight_bytes + sum(body.weight_bytes for body in bodies),
    )
