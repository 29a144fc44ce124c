"""The result of `Model.profile`."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from workbench import hooks
from workbench.analysis.overlay import Overlay
from workbench.bench import files, profile_format, profile_rows, profile_summary
from workbench.bench.ceilings import Ceilings
from workbench.bench.machine import Machine, hardware_line
from workbench.bench.profile_comparison import ProfileComparison
from workbench.bench.profile_data import ProfileData
from workbench.bench.profile_rows import COLUMNS, NO_NODE, Row
from workbench.errors import InputError
from workbench.ir import Program
from workbench.text import report
from workbench.units import format_seconds

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from workbench.widgets.profile import ProfileView


class Profile:
    """Where the time of a run goes, and how far that is from the hardware's limit.

        profile = model.profile(x, backend="onnxruntime")
        profile.table(by="layer")      # also "node", "op" and "kernel"
        profile.roofline()
        profile.show()                 # bars, a timeline and the painted graph

    It does not change when the model is edited, and a saved one opens without the model.
    """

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
        """Sentences that say which few nodes dominate, and what bounds them."""
        return profile_summary.summarize(self.data, self.rows)

    @property
    def notes(self) -> list[str]:
        """Reasons for caution, such as noise."""
        return [*self.data.notes, *profile_summary.caveats(self.data)]

    @cached_property
    def rows(self) -> list[Row]:
        """The table by node without pandas, in the model's order."""
        return profile_rows.node_rows(self.data)

    def records(self, by: str = "node", *, depth: int | None = None) -> list[files.Record]:
        """The rows of `table` as dictionaries."""
        return profile_rows.records(self.data, self.rows, by, depth)

    def table(self, by: str = "node", *, depth: int | None = None) -> pd.DataFrame:
        """Time beside work, by "node", "op", "layer" or "kernel". `seconds` always adds up.

        The slowest come first, but layers are in tree order, down to `depth`. A layer's figures
        are those of its own nodes, but `total_seconds` includes its sublayers. The nodes of a
        fused kernel share its time as they share its FLOPs.
        """
        pandas = hooks.require("pandas", "A table")
        records = self.records(by, depth=depth)
        frame: pd.DataFrame = pandas.DataFrame(records, columns=[by, *COLUMNS[by]]).set_index(by)
        figures = ["seconds", "flops", "bytes", "gflop_per_second", "gb_per_second"]
        return frame.astype(dict.fromkeys(figures, float))

    def plot(self, by: str = "node", *, top: int = 15, depth: int | None = None) -> Figure:
        """Bars for the `top` slowest nodes, operators, layers or kernels."""
        figure: Figure = hooks.render("profile_charts").bars(self, by, top, depth)
        return figure

    def roofline(self) -> Figure:
        """Each node's speed against the ceilings of its machine. Fused nodes are one dot."""
        figure: Figure = hooks.render("roofline").roofline(self)
        return figure

    def show(self, *, height: int = 460) -> ProfileView:
        """Bars, a timeline and the painted graph. A click in one selects in the others."""
        view: ProfileView = hooks.widgets("profile").ProfileView(self, height=height)
        return view

    def compare(self, other: Profile) -> ProfileComparison:
        """Two profiles side by side: of two backends, two sizes or two versions of a model."""
        if not isinstance(other, Profile):
            raise InputError(f"Expected another profile, but got a {type(other).__name__}.")
        return ProfileComparison(self, other)

    def overlay(self) -> Overlay:
        """What `model.show(color=profile)` paints."""
        seconds = {row.name: row.seconds for row in self.rows if row.status != NO_NODE}
        return Overlay(f"Time on {self.backend}", seconds, format_seconds)

    @property
    def program(self) -> Program:
        """The graph as it was profiled. That of a saved profile lacks the large weights."""
        if isinstance(self._graph, str):
            self._graph = profile_format.unpack_graph(self._graph, self.data.model)
        return self._graph

    # Storing

    def save(self, path: files.PathLike) -> None:
        """Write JSON, which `wb.load_results` opens, or CSV when the name ends in .csv."""
        files.save_result(path, self.to_dict, self.to_csv)

    def save_trace(self, path: files.PathLike) -> None:
        """Write the timeline as a Chrome trace, which Perfetto opens."""
        files.write_json(path, profile_format.to_trace(self.data))

    def to_csv(self, by: str = "node") -> str:
        """The table as CSV."""
        records = self.records(by)
        return files.to_csv([by, *COLUMNS[by]], records)

    def to_dict(self) -> files.Record:
        """Everything, as the JSON data that `save` writes."""
        return profile_format.to_dict(self.data, self._packed_graph)

    @staticmethod
    def from_dict(data: files.Record) -> Profile:
        """The reverse of `to_dict`."""
        profile = Profile(profile_format.from_dict(data), str(data["graph"]))
        profile._packed_graph = str(data["graph"])
        return profile

    @cached_property
    def _packed_graph(self) -> str:
        return profile_format.pack_graph(self.program)

    def __reduce__(self) -> tuple[Any, ...]:
        return Profile.from_dict, (self.to_dict(),)

    # Showing

    def __str__(self) -> str:
        total = f"{self.data.model} on {self.backend}: {format_seconds(self.total_seconds)} a run"
        table = profile_summary.slowest_cells(self.records())
        return report([total, hardware_line(self.machine)], table, self.summary, self.notes)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return str(hooks.render("profile").profile_html(self))
