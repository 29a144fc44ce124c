"""Decide which value of the model each recorded tensor is compared with."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

from workbench.comparison.alignment import is_computed
from workbench.comparison.exports.anchors import Anchors
from workbench.comparison.exports.matching import Match, Survey, is_telling
from workbench.comparison.exports.recording import Recording
from workbench.errors import InputError, listing
from workbench.ir import Value, is_float

_DRIFT = 20  # Rounding alone seldom uses more than one such part of what `is_same` allows.


class Remarks(NamedTuple):
    harmless: list[str]
    warnings: list[str]


class Pairing:
    """`places` gives the tensor for each value. `suspect` is the first that the model lacks.

    While the outputs agree, only numbers pair. So a guess by path or by weight, which may be wrong,
    cannot by itself raise an alarm on a sound export.
    """

    def __init__(self, recording: Recording, survey: Survey) -> None:
        self.recording, self.survey = recording, survey
        near = survey.closest(recording)
        same = {place: value for place, (value, _) in near.items() if self._is_same(place, value)}
        named = {
            p: observed.value for p, observed in enumerate(recording.tensors) if observed.value
        }
        given = self._outputs(same, named) | named
        if not given and not same:
            raise InputError(
                "Nothing that was recorded has the name, the numbers or an output's shape of a "
                "value of the model. Pass mapping={recorded name: name in the model}."
            )
        self.suspect: int | None = None
        self.found = same | given
        # The file has these outputs of the source inside it, and goes on from them.
        self.overtaken = {p for p, v in given.items() if p in same and not self._is_same(p, v)}
        if not all(self._is_same(place, value) for place, value in given.items()):
            # What no output comes from may be missing from the file, or be in another layout.
            used = recording.ancestors(given)
            anchored = {p: v for p, v in self.anchors.values.items() if p in used} | given
            differing = {p: v for p, v in anchored.items() if not self._is_same(p, v)}
            # A module that passes its input on is matched by that, yet its nodes may do more.
            same = {p: v for p, v in same.items() if p not in differing or not self._passes_on(p)}
            sound = recording.ancestors(same)
            differing = {p: v for p, v in differing.items() if p not in sound or p in given}
            taken = {*same.values(), *differing.values()}
            inherited = {p: v for p, (v, _) in near.items() if p not in sound and v not in taken}
            self.found = inherited | same | differing | given
            wrong = recording.ancestors([min(differing)]) - sound
            wrong -= {p for p in wrong if p not in differing and self._passes_on(p)}
            self.suspect = min(filter(self._may_be_at_fault, wrong), default=min(differing))
        self.found = self._slightly_off(near) | self.found
        # Of several tensors for one value, the first that differs from it.
        ranked = sorted(
            self.found, key=lambda p: (p in given, not self._is_same(p, self.found[p]), -p)
        )
        self.places = {self.found[place]: place for place in ranked}

    @cached_property
    def anchors(self) -> Anchors:
        return Anchors(self.recording, self.survey)

    def remarks(self) -> Remarks:
        """How much is aligned, and what is not."""
        calls, found = self.recording.calls, set(self.found)
        # What a normalization read is checked through it, where the file has folded the two.
        found |= {p for c in calls if c.is_batch_norm and found & {*c.outputs} for p in c.inputs}
        counted = [call for call in calls if call.weights or not call.kind]
        names = dict.fromkeys(call.name for call in counted)
        aligned = {call.name for call in counted if found & {*call.outputs}}
        kind = "modules with weights" if calls[0].kind else "recorded values"
        extent = f"{len(aligned):,} of {len(names):,} {kind} were aligned."
        rest = [name for name in names if name not in aligned]
        remarks = [f"{extent} The file has no value for {listing(rest, 3)}."] if rest else []
        outputs = filter(is_computed, self.survey.program.graph.outputs)
        if unchecked := [value.name for value in outputs if value not in self.places]:
            remarks.append(f"Nothing was recorded for the output {listing(unchecked, 3)}.")
        returned = enumerate(self.recording.outputs or ())
        if spare := [str(index) for index, place in returned if place not in self.found]:
            remarks.append(
                f"The file lacks the module's results at {listing(spare, 3, quoted=False)}, "
                "counted from 0."
            )
        if self.suspect is not None and self.suspect not in self.found:
            remarks.append(
                "The first tensor that differs has no counterpart in the file, "
                "so the fault may lie before the node that is named."
            )
        return Remarks([extent] if names and not rest else [], remarks)

    def _outputs(self, same: Mapping[int, Value], named: Mapping[int, Value]) -> dict[int, Value]:
        """By their numbers, else by shape, else in order: an export may leave some outputs out."""
        tests: list[Callable[[int, Value], bool]] = [
            self._is_same,
            self._has_shape,
            lambda *_: True,
        ]
        if (known := self.recording.outputs) is None:
            places = reversed(range(len(self.recording.tensors)))
            known, tests = [p for p in places if p not in same or same[p].is_output], tests[:2]
        spare, found = [place for place in known if place not in named], dict(named)
        outputs = [v for v in dict.fromkeys(self.survey.program.graph.outputs) if is_computed(v)]
        for fits in tests:
            for value in (value for value in outputs if value not in found.values()):
                if (place := next((p for p in spare if fits(p, value)), None)) is not None:
                    found[place] = value
                    spare.remove(place)
        return found

    def _slightly_off(self, near: Mapping[int, Match]) -> dict[int, Value]:
        """Guesses that the numbers bear out, where those that are paired have drifted.

        A residual dilutes a small fault, so what follows may pass for equal, and even the outputs.
        """
        if all(self._is_same(p, value, margin=_DRIFT) for p, value in self.found.items()):
            return {}
        taken, tensors = set(self.found.values()), self.recording.tensors
        return {
            p: v
            for p, v in self.anchors.values.items()
            if p in near and v not in taken
            if self.survey.error(tensors[p].data, v) <= near[p].error
        }

    def _has_shape(self, place: int, value: Value) -> bool:
        return self.survey.shapes.get(value) == self.recording.tensors[place].data.shape

    def _is_same(self, place: int, value: Value, margin: float = 1) -> bool:
        data = self.recording.tensors[place].data
        return self.survey.is_same(margin * self.survey.error(data, value), data)

    def _passes_on(self, place: int) -> bool:
        tensors = self.recording.tensors
        return any(tensors[parent].data is tensors[place].data for parent in tensors[place].parents)

    def _may_be_at_fault(self, place: int) -> bool:
        """Masks and indices take other forms in a file, so their absence says nothing."""
        observed = self.recording.tensors[place]
        return bool(observed.maker) and is_float(observed.data.dtype) and is_telling(observed.data)
