"""A profile's timeline, bars and painted graph, which share one selection."""

from typing import Any

import ipywidgets
import traitlets

from workbench.profiling import Profile
from workbench.render import html
from workbench.render.charts import figure_to_svg
from workbench.render.profiling import card as static
from workbench.render.profiling import lanes
from workbench.render.profiling.bars import GROUPINGS, Bar, ProfileBars
from workbench.results import NO_LAYER, check_grouping
from workbench.widgets.base import Widget, request, script, stylesheet
from workbench.widgets.explorer import Explorer
from workbench.widgets.linked import LinkedView


class ProfileView(LinkedView):
    """A timeline above, and bars beside the painted graph. `Profile.show` makes one.

        view = profile.show()
        view.selected = "/encoder/layer.3"
        view.bars.by = "layer"

    `selected` is a node's label, a layer's path, an unmapped kernel's row or None. A click in
    `timeline`, `bars` or `explorer` selects in the other two.
    """

    def __init__(self, profile: Profile, *, height: int = 460) -> None:
        self._profile = profile
        shapes = {"shapes": profile.data.input_shapes} if profile.data.input_shapes else {}
        self.explorer = Explorer(profile.program, profile, height=height, panel=False, **shapes)
        self.timeline, self.bars = Timeline(profile), Bars(profile, height)
        self.bars.layout.flex, self.explorer.layout.flex = "2 1 340px", "3 1 380px"
        row = ipywidgets.HBox([self.bars, self.explorer], layout={"flex_flow": "row wrap"})
        super().__init__([self.timeline, row])
        self._link(self.explorer, self.timeline, self.bars)

    def _is_outside_graph(self, name: object) -> bool:
        rows = self._profile.node_table.rows
        return name == NO_LAYER or any(r.node.key is None and r.node.label == name for r in rows)

    def _listed(self, name: str | None) -> str | None:
        return name if self.bars.knows(name) else None  # An input or an output has no time.

    def _repr_mimebundle_(self, **options: Any) -> Any:
        picture = figure_to_svg(self._profile.plot())
        return {**super()._repr_mimebundle_(**options), "image/svg+xml": picture}

    def __repr__(self) -> str:
        return f"<ProfileView of {static.title(self._profile)!r}>"


class Timeline(Widget):
    """One run from left to right: a lane for each depth of layers, and one for the kernels."""

    _esm = script("tooltip.js", "timeline.js")
    _css = stylesheet("tooltip.css", "profile.css")

    selected = traitlets.Unicode(None, allow_none=True)

    _heading = traitlets.Unicode().tag(sync=True)
    _lanes = traitlets.Dict().tag(sync=True)
    _marked = traitlets.List(traitlets.Int()).tag(sync=True)

    def __init__(self, profile: Profile) -> None:
        self._content = lanes.Lanes(profile)
        heading = html.card(static.title(profile), static.facts(profile), static.remarks(profile))
        super().__init__(_heading=heading, _lanes=self._content.to_json())

    @request
    def _select(self, item: int | None) -> None:
        self.selected = None if item is None else self._content.items[item].target

    @traitlets.observe("selected")
    def _mark(self, change: Any) -> None:
        self._marked = self._content.items_of(change.new)


class Bars(Widget):
    """The slowest nodes, operators or layers, as `by` says."""

    _esm = script("bars.js")
    _css = stylesheet("profile.css")

    selected = traitlets.Unicode(None, allow_none=True)
    by = traitlets.Unicode("node")

    _height = traitlets.Int().tag(sync=True)
    _view = traitlets.Dict().tag(sync=True)

    def __init__(self, profile: Profile, height: int) -> None:
        self._content = ProfileBars(profile)
        self._bars: list[Bar] = []
        super().__init__(_height=height)
        self._redraw()

    def knows(self, name: str | None) -> bool:
        return bool(self._content.details(name))

    @traitlets.validate("by")
    def _check_grouping(self, proposal: Any) -> str:
        return check_grouping(proposal.value, GROUPINGS)

    @request
    def _select(self, bar: int) -> None:
        self.selected = self._bars[bar].target

    @request
    def _group(self, by: str) -> None:
        self.by = by

    @traitlets.observe("selected", "by")
    def _redraw(self, _change: object = None) -> None:
        self._bars = self._content.bars(self.by, self.selected)
        self._view = {
            "by": self.by,
            "bars": [bar.to_json() for bar in self._bars],
            "details": self._content.details(self.selected),
        }
