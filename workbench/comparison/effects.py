"""What each piece costs the outputs: their error when that piece alone is the other model's.

The reference is replayed from the piece onward, with the piece's local result in place of its own.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from workbench.comparison.alignment import Alignment, Pair
from workbench.comparison.forms import readers_of
from workbench.comparison.lockstep import Sample
from workbench.comparison.replay import Replay
from workbench.comparison.substitutes import ABSENT, converted
from workbench.comparison.trial import Feed, Trial
from workbench.errors import ExecutionError
from workbench.ir import Graph, Node, Program, is_op
from workbench.runtime import build_plan
from workbench.structure.quantization import float_label
from workbench.tensors import Difference, measure
from workbench.tensors.pooling import PooledError

Outputs = dict[str, Any]

_FAILED = Difference(mismatch="the reference fails on this piece's result")


def measure_effects(trial: Trial, feed: Feed, dropped: Collection[int]) -> dict[int, PooledError]:
    """By the pair's index. A pair whose effect is unknown is left out."""
    return dict(each_effect(trial, feed, dropped))


def each_effect(
    trial: Trial, feed: Feed, dropped: Collection[int]
) -> Iterator[tuple[int, PooledError]]:
    unchanged = None
    for pair, expected, altered in altered_outputs(trial, feed, dropped):
        if altered is None:
            yield pair.index, PooledError(dict.fromkeys(expected, _FAILED), 1)
        elif altered is expected:
            unchanged = unchanged or PooledError.of(expected, expected)
            yield pair.index, unchanged
        else:
            yield pair.index, PooledError.of(expected, altered)


def altered_outputs(
    trial: Trial, feed: Feed, dropped: Collection[int]
) -> Iterator[tuple[Pair, Outputs, Outputs | None]]:
    """Each pair with the reference's outputs, and those that its piece alone turns them into.

    The two are one object where the piece changes nothing, and the second is None where the
    reference fails on the piece's result. A loop is one piece, with all that is in it.
    """
    alignment = trial.alignment
    repeated = repeated_graphs(alignment.program)
    skipped = {*dropped, *(pair.index for pair in alignment.pairs if pair.value.graph in repeated)}
    plan = build_plan(alignment.program, None, trial.engines[0].open())
    replay = Replay(plan, trial.split(feed)[0], trial.seed)
    waiting = {pair for pair in alignment.pairs if pair.index not in skipped}
    for sample in trial.samples(feed, skipped):
        waiting.discard(sample.pair)
        if sample.local is not ABSENT:
            yield sample.pair, replay.outputs, _replayed(alignment, replay, sample)
    for pair in waiting:  # This feed takes another branch.
        yield pair, replay.outputs, replay.outputs


def repeated_graphs(program: Program) -> set[Graph]:
    """Those that may run more than once for a feed: loops, and functions with several calls."""
    calls = Counter(map(program.function_for, program.all_nodes()))
    found: set[Graph] = set()
    pending = [(program.graph, False)]
    while pending:
        graph, repeats = pending.pop()
        for node in graph.nodes:
            function = program.function_for(node)
            again = repeats or (calls[function] > 1 if function else not is_op(node, "If"))
            bodies = [
                b for b in ([function.graph] if function else node.subgraphs) if b not in found
            ]
            found.update(bodies if again else ())
            pending += [(body, again) for body in bodies]
    return found


def _replayed(alignment: Alignment, replay: Replay, sample: Sample) -> Outputs | None:
    if not measure(sample.expected, sample.local).error:
        return replay.outputs

    def fitted(data: Any) -> Any:
        return data if (same := converted(data, sample.expected)) is ABSENT else same

    exceptions = {node: fitted(data) for node, data in _other_readings(alignment, sample)}
    try:
        return replay.outputs_with(sample.pair.value, fitted(sample.local), exceptions)
    except ExecutionError:
        return None


def _other_readings(alignment: Alignment, sample: Sample) -> Iterator[tuple[Node, Any]]:
    """The readers that do not get the worst form, as a skip connection that stays in float."""
    pair = sample.pair
    forms = {form.value for form in pair.forms}
    for end, data in sample.locals.items():
        if data is sample.local:
            continue
        readers = readers_of(end, forms)
        names = {float_label(reader.name) for reader in readers if reader.name}
        for node in pair.value.consumers:
            twins = (match.nodes.get(node) for match in alignment.matches.values())
            if node.name in names or any(twin in readers for twin in twins):
                yield node, data
