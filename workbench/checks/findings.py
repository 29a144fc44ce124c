"""What `Model.check` returns."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from workbench import hooks, runtime
from workbench.errors import WorkbenchError
from workbench.ir import Node, Program
from workbench.ir.pickling import Linked
from workbench.results import Column, Format, NodeTable, Record, Result, Row, snapshot
from workbench.support import counted, printable, report


@dataclass(frozen=True, eq=False)
class Finding:
    """One thing that will go wrong. `node` is None only for a fault of the whole file.

    `inputs` are the feeds on which `demonstrate()` shows it.
    """

    kind: str
    node: Node | None
    cause: str
    inputs: Sequence[dict[str, Any]] = field(repr=False)
    _experiment: Callable[..., str] = field(repr=False)

    def demonstrate(self) -> str:
        """Run the experiment on the model as it is now, and say what happened."""
        return self._experiment(*self.inputs)

    def __str__(self) -> str:
        return f"{self.kind}: {printable(self.cause)}"


def try_run(program: Program, feed: dict[str, Any], backend: str = "numpy") -> str:
    """The experiment for a model that does not run."""
    try:
        runtime.run(program, feed, backend=backend)
    except WorkbenchError as error:
        return f"The run fails: {getattr(error, 'reason', error)}"
    return "The run succeeds."


class Findings(Result, Linked, Sequence[Finding]):
    """A sequence of findings, which is empty when all is well. `Model.check` makes one.

        findings = model.check()
        findings[0].kind, findings[0].node, findings[0].cause
        findings[0].demonstrate()

    `unchecked` gives, for each kind of check that could not be made, the reason.
    """

    FORMAT = Format("workbench.findings", 1)
    COLUMNS: ClassVar = {"node": ("op", "layer", "kind", "cause"), "op": (), "layer": ()}

    def __init__(self, program: Program, found: list[Finding], unchecked: dict[str, str]) -> None:
        self.program, self.unchecked = program, unchecked
        self._found, self._nodes = found, snapshot(program)

    def __len__(self) -> int:
        return len(self._found)

    def __getitem__(self, index: Any) -> Any:
        return self._found[index]

    @property
    def title(self) -> str:
        """The model's name, and the count of findings."""
        return f"{self.program.name}: {counted(len(self), 'finding') if self else 'no findings'}"

    @property
    def notes(self) -> list[str]:
        """The checks that could not be made."""
        return [f"Not checked for {kind!r}: {why}." for kind, why in self.unchecked.items()]

    @functools.cached_property
    def node_table(self) -> NodeTable:
        by_node = defaultdict(list)
        for finding in self:
            by_node[finding.node].append(finding)
        rows = [
            Row(
                self._nodes[node],
                {"findings": len(found)},
                {
                    "kind": ", ".join(f.kind for f in found),
                    "cause": " ".join(f.cause for f in found),
                },
            )
            for node, found in by_node.items()
            if node is not None
        ]
        return NodeTable([Column("findings", "Findings")], rows)

    def to_dict(self) -> Record:
        """Everything, as the JSON data that `save` writes."""
        labels = {None: None} | {node: info.label for node, info in self._nodes.items()}
        found = [{"kind": f.kind, "node": labels[f.node], "cause": f.cause} for f in self]
        whole = {"model": self.program.name, "findings": found, "unchecked": self.unchecked}
        return {**self.FORMAT._asdict(), **whole}

    def __repr__(self) -> str:
        return report([self.title], "\n".join(map(str, self)), [], self.notes)

    def _repr_html_(self) -> str:
        return str(hooks.render("checks").findings_html(self))
