"""A profile in the view: its ranked list over its timeline."""

import math

import traitlets

from workbench.profiling import Profile
from workbench.render import html
from workbench.render.profiling import card
from workbench.render.profiling.charts import BOUND_COLOURS
from workbench.render.profiling.lanes import Lanes
from workbench.render.profiling.words import ProfileWords, format_share
from workbench.results import Column, roll_up
from workbench.support import format_seconds
from workbench.widgets.base import script, stylesheet
from workbench.widgets.panels.base import Choice, Picker
from workbench.widgets.panels.ranking import RankedList
from workbench.widgets.panels.table import TablePanel
from workbench.widgets.sizing import describe_shapes


class ProfilePanel(TablePanel):
    title = "Time"

    def __init__(self, profile: Profile) -> None:
        self._estimates = profile.overlay().estimates
        self._sum = roll_up(row.figures["seconds"] for row in profile.node_table.rows).known
        super().__init__(profile, profile.program)
        self.shapes = profile.data.input_shapes
        self.identity = card.title(profile), dict(self.shapes)
        self.bars, self.timeline = self.ranking, Timeline(profile)
        self.inside = [self.bars, self.timeline]
        self._words = ProfileWords(profile)
        self._summary = html.join(profile.summary[:1])  # The list says the rest.

    def ranked(self) -> RankedList:
        whole = self._sum or 1
        columns = [
            Column("seconds", "Time", format_seconds),
            Column("seconds", "Share", lambda seconds: format_share(seconds / whole)),
        ]
        return RankedList(
            self.table,
            columns,
            color=lambda row: BOUND_COLOURS[row.details["bound"]],
            estimates=self._estimates,
        )

    def heading(self) -> html.Html:
        profile = self.result
        low, median, high = map(format_seconds, profile.data.total.quartiles)
        found = html.tag("b", f"{card.title(profile)}: {median} a run")
        measured = f" (quartiles {low} – {high}), measured on {describe_shapes(self.shapes or {})}"
        if not math.isclose(self._sum, profile.total_seconds, rel_tol=0.02):
            measured += f". Timed one by one, its nodes take {format_seconds(self._sum)}."
        return html.join([html.tag("div", found, measured), super().heading()])

    def describe(self, choice: Choice | None) -> html.Html:
        if choice is None:
            return self._summary
        if choice.group in ("", choice.name) and (words := self._words.details(choice.name)):
            return html.Html(words)
        return super().describe(choice)

    def figure(self, choice: Choice) -> str:
        return "~ " * (choice.name in self._estimates) + super().figure(choice)

    def still(self) -> html.Html:
        return html.Html(card.profile_html(self.result))


class Timeline(Picker):
    """One run from left to right: a lane for each depth of layers, and one for the kernels."""

    _esm = script("tooltip.js", "timeline.js")
    _css = stylesheet("tooltip.css", "timeline.css")

    _lanes = traitlets.Dict().tag(sync=True)

    def __init__(self, profile: Profile) -> None:
        self._content = Lanes(profile)
        super().__init__(_lanes=self._content.to_json())
        self.names = [item.target for item in self._content.items]

    def marks(self, name: str | None) -> list[int]:
        return self._content.items_of(name)
