"""The input sizes that a picture is drawn for, and the shapes and costs that follow from them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from workbench import analysis
from workbench.analysis.fitting import sample_shapes
from workbench.analysis.shapes.inference import sizes_key
from workbench.analysis.sizes import format_size, is_formula
from workbench.errors import WorkbenchError
from workbench.ir import Node, Program, Value, ValueType, required_inputs
from workbench.ir.cache import Cache
from workbench.results import Amount, Overlay, roll_up
from workbench.runtime.inputs import dim_name, free_dims, input_dims, input_shapes, is_static
from workbench.runtime.inputs.feeds import Inputs, check_feeds, shapes_of

_QUICK_TO_ANALYZE = 15_000


class Axis(NamedTuple):
    """A size that the model leaves open. While `size` is None, costs assume `default`."""

    name: str
    size: int | None
    default: int


class Sizes:
    """Shapes keep the names of unbound dimensions. Costs are numbers, at modest default sizes."""

    def __init__(
        self,
        program: Program,
        inputs: Inputs = None,
        dims: Mapping[str, int] | None = None,
        shapes: Mapping[str, Sequence[int]] | None = None,
    ) -> None:
        self.program, self._inputs, self._dims, self._shapes = program, inputs, dims, shapes
        graph = program.graph
        if inputs is not None:
            shapes = shapes_of(check_feeds(graph, inputs))
        given, assumed = input_shapes(graph, dims, shapes), sample_shapes(program, dims, shapes)
        self._assumed = {v.name: assumed[v] for v in assumed if given[v] is not None}
        derived = set(input_dims(graph)) - set(free_dims(program))
        axes: dict[str, Axis] = {}
        for value in required_inputs(graph):
            sizes = zip(_axis_names(value), given[value] or (), assumed[value], strict=False)
            for name, size, default in sizes:
                if name and name not in derived:
                    axes.setdefault(name, Axis(name, size if is_static(size) else None, default))
        self.axes = list(axes.values())
        # Every view of the program shares these. Made anew, they would soon cost a full collection.
        key = "drawn sizes", sizes_key(program, dims, shapes)
        self._kept = Cache() if inputs is not None else program.cache.get(key, Cache)

    def resized(self, sizes: Mapping[str, int | None]) -> Sizes:
        """The same program with these sizes of `axes`. None leaves one open."""
        graph, chosen = self.program.graph, {k: v for k, v in sizes.items() if v is not None}
        named = {dim_name(dim) for value in graph.inputs for dim in value.shape or ()}
        dims = {name: size for name, size in chosen.items() if name in named}
        shapes = {}
        for value, shape in sample_shapes(self.program, dims).items():
            names = _axis_names(value)
            if any(name in chosen and name not in named for name in names):
                shapes[value.name] = [chosen.get(n, s) for n, s in zip(names, shape, strict=True)]
        return Sizes(self.program, None, dims, shapes)

    def refreshed(self) -> Sizes:
        """The same sizes, after an edit of the program."""
        return Sizes(self.program, self._inputs, self._dims, self._shapes)

    @property
    def assumption(self) -> str:
        """Such as 'at batch = 1', when costs rest on sizes that nobody gave."""
        sizes = [f"{axis.name}={axis.default}" for axis in self.axes if axis.size is None]
        return f"at {', '.join(sizes[:4])}{', …' * (len(sizes) > 4)}" if sizes else ""

    @functools.cached_property
    def is_quick(self) -> bool:
        """Whether costs are worth their time even though nobody has asked for them."""
        return len(self.program.labels()) <= _QUICK_TO_ANALYZE

    @functools.cached_property
    def types(self) -> Mapping[Value, ValueType]:
        is_bound = self._inputs is not None or (self.is_quick and not self.assumption)
        if is_bound and self.report is not None:
            return self.report.types
        return self._kept.get(
            "types",
            lambda: analysis.infer_types(self.program, dims=self._dims, shapes=self._shapes),
        )

    @functools.cached_property
    def report(self) -> analysis.Report | None:
        """None for a model too broken to analyze, which must still be drawn."""
        try:
            if self._inputs is not None:
                return analysis.analyze(self.program, self._inputs)
            return analysis.analyze(self.program, shapes=self._assumed)
        except WorkbenchError:
            return None

    def type_of(self, value: Value) -> ValueType | None:
        return self.types.get(value, value.type)

    def doubt(self, value: Value) -> str | None:
        """Why the value's shape is not known exactly."""
        report = self.report if self.is_quick else None
        return report.explain(value) if report and report.certainty(value) != "exact" else None

    @functools.cached_property
    def idle(self) -> frozenset[Node]:
        """The nodes of bodies that do not run at these sizes, such as a branch not taken."""
        report = self.report if self.is_quick and len(self.program.graphs()) > 1 else None
        return (
            frozenset(n for n, cost in report.costs.items() if cost.runs == 0)
            if report
            else frozenset()
        )

    def overlay(self, title: str, fields: Sequence[str], format: Callable[[float], str]) -> Overlay:
        """The sum of these figures for each node. Without a report, all are unknown."""
        return self._kept.get((title, *fields), lambda: self._overlay(title, fields, format))

    def _overlay(
        self, title: str, fields: Sequence[str], format: Callable[[float], str]
    ) -> Overlay:
        if self.report is None:
            return Overlay(title, dict.fromkeys(self.program.labels()), format)
        nodes = self.program.nodes_by_label()
        values = {
            nodes[row.node.label]: _sum(row.figures[field] for field in fields)
            for row in self.report.node_table.rows
        }
        wholes = {node: _sum([whole]) for node, whole in self.report.wholes(*fields).items()}
        in_call = functools.partial(self.report.in_call, fields)
        return Overlay(title, values, format, wholes=wholes, in_call=in_call)

    def totals(self, nodes: Collection[Node], *titles: str) -> dict[str, str]:
        """These sums over `nodes` as text, but for those that are zero."""
        if self.report is None:
            return {}
        columns = {column.title: column for column in self.report.node_table.columns}
        overlays = [self.overlay(t, [columns[t].name], columns[t].format) for t in titles]
        return figures_of(overlays, nodes, self.program)


def figures_of(
    overlays: Iterable[Overlay], nodes: Collection[Node], program: Program
) -> dict[str, str]:
    """Each overlay's total by its title. Zero is left out, but unknown is not."""
    return {
        overlay.title: amount.text(functools.partial(format_size, format_number=overlay.format))
        for overlay in overlays
        if any(node in overlay.values for node in nodes)
        and (amount := overlay.total(nodes, program)).known != 0
    }


def _sum(figures: Iterable[Any]) -> Amount:
    """A formula is left only where an input has no shape, and counts as unknown."""
    return roll_up(None if is_formula(getattr(each, "known", each)) else each for each in figures)


def _axis_names(value: Value) -> list[str]:
    """A name for each open dimension of an input, and '' for each static one."""
    return [
        "" if is_static(dim) else dim_name(dim) or f"{value.name}[{axis}]"
        for axis, dim in enumerate(value.shape or ())
    ]
