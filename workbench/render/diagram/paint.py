"""Colours: of the operator families, or of a number for each node on a scale."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from workbench.errors import InputError, unknown_name
from workbench.ir import Node, Program, Value
from workbench.ops.machinery import Family
from workbench.render.diagram.folding import Diagram
from workbench.render.diagram.outline import Outline
from workbench.render.diagram.parts import Part
from workbench.render.diagram.sizes import Sizes
from workbench.render.palette import BLUE, GREEN, GREY, ORANGE, PINK, RED
from workbench.results import Amount, Doubt, Overlay
from workbench.structure import Layer, families, names_in, nodes_of
from workbench.support import a_type, format_bytes, format_count

FAMILY_COLORS = {
    Family.CONTRACTION: BLUE,
    Family.UNARY: ORANGE,
    Family.BINARY: GREEN,
    Family.REDUCTION: PINK,
    Family.MOVEMENT: GREY,
    Family.OTHER: RED,
}
COSTS: dict[str, tuple[str, tuple[str, ...], Callable[[float], str]]] = {
    "flops": ("FLOPs", ("flops",), format_count),
    "parameters": ("Parameters", ("parameters",), format_count),
    "memory": ("Memory", ("weight_bytes", "bytes_written"), format_bytes),
}
_COLD, _HOT, _CALM = (208, 178, 104), (226, 54, 44), (86, 160, 211)
_ZERO = Amount(0)
_LEAST_STRIP = 0.02  # A shorter one looks like a speck of dirt.


class Tint(NamedTuple):
    """A translucent colour, so that one picture suits a light page and a dark one."""

    color: str
    opacity: float


class Legend(NamedTuple):
    """Swatches with their names, or else a `scale` from `low` to `high`.

    `unknown` says what hatching means, if there is any. `notes` are the painted result's warnings.
    """

    title: str
    swatches: list[tuple[str, Tint]]
    scale: list[Tint]
    low: str = ""
    high: str = ""
    unknown: str = ""
    notes: tuple[str, ...] = ()


class Paint(Protocol):
    legend: Legend

    def tint(self, part: Part) -> Tint: ...

    def badge(self, part: Part) -> str | None: ...

    def is_hatched(self, part: Part) -> bool:
        """Whether its figure is unknown, or not exact."""

    def strip(self, part: Part) -> list[tuple[str, float]]:
        """The colours along the foot of a closed group, each with its share of the width."""


BLANK = Tint(GREY, 0.07)


class FamilyPaint:
    """A node has its family's colour. A closed group shows how much of each family it holds."""

    def __init__(self, program: Program, diagram: Diagram) -> None:
        self._family = families(program).__getitem__
        self._counts = {box: Counter(map(self._family, box.drawn_nodes)) for box in diagram.boxes}
        present = {family for counts in self._counts.values() for family in counts}
        swatches = [
            (str(f), Tint(color, 0.17)) for f, color in FAMILY_COLORS.items() if f in present
        ]
        self.legend = Legend("", swatches, [])

    def tint(self, part: Part) -> Tint:
        return Tint(FAMILY_COLORS[self._family(part.node)], 0.17) if part.node else BLANK

    def badge(self, part: Part) -> None:
        return None

    def is_hatched(self, part: Part) -> bool:
        return False

    def strip(self, part: Part) -> list[tuple[str, float]]:
        counts = self._counts[part]
        return [
            (color, counts[f] / counts.total()) for f, color in FAMILY_COLORS.items() if counts[f]
        ]


class HeatPaint:
    """The scale spans the boxes in the picture, so that it keeps its contrast inside a layer."""

    def __init__(
        self,
        overlay: Overlay,
        amounts: Mapping[Part, Amount],
        diagram: Diagram,
        notes: Sequence[str] = (),
    ) -> None:
        totals = {part: each.known for part, each in amounts.items() if each.known is not None}
        self._overlay, self._amounts, self._totals = overlay, amounts, totals
        shown = [totals[box] for box in diagram.boxes if math.isfinite(totals.get(box, math.nan))]
        positive = [amount for amount in shown if amount > 0]
        self._is_log = overlay.log and len(set(positive)) > 1
        self._low = min(positive) if self._is_log else min([0, *shown])
        self._high = max(shown, default=0)
        title = overlay.title + (", log scale" if self._is_log else "")
        scale = [self._heat(step / 7) for step in range(8)]
        doubts = [amounts[box] for box in diagram.boxes if self.is_hatched(box)]
        high = next((each for each in doubts if each.known == self._high), Amount(self._high))
        ends = overlay.format(self._low), high.text(overlay.format)
        unknown = ", ".join(sorted({_meaning(amount) for amount in doubts}, reverse=True))
        self.legend = Legend(title, [], scale, *ends, unknown, tuple(notes))
        if shown and not doubts and not any(totals.get(box) for box in diagram.boxes):
            self.legend = Legend("", [(f"{title}: 0", BLANK)], [], notes=tuple(notes))

    def tint(self, part: Part) -> Tint:
        share = self._share(part)
        return BLANK if share is None else self._heat(share)

    def badge(self, part: Part) -> str | None:
        amount = self._amounts.get(part, _ZERO)
        return None if amount.known == 0 else figure_text(self._overlay, part, amount)

    def is_hatched(self, part: Part) -> bool:
        known, doubt = self._amounts.get(part, _ZERO)
        return known is None or (known != 0 and doubt is not Doubt.NONE)

    def strip(self, part: Part) -> list[tuple[str, float]]:
        share = None if self.is_hatched(part) else self._share(part)  # A bound has no length.
        return [(self._heat(share).color, share)] if share and share > _LEAST_STRIP else []

    def _heat(self, share: float) -> Tint:
        hot = _CALM if self._overlay.is_harmless else _HOT
        channels = (
            round(cold + (end - cold) * share) for cold, end in zip(_COLD, hot, strict=True)
        )
        return Tint("#" + bytes(channels).hex(), round(0.1 + 0.42 * share, 3))

    def _share(self, part: Part) -> float | None:
        amount, low, high = self._totals.get(part), self._low, self._high
        if amount is None or (amount <= 0 and low >= 0):
            return None
        if not math.isfinite(amount):
            return 1
        if self._is_log:
            amount, low, high = math.log(amount), math.log(low), math.log(high)
        return (amount / 2 - low / 2) / (high / 2 - low / 2 or 1)  # Halved against overflow.


def figure_text(overlay: Overlay, part: Part, amount: Amount) -> str:
    if part.node in overlay.estimates:
        amount = amount._replace(doubt=Doubt.ROUGH)
    return amount.text(overlay.format)


def overlay_for(color: Any, sizes: Sizes) -> Overlay | None:
    """Read `color=`. The result is keyed by the program's own nodes and layers."""
    program = sizes.program
    if isinstance(color, str):
        if color == "family":
            return None
        if color not in COSTS:
            raise unknown_name("color", color, ["family", *COSTS])
        title, fields, format = COSTS[color]
        title = title if color == "parameters" else f"{title} {sizes.assumption}".strip()
        return sizes.overlay(title, fields, format)
    if isinstance(color, Overlay) or callable(getattr(color, "overlay", None)):
        given = color if isinstance(color, Overlay) else color.overlay()
        return given.on(program)
    if not hasattr(color, "items"):
        raise InputError(
            f"color must be 'family', 'flops', 'parameters', 'memory', a profile, a comparison or "
            f"a dictionary of numbers by name, not {a_type(color)}."
        )
    values: dict[Node | Layer, float] = {}
    for name, amount in color.items():
        for item in names_in(program).lookup(name).items:
            for owner in nodes_of(item)[:1] if isinstance(item, Value) else [item]:
                values[owner] = values.get(owner, 0) + _number(name, amount)
    return Overlay(str(getattr(color, "name", None) or "Your values"), values)


def fold_values(overlay: Overlay, outline: Outline) -> dict[Part, Amount]:
    """The figure of every part that has one. A figure given for a layer stands for all of it."""
    values, wholes, uneven = overlay.values, overlay.wholes, _in_unlike_calls(overlay, outline)

    def of_one_call(item: Any, figure: Any, part: Part) -> Amount:
        calls = outline.copies[item] if overlay.fold == "sum" else 1  # A function's are totals.
        if calls > 1 and overlay.in_call and (own := overlay.in_call(outline.calls(part), item)):
            figure, calls = own, 1
        known, doubt = figure if isinstance(figure, Amount) else (figure, Doubt.NONE)
        if known is None or hasattr(known, "free_symbols"):
            return Amount(None, doubt)
        is_average = calls > 1 and item in uneven and known != 0
        return Amount(float(known) / (calls or 1), Doubt.ROUGH if is_average else doubt)

    given = {outline.parts.get(item): item for item in values if isinstance(item, Layer)}
    totals: dict[Part, Amount] = {}
    for part in reversed(list(outline.root.walk())):
        node, hidden, children = part.node, part.hidden, part.children
        if part in given:
            totals[part] = of_one_call(given[part], values[given[part]], part)
            continue
        terms = []
        if node not in wholes:
            if node in values and not children:
                terms = [of_one_call(node, values[node], part)]
        elif any(group.node is node for group in part.ancestors()):  # Its last box, with no work.
            terms = [of_one_call(None, values[node], part)] if node in values else []
        else:
            terms, children = [of_one_call(node, wholes[node], part)], []
            hidden = [other for other in hidden if node and other.graph is node.graph]
        terms += [of_one_call(n, wholes.get(n, values[n]), part) for n in hidden if n in values]
        terms += [totals[child] for child in children if child in totals]
        if terms:
            totals[part] = overlay.combined(terms)
    return totals


def _in_unlike_calls(overlay: Overlay, outline: Outline) -> set[Node]:
    """The nodes of each function whose calls are not known to cost the same."""
    program, calls = outline.program, defaultdict(list)
    for node in outline.copies:
        if function := program.function_for(node):
            calls[function].append(node)
    return {
        inner
        for alike in calls.values()
        if len({overlay.wholes.get(call, call) for call in alike}) > 1
        for inner in names_in(program).with_bodies(alike[:1])[1:]
    }


def _meaning(amount: Amount) -> str:
    if amount.known is None:
        return "unknown"
    return "a lower bound" if amount.doubt is Doubt.LOWER_BOUND else "rough"


def _number(name: object, amount: Any) -> float:
    try:
        return float(amount)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"The color for {name!r} must be a number, not {amount!r}.") from None
