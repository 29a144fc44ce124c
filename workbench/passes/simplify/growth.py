"""How much larger the new constants of a simplification may make a model."""

from collections.abc import Iterable, Iterator

from workbench.ir import Node, Value, constant_of

MAX_NODE_GROWTH = 2**20
"""The bytes that folding one node may add to a model, beyond the constants that it frees."""
MAX_TOTAL_GROWTH = 2**26


class Budget:
    """One for the whole model, shared by the rules that make constants."""

    def __init__(self) -> None:
        self._left = MAX_TOTAL_GROWTH

    def allows(self, growth: float) -> bool:
        return growth <= min(MAX_NODE_GROWTH, self._left)

    def spend(self, growth: int) -> bool:
        """False, and nothing is spent, if it is too much."""
        if not self.allows(growth):
            return False
        self._left -= max(0, growth)
        return True


def freed_bytes(node: Node, values: Iterable[Value | None]) -> int:
    """The size of those constants that nothing needs once `node` stops reading them."""
    return sum(
        tensor.nbytes
        for value in set(filter(None, values))
        if (tensor := constant_of(value)) is not None
        and not value.is_output
        and all(reader is node for reader in _readers(value))
    )


def _readers(value: Value) -> Iterator[Node]:
    """Those in subgraphs too."""
    for consumer, _ in value.uses:
        inner = (node for graph in consumer.subgraphs for node in graph.all_nodes())
        yield from (node for node in (consumer, *inner) if value in node.inputs)
