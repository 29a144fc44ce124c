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
    `feed` counts from 0 where several were given, and is otherwise None.
    """

    node: Node | None
    value: Value
    cause: str
    effect: str
    position: int
    path: str
    _subject: Subject = field(compare=False)
    feed: int | None = None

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
        feed = "" if self.feed is None else f"Feed {self.feed}: "
        return f"{feed}{self.cause} {self.effect}"

    def __repr__(self) -> str:
        return f"<Finding at step {self.position}: {self}>"

    def _repr_html_(self) -> str:
        return str(hooks.render("debug.card").finding_html(self))


@dataclass(frozen=True, repr=False)
class NoFinding:
    """What a notebook shows in place of None, which it would not show at all."""

    feeds: int

    def __repr__(self) -> str:
        where = f" in any of the {self.feeds:,} feeds" if self.feeds > 1 else ""
        return f"No NaN, infinity or overflow spoils the outputs{where}."

    def _repr_html_(self) -> str:
        return str(hooks.render("debug.card").no_finding_html(self))
