"""The result of `Model.profile`."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

from workbench import hooks
from workbench.errors import InputError
from workbench.ir import Program
from workbench.profiling import advice, file_format, summary
from workbench.profiling.data import ProfileData, rate
from workbench.profiling.pair import ProfileComparison
from workbench.profiling.rows import kernel_record, node_table, sharing_a_kernel
from workbench.results import (
    Format,
    Group,
    NodeTable,
    Overlay,
    PathLike,
    Record,
    Result,
    write_json,
)
from workbench.support import a_type, format_seconds, report
from workbench.timing import Ceilings, Machine, hardware_line

_RATES = "flops", "bytes", "gflop_per_second", "gb_per_second"


class Profile(Result):
    """Where the time of a run goes, and how far that is from the hardware's limit.

        profile = model.profile(x, backend="onnxruntime")
        profile.table(by="layer")      # also "node", "op" and "kernel"
        profile.roofline()
        profile.show()                 # bars, a timeline and the painted graph

    It does not change when the model is edited, and a saved one opens without the model.
    """

    FORMAT = Format("workbench.profile", 1)
    COLUMNS: ClassVar = {
        "node": (
            "op", "layer", "seconds", "share", "calls", *_RATES, "bound", "status", "kernel",
            "runs_on", "transferred_bytes", "provider",
        ),
        "op": ("seconds", "share", "nodes", *_RATES, "transferred_bytes"),
        "layer": (
            "depth", "seconds", "share", "total_seconds", "total_share", "nodes", *_RATES,
            "transferred_bytes",
        ),
        "kernel": (
            "op", "seconds", "q1_seconds", "q3_seconds", "share", "calls", *_RATES, "bound",
            "members", "runs_on", "transferred_bytes", "provider", "dtype",
        ),
    }  # fmt: skip
    DTYPES: ClassVar = dict.fromkeys(["seconds", *_RATES], float)

    def __init__(self, data: ProfileData, graph: Program | str) -> None:
        self.data = data
        self._graph = graph  # a private copy of the model, or the packed text of a file

    @property
    def total_seconds(self) -> float:
        """The median time of one whole run that is not profiled."""
        return self.data.total.median

    @property
    def backend(self) -> str:
        """The name of the backend that was measured."""
        return self.data.backend

    @property
    def machine(self) -> Machine:
        """The hardware, thread counts and versions."""
        return self.data.machine

    @property
    def ceilings(self) -> Ceilings:
        """The limits that were measured on that machine."""
        return self.data.ceilings

    @property
    def summary(self) -> list[str]:
        """Sentences that say which few nodes dominate, what bounds them, and what would help."""
        has_providers = any(kernel.provider for kernel in self.data.kernels)
        remedies = advice.advise(self.data, self.program) if has_providers else []
        return [*summary.summarize(self.data, self.records()), *remedies]

    @property
    def notes(self) -> list[str]:
        """Reasons for caution, such as noise."""
        return [*self.data.notes, *summary.caveats(self.data)]

    @cached_property
    def node_table(self) -> NodeTable:
        return node_table(self.data)

    def overlay(self, figure: str | None = None) -> Overlay:
        """What `model.show(color=...)` paints: the time, or the figure that is named."""
        shared = sharing_a_kernel(self.data) if figure in (None, "seconds") else frozenset()
        return replace(super().overlay(figure), estimates=shared)

    def _records(self, by: str, depth: int | None) -> list[Record]:
        """The slowest come first, but layers stay in tree order."""
        if by == "kernel":
            records = [kernel_record(kernel, self.data) for kernel in self.data.kernels]
        else:
            records = super()._records(by, depth)
        whole = sum(record["seconds"] for record in records) or 1.0
        for record in records:
            record["gflop_per_second"] = rate(record["flops"], record["seconds"])
            record["gb_per_second"] = rate(record["bytes"], record["seconds"])
            record["share"] = record["seconds"] / whole
            if by == "layer":
                record["total_share"] = record["total_seconds"] / whole
        return records if by == "layer" else sorted(records, key=lambda record: -record["seconds"])

    def _describe(self, group: Group, by: str) -> Record:
        """A layer's own nodes, so that `seconds` adds up."""
        return {**self.node_table.exact(group.own), "nodes": len(group.own)}

    def plot(self, by: str = "node", *, top: int = 15, depth: int | None = None) -> hooks.Figure:
        """Bars for the `top` slowest nodes, operators, layers or kernels."""
        figure: hooks.Figure = hooks.render("profiling.charts").bars(self, by, top, depth)
        return figure

    def roofline(self) -> hooks.Figure:
        """Each node's speed against the ceilings of its machine. Fused nodes are one dot."""
        figure: hooks.Figure = hooks.render("profiling.roofline").roofline(self)
        return figure

    def compare(self, other: Profile) -> ProfileComparison:
        """Two profiles side by side: of two backends, two sizes or two versions of a model."""
        if not isinstance(other, Profile):
            raise InputError(f"Expected another profile, but got {a_type(other)}.")
        return ProfileComparison(self, other)

    @property
    def program(self) -> Program:
        """The graph as it was profiled. That of a saved profile lacks the large weights."""
        if isinstance(self._graph, str):
            self._graph = file_format.unpack_graph(self._graph, self.data.model)
        return self._graph

    # Storing

    def save_trace(self, path: PathLike) -> None:
        """Write the timeline as a Chrome trace, which Perfetto opens."""
        write_json(path, file_format.to_trace(self.data))

    def to_dict(self) -> Record:
        """Everything, as the JSON data that `save` writes."""
        return {**self.FORMAT._asdict(), **file_format.to_dict(self.data, self._packed_graph)}

    @staticmethod
    def from_dict(data: Record) -> Profile:
        """The reverse of `to_dict`."""
        profile = Profile(file_format.from_dict(data), str(data["graph"]))
        profile._packed_graph = str(data["graph"])
        return profile

    @cached_property
    def _packed_graph(self) -> str:
        return file_format.pack_graph(self.program)

    def __reduce__(self) -> tuple[Any, ...]:
        return Profile.from_dict, (self.to_dict(),)

    # Showing

    def __str__(self) -> str:
        total = f"{self.data.model} on {self.backend}: {format_seconds(self.total_seconds)} a run"
        table = summary.slowest_cells(self.records())
        return report([total, hardware_line(self.machine)], table, self.summary, self.notes)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return str(hooks.render("profiling.card").profile_html(self))
