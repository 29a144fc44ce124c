"""The things that can be drawn. They form a tree, whose leaves are joined by links."""

from __future__ import annotations

import enum
import functools
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.ir import Node, Value
from workbench.structure import Layer


class Kind(enum.StrEnum):
    NODE = "node"
    INPUT = "input"
    OUTPUT = "output"
    LAYER = "layer"
    BODY = "body"  # a control node or a call, with the graphs that it runs
    REPEAT = "repeat"  # a run of identical layers
    CHUNK = "chunk"  # neighbours that are too many to draw one by one
    STUB = "stub"  # stands for a box that is far away, or out of focus


class Link(NamedTuple):
    """A value on its way to the leaf `target`."""

    value: Value
    target: Part


@dataclass(eq=False, repr=False)
class Part:
    """A box, or a group that is drawn as a box when closed and as a frame when open.

    `identity` is the same in every outline of a program, so open layers survive a change of one.
    """

    kind: Kind
    name: str
    identity: tuple[object, ...]
    position: int = 0  # in running order; a group has that of its last leaf
    node: Node | None = None
    value: Value | None = None
    layer: Layer | None = None
    refers_to: Part | None = None
    parent: Part | None = None
    children: list[Part] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    hidden: list[Node] = field(default_factory=list)  # not drawn, but counted in totals

    @functools.cached_property
    def id(self) -> str:
        """A name for DOT and for the browser. A model's own names are never used as one."""
        return "p" + hashlib.blake2b(ascii(self.identity).encode(), digest_size=7).hexdigest()

    @property
    def title(self) -> str:
        return self.name or (self.node.op_type if self.node else "")

    @property
    def depth(self) -> int:
        return sum(1 for _ in self.ancestors())

    def adopt(self, children: Iterable[Part]) -> Part:
        self.children = sorted(children, key=lambda child: child.position)
        for child in self.children:
            child.parent = self
        if self.children:
            self.position = self.children[-1].position
        return self

    def walk(self) -> Iterator[Part]:
        """This part and all below it, each before its children."""
        pending = [self]
        while pending:
            part = pending.pop()
            yield part
            pending += reversed(part.children)

    def ancestors(self) -> Iterator[Part]:
        """The groups around this part, from the innermost to the root."""
        part = self.parent
        while part is not None:
            yield part
            part = part.parent

    @functools.cached_property
    def leaves(self) -> list[Part]:
        return [part for part in self.walk() if not part.children]

    @functools.cached_property
    def drawn_nodes(self) -> list[Node]:
        return [leaf.node for leaf in self.leaves if leaf.node is not None]

    @functools.cached_property
    def nodes(self) -> list[Node]:
        """The drawn and the hidden ones. A function's nodes are here once for each call."""
        return self.drawn_nodes + [node for part in self.walk() for node in part.hidden]

    def __repr__(self) -> str:
        return f"<Part {self.kind} {self.name!r}>"
