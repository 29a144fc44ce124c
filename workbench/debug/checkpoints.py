"""Saved states of a run, kept within a budget of memory."""

import bisect
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from workbench.ir import Listed, Value, ValueType, arrays_in, buffer_of
from workbench.ir.buffer_tree import BufferTree
from workbench.ir.sequences import as_sequence
from workbench.ops.machinery import Array
from workbench.runtime import Execution, Frame, Plan
from workbench.runtime.execution import Values

_MOST = 32  # Thinned by distance, more would hold much memory and save little replay.
_MOST_EVICTED = 128
_REFERENCE_BYTES = 256  # An array's header and its place in a tree: scalars are not free.


class _Place(NamedTuple):
    """A frame without its data."""

    plan: Plan
    position: int
    iteration: int
    values: tuple[Value, ...]


class Checkpoint:
    """The state before the step at `position`, as a tree of frames, values and sequence elements.

    Eviction takes the buffers out of the tree, so `types` can still tell what was there.
    """

    def __init__(self, execution: Execution) -> None:
        frames = execution.frames
        self.position, self.path, self.evicted = execution.position, execution.path, False
        self._places = [
            _Place(frame.plan, frame.position, frame.iteration, tuple(filter(None, frame.values)))
            for frame in frames
        ]
        self._tree = BufferTree([(as_lists(f.values.values()), f.collected) for f in frames])

    @property
    def types(self) -> dict[str, ValueType | tuple[ValueType, ...]]:
        """The type of each value that was live. A sequence gives a tuple of its elements' types."""
        return {
            value.name: type
            for place, (types, _) in zip(self._places, self._tree.types, strict=True)
            for value, type in zip(place.values, types, strict=True)
        }

    def _frames(self) -> list[Frame]:
        frames = []
        for place, (live, collected) in zip(self._places, self._tree.to_tuple(), strict=True):
            held = dict(zip(place.values, _as_sequences(live), strict=True))
            rows = [tuple(_as_sequences(row)) for row in collected]
            values = Values(held, place.plan.constants)
            frames.append(Frame(place.plan, values, place.position, place.iteration, rows))
        return frames

    def __repr__(self) -> str:
        return f"<Checkpoint at step {self.position}{', evicted' if self.evicted else ''}>"


class Checkpoints:
    """Keeps checkpoints dense just behind the place of interest, and ever sparser away from it.

    Each buffer is charged once and in full, however many views of it are held.
    """

    def __init__(self, budget: int, is_exempt: Callable[[Array], bool]) -> None:
        self.budget, self._is_exempt = budget, is_exempt
        self.nbytes = 0
        self._positions: list[int] = []
        self._kept: dict[int, tuple[Checkpoint, dict[int, int]]] = {}  # with bytes by buffer id
        self._evicted: dict[int, Checkpoint] = {}
        self._holders: Counter[int] = Counter()

    def all(self) -> list[Checkpoint]:
        """Those that are kept and those evicted last, in order."""
        kept = (checkpoint for checkpoint, _ in self._kept.values())
        return sorted([*kept, *self._evicted.values()], key=lambda item: item.position)

    def latest(self, position: int) -> int:
        """The last checkpoint at or before `position`. The start, 0, needs none."""
        index = bisect.bisect_right(self._positions, position)
        return self._positions[index - 1] if index else 0

    def restore(self, position: int, start: Execution) -> None:
        """Move a new execution to the `latest` checkpoint."""
        if found := self.latest(position):
            start.frames, start.position = self._kept[found][0]._frames(), found

    def add(self, execution: Execution, focus: int) -> int:
        """Save a state, and evict what matters least to `focus`. Returns its number of arrays."""
        if execution.position in self._kept:
            self._evict(execution.position)  # Its twin shares more with the run that is under way.
        checkpoint = Checkpoint(execution)
        arrays = list(arrays_in(checkpoint._tree.leaves()))
        buffers = (buffer for buffer in map(buffer_of, arrays) if not self._is_exempt(buffer))
        charges = {id(buffer): buffer.nbytes for buffer in buffers}
        charges[id(checkpoint)] = _REFERENCE_BYTES * (len(arrays) + 1)
        self._evicted.pop(checkpoint.position, None)
        self._kept[checkpoint.position] = checkpoint, charges
        bisect.insort(self._positions, checkpoint.position)
        self.nbytes += sum(size for key, size in charges.items() if key not in self._holders)
        self._holders.update(charges.keys())
        if sum(charges.values()) > self.budget:
            self._evict(checkpoint.position)  # It would push out all the others, and still not fit.
        while self.nbytes > self.budget or len(self._positions) > _MOST:
            self._evict(self._least_useful(focus))
        return len(arrays)

    def forget_from(self, position: int) -> None:
        """Drop the checkpoints of a future that will not happen."""
        for later in self._positions[bisect.bisect_left(self._positions, position) :]:
            self._evict(later)
        self._evicted = {key: item for key, item in self._evicted.items() if key < position}

    def _least_useful(self, focus: int) -> int:
        """The one whose loss leaves the smallest gap for its distance from `focus`."""
        bounds = [0, *self._positions, max(focus, self._positions[-1]) + 1]
        return min(
            ((after - before) / (1 + max(focus - own, 4 * (own - focus))), own)
            for before, own, after in zip(bounds, bounds[1:], bounds[2:], strict=False)
        )[1]

    def _evict(self, position: int) -> None:
        self._positions.remove(position)
        checkpoint, charges = self._kept.pop(position)
        for key, size in charges.items():
            self._holders[key] -= 1
            if not self._holders[key]:
                del self._holders[key]
                self.nbytes -= size
        checkpoint._tree.take()
        checkpoint.evicted = True
        self._evicted[position] = checkpoint
        if len(self._evicted) > _MOST_EVICTED:
            del self._evicted[next(iter(self._evicted))]


def as_lists(values: Iterable[Any]) -> list[Any]:
    """The values with each sequence as a plain list, as a tree or a view takes it."""
    return [as_lists(data) if isinstance(data, Listed) else data for data in values]


def _as_sequences(nested: tuple[Any, ...]) -> list[Any]:
    """A tree gives a sequence as a tuple."""
    return [as_sequence(_as_sequences(x)) if isinstance(x, tuple) else x for x in nested]
