"""What could not be worked out, gathered by its cause."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from workbench.analysis.shapes.facts import Certainty, Fact, Gap
from workbench.analysis.shapes.inference import Inference
from workbench.ir import Node


@dataclass(frozen=True)
class Unknown:
    """One cause. `name` is the label of its node, or '' when it lies in an input or the file.

    `values` names those whose shapes it leaves open or unchecked; there are none when only a cost
    is missing.
    """

    name: str
    kind: Certainty
    reason: str
    values: tuple[str, ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        return self.reason


def cause_of(fact: Fact) -> Gap | None:
    """Why the fact's type is not exact."""
    if fact.gap is None or fact.gap.kind is Certainty.ASSUMED:
        return fact.gap
    return None if fact.is_complete and fact.is_typed else fact.gap


def describe_gap(gap: Gap, labels: Mapping[Node, str]) -> str:
    if gap.node is None:
        return f"{gap.reason}."
    operator = f"{gap.node.domain}.{gap.node.op_type}".lstrip(".")
    return f"{operator} {labels.get(gap.node, gap.node.name)!r} {gap.reason}."


def collect_unknowns(
    inference: Inference, cost_gaps: Iterable[Gap], labels: Mapping[Node, str]
) -> tuple[Unknown, ...]:
    """Bodies that never run are left out: what cannot be known there does not matter."""
    affected: dict[Gap, dict[str, None]] = {}
    for frame, runs in inference.runs.items():
        if runs == 0:
            continue
        for value, fact in frame.facts.items():
            if fact.gap is not None and (gap := cause_of(fact)):
                affected.setdefault(gap, {})[value.name] = None
        for visit in frame.visits:
            if visit.gap is not None:
                affected.setdefault(visit.gap, {})
    for gap in cost_gaps:
        affected.setdefault(gap, {})
    found = [
        Unknown(
            labels.get(gap.node, "") if gap.node else "",
            gap.kind,
            describe_gap(gap, labels),
            tuple(values),
        )
        for gap, values in affected.items()
    ]
    if found and inference.failure:
        reason = f"The run that would tell more failed: {inference.failure}"
        found.insert(0, Unknown("", Certainty.UNKNOWN, reason))
    return tuple(found)
