"""Where Graphviz puts each box, frame and edge. The origin is at the top left."""

import functools
import json
from dataclasses import dataclass
from typing import NamedTuple

from workbench.render.diagram import engine

Point = tuple[float, float]


class Rect(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Route(NamedTuple):
    """The control points of a chain of cubic curves, and the tip of the arrow after them."""

    points: list[Point]
    tip: Point | None


@dataclass(frozen=True)
class Layout:
    width: float
    height: float
    rects: dict[str, Rect]
    routes: dict[str, Route]
    sequels: tuple[tuple[str, Rect], ...] = ()  # where frames go on in later columns


@functools.lru_cache(maxsize=64)
def lay_out(source: str, seconds: float) -> Layout:
    """Lay out DOT whose nodes, clusters and edges all have an `id`."""
    graph = json.loads(engine.run_dot(source, "json0", seconds))
    _, _, width, height = _numbers(graph.get("bb", "0,0,0,0"))
    rects = {}
    for item in graph.get("objects", ()):
        if "id" not in item:
            continue
        if "pos" in item:
            x, y = _numbers(item["pos"])
            w, h = round(72 * float(item["width"])), round(72 * float(item["height"]))
            rects[item["id"]] = Rect(x - w / 2, height - y - h / 2, w, h)
        elif "bb" in item:
            left, bottom, right, top = _numbers(item["bb"])
            rects[item["id"]] = Rect(left, height - top, right - left, top - bottom)
    routes = {e["id"]: _route(e["pos"], height) for e in graph.get("edges", ()) if "pos" in e}
    return Layout(width, height, rects, routes)


def _numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]


def _route(spline: str, height: float) -> Route:
    """Read Graphviz's splineType, in which 'e,' marks an arrow at the end and 's,' at the start."""
    words = spline.partition(";")[0].split()
    points = [(x, height - y) for x, y in (_numbers(word.lstrip("es,")) for word in words)]
    if words[0].startswith("e"):
        return Route(points[1:], points[0])
    return Route(points[:0:-1], points[0]) if words[0].startswith("s") else Route(points, None)
