"""What a tool supplies to appear in the view."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import traitlets

from workbench import hooks
from workbench.errors import InputError
from workbench.ir import Node, Program
from workbench.render.html import Html
from workbench.results import NodeInfo, join_nodes, snapshot
from workbench.runtime.inputs import Inputs
from workbench.widgets.base import Widget, request


class Choice(NamedTuple):
    """What is selected, by the names that one result has for it."""

    name: str  # a node's label, a layer's path, or the name of an input or an output
    nodes: Collection[str] = ()  # the labels of the nodes that it stands for
    group: str = ""  # the title of a layer or of another group, and empty for anything else


class Panel:
    """One result in the view. Every part is optional.

        class ReadersPanel(Panel):
            title = "Readers"

            def describe(self, choice):
                return html.note(f"{len(choice.nodes)} nodes" if choice else "Click a node.")

    Attributes:
        title: The name of its tab. Without one it has no tab, and only `above` is shown.
        identity: Adding a panel removes any other that has the same.
        colors: What it adds to the menu of colours, by title. Each is what `color=` takes.
        shapes: Those of the inputs that its figures belong to. The graph is drawn for them.
        inputs: The inputs themselves, if it has kept them.
        above, below, inside: Widgets over the toolbar, under the graph, and in its tab.
    """

    title = ""
    view: hooks.View
    above: Widget | None = None
    below: Widget | None = None
    inside: Sequence[Widget] = ()
    colors: Mapping[str, Any] = {}
    shapes: Mapping[str, Sequence[int]] | None = None
    inputs: Inputs = None

    def __init__(
        self, result: Any, program: Program | None, nodes: Iterable[NodeInfo] | None = None
    ) -> None:
        """`nodes` are those that the result knows, if they are not all of `program` as it is."""
        self.result, self.program = result, program
        self.identity: object = type(self)
        self._nodes = list(snapshot(program).values() if nodes is None and program else nodes or ())
        self._twins: tuple[object, Twins] | None = None

    @property
    def widgets(self) -> list[Widget]:
        return [widget for widget in (self.above, self.below, *self.inside) if widget]

    def attach(self, view: hooks.View) -> None:
        """Called once, when it has been added."""
        self.view = view

    def heading(self) -> Html:
        """What was measured and what was found, with its warnings. It stands over the graph."""
        return Html()

    def describe(self, choice: Choice | None) -> Html:
        """The top of its tab. A saved page holds this for every node, so it must be cheap."""
        return Html()

    def figure(self, choice: Choice) -> str:
        """A few characters for the label of its tab."""
        return ""

    def show(self, choice: Choice | None) -> None:
        """Do what is costly. It is called on coming to the front, and on each click while there."""

    def hide(self) -> None:
        """Called when another tab comes to the front."""

    def run(self, inputs: Inputs) -> bool:
        """Answer the Run button in the view's place, if it knows more of these inputs."""
        return False

    def start(self) -> str | None:
        """What a view of this result selects at first."""
        return None

    def knows(self, name: object) -> bool:
        """Whether this names something that the result has and the graph has not."""
        return False

    def still(self) -> Html:
        """The point of the result, for a notebook without a kernel."""
        return self.heading()

    def close(self) -> None:
        for widget in self.widgets:
            widget.close()

    def twins(self, program: Program) -> Twins:
        """Its nodes in a program, which may be a related one, or one that was edited since."""
        if self._twins is None or self._twins[0] != program.version:
            self._twins = program.version, Twins(self._nodes, program)
        return self._twins[1]


class Twins:
    """`nodes` leads from a result's labels to a program's nodes, and `labels` back."""

    def __init__(self, known: Sequence[NodeInfo], program: Program) -> None:
        own = {info: node for node, info in snapshot(program).items()}
        known = [info for info in known if info.key is not None]
        is_same = own.keys() == set(known)
        pairs = dict(zip(known, known, strict=True)) if is_same else join_nodes(known, own)
        self.nodes: dict[str, Node] = {info.label: own[twin] for info, twin in pairs.items()}
        self.labels = {node: label for label, node in self.nodes.items()}
        self.are_strangers = bool(known) and not pairs


class Picker(Widget):
    """A list or a chart whose items can be selected. The view keeps `selected` up to date.

    `names` has what each item selects. The browser asks for "select" with an index into it, and
    gets `marks` as `_marked`. A saved page does both without a kernel.
    """

    selected = traitlets.Unicode(None, allow_none=True)
    _marked = traitlets.List(traitlets.Int()).tag(sync=True)

    names: Sequence[str] = ()

    def marks(self, name: str | None) -> list[int]:
        """The indices of the items to highlight while `name` is selected."""
        return [index for index, own in enumerate(self.names) if own == name]

    @traitlets.observe("selected")
    def _mark(self, change: Any) -> None:
        self._marked = self.marks(change.new)

    @request
    def _select(self, index: int | None) -> None:
        if index is not None and not 0 <= index < len(self.names):
            raise InputError("That is no longer in the list.")
        self.selected = None if index is None else self.names[index]
