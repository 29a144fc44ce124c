"""Axes that are declared free, but work at one size only."""

import functools
from collections import defaultdict
from collections.abc import Iterator

from workbench import analysis, runtime
from workbench.checks.findings import Finding, try_run
from workbench.checks.subject import Feed, Subject
from workbench.errors import ExecutionError
from workbench.ir import Node

_ADVICE = "Export with torch.onnx.export(dynamo=True), or declare the size with model.pin()."


def check_frozen(subject: Subject) -> Iterator[Finding]:
    """Formulas find the size without being given it. Runs find what formulas cannot follow."""
    experiment = functools.partial(try_run, subject.program)
    ties = analysis.analyze(subject.program).frozen
    for tie in ties:
        if tie.formula in subject.dims:
            subject.fixed[tie.formula] = tie.size
    start = subject.sizes_in(subject.feed())
    for tie in ties:
        grown = {name: 2 * start[name] + 1 for name in tie.dims if name in start}
        yield Finding("frozen", tie.node, f"{tie} {_ADVICE}", [subject.feed(grown)], experiment)
    if not start:
        return
    runtime.run(subject.program, subject.feed())
    # Dimensions of one size may have to agree though their names differ, so they grow together.
    alike: dict[int, list[str]] = defaultdict(list)
    for name, size in start.items():
        alike[size] += [] if any(name in tie.dims for tie in ties) else [name]
    for size, names in alike.items():
        others = (other for other in (2 * size, size + 1, size // 2) if other and names)
        feeds = [subject.feed(dict.fromkeys(names, other)) for other in others]
        if feeds and all(nodes := _failing_nodes(subject, feeds)):
            axes = " and ".join(names)
            cause = f"{nodes[0]} runs with {axes} at {size}, and at no other size that was tried."
            subject.fixed |= dict.fromkeys(names, size)
            yield Finding("frozen", nodes[0], f"{cause} {_ADVICE}", feeds[:1], experiment)
    yield from _fixed_outputs(subject, {name for tie in ties for name in tie.dims})


def _failing_nodes(subject: Subject, feeds: list[Feed]) -> list[Node | None]:
    """Where each run fails, up to the first that does not."""
    nodes: list[Node | None] = []
    for feed in feeds:
        execution = runtime.start(subject.program, feed, fold=True)
        try:
            execution.advance()
        except ExecutionError:
            nodes.append(execution.frames[execution.depth].step.node)
        else:
            return [*nodes, None]
    return nodes


def _fixed_outputs(subject: Subject, known: set[str]) -> Iterator[Finding]:
    """An output that is declared to follow an input's axis, and silently keeps one size."""
    program, report = subject.program, analysis.analyze(subject.program)
    for value in program.graph.outputs:
        for dim, size in zip(value.shape or (), report.shape(value) or (), strict=False):
            if dim in subject.dims and dim not in known and isinstance(size, int):
                known.add(dim)
                cause = f"The output {value.name!r} should follow {dim}, but has size {size}."
                feed = subject.feed({dim: size + 1})
                experiment = functools.partial(_output_shape, subject, value.name, dim)
                yield Finding("frozen", value.producer, f"{cause} {_ADVICE}", [feed], experiment)


def _output_shape(subject: Subject, output: str, dim: str, feed: Feed) -> str:
    shape = runtime.run(subject.program, feed)[output].shape
    return f"With {dim} at {subject.sizes_in(feed)[dim]}, {output!r} has the shape {shape}."
