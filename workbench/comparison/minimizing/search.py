"""Delta debugging over the nodes of a model."""

import math
from collections.abc import Callable, Sequence

from workbench.comparison.minimizing.pieces import Piece
from workbench.ir import Node, is_op, topological_order
from workbench.support.progress import progress_bar
from workbench.timing import clock


class _OutOfTime(Exception):
    pass


class Search:
    """`piece` is always the smallest that has failed, so an interrupt loses nothing.

    When it is `finished`, no single node can be taken from that.
    """

    def __init__(self, piece: Piece, fails: Callable[[Piece], bool]) -> None:
        self.piece, self._fails = piece, fails
        self.trials, self.finished = 0, False
        self._deadline = math.inf
        self._advanced: Callable[[float], object] = lambda trials: None

    def run(self, most_seconds: float = math.inf) -> None:
        self._deadline = clock() + most_seconds
        try:
            with progress_bar("Minimizing", "piece", None) as self._advanced:
                self._shrink()
                while any(map(self._accepts, self.piece.bodies())):
                    self._shrink()
        except (KeyboardInterrupt, _OutOfTime):
            return
        self.finished = True

    def _shrink(self) -> None:
        self._try([node for node in self._nodes if not is_op(node, "Constant")])
        size = len(self._nodes)
        while size > 1:
            size = math.ceil(min(size, len(self._nodes)) / 2)
            self._drop_stretches(size)
        while self._drop_stretches(1):
            pass

    def _drop_stretches(self, size: int) -> bool:
        """From the end, so that a fault's source is kept rather than a node that passes it on."""
        count = len(self._nodes)
        for end in range(count, 0, -size):
            nodes = self._nodes
            self._try([*nodes[: max(0, end - size)], *nodes[end:]])
        return len(self._nodes) < count

    def _try(self, nodes: Sequence[Node]) -> None:
        if 0 < len(nodes) < len(self._nodes) and (candidate := self.piece.only(nodes)):
            self._accepts(candidate)

    def _accepts(self, candidate: Piece) -> bool:
        if clock() > self._deadline:
            raise _OutOfTime
        self.trials += 1
        self._advanced(self.trials)
        if fails := self._fails(candidate):
            self.piece = candidate
        return fails

    @property
    def _nodes(self) -> Sequence[Node]:
        return topological_order(self.piece.program.graph)
