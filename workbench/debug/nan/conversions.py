"""From a node that a converter inserted to the one that the user knows."""

import contextlib
from typing import NamedTuple

from workbench.debug.subject import Subject
from workbench.errors import ExecutionError
from workbench.ir import Node, Value
from workbench.ops import traits_of
from workbench.ops.machinery import Trait
from workbench.passes.float16.casts import is_inserted


class Place(NamedTuple):
    """A step of a run."""

    node: Node | None
    position: int
    path: str


def behind_conversion(subject: Subject, place: Place) -> Place:
    """The step that reads what an inserted node gives: keeping that in float32 removes the Cast.

    Where none does, as at an output, it is the step that made the value, if there is one.
    """
    if place.node is None or not is_inserted(place.node):
        return place
    readers, maker = _readers(place.node), unconverted(place.node).producer
    execution, found = subject.start(), Place(None, place.position, "")
    with contextlib.suppress(ExecutionError):
        while (step := execution.next_step) is not None:
            if step.node in readers and execution.position > place.position:
                return Place(step.node, execution.position, execution.path)
            if step.node is maker and execution.position < place.position:
                found = Place(maker, execution.position, execution.path)
            execution.advance(1)
    return found


def unconverted(node: Node) -> Value:
    """The user's value that an inserted node converts."""
    value = node.operands[0]
    return unconverted(value.producer) if value.producer and is_inserted(value.producer) else value


def _readers(node: Node) -> set[Node]:
    """The user's nodes that read the numbers of an inserted one."""
    found: set[Node] = set()
    for reader in node.results[0].consumers:
        if is_inserted(reader):
            found |= _readers(reader)
        elif Trait.READS_ONLY_SHAPES not in traits_of(reader):
            found.add(reader)
    return found
