"""The result of inference: what a run would do, in facts in place of arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.analysis import sizes
from workbench.analysis.shapes.facts import Fact, Gap, join
from workbench.analysis.shapes.query import Query
from workbench.ir import Graph, Node, Value
from workbench.ops.machinery import Size


class Entry(NamedTuple):
    """A body that a node enters `count` times. None is an unknown number, of `least` or more."""

    frame: Frame
    count: Size
    least: int = 0


class Visit(NamedTuple):
    """One node in one frame.

    A control node or a call has `entries`, and a `gap` if their counts are unknown. An operator
    that is defined by a function in its schema has that function's frame as `definition`.
    """

    node: Node
    query: Query
    outputs: Sequence[Fact]
    entries: Sequence[Entry] | None = None
    gap: Gap | None = None
    definition: Frame | None = None


@dataclass(eq=False)
class Frame:
    """One graph with one set of inputs. Calls and iterations that are alike share a frame."""

    graph: Graph
    facts: dict[Value, Fact]
    visits: list[Visit] = field(default_factory=list)

    def nested(self) -> list[Frame]:
        """Every frame that this one leads to, each before those that enter it, then itself."""
        done: dict[Frame, None] = {}
        pending = [(self, False)]
        while pending:
            frame, is_ready = pending.pop()
            if is_ready:
                done[frame] = None
            elif frame not in done:
                pending.append((frame, True))
                for visit in frame.visits:
                    pending += [(entry.frame, False) for entry in visit.entries or ()]
        return list(done)


def count_runs(frames: Sequence[Frame]) -> dict[Frame, Size]:
    """How often each of `Frame.nested()` runs in all."""
    terms: dict[Frame, list[Size]] = {frames[-1]: [1]}
    runs: dict[Frame, Size] = {}
    for frame in reversed(frames):
        runs[frame] = sizes.total(terms[frame])
        for visit in frame.visits:
            for entry in visit.entries or ():
                terms.setdefault(entry.frame, []).append(sizes.product([runs[frame], entry.count]))
    return runs


def merged_facts(runs: Mapping[Frame, Size]) -> dict[Value, Fact]:
    """For each value, what holds in every frame that runs, or else in those that never do."""
    running = {frame.graph for frame, count in runs.items() if count != 0}
    facts: dict[Value, Fact] = {}
    for frame, count in runs.items():
        if count == 0 and frame.graph in running:
            continue
        for value, fact in frame.facts.items():
            if value.graph is frame.graph:
                facts[value] = join(facts[value], fact) if value in facts else fact
    return facts
