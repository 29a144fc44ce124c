"""`remove_node` and `extract_subtree`: edits whose time should not grow with the structure."""

import functools
import importlib
import importlib.util
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench.bench.experiment import Contender, Experiment
from workbench.bench.grid import SUITE_DIM_UNITS, Design
from workbench.ir import Graph
from workbench.ir.buffer_tree import BufferTree
from workbench.timing import Task

_OURS, _ONNX_IR = "workbench", "onnx-ir"
_ALL, _ONE = "all in order", "one from a fresh copy"
_SINGLE_CALLS = 7  # One short call is a noisy sample, so these take more, whatever the budget.
_NODE_COUNTS = (10_000, 20_000)
_FAN_OUTS = {1: (4, 8, 32, 64, 128, 256, 512), 2: (4, 8, 32, 64, 128)}


class RemoveNode(Experiment):
    """A size is the number of Identity nodes that read the one input."""

    def __init__(self, sizes: Sequence[int] | None) -> None:
        self.grid = [
            {"remove": case, "size": size}
            for case in (_ALL, _ONE)
            for size in sizes or _NODE_COUNTS
        ]
        series = (_OURS, _ONNX_IR) if importlib.util.find_spec("onnx_ir") else (_OURS,)
        title = "remove_node: one input that feeds many Identity nodes"
        units = "nodes", SUITE_DIM_UNITS["remove_node"]
        self.design = Design("remove_node", title, "library", series, series[-1], *units)

    def contender(self, series: str, prepared: Mapping[str, Any]) -> Contender:
        size = prepared["size"]
        fresh = _our_fan(size) if series == _OURS else _onnx_ir_fan(size)
        if prepared["remove"] == _ALL:
            return Contender(Task(_remove, fresh), work=size)

        def fresh_with_middle() -> _Fan:
            fan = fresh()
            return fan._replace(doomed=[fan.doomed[size // 2]])

        return Contender(Task(_remove, fresh_with_middle, fewest_samples=_SINGLE_CALLS))


class ExtractSubtree(Experiment):
    """A size is a fan-out."""

    def __init__(self, sizes: Sequence[int] | None) -> None:
        self.grid = [
            {"depth": depth, "fan_out": fan_out}
            for depth, fan_outs in _FAN_OUTS.items()
            for fan_out in sizes or fan_outs
        ]
        title = "extract_subtree: BufferTree.take of the middle child"
        units = "calls", SUITE_DIM_UNITS["extract_subtree"]
        self.design = Design("extract_subtree", title, "library", (_OURS,), _OURS, *units)

    def contender(self, series: str, prepared: Mapping[str, Any]) -> Contender:
        buffers = _nested_buffers(prepared["depth"], prepared["fan_out"])
        middle = prepared["fan_out"] // 2

        def fresh() -> list[BufferTree]:
            trees = [BufferTree(buffers)]
            # Building a large tree pushes the code of `take` out of the processor's caches.
            BufferTree(_nested_buffers(1, 1)).take(0)
            return trees

        def take(trees: list[BufferTree]) -> None:
            trees.append(trees[0].take(middle))  # Kept, as freeing it is no part of taking it.

        return Contender(Task(take, fresh, fewest_samples=_SINGLE_CALLS))


def _nested_buffers(depth: int, fan_out: int) -> Any:
    if not depth:
        return np.zeros(4, np.float32)
    return tuple(_nested_buffers(depth - 1, fan_out) for _ in range(fan_out))


class _Fan(NamedTuple):
    """A fresh graph's way of removing a node, and the nodes to remove."""

    remove: Callable[[Any], None]
    doomed: list[Any]


def _remove(fan: _Fan) -> None:
    remove, doomed = fan
    for node in doomed:
        remove(node)


def _our_fan(size: int) -> Callable[[], _Fan]:
    graph = Graph()
    hub = graph.add_input("x", "float32", (1,))
    for _ in range(size):
        graph.add_node("Identity", [hub])

    def fresh() -> _Fan:
        copy = graph.copy()
        return _Fan(copy.remove_node, list(copy.nodes))

    return fresh


def _onnx_ir_fan(size: int) -> Callable[[], _Fan]:
    ir = importlib.import_module("onnx_ir")

    def fresh() -> _Fan:
        hub = ir.Value(name="x")
        nodes = [ir.Node("", "Identity", [hub]) for _ in range(size)]
        graph = ir.Graph([hub], [], nodes=nodes)
        # Only with `safe` does it check for uses and detach the inputs, as ours always does.
        return _Fan(functools.partial(graph.remove, safe=True), nodes)

    return fresh
