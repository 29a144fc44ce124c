"""Find the fault that spoils a run's outputs.

A healthy model is full of faults: masks hold -inf, and Where throws NaNs away. So a fault is blamed
only by experiment. With every fault repaired the symptom must go, and a bisection over the step
from which repairs begin then finds the one that brings it back.
"""

import bisect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from workbench.debug.nan import causes
from workbench.debug.nan.conversions import Place, behind_conversion, unconverted
from workbench.debug.nan.finding import Finding
from workbench.debug.nan.repairs import RepairedRun
from workbench.debug.nan.sources import floats_in
from workbench.debug.nan.survey import Fault, Survey
from workbench.debug.nan.suspects import Kind, Suspect
from workbench.debug.subject import Subject
from workbench.errors import listing
from workbench.tensors import measure

Outcome: TypeAlias = Sequence[Any] | None


class _Blame(NamedTuple):
    fault: Fault
    kind: Kind
    remark: str = ""


def search(subject: Subject) -> Finding | None:
    """In one run. One that fails for a reason of its own raises `ExecutionError`."""
    survey = Survey(subject)
    with survey.subject.backend.running():
        finding = _visible_damage(survey) or _silent_damage(survey)
    if finding is None and survey.failure is not None:
        raise survey.failure
    return finding


def _visible_damage(survey: Survey) -> Finding | None:
    outputs = survey.outputs or []
    for symptom, kinds in ((Kind.NAN, Kind.NAN), (Kind.INFINITY, Kind.OVERFLOW | Kind.INFINITY)):
        values = survey.subject.program.graph.outputs
        names = [
            v.name for v, x in zip(values, outputs, strict=False) if survey.count(symptom, [x])
        ]
        if not names:
            continue
        effect = f"It ends as {'NaN' if symptom is Kind.NAN else 'Inf'} in {_outputs(names)}."
        if blame := _blame_for_count(survey, survey.faults, kinds, symptom, outputs):
            return _finding(survey, _root_of(survey, blame), effect)
        if finding := _unrepairable(survey, symptom, effect):
            return finding
    return None


def _silent_damage(survey: Survey) -> Finding | None:
    """A fault that leaves no NaN in the outputs, and yet changes them or makes the run fail."""
    kinds = Kind.NAN | Kind.OVERFLOW
    faults = [fault for fault in survey.faults if fault.kinds & kinds]
    has_nans = any(Kind.NAN in fault.kinds for fault in faults)
    # A comparison can take a NaN for a number of one sign, but not of both.
    for sign in (1, -1)[: bool(faults) + has_nans]:
        healthy = RepairedRun(survey, kinds, sign).run(faults[0].position)
        if healthy is None or not (changed := _changed(survey, survey.outputs, healthy)):
            continue

        def is_spoilt(start: int, sign: int = sign, healthy: Sequence[Any] = healthy) -> bool:
            return bool(_changed(survey, RepairedRun(survey, kinds, sign).run(start), healthy))

        if survey.failure is None:
            effect = f"No NaN shows in {_outputs(changed)}, but the numbers there are wrong."
        else:
            effect = f"As a result, {survey.failure.reason}"
        return _finding(survey, _root_of(survey, _bisect(faults, kinds, is_spoilt)), effect)
    return None


def _root_of(survey: Survey, blame: _Blame) -> _Blame:
    """Follow a NaN back to the infinity that it came of, and a 1 / 0 back to an overflow."""
    fault, kind, _ = blame
    if fault.source is not None or kind is Kind.OVERFLOW:
        return blame
    kinds = Kind.OVERFLOW | Kind.INFINITY | Kind.MASK if kind is Kind.NAN else Kind.OVERFLOW
    earlier = [item for item in survey.faults if item.position <= fault.position]
    if not any(item.kinds & kinds for item in earlier):
        return blame
    suspect = survey.suspect_at(fault)
    origin = _blame_for_count(survey, earlier, kinds, kind, suspect.outputs, fault.path)
    if origin is None or (origin.fault is fault and origin.kind is Kind.INFINITY):
        return blame
    if origin.kind is Kind.MASK and suspect.step.node.op_type == "Mul":
        return blame
    if kind is Kind.NAN and causes.is_masked_softmax(suspect):
        if origin.fault.source is not None:
            return blame._replace(remark=f"; the mask is {origin.fault.source.value.name!r}")
        maker = survey.suspect_at(origin.fault)
        if origin.kind is Kind.OVERFLOW and causes.builds_mask(maker):
            dtype = maker.outputs[0].dtype
            path = _place(survey, origin.fault, maker).path
            return blame._replace(remark=f"; the mask overflows {dtype} at {path!r}")
        if maker.step.node.op_type == "Log":
            return blame
    return _root_of(survey, origin)


def _blame_for_count(
    survey: Survey,
    faults: Sequence[Fault],
    kinds: Kind,
    symptom: Kind,
    actual: Sequence[Any],
    path: str | None = None,
) -> _Blame | None:
    """The fault that adds to the NaNs or infinities in the outputs, or in the step at `path`."""
    faults = [fault for fault in faults if fault.kinds & kinds]
    if not faults:
        return None

    def count(start: int) -> int:
        return survey.count(symptom, RepairedRun(survey, kinds).run(start, path) or ())

    fewest = count(faults[0].position)
    if survey.count(symptom, actual) <= fewest:
        return None
    return _bisect(faults, kinds, lambda start: count(start) > fewest)


def _bisect(faults: Sequence[Fault], kinds: Kind, is_bad: Callable[[int], bool]) -> _Blame:
    """The first fault after which repairs come too late. After the last, they are known to."""
    positions = sorted({fault.position for fault in faults})
    index = bisect.bisect_left(positions, True, hi=len(positions) - 1, key=lambda p: is_bad(p + 1))
    fault = next(fault for fault in faults if fault.position == positions[index])
    order = (Kind.OVERFLOW, Kind.NAN, Kind.INFINITY, Kind.MASK)
    return _Blame(fault, next(kind for kind in order if kind in fault.kinds & kinds))


def _unrepairable(survey: Survey, symptom: Kind, effect: str) -> Finding | None:
    """No repair helps when a source reaches an output untouched, or a kernel refuses the repair."""
    subject, outputs = survey.subject, survey.outputs or ()
    pairs = zip(subject.program.graph.outputs, outputs, strict=False)
    sources = [survey.sources.find(v, data) for v, data in pairs if survey.count(symptom, [data])]
    sources = [source for source in sources if source and not source.is_mask]
    if not sources and symptom is Kind.NAN:
        if fault := next((fault for fault in survey.faults if Kind.NAN in fault.kinds), None):
            return _finding(survey, _Blame(fault, Kind.NAN), effect)
        sources = list(survey.sources.with_nans())
    for source in filter(None, sources):
        cause = causes.describe_source(source, None, subject.backend.download(source.data))
        original = subject.original(source.value)
        return Finding(None, original, cause, effect, survey.length, "", subject)
    return None


def _finding(survey: Survey, blame: _Blame, effect: str) -> Finding:
    subject, source = survey.subject, blame.fault.source
    suspect = survey.suspect_at(blame.fault)
    place = _place(survey, blame.fault, suspect)
    step = f"{place.node.op_type} {place.path!r}" if place.node else None
    if source is not None:
        value = source.value
        cause = causes.describe_source(source, step, subject.backend.download(source.data))
    elif place.node is suspect.step.node:
        value, deed = causes.describe_step(suspect, blame.kind)
        cause = f"{step} {deed}{blame.remark}."
    else:
        value = unconverted(suspect.step.node)
        is_read = place.node is not None and value.producer is not place.node
        cause = causes.describe_conversion(suspect, value, step, is_read)
    node = place.node and subject.original(place.node)
    return Finding(
        node, subject.original(value), cause, effect, place.position, place.path, subject
    )


def _place(survey: Survey, fault: Fault, suspect: Suspect) -> Place:
    return behind_conversion(survey.subject, Place(suspect.step.node, fault.position, fault.path))


def _changed(survey: Survey, outcome: Outcome, healthy: Sequence[Any]) -> list[str]:
    """The names of the outputs that differ."""
    download, names = survey.subject.backend.download, survey.subject.program.graph.outputs
    return [
        value.name
        for slot, value in enumerate(names)
        if outcome is None or not _agree(download(outcome[slot]), download(healthy[slot]))
    ]


def _agree(data: Any, other: Any) -> bool:
    # Not exactly: a GPU adds up scattered updates in any order.
    difference = measure(other, data, rtol=1e-5 if floats_in(data) else 0)
    return not difference.is_broken and difference.excess <= 1


def _outputs(names: Sequence[str]) -> str:
    return f"the output{'s' * (len(names) > 1)} {listing(names, 4)}"
