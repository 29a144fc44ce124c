"""The unit that each name in a trace belongs to."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import onnx

from workbench.backends import ONNXRUNTIME
from workbench.ir import Node, is_op
from workbench.ops import traits_of
from workbench.ops.machinery import Trait
from workbench.profiling.ort.mapping import COPIES, Group, graphs_of, map_kernels
from workbench.profiling.ort.tags import TaggedProgram
from workbench.profiling.ort.trace import Facts
from workbench.profiling.recording import Unit
from workbench.structure.quantization import DEQUANTIZE, QUANTIZE
from workbench.timing.ceilings import INT8

_HELPERS = ("Cast", "Gather", "Transpose")
_INT8_ACCURACY = 4  # the accuracy_level at which MatMulNBits quantizes its input


class _Place(NamedTuple):
    """A kernel of the optimized model, and the number of the graph that it is in."""

    graph: int
    kernel: onnx.NodeProto
    unit: Unit


class Units:
    """Where a provider compiles parts of a model, `optimized` is the graph before it took them."""

    def __init__(
        self,
        tagged: TaggedProgram,
        optimized: onnx.GraphProto,
        facts: Mapping[str, Facts],
        partitions: Sequence[tuple[str, Sequence[str]]],
    ) -> None:
        self._tagged, self._facts = tagged, facts
        self._order = {node: index for index, node in enumerate(tagged.program.graph.all_nodes())}
        self._named: dict[str, list[_Place]] = defaultdict(list)
        self._unnamed: dict[str, list[_Place]] = defaultdict(list)
        units: dict[tuple[str, ...], Unit] = {}
        for group in map_kernels(tagged, optimized):
            units.update(dict.fromkeys(map(_identity, group.kernels), self._unit(group)))
        for number, graph in enumerate(graphs_of(optimized)):
            for kernel in graph.node:
                places = self._named[kernel.name] if kernel.name else self._unnamed[kernel.op_type]
                places.append(_Place(number, kernel, units[_identity(kernel)]))
        self.computed = {node for unit in units.values() for node in unit.members}
        # Names are unique only in a graph, so both branches of an If may have an 'Attention'.
        known = (self._named.get(name, ()) for name in facts)
        self._graphs_run = {0} | {places[0].graph for places in known if len(places) == 1}
        self._latest_graph = 0
        self._others = self._compiled_units(partitions)

    def __call__(self, name: str) -> Unit:
        """Ask in the order of the run."""
        if name in self._others:
            return self._others[name]
        facts = self._facts[name]
        places = self._named.get(name) or self._find(name, facts.op)
        if not places:
            self._others[name] = _plain_unit(self._tagged.untagged(name), facts, ())
            return self._others[name]
        self._latest_graph, kernel, unit = max(places, key=self._likelihood)
        if not unit.provider and unit.op == kernel.op_type:
            _describe(unit, kernel, facts)
        return unit

    def _likelihood(self, place: _Place) -> tuple[bool, bool]:
        return place.graph == self._latest_graph, place.graph in self._graphs_run

    def _find(self, name: str, op: str) -> list[_Place]:
        """An unnamed kernel goes by a number that is not saved, but they run in saved order."""
        if namesake := self._tagged.node_in(name):
            return self._named.get(namesake.name, [])
        if unnamed := self._unnamed[op]:
            place = max(unnamed, key=self._likelihood)
            unnamed.remove(place)
            self._named[name].append(place)
        return self._named[name]

    def _unit(self, group: Group) -> Unit:
        copies = sorted(group.members, key=self._order.__getitem__)
        members = list(dict.fromkeys(map(self._tagged.original, copies)))
        main = _main_kernel(group.kernels)
        name = self._tagged.untagged(main.name or (copies[0].name if copies else main.op_type))
        return Unit(name, main.op_type, members, ONNXRUNTIME, _is_view(main))

    def _compiled_units(self, partitions: Sequence[tuple[str, Sequence[str]]]) -> dict[str, Unit]:
        """A compiled kernel's name starts with its provider, and ends with the part's number."""
        numbers = {
            name: int(match[1])
            for name, facts in self._facts.items()
            if (match := re.fullmatch(rf"{re.escape(facts.provider)}_.*_(\d+)", name))
        }
        compilers = {self._facts[name].provider for name in numbers}
        parts = dict(enumerate(names for provider, names in partitions if provider in compilers))
        return {
            name: _plain_unit(facts.op, facts, self._members(parts.get(number, ())))
            for name, number in numbers.items()
            for facts in [self._facts[name]]
        }

    def _members(self, names: Iterable[str]) -> list[Node]:
        units = (place.unit for name in names for place in self._named.get(name, ()))
        return list(dict.fromkeys(node for unit in units for node in unit.members))


def _plain_unit(name: str, facts: Facts, members: Sequence[Node]) -> Unit:
    is_copy = facts.op in COPIES
    return Unit(name, facts.op, members, ONNXRUNTIME, provider=facts.provider, is_copy=is_copy)


def _describe(unit: Unit, kernel: onnx.NodeProto, facts: Facts) -> None:
    """Add what only a run tells."""
    unit.provider, unit.is_copy = facts.provider, facts.op in COPIES
    quantizes_inside = facts.op.startswith("DynamicQuantize") or any(
        attribute.name == "accuracy_level" and attribute.i == _INT8_ACCURACY
        for attribute in kernel.attribute
    )
    unit.dtype = INT8 if quantizes_inside else facts.dtype
    unit.reads_integers = unit.dtype == INT8 or facts.op == "MatMulNBits"
    conversions = {node for node in unit.members if is_op(node, QUANTIZE, DEQUANTIZE)}
    if unit.reads_integers and len(conversions) < len(unit.members):
        unit.skipped = conversions


def _main_kernel(kernels: Sequence[onnx.NodeProto]) -> onnx.NodeProto:
    return next((k for k in kernels if not (k.op_type in _HELPERS or _is_view(k))), kernels[0])


def _is_view(kernel: Any) -> bool:
    return Trait.VIEW in traits_of(kernel)


def _identity(kernel: onnx.NodeProto) -> tuple[str, ...]:
    return kernel.name, *kernel.output
