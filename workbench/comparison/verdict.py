"""Put the findings into words: the verdict, and the notes that qualify it."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from workbench.comparison.alignment import Alignment, is_computed
from workbench.comparison.changes import Change
from workbench.comparison.effects import repeated_graphs
from workbench.comparison.minimizing.optimizer import OptimizerFault
from workbench.comparison.randomness import unshared_draws
from workbench.comparison.ranking import Ranking
from workbench.comparison.rows import CAUSE, ValueRow
from workbench.comparison.saturation import notes_on_saturation
from workbench.comparison.tally import Tally
from workbench.comparison.trial import Trial
from workbench.errors import listing
from workbench.structure import is_random
from workbench.support import counted, format_error, printable, short_name


def write_title(trial: Trial) -> str:
    own, theirs = trial.side_names()
    if own.backend != theirs.backend:
        return f"{short_name(own.model)}: {own.backend} against {theirs.backend}"
    if trial.alignment.program is trial.alignment.other:
        return f"{short_name(own.model)} against itself"
    other = "another version" if own.model == theirs.model else short_name(theirs.model)
    return f"{short_name(own.model)} against {other}"


def write_verdict(
    trial: Trial, tally: Tally, ranking: Ranking, fault: OptimizerFault | None
) -> str:
    """A few sentences."""
    subject = trial.subject
    first, rows = ranking.first, ranking.rows
    share = f" on {tally.diverging_feeds:,} of {tally.feeds:,} feeds"
    share *= tally.feeds > 1 and tally.diverging_feeds > 0
    if fault and (first is None or first.record.by_optimizer):
        start = f"The {subject} differ{share}, but only when the whole model is optimized."
        return f"{start} {_outcome(tally, rows)} {fault}"
    if ranking.vagueness:
        return (
            f"The {subject} differ{share}, but too little aligns to say where: the error arises "
            f"somewhere in {ranking.vagueness:,} nodes with no aligned value between them. "
            f"{_outcome(tally, rows)} {fault or ''}"
        ).strip()
    if first is not None and ranking.largest is not None:
        start, blame = f"The {subject} differ{share}", _blame(first, ranking.largest)
        findings = *_ruins(rows), _outcome(tally, rows)
        if effect := _largest_effect(ranking):
            parts = f"{start}.", effect, *findings, f"They differ first at {blame}", fault
        else:
            parts = f"{start}, first at {blame}", *findings, fault or _advice(trial, ranking)
        return " ".join(str(part) for part in parts if part)
    if tally.failure:
        return "The second side failed to run, though the values that were compared agree."
    if missing := trial.alignment.missing_outputs:
        names = listing(value.name for value in missing)
        return f"The aligned values agree, but the second model lacks the output {names}."
    feeds = f" on all {tally.feeds:,} feeds" * (tally.feeds > 1)
    largest = max((row.record.total.error for row in rows if row.record.total), default=0.0)
    if not largest:
        return f"The {subject} agree{feeds}: every aligned value is identical."
    return (
        f"The {subject} agree{feeds}: every aligned value is within tolerance, "
        f"and the largest error is {format_error(largest)}."
    )


def _blame(first: ValueRow, worst: ValueRow) -> str:
    if first.record.by_optimizer:
        return f"{_named(first)}, but only when ONNX Runtime runs and optimizes the whole model."
    total = first.record.total
    start = f"{_named(first)} ({first.note})" if total and total.is_broken else _named(first)
    local = worst.record.local
    if worst.status != CAUSE or local is None:
        if _is_discrete(first):
            return f"{start}, where an error within tolerance tips a rounding or a comparison."
        return f"{start}, where errors that are each within tolerance have added up."
    if worst is first:
        size = "" if local.is_broken else f", {format_error(local.error)}"
        return f"{start}, which also has the largest local error{size}."
    own = worst._replace(record=worst.record._replace(total=None, total_ruin=None))
    size = own.note if local.is_broken and own.note else format_error(local.error)
    return f"{start}, and the largest local error ({size}) is at {_named(worst)}."


def _is_discrete(row: ValueRow) -> bool:
    return "float" not in row.record.dtypes[0]


def _ruins(rows: Sequence[ValueRow]) -> list[str]:
    ruins = [f"{_named(row)} ruins {row.record.ruin}." for row in rows if row.record.ruin]
    return [text[0].upper() + text[1:] for text in ruins[:1]]


def _advice(trial: Trial, ranking: Ranking) -> str:
    is_ranked = any(row.status == CAUSE and row.local_error < math.inf for row in ranking.rows)
    advice = "Local error is not effect: effects=True measures what each node costs the outputs."
    return advice * (is_ranked and trial.can_replay and not ranking.has_effects)


def _largest_effect(ranking: Ranking) -> str:
    known = [(row.effect, row) for row in ranking.rows if row.effect and row.effect > 0]
    if not known:
        return ""
    effect, row = max(known, key=lambda item: item[0])
    size = "breaks them" if effect == math.inf else f"puts them off by {format_error(effect)}"
    largest = (
        "largest known" if any(math.isnan(row.effect or 0) for row in ranking.rows) else "largest"
    )
    node = _named(row) + f" in {_quoted(row.place.layer)}" * bool(row.place.untold_layer)
    return f"The {largest} effect on the outputs is that of {node}, which alone {size}."


def _outcome(tally: Tally, rows: Sequence[ValueRow]) -> str:
    if tally.failure:
        return f"The second side failed{' before the end' * (not tally.whole_run_failed)}."
    outputs = [row for row in rows if row.pair.is_output and row.record.total]
    diverging = [row for row in outputs if row.record.diverges]
    if not diverging:
        return "The outputs are still within tolerance." if outputs else "No output is aligned."
    worst = max(diverging, key=_gravity)
    if worst.record.total and worst.record.total.is_broken:
        return f"The output {_quoted(worst.value)} differs: {worst.note}."
    text = f"The output {_quoted(worst.value)} is off by {format_error(worst.total_error)}"
    if (ruin := worst.record.total_ruin) is None:
        return f"{text}."
    if any(row.record.ruin for row in rows):
        return f"{text} as a whole, but by {format_error(ruin.error)} in {ruin.where()}."
    return f"{text} as a whole, but ruined in {ruin}."


def _gravity(row: ValueRow) -> float:
    return row.record.total_ruin.error if row.record.total_ruin else row.total_error


def _named(row: ValueRow) -> str:
    if row.pair.is_rounded_input:
        return f"the rounding of the input {_quoted(row.value)}"
    if row.node is not None and row.node.name:
        return f"{short_name(row.place.op)} {_quoted(row.place.label)}"
    source = f"{short_name(row.place.op)} {_quoted(row.place.label)}, giving " * bool(row.node)
    return f"{source or 'the output '}{_quoted(row.value)}"


def _quoted(name: str) -> str:
    return f"'{printable(name, 200)}'"


def count_computed(alignment: Alignment) -> int:
    """How many of the reference's values could have been aligned."""
    program = alignment.program
    computed = {v for node in program.all_nodes() for v in node.results if is_computed(v)}
    return len(computed | set(program.graph.outputs))


def write_notes(trial: Trial, tally: Tally, ranking: Ranking, interrupted: bool) -> Iterator[str]:
    alignment = trial.alignment
    rows = [row for row in ranking.rows if not row.pair.is_rounded_input]
    if interrupted:
        yield f"Interrupted. The figures cover the {counted(tally.feeds, 'feed')} until then."
    if tally.failure:
        yield f"The second side failed: {printable(tally.failure, 1000)}"
    advice = "Pass mapping={name in the first model: name in the second} to narrow it down."
    if len(rows) < count_computed(alignment) and all(row.pair.is_output for row in rows):
        start = "Only the outputs could be aligned, so the blame covers all that leads to them."
        yield f"{start} {advice}"
    elif ranking.vagueness:
        yield f"A node's figures cover all the nodes since the last aligned value. {advice}"
    if unknown := sum(row.effect is not None and math.isnan(row.effect) for row in rows):
        repeated = repeated_graphs(alignment.program)
        yield (
            f"The effect of {counted(unknown, 'value')} is unknown. Inside a loop, or a function "
            "that is called several times, it counts for the loop or the call as a whole."
            if not interrupted and any(row.pair.value.graph in repeated for row in rows)
            else f"The effect of {counted(unknown, 'value')} could not be measured."
        )
    has_cause = any(row.status == CAUSE for row in ranking.rows)
    if ranking.has_effects and not has_cause and ranking.first and _is_discrete(ranking.first):
        yield (
            "No node is wrong by itself. The effects show only where a rounding or a comparison "
            "happened to tip, and other inputs may rank other nodes first."
        )
    if alignment.by_position:
        names = (f"{_quoted(v.name)} with {_quoted(t.name)}" for v, t in alignment.by_position[:8])
        yield f"Their names differ, so these were paired by position: {', '.join(names)}."
    if tally.first is not None and (missing := alignment.missing_outputs):
        yield f"The second model lacks the output {listing(value.name for value in missing)}."
    if tally.dropped:
        shown = listing((alignment.pairs[index].value.name for index in sorted(tally.dropped)), 3)
        yield f"Left out, as these names mean something else in the second model: {shown}."
    if any(row.record.total and row.record.total.shared_nans for row in rows):
        yield "Both sides give NaNs in the same places. model.find_nan(inputs) looks for the cause."
    yield from _notes_on_chance(trial)
    if tally.first is not None:
        yield from notes_on_saturation(trial, trial.engines)
    if tally.stand_ins:
        yield (
            f"ONNX Runtime cannot run some {listing(sorted(tally.stand_ins))} nodes alone, "
            "so its own results for them are checked only through the outputs."
        )


def _notes_on_chance(trial: Trial) -> Iterator[str]:
    alignment = trial.alignment
    if unshared := unshared_draws(alignment):
        yield (
            f"The random draws of {counted(len(unshared), 'node')}, such as {unshared[0]}, cannot "
            "be repeated on the other side. What depends on them differs by chance."
        )
    is_seeded = all(engine.obeys_seed for engine in trial.engines)
    if not is_seeded and any(map(is_random, alignment.other.all_nodes())):
        yield (
            "ONNX Runtime's random draws cannot be seeded from here, so its random operators are "
            "not checked: both sides got the workbench's draws."
        )


def summarize_changes(changes: Sequence[Change]) -> str:
    """Such as '2 nodes added, 1 weight changed'."""
    counts = Counter((change.subject, change.kind) for change in changes)
    parts = (
        f"{counted(count, subject)} {kind}" for (subject, kind), count in sorted(counts.items())
    )
    return ", ".join(parts)
