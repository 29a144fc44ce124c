"""The timeline of a profile, as lanes of boxes for the browser to draw."""

from collections import Counter
from typing import Any, NamedTuple

from workbench.profiling import Profile
from workbench.profiling.bounds import bound_of
from workbench.profiling.data import Kernel, ProfileData, Span
from workbench.profiling.rows import unmapped_name
from workbench.render.profiling.charts import BOUND_COLOURS
from workbench.results import NO_LAYER
from workbench.results.table import enclosing_layers
from workbench.support import printable

_MOST_LAYER_LANES = 4
_CAPTION = "A typical run, from each kernel's median time"


class Item(NamedTuple):
    """What a box stands for: a kernel or a layer. A click on it selects `target`."""

    target: str
    label: str
    kind: str
    colour: str | None  # None for a layer
    names: tuple[str, ...]  # Selecting any of these marks it.
    layer: str


def typical_run(data: ProfileData) -> list[Span]:
    """The recorded calls with the times of the bars, end to end. One run alone has its stalls.

    A call that had others inside it, as one of ONNX Runtime's loops has, still surrounds them.
    """
    counts, now = Counter(span.kernel for span in data.timeline), 0.0
    spans: list[Span] = []
    around: list[int] = []
    for index, (number, start, seconds) in enumerate(data.timeline):
        while around and not _surrounds(data.timeline[around[-1]], start + seconds / 2):
            around.pop()
        kernel = data.kernels[number]
        spans.append(Span(number, now, 0.0))
        now += kernel.seconds / max(kernel.calls, counts[number])
        around.append(index)
        for each in around:
            spans[each] = spans[each]._replace(seconds=now - spans[each].start)
    return spans


def _surrounds(span: Span, moment: float) -> bool:
    return span.start <= moment < span.start + span.seconds


class Lanes:
    """The kernels come first among `items`, so a span's kernel is also its item."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._timeline = typical_run(profile.data)
        self._rows = {row.node.label: row for row in profile.node_table.rows}
        self.items = [self._kernel_item(kernel) for kernel in profile.data.kernels]
        self._layer_items: dict[str, int] = {}

    def items_of(self, name: str | None) -> list[int]:
        """Those of a node, or of a layer with all that is inside it."""
        if name is None or name in self._rows:
            return [number for number, item in enumerate(self.items) if name in item.names]
        inside = f"{name.rstrip('/')}/"
        return [n for n, item in enumerate(self.items) if f"{item.layer}/".startswith(inside)]

    def to_json(self) -> dict[str, Any]:
        """A box is [item, start, length], in microseconds. The outermost lane comes first."""
        lanes = [*self._layer_lanes(), *self._kernel_lanes()]
        return {
            "lanes": [
                [
                    [item, round(start * 1e6, 2), round((end - start) * 1e6, 2)]
                    for item, start, end in lane
                ]
                for lane in lanes
            ],
            "items": [
                [printable(item.label, 60), printable(item.target, 120), item.kind, item.colour]
                for item in self.items
            ],
            "caption": _CAPTION,
            "legend": [
                [f"bound by {kind}" if kind else "work unknown", colour]
                for kind, colour in BOUND_COLOURS.items()
                if any(item.colour == colour for item in self.items)
            ],
        }

    def _kernel_item(self, kernel: Kernel) -> Item:
        names = kernel.members or (unmapped_name(kernel),)
        lead = max(
            (self._rows[name] for name in names), key=lambda row: row.figures["seconds"]
        ).node
        colour = BOUND_COLOURS[bound_of(kernel, self._profile.ceilings).kind]
        kind = f"{kernel.op}, {len(names)} fused nodes" if len(names) > 1 else kernel.op
        kind += f", on {kernel.provider}" * kernel.is_offloaded
        return Item(lead.label, kernel.op, printable(kind, 60), colour, names, lead.layer)

    def _kernel_lanes(self) -> list[list[tuple[int, float, float]]]:
        """A kernel that runs inside another, as in one of ONNX Runtime's loops, goes below it."""
        lanes: list[list[tuple[int, float, float]]] = [[]]
        for kernel, start, seconds in self._timeline:
            free = (lane for lane in lanes if not lane or lane[-1][2] <= start + 1e-9)
            if (lane := next(free, None)) is None:
                lanes.append(lane := [])
            lane.append((kernel, start, start + seconds))
        return lanes

    def _layer_lanes(self) -> list[list[tuple[int, float, float]]]:
        """Neighbours in one layer make one box. Layers that hold nearly all time say nothing."""
        records = self._profile.records("layer")
        outer = {record["depth"] for record in records if record["total_share"] > 0.9}
        depths = sorted({record["depth"] for record in records} - outer - {0})
        lanes: dict[int, list[tuple[int, float, float]]] = {
            depth: [] for depth in depths[:_MOST_LAYER_LANES]
        }
        previous: list[str] = []
        for kernel, start, seconds in self._timeline:
            layer = self.items[kernel].layer
            paths = [] if layer == NO_LAYER else enclosing_layers(layer)
            for depth, lane in lanes.items():
                if paths[depth : depth + 1] == previous[depth : depth + 1] != []:
                    lane[-1] = lane[-1][0], lane[-1][1], max(lane[-1][2], start + seconds)
                elif depth < len(paths):
                    lane.append((self._layer_item(paths[depth]), start, start + seconds))
            previous = paths
        return [lane for lane in lanes.values() if lane]

    def _layer_item(self, path: str) -> int:
        if path not in self._layer_items:
            self._layer_items[path] = len(self.items)
            self.items.append(Item(path, path.rpartition("/")[2], "layer", None, (), path))
        return self._layer_items[path]
