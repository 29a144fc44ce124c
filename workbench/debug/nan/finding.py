"""What `find_nan` returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from workbench import hooks
from workbench.debug.debugger import Debugger
from workbench.debug.subject import Subject
from workbench.ir import Node, Value


@dataclass(frozen=True, repr=False)
class Finding:
    """Where a NaN, an infinity or an overflow starts, and why.

        finding = model.find_nan(x)
        finding.cause
        finding.show()            # the debugger, just before that node

    `value` is the bad input or weight that `node` reads, or else the node's own output. `node` is
    None only when such an input or weight reaches an output untouched. `effect` says what becomes
    of the outputs, and `position` and `path` give the step, which in a loop includes the iteration.
    """

    node: Node | None
    value: Value
    cause: str
    effect: str
    position: int
    path: str
    _subject: Subject = field(compare=False)

    def debug(self, *, memory: int | str = "1GB") -> Debugger:
        """A debugger on the same inputs, with `node` as its `next_node`."""
        debugger = Debugger._of(self._subject, memory)
        debugger.goto(self.position)
        return debugger

    def show(self, **options: Any) -> hooks.View:
        """The live view, with the debugger at this step. It takes the options of `Model.show`."""
        view: hooks.View = hooks.widgets("view").show(self, **options)
        return view

    def __str__(self) -> str:
        return f"{self.cause} {self.effect}"

    def __repr__(self) -> str:
        return f"<Finding at step {self.position}: {self}>"

    def _repr_html_(self) -> str:
        return str(hooks.render("debug.card").finding_html(self))
