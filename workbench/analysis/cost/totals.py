"""The cost of every node over all of its runs, and sums of them."""

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from workbench.analysis import sizes
from workbench.analysis.cost.weights import Weights, count_weights
from workbench.analysis.cost.work import Obstacle, Work, lower_bound, work_of
from workbench.analysis.shapes.facts import Gap
from workbench.analysis.shapes.inference import Inference
from workbench.analysis.shapes.trace import Entry, Frame, Visit
from workbench.ir import Node, Program
from workbench.ops.machinery import Size
from workbench.results import roll_up


class NodeCost(NamedTuple):
    """The work of a node over all its `runs`, or of several nodes together.

    A figure is an int, a formula, or None when it is unknown. Unless the cost is `complete`, the
    figures that are there are lower bounds, or those of one run where `runs` is unknown.
    """

    macs: Size
    flops: Size
    bytes_read: Size
    bytes_written: Size
    parameters: int = 0
    weight_bytes: int = 0
    runs: Size = 1
    complete: bool = True

    @property
    def intensity(self) -> float | None:
        """FLOPs per byte read or written, when those are numbers."""
        figures = self.flops, self.bytes_read, self.bytes_written
        if not all(isinstance(figure, int) for figure in figures):
            return None
        moved = self.bytes_read + self.bytes_written
        return self.flops / moved if moved else 0.0


def add_costs(costs: Iterable[NodeCost]) -> NodeCost:
    """A figure of which nothing is known stays unknown, and does not become 0."""
    parts = list(costs)
    complete = all(part.complete for part in parts)
    columns = ([getattr(part, name) for part in parts] for name in Work._fields)
    figures = [roll_up(terms, sizes.total).known for terms in columns]
    parameters = sum(part.parameters for part in parts)
    weight_bytes = sum(part.weight_bytes for part in parts)
    runs = None if any(part.runs is None for part in parts) else 1
    return NodeCost(*Work(*figures), parameters, weight_bytes, runs, complete)


class _Bound(NamedTuple):
    """Work that is certain to be done, and whether that is all of it."""

    work: Work
    complete: bool


class _Step(NamedTuple):
    """A node in one frame, with the steps of each body that it enters, and how often it does."""

    node: Node
    bound: _Bound
    bodies: list[tuple[list["_Step"], Size]]


class Calls:
    """The work inside a function, call by call. A row of the report has the sum over all calls."""

    def __init__(self, main: list[_Step]) -> None:
        self._reached = {tuple[Node, ...](): _by_node([(main, 1)])}

    def cost(self, calls: tuple[Node, ...], node: Node) -> NodeCost:
        """Of a node with its bodies, inside `calls`, which go from the outermost inwards."""
        parts = self._inside(calls).get(node, [])
        work, complete = _sum_bounds(_scaled(s.bound, 1 if n is None else n) for s, n in parts)
        runs = sizes.public(sizes.total(count for _, count in parts))
        return NodeCost(*_public(_unknown_unless(complete, work)), runs=runs, complete=complete)

    def _inside(self, calls: tuple[Node, ...]) -> dict[Node, list[tuple[_Step, Size]]]:
        if calls not in self._reached:
            self._reached[calls] = _by_node(_entered(self._inside(calls[:-1]).get(calls[-1], [])))
        return self._reached[calls]


def _by_node(frames: list[tuple[list[_Step], Size]]) -> dict[Node, list[tuple[_Step, Size]]]:
    """The steps of these frames and of their If and Loop bodies, each with its number of runs."""
    found: dict[Node, list[tuple[_Step, Size]]] = {}
    while frames:
        steps = [(step, runs) for frame, runs in frames for step in frame]
        for step, runs in steps:
            found.setdefault(step.node, []).append((step, runs))
        frames = _entered([(step, runs) for step, runs in steps if step.node.subgraphs])
    return found


def _entered(steps: list[tuple[_Step, Size]]) -> list[tuple[list[_Step], Size]]:
    return [
        (body, sizes.product([runs, count])) for step, runs in steps for body, count in step.bodies
    ]


class Costs:
    """`own` leaves the work of bodies to their nodes. `whole` has each node that runs bodies."""

    def __init__(self, program: Program, inference: Inference) -> None:
        running = {frame.graph for frame, runs in inference.runs.items() if runs != 0}
        self.weights, self._shares = count_weights(program, running)
        self.gaps: dict[Gap, None] = {}
        self._works: dict[Hashable, tuple[Work, Obstacle | None]] = {}
        self._frames: dict[Frame, _Bound] = {}
        self._steps: dict[Frame, list[_Step]] = defaultdict(list)
        self._has_calls = bool(program.functions)
        self._own: dict[Node, list[tuple[Work, Size]]] = defaultdict(list)
        self._whole: dict[Node, list[tuple[_Bound, Size]]] = defaultdict(list)
        for frame in inference.frames:
            self._add_frame(frame, inference.runs[frame])
        self.total = Work(*map(sizes.public, self._frames[inference.main].work))
        self.own = {node: self._own_cost(node) for node in program.all_nodes()}
        self.whole = {node: self._whole_cost(node, parts) for node, parts in self._whole.items()}
        self.calls = Calls(self._steps[inference.main])

    def _add_frame(self, frame: Frame, runs: Size) -> None:
        bounds = []
        for visit in frame.visits:
            if visit.entries is None:
                work = self._work(visit, is_run=runs != 0)
                bounds.append(_Bound(work, work.is_known))
            else:
                work = Work() if visit.entries or not visit.gap else Work(None, None, None, None)
                bounds.append(self._bodies(visit, visit.entries))
                self._whole[visit.node].append((bounds[-1], runs))
            self._own[visit.node].append((work, runs))
        self._frames[frame] = _sum_bounds(bounds)
        if self._has_calls:
            for visit, bound in zip(frame.visits, bounds, strict=True):
                bodies = [(self._steps[entry.frame], entry.count) for entry in visit.entries or ()]
                self._steps[frame].append(_Step(visit.node, bound, bodies))

    def _work(self, visit: Visit, is_run: bool) -> Work:
        key = visit.query, *visit.outputs
        if key not in self._works:
            self._works[key] = work_of(visit)
        work, obstacle = self._works[key]
        if obstacle is not None and is_run:
            self.gaps[Gap(visit.node, *obstacle)] = None
        return work

    def _bodies(self, visit: Visit, entries: Sequence[Entry]) -> _Bound:
        if visit.gap is not None and visit.node.op_type == "If" and entries:
            branches = zip(*(self._frames[entry.frame].work for entry in entries), strict=True)
            return _Bound(
                Work(*(functools.reduce(sizes.smaller, pair) for pair in branches)), False
            )
        bound = _sum_bounds(
            _scaled(self._frames[frame], least if count is None else count)
            for frame, count, least in entries
        )
        return _Bound(bound.work, bound.complete and visit.gap is None)

    def _own_cost(self, node: Node) -> NodeCost:
        parts = self._own.get(node, [])
        if len(parts) == 1 and parts[0][1] == 1:
            work, runs = parts[0]
        else:
            scaled = [work.times(1 if runs is None else runs) for work, runs in parts]
            work = Work(*map(sizes.total, zip(*scaled, strict=True)))
            runs = sizes.total(runs for _, runs in parts)
        share = self._shares.get(node) or Weights()
        complete = work.is_known and runs is not None
        return NodeCost(*_public(work), *share, sizes.public(runs), complete)

    def _whole_cost(self, node: Node, parts: Sequence[tuple[_Bound, Size]]) -> NodeCost:
        work, complete = _sum_bounds(_scaled(b, 1 if runs is None else runs) for b, runs in parts)
        work, own = _unknown_unless(complete, work), self.own[node]
        return NodeCost(
            *_public(work), own.parameters, own.weight_bytes, own.runs, complete and own.complete
        )


@functools.lru_cache(maxsize=1024)
def _public(work: Work) -> Work:
    return Work._make(map(sizes.public, work))


def _unknown_unless(complete: bool, work: Work) -> Work:
    """A lower bound of 0 says nothing."""
    return work if complete else Work(*(None if figure == 0 else figure for figure in work))


def _scaled(bound: _Bound, count: Size) -> _Bound:
    return _Bound(bound.work.times(count), bound.complete or count == 0)


def _sum_bounds(bounds: Iterable[_Bound]) -> _Bound:
    parts = list(bounds)
    return _Bound(lower_bound(part.work for part in parts), all(part.complete for part in parts))
