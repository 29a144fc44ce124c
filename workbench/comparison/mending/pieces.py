"""The smallest parts of the reference that can be restored, and what restoring each costs."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from workbench.analysis import analyze
from workbench.analysis.cost.weights import count_weights
from workbench.comparison.alignment import Alignment
from workbench.comparison.mending.links import DTypes, Link, find_links, varying_values
from workbench.ir import Graph, Node, Program, Value, stored_tensor
from workbench.ops import Trait, traits_of
from workbench.structure.quantization import is_dequantizer

Choice: TypeAlias = frozenset[int]
"""The pieces to restore, by their places in `Pieces.all`."""

# A price is a share of the MACs. These make the added bytes and the mere number of nodes count.
_ALL_BYTES, _ONE_NODE = 0.25, 0.0005


@dataclass(frozen=True, eq=False)
class Piece:
    """A node with linked results, and all that it needs back to other links and to weights."""

    node: Node
    links: tuple[Link, ...]
    needed: tuple[Node, ...]  # itself included
    inputs: tuple[Value, ...]


class Pieces:
    """Two aligned programs of one opset. Sizes and MACs are those on `feeds`, one for each."""

    def __init__(
        self,
        alignment: Alignment,
        dropped: Container[int],
        dtypes: DTypes,
        feeds: tuple[Mapping[str, Any], Mapping[str, Any]],
    ) -> None:
        self.reference, self.other = programs = alignment.program, alignment.other
        self.graphs: dict[Graph, Graph] = dict(iter(alignment.matches))
        self.dtypes = dtypes
        self.varying = set().union(*map(varying_values, programs, feeds))
        self.links = find_links(alignment, dropped, self.dtypes, self.varying)
        self.all = self._find_pieces()
        self.everything: Choice = frozenset(range(len(self.all)))
        self.givers = {link.value: i for i, piece in enumerate(self.all) for link in piece.links}
        self.readers = self._find_readers()
        costs = analyze(self.reference, feeds[0]).costs
        self.macs = {
            node: cost.macs if isinstance(cost.macs, int) else None for node, cost in costs.items()
        }
        self._forms = {form.value for link in self.links.values() for form in link.forms}
        self._narrow = {n for p in self.all if self._is_narrow(p) for n in self._judged_nodes(p)}
        self.added_bytes = [self._added_bytes(piece) for piece in self.all]
        self.prices = self._prices()

    def nodes(self, choice: Iterable[int]) -> set[Node]:
        """The reference's nodes that these pieces restore, less those that only make weights."""
        needed = (node for index in choice for node in self.all[index].needed)
        return {n for n in _with_bodies(needed) if not self.varying.isdisjoint(n.results)}

    def heaviest(self, index: int) -> Node:
        """The node of a piece that reads the most weights, such as the Conv before a Relu."""
        piece, restored = self.all[index], self.nodes([index])
        nodes = (node for node in piece.needed if node is piece.node or node in restored)
        return max(nodes, key=lambda node: _bytes_read(_with_bodies([node])))

    def price(self, choice: Iterable[int]) -> float:
        return sum(self.prices[index] for index in sorted(choice))

    def narrow_share(self, choice: Iterable[int]) -> float | None:
        """The share of the MACs that is still done on narrow numbers. None if it is unknown."""
        if None in self.macs.values() or not (total := self._macs_of(self.macs)):
            return None
        return self._macs_of(self._narrow - self.nodes(choice)) / total

    def leaves_narrow(self, choice: Iterable[int]) -> bool:
        return bool(self._narrow - self.nodes(choice))

    def has_inner_pieces(self, node: Node | None) -> bool:
        """Whether it has aligned bodies. It is then restored whole only as a last resort."""
        return node is not None and any(body in self.graphs for body in node.subgraphs)

    def _find_pieces(self) -> list[Piece]:
        results = defaultdict(list)
        for link in self.links.values():
            if link.value.producer and link.forms[0].value.producer:
                results[link.value.producer].append(link)
        pieces = []
        for node, links in results.items():
            needed, inputs = _upstream([node], self.links)
            if all(value in self.links or value not in self.varying for value in inputs):
                linked = tuple(value for value in inputs if value in self.links)
                pieces.append(Piece(node, tuple(links), tuple(needed), linked))
        return pieces

    def _find_readers(self) -> dict[Value, list[int]]:
        """The pieces that compute with each link's numbers."""
        readers: dict[Value, list[int]] = {value: [] for value in self.links}
        for index, piece in enumerate(self.all):
            nodes = (n for n in piece.needed if Trait.READS_ONLY_SHAPES not in traits_of(n))
            for value in {value for node in nodes for value in node.operands} & set(piece.inputs):
                readers[value].append(index)
        return readers

    def _counterpart(self, piece: Piece) -> tuple[list[Node], list[Value]]:
        """The other model's nodes for a piece, and the forms and weights that they read."""
        ends = filter(None, (link.forms[0].value.producer for link in piece.links))
        return _upstream(ends, self._forms)

    def _judged_nodes(self, piece: Piece) -> list[Node]:
        """The nodes in aligned bodies have pieces of their own."""
        own = [node for node in piece.needed if not self.varying.isdisjoint(node.results)]
        return [n for n in _with_bodies(own) if n in own or n.graph not in self.graphs]

    def _is_narrow(self, piece: Piece) -> bool:
        nodes, read = self._counterpart(piece)
        operands = (value for node in _with_bodies(nodes) for value in node.operands)
        dtypes = (self.dtypes[value] for value in operands if value in self.dtypes)
        if any(dtype.itemsize < 4 and dtype.kind != "b" for dtype in dtypes):
            return True
        factors = [v for v in read if v in self._forms or len(v.shape or ()) > 1]
        return bool(factors) and all(is_dequantizer(value.producer) for value in factors)

    def _added_bytes(self, piece: Piece) -> int:
        own, theirs = _with_bodies(piece.needed), _with_bodies(self._counterpart(piece)[0])
        return max(0, _bytes_read(own) - _bytes_read(theirs))

    def _prices(self) -> list[float]:
        macs = self._macs_of(self.macs) or 1
        sizes = zip(self.all, self.added_bytes, strict=True)
        growth = sum(size for piece, size in sizes if not self.has_inner_pieces(piece.node)) or 1
        members = (self.nodes([index]) for index in range(len(self.all)))
        return [
            self._macs_of(nodes & self._narrow) / macs
            + _ALL_BYTES * size / growth
            + _ONE_NODE * len(nodes)
            for nodes, size in zip(members, self.added_bytes, strict=True)
        ]

    def _macs_of(self, nodes: Iterable[Node]) -> int:
        return sum(self.macs.get(node) or 0 for node in nodes)


def weight_bytes(program: Program) -> int:
    return count_weights(program, ())[0].nbytes


def _upstream(ends: Iterable[Node], stops: Collection[Value]) -> tuple[list[Node], list[Value]]:
    """These nodes with all that they need, and the values at which that ends."""
    nodes = list(dict.fromkeys(ends))
    seen, edge = set(nodes), dict[Value, None]()
    for node in nodes:  # It grows meanwhile.
        for value in node.operands:
            if value in stops or value.producer is None:
                edge[value] = None
            elif value.producer not in seen:
                seen.add(value.producer)
                nodes.append(value.producer)
    return nodes, list(edge)


def _with_bodies(nodes: Iterable[Node]) -> list[Node]:
    return [
        each
        for node in nodes
        for each in (node, *(inner for body in node.subgraphs for inner in body.all_nodes()))
    ]


def _bytes_read(nodes: Iterable[Node]) -> int:
    tensors = {stored_tensor(value) for node in nodes for value in node.operands}
    return sum(tensor.nbytes for tensor in tensors if tensor)
