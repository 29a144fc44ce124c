"""Axes that are declared free, but work at one size only."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from workbench import analysis, runtime
from workbench.checks.findings import Finding, try_run
from workbench.checks.subject import Feed, Subject
from workbench.errors import ExecutionError
from workbench.ir import Node, is_op, predecessors, stored_tensor

_MOST_AXES, _LARGEST_TRIED = 8, 1024
_ADVICE = (
    "Declare the size with model.pin(), or export again. "
    "PyTorch freezes fewer sizes with dynamo=True than without."
)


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
    try:
        runtime.run(subject.program, subject.feed())
    except ExecutionError:
        if not (finding := _traced_size(subject, start)):
            raise
        yield finding
        return
    # Dimensions of one size may have to agree though their names differ, so they grow together.
    alike: dict[int, list[str]] = defaultdict(list)
    for name, size in start.items():
        alike[size] += [] if any(name in tie.dims for tie in ties) else [name]
    for size, names in alike.items():
        if names and (finding := _only_size(subject, names, size) or _spill(subject, names, size)):
            yield finding
    yield from _fixed_outputs(
        subject, {*subject.fixed, *(name for tie in ties for name in tie.dims)}
    )


def _only_size(subject: Subject, names: list[str], size: int) -> Finding | None:
    """For dimensions at a size at which the model runs."""
    others = (other for other in (size + 1, 2 * size, size // 2) if other)
    feeds = [subject.feed(dict.fromkeys(names, other)) for other in others]
    if not all(nodes := _failing_nodes(subject, feeds)):
        return None
    axes, experiment = " and ".join(names), functools.partial(try_run, subject.program)
    cause = f"{nodes[0]} runs with {axes} at {size}, and at no other size that was tried."
    subject.fixed |= dict.fromkeys(names, size)
    return Finding("frozen", nodes[0], f"{cause} {_ADVICE}", feeds[:1], experiment)


def _spill(subject: Subject, names: list[str], size: int) -> Finding | None:
    """A traced `view(-1, 4, 8)` runs at every multiple of 4, and moves the rest to another axis."""
    start, odd, feed = (subject.feed(dict.fromkeys(names, n)) for n in (size, size + 1, 2 * size))
    (node,) = _failing_nodes(subject, [odd])
    if not node or not is_op(node, "Reshape") or _failing_nodes(subject, [feed]) != [None]:
        return None
    before, after = (runtime.run(subject.program, each) for each in (start, feed))
    others = {dim: n for dim, n in subject.sizes_in(feed).items() if dim not in names}
    for value in subject.program.graph.outputs:
        shapes = (np.shape(outputs[value.name]) for outputs in (before, after) if value.shape)
        for dim, was, now in zip(value.shape or (), *shapes, strict=False):
            if dim in others and now == 2 * was > 0:
                traced = max(1, size * others[dim] // was)
                subject.fixed |= dict.fromkeys(names, traced)
                cause = (
                    f"{node} takes {' and '.join(names)} to be {traced}. At a multiple of that "
                    f"it runs, but the output {value.name!r} grows along {dim}."
                )
                experiment = functools.partial(_output_shape, subject, value.name, names[0])
                return Finding("frozen", node, f"{cause} {_ADVICE}", [feed], experiment)
    return None


def _traced_size(subject: Subject, start: dict[str, int]) -> Finding | None:
    """For a model that fails at `start`, the size may be among the failing node's constants."""
    (node,) = _failing_nodes(subject, [subject.feed()])
    sizes: list[int] = []
    for source in [node, *predecessors(node)] if node else ():
        for tensor in filter(None, map(stored_tensor, source.operands)):
            is_shape = tensor.dtype == np.int64 and tensor.size <= _MOST_AXES
            sizes += tensor.numpy().ravel().tolist() if is_shape else tensor.shape
    likely = [size for size in dict.fromkeys(sizes) if 0 < size <= _LARGEST_TRIED][:_MOST_AXES]
    for size, name in itertools.product(likely, start):
        if _failing_nodes(subject, [subject.feed({name: size})]) != [None]:
            continue
        if finding := _only_size(subject, [name], size) or _spill(subject, [name], size):
            return finding
    return None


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
