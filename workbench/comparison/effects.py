"""What each piece costs the outputs: their error when that piece alone is the other model's.

The reference is replayed from the piece onward, with the piece's local result in place of its own.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from workbench.comparison.alignment import Alignment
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

_FAILED = Difference(mismatch="the reference fails on this piece's result")


def each_effect(
    trial: Trial, feed: Feed, dropped: Collection[int]
) -> Iterator[tuple[int, PooledError]]:
    """With the pair's index. A loop is one piece, so the pairs in it are left out."""
    alignment = trial.alignment
    repeated = repeated_graphs(alignment.program)
    skipped = {*dropped, *(pair.index for pair in alignment.pairs if pair.value.graph in repeated)}
    plan = build_plan(alignment.program, None, trial.engines[0].open())
    replay = Replay(plan, trial.split(feed)[0], trial.seed)
    unchanged = PooledError.of(replay.outputs, replay.outputs)
    waiting = {pair.index for pair in alignment.pairs} - skipped
    for sample in trial.samples(feed, skipped):
        waiting.discard(sample.pair.index)
        if sample.local is not ABSENT:
            differs = measure(sample.expected, sample.local).error
            yield sample.pair.index, _replayed(alignment, replay, sample) if differs else unchanged
    for index in waiting:  # This feed takes another branch.
        yield index, unchanged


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


def _replayed(alignment: Alignment, replay: Replay, sample: Sample) -> PooledError:
    def fitted(data: Any) -> Any:
        return data if (same := converted(data, sample.expected)) is ABSENT else same

    exceptions = {node: fitted(data) for node, data in _other_readings(alignment, sample)}
    try:
        outputs = replay.outputs_with(sample.pair.value, fitted(sample.local), exceptions)
    except ExecutionError:
        return PooledError(dict.fromkeys(replay.outputs, _FAILED), 1)
    return PooledError.of(replay.outputs, outputs)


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
