"""What a profile's tab says of the node or the layer that is selected."""

from workbench.profiling import Profile
from workbench.profiling.rows import FOLDED, FUSED, NO_NODE, NOT_RUN
from workbench.render import html
from workbench.results import Record
from workbench.support import counted
from workbench.support.units import format_bytes, format_count, format_figure, format_seconds


def format_share(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


class ProfileWords:
    def __init__(self, profile: Profile) -> None:
        self._backend = profile.backend
        self._nodes = {record["node"]: record for record in profile.records("node")}
        self._layers = {record["layer"]: record for record in profile.records("layer")}
        self._estimates = profile.overlay().estimates
        self._kernels = {kernel.name: kernel for kernel in profile.data.kernels}

    def details(self, name: str | None) -> str:
        """HTML about a node or a layer, and '' for any other name."""
        if name in self._nodes:
            record = self._nodes[name]
            lines = [self._figures(record), self._fate(record)]
            heading = html.join([html.tag("b", record["op"]), html.code(name)], " ")
        elif name in self._layers:
            record = self._layers[name]
            total = _time(record["total_seconds"], record["total_share"])
            lines = [f"{total}, of which {format_seconds(record['seconds'])} in its own nodes"]
            heading = html.join([html.tag("b", "Layer"), html.code(name)], " ")
        else:
            return ""
        return html.join(html.tag("div", line) for line in [heading, *lines] if line)

    def _figures(self, record: Record) -> str:
        if not record["calls"]:
            return ""
        calls = f" in {record['calls']:,} calls" if record["calls"] > 1 else ""
        about = "~ " if record["node"] in self._estimates else ""
        parts = [about + _time(record["seconds"], record["share"]) + calls]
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


def _time(seconds: float, share: float) -> str:
    return f"{format_seconds(seconds)} ({format_share(share)})"
