"""Where only an optimized run differs or fails, find the nodes and the optimizer behind it."""

import dataclasses

from workbench.comparison.minimizing.optimizer import OptimizerFault, OptimizerTest
from workbench.comparison.minimizing.pieces import Piece
from workbench.comparison.tally import Tally
from workbench.comparison.trial import Feed, Trial
from workbench.errors import WorkbenchError

_MOST_SECONDS = 60.0


def blame_optimizer(trial: Trial, tally: Tally, feed: Feed) -> tuple[Tally, OptimizerFault | None]:
    """The tally with the fault's nodes as its causes, and the fault."""
    is_suspect = tally.first is not None and tally.records[tally.first].by_optimizer
    if not (is_suspect or tally.whole_run_failed):
        return tally, None
    try:
        feeds = trial.split(feed)
    except WorkbenchError:  # With an executor, this machine may lack the backend.
        return tally, None
    for side, program in ((1, trial.alignment.other), (0, trial.alignment.program)):
        if (settings := trial.engines[side].settings) is None:
            continue
        test = OptimizerTest(settings, trial.tolerance)
        whole = Piece(program, {value.name: data for value, data in feeds[side].items()})
        if symptom := test.symptom(whole):
            _, fault = test.narrow(whole, symptom, _MOST_SECONDS)
            return (_blamed(trial, tally, fault, side) if fault.is_minimal else tally), fault
    return tally, None


def _blamed(trial: Trial, tally: Tally, fault: OptimizerFault, side: int) -> Tally:
    """The node that gives the wrong value has its error, and is the first to diverge."""
    labels = (trial.alignment.program, trial.alignment.other)[side].labels()
    names = {
        pair.index: value.name
        for pair in trial.alignment.pairs
        for value in [(pair.value, pair.twin)[side]]
        if pair.index in tally.records and value.producer and labels[value.producer] in fault.nodes
    }
    if not names:
        return tally
    records, difference = dict(tally.records), fault.symptom.difference
    for index in names:
        records[index] = records[index]._replace(diverges=True, is_cause=True, by_optimizer=True)
    end = max(names, key=lambda index: (names[index] == fault.symptom.output, index))
    records[end] = records[end]._replace(local=difference, total=difference)
    first = end
    if tally.first is not None and not tally.records[tally.first].by_optimizer:
        first = min(end, tally.first)
    reference, other = fault.symptom.results if side else fault.symptom.results[::-1]
    tensors = {} if fault.symptom.message else {end: (reference, other, other)}
    return dataclasses.replace(tally, records=records, first=first, optimized_tensors=tensors)
