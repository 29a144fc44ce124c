"""When each value can be freed."""

from collections.abc import Iterable, Sequence

from workbench.ir.node import Node
from workbench.ir.value import Value


def last_uses(order: Sequence[Node], keep: Iterable[Value]) -> list[list[Value]]:
    """For each node of `order`, the values that no later node reads.

    A result that nobody reads dies with its producer. Values in `keep` never die, and neither do
    inputs, initializers and captured values, which belong to somebody else.
    """
    seen = set(keep)
    dying: list[list[Value]] = []
    for node in reversed(order):
        dying.append([])
        for value in (*node.results, *node.operands):
            if value not in seen and value.producer is not None and value.graph is node.graph:
                seen.add(value)
                dying[-1].append(value)
    return dying[::-1]
