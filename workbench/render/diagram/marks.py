"""A debugger's progress, as classes for the boxes in the picture."""

from collections.abc import Container
from typing import Any, NamedTuple

from workbench.ir import Node
from workbench.render.diagram.folding import Diagram
from workbench.render.diagram.outline import Outline
from workbench.render.diagram.parts import Part


class Marks(NamedTuple):
    """With `done` None, no node is dimmed as still to come."""

    current: Node | None
    done: Container[Node] | None
    live: frozenset[Node]
    breakpoints: frozenset[Node]
    follow: bool

    def by_box(self, diagram: Diagram, outline: Outline) -> dict[str, Any]:
        """The ids of the boxes in each state. A closed group has the states of its nodes."""

        def boxes(nodes: frozenset[Node], or_next: bool = False) -> list[str]:
            parts = (outline.part_for(n) for n in nodes if or_next or n in outline.parts)
            shown = (diagram.shown(part) for part in parts if part is not outline.root)
            return sorted({part.id for part in shown if part is not None})

        return {
            "current": boxes(frozenset([self.current] if self.current else []), or_next=True),
            "follow": self.follow,
            "live": boxes(self.live),
            "breakpoint": boxes(self.breakpoints, or_next=True),
            "ahead": [box.id for box in diagram.boxes if self._is_ahead(box)],
        }

    def _is_ahead(self, box: Part) -> bool:
        if self.done is None:
            return False
        producer = box.value.producer if box.value else None
        nodes = box.drawn_nodes or ([producer] if producer else [])
        return bool(nodes) and not any(node in self.done for node in nodes)
