"""The one selection that the parts of a view share."""

from typing import Any

import ipywidgets
import traitlets

from workbench.widgets.base import Widget
from workbench.widgets.explorer import Explorer


class LinkedView(ipywidgets.VBox):  # type: ignore[misc]
    """`selected` takes any name, and reads as the explorer's. Its `lists` follow and set it."""

    selected = traitlets.TraitType[Any, Any](None)

    def _link(self, explorer: Explorer, *lists: Widget) -> None:
        self.explorer, self._lists, self._is_spreading = explorer, lists, False
        for part in (explorer, *lists):
            part.observe(self._follow_part, "selected")

    @traitlets.validate("selected")
    def _spread(self, proposal: Any) -> str | None:
        name, self._is_spreading = proposal.value, True
        try:
            is_outside = self._is_outside_graph(name)
            if name != self.explorer.selected:
                self.explorer.selected = None if is_outside else name
            name = name if is_outside else self._listed(self.explorer.selected)
            for part in self._lists:
                part.selected = name
        finally:
            self._is_spreading = False
        return name

    def _follow_part(self, change: Any) -> None:
        if not self._is_spreading:
            self.selected = change.new

    def _is_outside_graph(self, name: object) -> bool:
        return False

    def _listed(self, name: str | None) -> str | None:
        """What to select when the explorer has selected this."""
        return name
