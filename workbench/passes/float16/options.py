"""`to_float16`: read its options, and bring a program into the form that the rest works on."""

import math
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any

from workbench.errors import InputError, UnknownNameError
from workbench.ir import DEFAULT_OPSET, Node, Program
from workbench.ir.schemas import find_schema
from workbench.passes.float16.assignment import Assignment, Halves, Measured
from workbench.passes.float16.choice import full_precision_nodes
from workbench.passes.float16.conversion import convert
from workbench.passes.float16.flow import Flow
from workbench.passes.float16.search import Search
from workbench.passes.opsets.conversion import change_opset
from workbench.passes.rewrite import Log, Rewrite, freeze_old_weights, inline_calls, working_copy
from workbench.runtime.inputs import Inputs, hold_feeds
from workbench.structure import Name, Reading, names_in, one_or_many
from workbench.support import collector_paused

DEFAULT_ERROR = 0.01
_OLDEST_CAST = 6  # Before that opset it named its type in words, which runtimes do not read.


def to_float16(
    program: Program,
    inputs: Inputs | Iterable[Inputs] = None,
    *,
    error: float | None = None,
    keep: Name | Iterable[Name] = (),
    keep_io: bool = True,
) -> Rewrite:
    """See `Model.to_float16`."""
    if error is not None and inputs is None:
        raise InputError("error= is measured on real inputs. Pass some as inputs=.")
    if error is not None and not (isinstance(error, Real) and 0 <= error < math.inf):
        raise InputError(f"error= is a relative error, such as 0.01 for 1%, not {error!r}.")
    feeds = None if inputs is None else hold_feeds(program.graph, inputs)
    if feeds == []:
        raise InputError("inputs= holds no feeds. Give at least one, or leave it out.")
    log = Log()
    with collector_paused():
        flow, asked = _prepared(program, keep, log)
        halves, kept = Halves(flow), full_precision_nodes(flow, asked)
        if feeds is None:
            return log.finish(convert(Assignment(halves, kept, keep_io, Measured()), log))
    return Search(halves, feeds, DEFAULT_ERROR if error is None else error, keep_io, log).run(kept)


def _prepared(program: Program, keep: Name | Iterable[Name], log: Log) -> tuple[Flow, set[Node]]:
    """The flow of a copy without functions, and its nodes that `keep` names."""
    twins: dict[Any, Any] = {}
    prepared = working_copy(program, log, twins)
    kept = {twins[node] for node in _named_nodes(program, keep)}
    freeze_old_weights(prepared, log)
    sources = inline_calls(prepared, log)
    kept.update(node for node, origins in sources.items() if not kept.isdisjoint(origins))
    kept.update(inner for node in list(kept) for sub in node.subgraphs for inner in sub.all_nodes())
    if prepared.opsets.setdefault("", DEFAULT_OPSET) < _OLDEST_CAST:
        results = [value for node in kept for value in node.results]
        change_opset(prepared, _OLDEST_CAST, log)
        kept = {value.producer for value in results}
    return Flow(prepared), kept


def _named_nodes(program: Program, keep: Name | Iterable[Name]) -> Iterator[Node]:
    for name in one_or_many(keep):
        yield from (node for node in program.labels() if node.name == name)  # It may be repeated.
        try:
            yield from names_in(program).nodes(
                name, Reading.OPERATOR, Reading.LABEL, Reading.ENDING
            )
        except UnknownNameError:
            if find_schema("", name, 1) is None:  # An operator that the model lacks is no mistake.
                raise
