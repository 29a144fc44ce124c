"""A picture that is too tall for its room goes on in further columns, as a newspaper does."""

import bisect
import math
from collections import Counter, defaultdict
from typing import NamedTuple

from workbench.render.diagram.folding import Diagram
from workbench.render.diagram.layout import Layout
from workbench.render.diagram.parts import Part

_CUT_FRAME = 4  # Cutting through a frame is as bad as cutting this many edges.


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
