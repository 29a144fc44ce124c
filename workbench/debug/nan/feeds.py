"""`find_nan`: search one feed after another."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence

from workbench.backends import Backend
from workbench.debug.nan.finding import Finding, NoFinding
from workbench.debug.nan.search import search
from workbench.debug.subject import Subject
from workbench.errors import ExecutionError, InputError
from workbench.ir import Graph, Program, required_inputs
from workbench.runtime.inputs import Inputs, is_stream, read_feeds
from workbench.support.notebook import current_shell


def find_nan(
    program: Program,
    inputs: Inputs | Iterable[Inputs] = None,
    *,
    backend: str | Backend = "numpy",
    seed: int = 0,
    announce: bool = False,
) -> Finding | None:
    """See `Model.find_nan`. With `announce`, IPython shows that nothing was found."""
    count = 1
    if not is_stream(program.graph, inputs) or _are_rows(program.graph, inputs):
        finding = search(Subject(program, inputs, backend, seed))
    else:
        finding, count = _search_each(program, inputs, backend, seed)
    if finding is None and announce and current_shell():
        from IPython.display import display

        display(NoFinding(count))
    return finding


def _search_each(
    program: Program, inputs: Iterable[Inputs], backend: str | Backend, seed: int
) -> tuple[Finding | None, int]:
    """The first finding, and how many feeds were searched."""
    count = 0
    for count, feed in enumerate(read_feeds(program.graph, inputs), 1):
        try:
            if finding := search(Subject(program, feed, backend, seed)):
                return dataclasses.replace(finding, feed=count - 1), count
        except (ExecutionError, InputError) as error:
            error.add_note(f"This is feed {count - 1}.")
            raise
    if not count:
        raise InputError("The inputs hold no feeds. Give at least one.")
    return None, count


def _are_rows(graph: Graph, inputs: Inputs) -> bool:
    """Whether a list holds the rows of the only input, as `run` reads it, and not whole feeds."""
    required = required_inputs(graph)
    if len(required) != 1 or not isinstance(inputs, Sequence) or not inputs:
        return False
    if isinstance(inputs[0], Mapping | str | os.PathLike):
        return False
    if (shape := required[0].shape) is None:
        return len({getattr(item, "shape", ()) for item in inputs}) == 1
    return len(shape) == getattr(inputs[0], "ndim", 0) + 1
