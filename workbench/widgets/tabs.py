"""The side panel's tabs: which there are, and what each says of the selection."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from workbench.ir import Node, Value
from workbench.render.diagram.selection import Selection
from workbench.render.picture import Picture
from workbench.structure import Layer
from workbench.widgets.base import Widget
from workbench.widgets.panels.base import Choice, Panel
from workbench.widgets.sizing import same_shapes, shapes_in

DETAILS = "Details"

# These tabs are there before their results, to say how to get them.
_AWAITED = {
    "Values": "With inputs, Run shows each node's tensors here. So does view.add(model.debug(x)).",
    "Time": "With inputs, Profile shows each node's time here. So does view.add(model.profile(x)).",
    "Error": "view.add(wb.compare(model, other, x)) shows here where two models disagree.",
}


def titles(panels: Sequence[Panel]) -> dict[Panel, str]:
    """The label of each tab. A second profile is 'Time 2'."""
    seen: Counter[str] = Counter()
    labels = {}
    for panel in (panel for panel in panels if panel.title):
        seen[panel.title] += 1
        labels[panel] = panel.title + f" {seen[panel.title]}" * (seen[panel.title] > 1)
    return labels


def panel_in(tab: str, panels: Sequence[Panel]) -> Panel | None:
    return next((panel for panel, title in titles(panels).items() if title == tab), None)


def parts_state(panels: Sequence[Panel], tab: str) -> dict[str, Any]:
    """Where the panels' widgets go, by their ids."""

    def ids(*widgets: Widget | None) -> list[str]:
        return [widget.model_id for widget in widgets if widget]

    labels = titles(panels)
    tabs: dict[str, Any] = {DETAILS: {}} | {t: {"hint": hint} for t, hint in _AWAITED.items()}
    for panel, title in labels.items():
        tabs[title] = {"inside": ids(*panel.inside), "below": ids(panel.below)}
    return {
        "above": ids(*(panel.above for panel in panels)),
        "tabs": [{"title": title, **content} for title, content in tabs.items()],
        "front": tab,
    }


def choice_for(panel: Panel, picture: Picture, chosen: Selection) -> Choice | None:
    """The selection by the panel's own names, since it may be of a related model."""
    subject, name = chosen.subject, chosen.name
    if subject is None or name is None:
        return None
    labels = panel.twins(picture.program).labels
    if isinstance(subject, Value):
        maker = subject.producer
        return Choice(subject.name, [labels[maker]] if maker in labels else [])
    part = picture.outline.parts.get(subject) if isinstance(subject, Node | Layer) else subject
    if isinstance(subject, Node):
        nodes = [subject, *(part.nodes if part and part.children else ())]
        name, group = labels.get(subject, f"{name} (not in this result)"), ""
    elif isinstance(subject, Layer):
        nodes, group = [*subject.all_nodes(), *(part.nodes if part else ())], name
    else:
        nodes, group = subject.nodes, subject.title
    return Choice(name, [labels[node] for node in dict.fromkeys(nodes) if node in labels], group)


def answers(
    panels: Sequence[Panel], choice_of: Callable[[Panel], Choice | None], picture: Picture
) -> dict[str, list[str]]:
    """For each tab, the figure on its label and the words at its top.

    A figure for other sizes than those in the picture stays inside its tab.
    """
    drawn = shapes_in(picture.sizes)
    found = {}
    for panel, title in titles(panels).items():
        choice = choice_of(panel)
        belongs = not picture.sizes.assumption and same_shapes(panel.shapes, drawn)
        figure = panel.figure(choice) if choice and (belongs or not panel.shapes) else ""
        found[title] = [figure, panel.describe(choice)]
    return found
