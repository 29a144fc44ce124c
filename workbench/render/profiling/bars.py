"""The list of bars in a profile's widget, and the words about what is selected."""

from typing import Any, NamedTuple

from workbench.profiling import Profile
from workbench.profiling.rows import FOLDED, FUSED, NO_NODE, NOT_RUN
from workbench.render import html
from workbench.render.palette import BLUE
from workbench.render.profiling.charts import BOUND_COLOURS
from workbench.results import Record
from workbench.support import counted, printable
from workbench.support.units import format_bytes, format_count, format_figure, format_seconds

GROUPINGS = ("node", "op", "layer")

_MOST_BARS = 200


class Bar(NamedTuple):
    """A click on it selects `target`."""

    target: str
    label: str
    seconds: float
    share: float
    is_selected: bool
    colour: str = BLUE
    indent: int = 0

    def to_json(self) -> dict[str, Any]:
        return {
            "label": printable(self.label, 120),
            "time": format_seconds(self.seconds),
            "share": self.share,
            "selected": self.is_selected,
            "colour": self.colour,
            "indent": self.indent,
        }


class ProfileBars:
    def __init__(self, profile: Profile) -> None:
        self._backend = profile.backend
        self._nodes = {record["node"]: record for record in profile.records("node")}
        self._layers = {record["layer"]: record for record in profile.records("layer")}
        self._ops = profile.records("op")
        self._kernels = {kernel.name: kernel for kernel in profile.data.kernels}

    def bars(self, by: str, selected: str | None) -> list[Bar]:
        """The slowest, and the selected one however quick it is."""
        node = self._nodes.get(selected)
        if by == "layer":
            return self._layer_bars(node["layer"] if node else selected)
        if by == "op":
            return self._op_bars(node)
        return [
            Bar(name, name, r["seconds"], r["share"], r is node, BOUND_COLOURS[r["bound"]])
            for rank, (name, r) in enumerate(self._nodes.items())
            if (rank < _MOST_BARS and r["calls"]) or r is node
        ]

    def details(self, name: str | None) -> str:
        """HTML about a node or a layer, and '' for any other name."""
        if name in self._nodes:
            record = self._nodes[name]
            lines = [self._figures(record), self._fate(record)]
            heading = html.join([html.tag("b", record["op"]), html.code(name)], " ")
        elif name in self._layers:
            record = self._layers[name]
            total = f"{format_seconds(record['total_seconds'])} ({record['total_share']:.1%})"
            lines = [f"{total}, of which {format_seconds(record['seconds'])} in its own nodes"]
            heading = html.join([html.tag("b", "Layer"), html.code(name)], " ")
        else:
            return ""
        return html.join(html.tag("div", line) for line in [heading, *lines] if line)

    def _op_bars(self, node: Record | None) -> list[Bar]:
        """An operator's bar selects its slowest node."""
        slowest: dict[str, str] = {}
        for name, record in self._nodes.items():
            slowest.setdefault(record["op"], name)
        chosen = node and node["op"]
        return [
            Bar(slowest[r["op"]], r["op"], r["seconds"], r["share"], r["op"] == chosen)
            for r in self._ops
            if r["seconds"] or r["op"] == chosen
        ]

    def _layer_bars(self, selected: str | None) -> list[Bar]:
        """In tree order. No layer is quicker than one inside it, so the tree stays whole."""
        ranked = sorted(self._layers.values(), key=lambda record: -record["total_seconds"])
        kept = {record["layer"] for record in ranked[:_MOST_BARS] if record["total_seconds"]}
        return [
            Bar(
                path,
                path.rpartition("/")[2] or "whole model",
                record["total_seconds"],
                record["total_share"],
                path == selected,
                indent=record["depth"],
            )
            for path, record in self._layers.items()
            if path in kept or f"{selected}/".startswith(f"{path}/")
        ]

    def _figures(self, record: Record) -> str:
        if not record["calls"]:
            return ""
        calls = f" in {record['calls']:,} calls" if record["calls"] > 1 else ""
        parts = [f"{format_seconds(record['seconds'])} ({record['share']:.1%}){calls}"]
        if record["flops"]:
            speed = format_figure(record["gflop_per_second"]) or "?"
            parts.append(f"{format_count(record['flops'])} FLOPs at {speed} GFLOP/s")
        if record["bytes"]:
            speed = format_figure(record["gb_per_second"]) or "?"
            parts.append(f"{format_bytes(record['bytes'])} at {speed} GB/s")
        if record["bound"]:
            parts.append(f"bound by {record['bound']}")
        return " · ".join(parts)

    def _fate(self, record: Record) -> str:
        if record["status"] == FUSED:
            kernel = self._kernels[record["kernel"]]
            others = counted(len(kernel.members) - 1, "other node")
            time = format_seconds(kernel.seconds)
            return f"Fused with {others} into one {kernel.op} kernel, which takes {time}."
        if moved := record["transferred_bytes"]:
            return (
                f"Ran on {record['runs_on']}, and moved {format_bytes(moved)} to or from the GPU."
            )
        return {
            FOLDED: f"Folded away: on {self._backend}, it is no part of a run.",
            NOT_RUN: "It did not run on these inputs.",
            NO_NODE: f"Work of {self._backend}'s own, which belongs to no node of the model.",
        }.get(record["status"], "")
