"""The work of one run of one node: operations by its cost rule, and bytes moved."""

from collections.abc import Iterable
from typing import NamedTuple

from workbench.analysis import sizes
from workbench.analysis.shapes.facts import Certainty, Fact
from workbench.analysis.shapes.node_inference import MALFORMED, describe_failure
from workbench.analysis.shapes.trace import Visit
from workbench.ir import is_op
from workbench.ops import own_schema_of, registry, traits_of
from workbench.ops.machinery import Cost, CostRule, Family, NodeShapes, Size, Trait, UnknownCost
from workbench.ops.machinery.registry import operator_of
from workbench.ops.machinery.schema import ParameterRule


class Work(NamedTuple):
    """Each figure is None when it is unknown."""

    macs: Size = 0
    flops: Size = 0
    bytes_read: Size = 0
    bytes_written: Size = 0

    @property
    def is_known(self) -> bool:
        return not any(figure is None for figure in self)

    def times(self, count: Size) -> "Work":
        return self if count == 1 else Work(*(sizes.product([figure, count]) for figure in self))


class Obstacle(NamedTuple):
    """Why a cost is unknown although the shapes are known."""

    kind: Certainty
    reason: str


def lower_bound(works: Iterable[Work]) -> Work:
    """The sum of the figures that are known."""
    return Work(*map(sizes.known_total, zip(*works, strict=True)))


def work_of(visit: Visit) -> tuple[Work, Obstacle | None]:
    """The work of a node that has no bodies."""
    if is_op(visit.node, "Constant"):
        return Work(), None
    cost, obstacle = _operations(visit)
    flops = sizes.total([cost.macs, cost.macs, cost.other])
    written = sizes.total(fact.nbytes for fact in _results(visit))
    return Work(sizes.total([cost.macs]), flops, _bytes_read(visit, written), written), obstacle


def _results(visit: Visit) -> list[Fact]:
    return [fact for fact, value in zip(visit.outputs, visit.node.outputs, strict=True) if value]


def _bytes_read(visit: Visit, written: Size) -> Size:
    traits = traits_of(visit.node)
    tables = operator.tables if (operator := operator_of(visit.node)) else ()
    reads = [
        _rows_read(fact, visit.outputs[0]) if slot in tables else fact.nbytes
        for slot, fact in enumerate(visit.query.inputs)
        if fact is not None
    ]
    if Trait.READS_ONLY_SHAPES in traits:
        return 0
    if Trait.PICKS in traits and (schema := own_schema_of(visit.node)) and schema.parameters:
        return _packed_bytes_read(visit, schema.parameters)
    if Trait.PICKS in traits:
        reads[:1] = [written]
    return sizes.total(reads[:1] if is_op(visit.node, "CastLike") else reads)


def _rows_read(table: Fact, result: Fact) -> Size:
    """A row for each token. The result has the batch first, and the sequence last but one."""
    if table.shape is None or len(table.shape) != 2:
        return table.nbytes
    if result.shape is None or len(result.shape) < 3:
        return None
    row = sizes.floor_divide(table.nbytes, table.shape[0] or 1)
    return sizes.product([row, result.shape[0], result.shape[-2]])


def _packed_bytes_read(visit: Visit, parameters: ParameterRule) -> Size:
    """The indices, and the part of a packed table and of its scales that the result comes from."""
    query = visit.query
    if len(query.operands) < 2 or not all(f.is_complete and f.is_typed for f in query.operands):
        return None
    table, indices, *scales = query.operands
    stored = sizes.total(fact.nbytes for fact in (table, *scales))
    whole = parameters(query.attributes, 0, table.dtype, table.size)
    part = sizes.floor_divide(sizes.product([stored, visit.outputs[0].size]), whole or 1)
    return sizes.total([part, indices.nbytes])


def _operations(visit: Visit) -> tuple[Cost, Obstacle | None]:
    node, query = visit.node, visit.query
    operator = registry().find(node.domain, node.op_type, query.opset)
    if operator is not None and operator.cost is not None:
        never_multiplies = not (operator.custom or operator.family is Family.CONTRACTION)
        return _apply(operator.cost, visit, Cost(0 if never_multiplies else None, None))
    if visit.definition is not None:
        parts = [_operations(inner)[0] for inner in visit.definition.visits]
        cost = Cost(*map(sizes.total, zip(*parts, strict=True)))
        if cost.macs is not None and cost.other is not None:
            return cost, None
    return Cost(None, None), Obstacle(Certainty.UNKNOWN, "has no cost rule")


def _apply(rule: CostRule, visit: Visit, unknown: Cost) -> tuple[Cost, Obstacle | None]:
    query = visit.query
    shapes = NodeShapes(
        [fact.shape if fact else None for fact in query.inputs],
        [
            fact.shape if value else None
            for fact, value in zip(visit.outputs, visit.node.outputs, strict=True)
        ],
        query.attributes,
        {slot: fact.data for slot, fact in enumerate(query.inputs) if fact and fact.is_concrete},
        frozenset(slot for slot, fact in enumerate(query.inputs) if fact is None),
    )
    try:
        cost = rule(shapes)
    except UnknownCost as error:
        obstacle = Obstacle(Certainty.UNKNOWN, f"has an unknown cost: {error}")
    except MALFORMED as error:
        obstacle = Obstacle(Certainty.UNKNOWN, f"has an unknown cost: it {describe_failure(error)}")
    else:
        return Cost(*map(_plain, cost if isinstance(cost, Cost) else Cost(other=cost))), None
    has_shapes = all(fact.is_complete for fact in (*query.operands, *_results(visit)))
    return unknown, obstacle if has_shapes else None


def _plain(number: Size) -> Size:
    """A user's rule may give a float or a NumPy number."""
    return number if number is None or hasattr(number, "free_symbols") else int(number)
