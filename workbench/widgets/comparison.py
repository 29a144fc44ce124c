"""A comparison's chart and ranking, painted graph and tensors, which share one selection."""

from typing import Any

import ipywidgets
import traitlets

from workbench.comparison import Comparison
from workbench.comparison.ranking import Ranking
from workbench.comparison.rows import ValueRow
from workbench.errors import InputError, WorkbenchError
from workbench.render import html
from workbench.render.charts import figure_to_svg
from workbench.render.comparison import card as static
from workbench.render.comparison.chart import points
from workbench.results import check_grouping
from workbench.structure import names_in
from workbench.support import printable
from workbench.tensors import subtract
from workbench.widgets.base import Widget, request, script, stylesheet
from workbench.widgets.explorer import Explorer
from workbench.widgets.linked import LinkedView
from workbench.widgets.tensors import TensorPanel

_TABS = ("node", "layer", "structure")
_MOST_ROWS = 200
_CHART_INCHES = 6.6, 1.9


class ComparisonView(LinkedView):
    """The ranking beside the painted graph, over the tensors. `Comparison.show` makes one.

        view = diff.show()
        view.selected = "/encoder/layer.3"
        view.explorer.color = diff.overlay("total")

    `selected` is as the explorer's, and starts at the worst node. A layer shows the tensors of its
    own worst node.
    """

    def __init__(
        self, comparison: Comparison, ranking: Ranking, *, height: int = 440, **options: Any
    ) -> None:
        self._comparison, self._ranking = comparison, ranking
        options = {"color": comparison, "panel": False, **options}
        self.explorer = Explorer(ranking.program, height=height, **options)
        self.ranking = RankedList(comparison, ranking, height)
        self.tensors = TensorPanel(linked=True)
        self.ranking.layout.flex, self.explorer.layout.flex = "1 1 420px", "1 1 420px"
        heading = ipywidgets.HTML(html.card(comparison.title, static.heading(comparison)))
        row = ipywidgets.HBox([self.ranking, self.explorer], layout={"flex_flow": "row wrap"})
        super().__init__([heading, row, self.tensors])
        self.add_class("wb-comparison")
        self._link(self.explorer, self.ranking)
        self.observe(lambda change: self._inspect(change.new), "selected")
        self._inspect(None)
        if ranking.worst and "focus" not in options:
            self.selected = ranking.worst.node

    def _inspect(self, name: str | None) -> None:
        try:
            row = self._ranking.find(names_in(self._ranking.program).one(name))
        except InputError:
            missing = "has no aligned result, so it was not compared."
            hint = f"{name} {missing}" if name else "Click a node to see both of its tensors."
            self.tensors.inspect([], heading=html.note(hint))
            return
        try:
            reference, other, local = self._comparison.tensors(row.pair.value)
        except WorkbenchError as error:
            self.tensors.inspect([], heading=html.note(error, warning=True))
            return
        names = ("", "") if row.value == row.other_value else (row.value, row.other_value)
        cards = [("reference", names[0], reference), ("other", names[1], other)]
        differences = {
            "difference": other,
            "local difference": local if row.inherited_error else None,
        }
        for role, actual in differences.items():
            if (difference := subtract(actual, reference)) is not None:
                cards.append((role, "", difference))
        self.tensors.inspect(cards, heading=_describe(row))

    def _repr_mimebundle_(self, **options: Any) -> Any:
        picture = figure_to_svg(self._comparison.plot())
        return {**super()._repr_mimebundle_(**options), "image/svg+xml": picture}

    def __repr__(self) -> str:
        return f"<ComparisonView of {self._comparison.title!r}>"


class RankedList(Widget):
    """The chart of error along the graph, over the list that `by` names."""

    _esm = script("tooltip.js", "comparison.js")
    _css = stylesheet("tooltip.css", "comparison.css")

    selected = traitlets.Unicode(None, allow_none=True)
    by = traitlets.Unicode("node")

    _height = traitlets.Int().tag(sync=True)
    _chart = traitlets.Dict().tag(sync=True)
    _view = traitlets.Dict().tag(sync=True)
    _marked = traitlets.Dict().tag(sync=True)

    def __init__(self, comparison: Comparison, ranking: Ranking, height: int) -> None:
        self._changes, self._ranking = comparison.changes, ranking
        self._points = points(ranking)
        self._names: list[str] = []
        tips = {
            group: [[printable(row.place.label, 70), _errors(row)] for row in rows]
            for group, rows in self._points.items()
        }
        chart = {"svg": static.chart_html(ranking, *_CHART_INCHES), "tips": tips}
        super().__init__(_height=height, _chart=chart)
        self._fill()

    @traitlets.validate("by")
    def _check_tab(self, proposal: Any) -> str:
        return check_grouping(proposal.value, _TABS)

    @request
    def _group(self, by: str) -> None:
        self.by = by

    @request
    def _select_row(self, by: str, index: int) -> None:
        if by == self.by:  # Else the click was meant for a list that has since been replaced.
            self.selected = self._names[index]

    @request
    def _select_point(self, group: str, index: int) -> None:
        row = self._points[group][index]
        self.selected = row.place.label or row.value

    @traitlets.observe("by")
    def _fill(self, _change: object = None) -> None:
        rows = {} if self.by == "structure" else self._ranking.notable(self.by, _MOST_ROWS)
        self._names, shown = list(rows), list(rows.values())
        if self.by == "structure" and self._changes:
            remark = static.changes_table(self._changes)
        elif self.by == "structure":
            remark = html.note("The two sides have the same nodes and weights.")
        else:
            remark = html.Html() if rows else html.note("No node has any error of its own.")
        lines = [
            {
                "name": printable(name, 200),
                "status": row.status,
                "share": static.local_share(row, shown),
                "figures": [row.figures()[heading] for heading in ("Local", "Inherited", "SNR")],
            }
            for name, row in rows.items()
        ]
        self._view = {"by": self.by, "rows": lines, "remark": remark}
        self._mark()

    @traitlets.observe("selected")
    def _mark(self, _change: object = None) -> None:
        name = self.selected
        self._marked = {
            "row": self._names.index(name) if name in self._names else None,
            "points": [
                [group, index]
                for group, rows in self._points.items()
                for index, row in enumerate(rows)
                if name in (row.place.label, row.place.layer)
            ],
        }


def _errors(row: ValueRow) -> str:
    figures = row.figures()
    return f"local {figures['Local']}, total {figures['Total'] or 'unknown'}"


def _describe(row: ValueRow) -> html.Html:
    title = html.tag(
        "div", html.tag("b", row.place.op or "Output"), " ", html.code(row.place.label or row.value)
    )
    figures = html.facts({name: text for name, text in row.figures().items() if text})
    return html.join([title, figures, html.note(row.note, warning=True) if row.note else ""])
