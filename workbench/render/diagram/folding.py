"""Choose the boxes and edges to draw, given which groups are open."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from workbench.ir import Node, Value, is_op
from workbench.render.diagram.outline import Outline
from workbench.render.diagram.parts import Kind, Part

# Graphviz's time grows with the number of ranks that edges cross, far more than with the boxes.
_SHORT_SPAN, _LONGEST_SPAN, _TOTAL_SPAN = 3, 36, 1200
_MOST_FAR_ROWS, _MOST_STUBS = 3, 4
_NEIGHBOURS, _NEIGHBOUR_STEPS = 30, 3

# A first picture fits the widget at a size that can be read. A small model is shown whole.
_FIRST_RANKS, _FIRST_BOXES, _FIRST_TRIES, _SMALL_MODEL = 9, 24, 16, 30
_MAIN_SHARE = 0.8

Edge = tuple[Part, Part]


class Fork(NamedTuple):
    """A point inside `frame` where the edges from `source` part, just above the row `rank`."""

    id: str
    source: Part
    frame: Part
    rank: int


@dataclass
class Diagram:
    """`boxes` are in running order, and `frames`, the open groups, come before their content."""

    boxes: list[Part]
    frames: list[Part]
    box_of: dict[Part, Part]  # for each leaf that is in the picture
    edges: dict[Edge, dict[Value, None]] = field(default_factory=dict)
    results: dict[Part, dict[Value, None]] = field(default_factory=dict)  # what leaves each box
    ranks: dict[Part, int] = field(default_factory=dict)
    forks: dict[Edge, Fork] = field(default_factory=dict)
    columns: dict[Part, int] = field(default_factory=dict)  # of each box
    turns: set[Edge] = field(default_factory=set)  # the edges from one column to the next

    def shown(self, part: Part) -> Part | None:
        """The box or frame that shows `part`, or the closed group that holds it."""
        return part if part in self.frames else self.box_of.get(part.leaves[-1])


def fold(
    outline: Outline,
    opened: Container[str],
    focus: Part | None = None,
    columns: Mapping[Part, int] = {},
) -> Diagram:
    """The whole model, one group, or a leaf's neighbourhood, with the `opened` ids unfolded.

    `columns` has the column of each leaf, in a picture that is wrapped.
    """
    top = focus or outline.root
    if top.children or top is outline.root:
        diagram = _unfolded(top, opened)
    else:
        near = _neighbourhood(outline, top)
        diagram = Diagram(near, [], {leaf: leaf for leaf in near})
    beyond = _connect(diagram, outline.leaves)
    diagram.columns = column = {box: columns.get(box.leaves[-1], 0) for box in diagram.boxes}
    crossing = {e: diagram.edges.pop(e) for e in [*diagram.edges] if column[e[0]] != column[e[1]]}
    diagram.ranks = _ranks(diagram)
    turns = {edge: crossing.pop(edge) for edge in _turns(diagram, crossing)}
    beyond |= crossing | {edge: diagram.edges.pop(edge) for edge in _too_long(diagram)}
    _add_stubs(diagram, beyond)
    if diagram.frames:
        _add_forks(diagram)
    diagram.edges |= turns
    diagram.turns = set(turns)
    return diagram


def first_opened(outline: Outline, top: Part, idle: frozenset[Node] = frozenset()) -> set[str]:
    """The groups to open at first: the largest ones, for as long as the picture stays small.

    An If that is nearly the whole model, as in a merged decoder, opens on the branch that runs.
    """
    if len(top.leaves) <= _SMALL_MODEL:
        return {part.id for part in top.walk() if part.children and part.kind is not Kind.BODY}
    if choice := next((child for child in top.children if _is_main_choice(child, top)), None):
        branches = [child for child in choice.children if child.kind is Kind.LAYER]
        running = [branch for branch in branches if not idle.issuperset(branch.drawn_nodes)]
        if len(running) != 1:
            return {choice.id}
        return {choice.id, running[0].id, *first_opened(outline, running[0], idle)}
    opened: set[str] = set()
    candidates = _openable(top)
    for _ in range(_FIRST_TRIES):
        if not candidates:
            break
        group = max(candidates, key=lambda part: len(part.leaves))
        candidates.remove(group)
        trial = fold(outline, opened | {group.id}, top)
        if len(trial.boxes) <= _FIRST_BOXES and max(trial.ranks.values()) < _FIRST_RANKS:
            opened.add(group.id)
            candidates += [g for g in _openable(group) if 4 * len(g.leaves) > len(top.leaves)]
    return opened


def _is_main_choice(part: Part, top: Part) -> bool:
    is_choice = part.node is not None and is_op(part.node, "If")
    return is_choice and len(part.nodes) > _MAIN_SHARE * len(top.nodes)


def _openable(group: Part) -> list[Part]:
    layers = (child for child in group.children if child.kind is Kind.LAYER)
    return [
        layer for layer in layers if len(layer.children) < _FIRST_BOXES and len(layer.leaves) > 3
    ]


def _unfolded(top: Part, opened: Container[str]) -> Diagram:
    boxes, frames = [], [top] if top.parent else []
    pending = top.children[::-1]
    while pending:
        part = pending.pop()
        if part.children and part.id in opened:
            frames.append(part)
            pending += reversed(part.children)
        else:
            boxes.append(part)
    return Diagram(boxes, frames, {leaf: box for box in boxes for leaf in box.leaves})


def _neighbourhood(outline: Outline, centre: Part) -> list[Part]:
    """The leaves a few steps upstream and downstream."""
    before, after = defaultdict(list), defaultdict(list)
    for leaf in outline.leaves:
        for link in leaf.links:
            after[leaf].append(link.target)
            before[link.target].append(leaf)
    found = {centre: None}
    for step in (before, after):
        front, limit = [centre], len(found) + _NEIGHBOURS // 2
        for _ in range(_NEIGHBOUR_STEPS):
            reached = dict.fromkeys(n for leaf in front for n in step[leaf] if n not in found)
            front = list(reached)[: limit - len(found)]
            found.update(dict.fromkeys(front))
    return sorted(found, key=lambda leaf: leaf.position)


def _connect(diagram: Diagram, leaves: Iterable[Part]) -> dict[Edge, dict[Value, None]]:
    """Fill in the edges, and return those that have one end outside the picture."""
    beyond: dict[Edge, dict[Value, None]] = {}
    for leaf in leaves:
        source = diagram.box_of.get(leaf)
        for value, reader in leaf.links:
            target = diagram.box_of.get(reader)
            if source is target and not (source is leaf and reader is leaf):
                continue
            edges = diagram.edges if source and target else beyond
            edges.setdefault((source or leaf, target or reader), {})[value] = None
            if source is not None:
                diagram.results.setdefault(source, {})[value] = None
    return beyond


def _ranks(diagram: Diagram) -> dict[Part, int]:
    """About the row of each box. Folded layers can form cycles, whose last edge points up."""
    after = defaultdict(list)
    for source, target in diagram.edges:
        after[source].append(target)
    order = _sorted(diagram.boxes, diagram.edges, after)
    ranks = dict.fromkeys(order, 0)
    for box, index in order.items():
        after[box] = [target for target in after[box] if order[target] > index]
        for target in after[box]:
            ranks[target] = max(ranks[target], ranks[box] + 1)
    inputs = Counter(target for targets in after.values() for target in targets)
    for box in reversed(order):  # As dot does, move a side branch down to where it is needed.
        if after[box] and len(after[box]) > inputs[box]:
            ranks[box] = min(ranks[target] for target in after[box]) - 1
    return ranks


def _sorted(
    boxes: list[Part], edges: Collection[Edge], after: dict[Part, list[Part]]
) -> dict[Part, int]:
    """Kahn's order. Where a cycle blocks it, the box that runs first goes first."""
    waiting = Counter(target for _, target in edges)
    by_position = {box.position: box for box in boxes}
    heap = [(bool(waiting[box]), box.position) for box in boxes]
    heapq.heapify(heap)
    order: dict[Part, int] = {}
    while heap:
        box = by_position[heapq.heappop(heap)[1]]
        if box not in order:
            order[box] = len(order)
            for target in after[box]:
                waiting[target] -= 1
                if not waiting[target]:
                    heapq.heappush(heap, (False, target.position))
    return order


def _turns(diagram: Diagram, crossing: Iterable[Edge]) -> list[Edge]:
    """One edge for each gap between columns, if one has no box in its way. The rest become tags."""
    columns, ranks = diagram.columns, diagram.ranks
    crowd = Counter((columns[box], ranks[box]) for box in diagram.boxes)
    clear = [
        (source, target)
        for source, target in crossing
        if columns[target] == columns[source] + 1
        and all(crowd[columns[box], ranks[box]] == 1 for box in (source, target))
    ]
    clear.sort(key=lambda edge: ranks[edge[0]] - ranks[edge[1]])
    return list({columns[edge[0]]: edge for edge in clear}.values())


def _too_long(diagram: Diagram) -> list[Edge]:
    spans = {edge: abs(diagram.ranks[edge[1]] - diagram.ranks[edge[0]]) for edge in diagram.edges}
    # A mask that goes to every layer would draw a harp down the side of the picture.
    far = {edge: next(iter(diagram.edges[edge])) for edge in spans if spans[edge] > _SHORT_SPAN}
    rows = Counter(value for value, _ in {(v, diagram.ranks[edge[1]]) for edge, v in far.items()})
    cut = [edge for edge, value in far.items() if rows[value] > _MOST_FAR_ROWS]
    for edge in cut:
        del spans[edge]
    total = sum(span - 1 for span in spans.values())
    for edge, span in sorted(spans.items(), key=lambda item: -item[1]):
        if span <= _SHORT_SPAN or (span <= _LONGEST_SPAN and total <= _TOTAL_SPAN):
            break
        total -= span - 1
        cut.append(edge)
    return cut


def _branch(source: Part, target: Part) -> Part:
    """The outermost group that holds `target` but not `source`, or else `target` itself."""
    shared = set(source.ancestors())
    return [target, *(group for group in target.ancestors() if group not in shared)][-1]


def _add_forks(diagram: Diagram) -> None:
    """Let a value enter a frame once and fork inside, so that a skip connection stays in it."""
    bundles = defaultdict(list)
    for (source, target), values in diagram.edges.items():
        if diagram.ranks[target] > diagram.ranks[source] and target.kind is not Kind.STUB:
            bundles[source, next(iter(values)), _branch(source, target)].append(target)
    for (source, _, _), targets in bundles.items():
        if len(targets) > 1:
            frames = set.intersection(*(set(target.ancestors()) for target in targets))
            frame = next(group for group in targets[0].ancestors() if group in frames)
            nearest = min(diagram.ranks[target] for target in targets)
            fork = Fork(f"f{source.id}{targets[0].id}", source, frame, nearest)
            diagram.forks.update({(source, target): fork for target in targets})


def _add_stubs(diagram: Diagram, edges: dict[Edge, dict[Value, None]]) -> None:
    """Draw each end of these edges as a tag with the value's name, which leads to the other."""
    arriving: dict[Part, dict[Value, Part]] = defaultdict(dict)
    leaving: dict[Part, dict[Value, Part]] = defaultdict(dict)
    for (source, target), values in edges.items():
        value = next(iter(values))
        arriving[target].setdefault(value, source)
        leaving[source].setdefault(value, target)
    stubs: dict[str, Part] = {}
    for box in diagram.boxes:
        for step, ends in ((-1, arriving[box]), (1, leaving[box])):
            for made in _stubs_of(box, step, ends, diagram.columns):
                stub, row = stubs.setdefault(made.id, made), diagram.ranks[box] + step
                values = dict.fromkeys(filter(None, [stub.value]))
                diagram.edges[(stub, box) if step < 0 else (box, stub)] = values
                diagram.ranks[stub] = min(row, diagram.ranks.get(stub, row))
                diagram.columns[stub] = diagram.columns[box]
    diagram.boxes += stubs.values()


def _stubs_of(
    box: Part, step: int, ends: dict[Value, Part], columns: Mapping[Part, int]
) -> Iterator[Part]:
    """Tags one `step` of a row from `box`. A column shares the tag for a value out of focus."""
    for count, (value, far) in enumerate(list(ends.items())[:_MOST_STUBS], start=1):
        stands_for_rest = count == _MOST_STUBS < len(ends)
        name = f"{len(ends) - count + 1} more" if stands_for_rest else value.name
        is_shared = far not in columns and not stands_for_rest
        identity = (step, far.id, value.name, columns[box] if is_shared else box.id)
        parent = None if is_shared else box.parent
        yield Part(Kind.STUB, name, identity, value=value, refers_to=far, parent=parent)


def affordable(top: Part, opened: Container[str], boxes: int) -> set[str]:
    """The outermost of the `opened` groups, as many as fit in that number of boxes."""
    kept: set[str] = set()
    count, pending = len(top.children), deque(top.children)
    while pending:
        group = pending.popleft()
        if group.id in opened and count + len(group.children) - 1 <= boxes:
            kept.add(group.id)
            count += len(group.children) - 1
            pending += group.children
    return kept


def thinned(diagram: Diagram) -> Diagram:
    """With only the last edge into each box, which leaves a forest."""
    kept = {target: (source, target) for source, target in diagram.edges}.values()
    return replace(diagram, edges={edge: diagram.edges[edge] for edge in kept}, forks={})
