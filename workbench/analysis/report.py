"""`analyze`, and the report that it gives."""

from __future__ import annotations

import dataclasses
import functools
from typing import ClassVar

from workbench import hooks
from workbench.analysis import export, summary
from workbench.analysis.figures import Analysis
from workbench.analysis.shapes.inference import Dims, InputShapes, infer, infer_once, sizes_key
from workbench.ir import Program
from workbench.results import Format, Group, Overlay, Record, Result
from workbench.runtime.inputs import Inputs
from workbench.support import collector_paused

_COSTS = "parameters", "weight_bytes", "macs", "flops", "bytes_read", "bytes_written", "intensity"


def analyze(
    program: Program,
    inputs: Inputs = None,
    *,
    dims: Dims | None = None,
    shapes: InputShapes | None = None,
) -> Report:
    """See `Model.analyze`. Without real inputs, the report is kept until the graph is edited."""

    with collector_paused():
        if inputs is not None:
            return Report(program, infer(program, inputs, dims, shapes))
        key = "report", sizes_key(program, dims, shapes)
        return program.cache.get(key, lambda: Report(program, infer_once(program, dims, shapes)))


class Report(Analysis, Result):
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

    FORMAT = Format("workbench.report", 1)
    COLUMNS: ClassVar = {
        "node": ("op", "family", "layer", "shape", *_COSTS, "live_bytes", "runs"),
        "op": ("nodes", *_COSTS, "complete"),
        "family": ("nodes", *_COSTS, "complete"),
        "layer": ("depth", "nodes", *_COSTS, "complete"),
    }
    DTYPES: ClassVar = {"shape": object, "intensity": float}

    def to_dict(self) -> Record:
        """The report as plain JSON data. A formula is its text, and an unknown figure None."""
        return {**self.FORMAT._asdict(), **export.to_dict(self)}

    def _records(self, by: str, depth: int | None) -> list[Record]:
        records = super()._records(by, depth)
        if by in ("op", "family"):
            records.sort(
                key=lambda each: summary.weight(each["flops"], each["nodes"]), reverse=True
            )
        return records

    def _describe(self, group: Group, by: str) -> Record:
        cost = self.cost_of(group, by)
        return {"nodes": len(group.rows), **cost._asdict(), "intensity": cost.intensity}

    def overlay(self, figure: str | None = None) -> Overlay:
        """What `model.show(color=...)` paints: the FLOPs, or the figure that is named."""
        overlay, figure = super().overlay(figure), figure or "flops"
        wholes = {self.labels[node]: whole for node, whole in self.wholes(figure).items()}
        in_call = functools.partial(self.in_call, [figure])
        return dataclasses.replace(overlay, wholes=wholes, in_call=in_call)

    def plot(self) -> hooks.Figure:
        """The memory timeline: the bytes that are alive as each node runs."""
        return self.memory.plot()

    def __repr__(self) -> str:
        return summary.as_text(self)

    def _repr_html_(self) -> str:
        return str(hooks.render("analysis.card").report_html(self))
