"""A picture that is too tall for its room goes on in further columns, as a newspaper does."""

import bisect
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from workbench.render.diagram.captions import Caption
from workbench.render.diagram.dot import edge_id, to_dot
from workbench.render.diagram.folding import Diagram
from workbench.render.diagram.layout import Layout, Point, Rect, Route, lay_out
from workbench.render.diagram.parts import Part

_CUT_FRAME = 4  # Cutting through a frame is as bad as cutting this many edges.
_GAP, _CORNER, _ARROW = 48, 10, 6  # pixels


class Room(NamedTuple):
    """The pixels that a picture may fill."""

    width: float
    height: float

    def scale(self, layout: Layout) -> float:
        """The largest at which all of it is in sight."""
        return min(self.width / (layout.width or 1), self.height / (layout.height or 1))

    def column_counts(self, layout: Layout) -> range:
        """Those that would give the picture about the shape of this room."""
        ideal = math.sqrt(layout.height * self.width / ((layout.width or 1) * self.height))
        return range(max(int(ideal), 2), int(ideal) + 2)


def columns(diagram: Diagram, count: int) -> dict[Part, int]:
    """The column of each leaf. They are about equally long, and part where few edges cross."""
    ranks, rows = diagram.ranks, max(diagram.ranks.values(), default=0) + 1
    damage: Counter[int] = Counter()  # of a cut just above each row
    for edge in diagram.edges:
        first, last = sorted(ranks[box] for box in edge)
        damage.update(range(first + 1, last + 1))
    framed = defaultdict(list)
    for box in diagram.boxes:
        for frame in box.ancestors():
            framed[frame].append(ranks[box])
    for inside in filter(None, map(framed.get, diagram.frames)):
        damage.update(dict.fromkeys(range(min(inside) + 1, max(inside) + 1), _CUT_FRAME))
    slack = round(rows / count / 5)
    cuts = [
        min(range(ideal - slack, ideal + slack + 1), key=lambda r: (damage[r], abs(r - ideal)))
        for ideal in (round(rows * column / count) for column in range(1, count))
    ]
    return {leaf: bisect.bisect(cuts, ranks[box]) for leaf, box in diagram.box_of.items()}


def lay_out_columns(diagram: Diagram, captions: Mapping[Part, Caption], seconds: float) -> Layout:
    """Each column is laid out alone, since Graphviz would put them in any order."""
    rects: dict[str, Rect] = {}
    routes: dict[str, Route] = {}
    sequels, gaps, left, height = [], {}, 0.0, 0.0
    for number in sorted(set(diagram.columns.values())):
        column = _column(diagram, number)
        begun = [frame for frame in column.frames if frame.id in rects]
        layout = lay_out(to_dot(column, captions, untitled=begun).source, seconds)
        moved = {id: rect._replace(x=rect.x + left) for id, rect in layout.rects.items()}
        sequels += [(frame.id, moved.pop(frame.id)) for frame in begun]
        rects |= moved
        routes |= {id: _moved(route, left) for id, route in layout.routes.items()}
        left, height = left + layout.width + _GAP, max(height, layout.height)
        gaps[number] = left - _GAP / 2
    for source, target in diagram.turns:
        gap = gaps[diagram.columns[source]]
        routes[edge_id((source, target))] = _turn(rects[source.id], gap, rects[target.id])
    return Layout(left - _GAP, height, rects, routes, tuple(sequels))


def _column(diagram: Diagram, number: int) -> Diagram:
    boxes = [box for box in diagram.boxes if diagram.columns[box] == number]
    around = {frame for box in boxes for frame in box.ancestors()}
    edges = {edge: values for edge, values in diagram.edges.items() if set(edge) <= set(boxes)}
    return Diagram(
        boxes,
        [frame for frame in diagram.frames if frame in around],
        {},
        edges,
        ranks=diagram.ranks,
        forks={edge: fork for edge, fork in diagram.forks.items() if edge in edges},
    )


def _moved(route: Route, right: float) -> Route:
    tip = route.tip and (route.tip[0] + right, route.tip[1])
    return Route([(x + right, y) for x, y in route.points], tip)


def _turn(source: Rect, gap: float, target: Rect) -> Route:
    """Out of the side of one box, along the gap, and into the side of the other."""
    start, end = source.y + source.height / 2, target.y + target.height / 2
    bend = max(-_CORNER, min((end - start) / 2, _CORNER))
    stops: list[Point] = [
        (source.x + source.width, start),
        (gap - _CORNER, start),
        (gap, start + bend),
        (gap, end - bend),
        (gap + _CORNER, end),
        (target.x - _ARROW, end),
    ]
    pulls = stops[0], (gap, start), stops[2], (gap, end), stops[4]
    curves = ((pull, pull, stop) for pull, stop in zip(pulls, stops[1:], strict=True))
    return Route([stops[0], *itertools.chain(*curves)], (target.x, end))
