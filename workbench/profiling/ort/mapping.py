"""Find the nodes of a model that each of ONNX Runtime's fused and renamed kernels stands for.

1. Each kernel's outputs are matched with values of the model: by their names where those survived,
   or else by walking forwards from what the kernel itself is named after.
2. A kernel whose outputs match nothing is a part of the kernel that reads them.
3. A kernel owns the nodes on the paths from its inputs to its outputs. No node has two owners.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import onnx

from workbench.ir import Node, Value, is_op
from workbench.ops import traits_of
from workbench.ops.machinery import Trait
from workbench.profiling.ort.tags import TaggedProgram
from workbench.structure.quantization import DEQUANTIZE

_REORDERS = frozenset({"ReorderInput", "ReorderOutput"})
COPIES = frozenset({"MemcpyFromHost", "MemcpyToHost"})
LAYOUT_CHANGES = _REORDERS | {"Transpose"}
_CONVERSIONS = LAYOUT_CHANGES | {"Cast"}
_NO_WORK = frozenset({"Dropout", "Identity"})


@dataclass(eq=False)
class Group:
    """Kernels that together compute `members`. With no members, they are overhead."""

    kernels: list[onnx.NodeProto]
    sources: set[Value]
    ends: list[Value]
    members: list[Node] = field(default_factory=list)


def kernels_of(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """In running order, each followed by those of its subgraphs."""
    for kernel in graph.node:
        yield kernel
        for attribute in kernel.attribute:
            if attribute.HasField("g"):
                yield from kernels_of(attribute.g)


def graphs_of(graph: onnx.GraphProto) -> list[onnx.GraphProto]:
    return [graph, *(a.g for k in kernels_of(graph) for a in k.attribute if a.HasField("g"))]


def map_kernels(tagged: TaggedProgram, optimized: onnx.GraphProto) -> list[Group]:
    """Every kernel of `optimized`, in one group each. The members are nodes of the tagged copy."""
    kernels = list(kernels_of(optimized))
    constants = {tensor.name for graph in graphs_of(optimized) for tensor in graph.initializer}
    groups = _Grouping(tagged, constants).group(kernels)
    survivors = {value for group in groups for value in group.ends}
    survivors.update(filter(None, (tagged.value_in(name) for k in kernels for name in k.input)))
    owners: dict[Node, Group] = {}
    kept = [group for group in groups if _claim_producers(group, owners)]
    owned = set(owners)
    for group in kept:
        if not _is_unchanged(group, tagged):
            group.members += _nodes_between(group, survivors, owned)
        group.members = [n for n in group.members if n.op_type not in _NO_WORK] or group.members
    return kept


class _Grouping:
    def __init__(self, tagged: TaggedProgram, constants: set[str]) -> None:
        self._tagged, self._constants = tagged, constants
        self._origins: dict[str, set[Value]] = {}  # what a new tensor is, or is computed from
        self._waiting: dict[str, list[onnx.NodeProto]] = {}  # kernels, by their unmatched output
        self._channels_last: set[str] = set()

    def group(self, kernels: list[onnx.NodeProto]) -> list[Group]:
        self._channels_last = {k.input[0] for k in kernels if _wants_channels_last(k)}
        groups = [group for kernel in kernels if (group := self._add(kernel))]
        unread = {id(parts): parts for parts in self._waiting.values() if parts}
        return groups + [Group(parts, set(), []) for parts in unread.values()]

    def _add(self, kernel: onnx.NodeProto) -> Group | None:
        inputs = [name for name in kernel.input if name not in self._constants]
        sources = {value for name in inputs for value in self._origin(name)}
        ends = self._ends(kernel)
        for name in filter(None, kernel.output):
            if self._tagged.value_in(name) is None:
                self._origins[name] = set(ends) or sources
        parts = [*self._take_waiting(kernel), kernel]
        changes_nothing = kernel.op_type in _CONVERSIONS and ends and sources.issuperset(ends)
        turns_image = kernel.op_type == "Transpose" and kernel.output[0] in self._channels_last
        is_overhead = kernel.op_type in _REORDERS | COPIES or (turns_image and not ends)
        if len(parts) == 1 and (is_overhead or changes_nothing):
            return Group(parts, sources, [])
        if not ends:
            self._waiting.update(dict.fromkeys(filter(None, kernel.output), parts))
            return None
        return Group(parts, sources, ends)

    def _take_waiting(self, reader: onnx.NodeProto) -> list[onnx.NodeProto]:
        taken = []
        for name in reader.input:
            parts = self._waiting.get(name, [])
            taken += parts
            parts.clear()  # One list serves all outputs of its last kernel.
        return taken

    def _origin(self, tensor: str) -> set[Value]:
        value = self._tagged.value_in(tensor)
        return self._origins.get(tensor, set()) if value is None else {value}

    def _ends(self, kernel: onnx.NodeProto) -> list[Value]:
        """The values of the model that the kernel gives."""
        if ends := list(filter(None, map(self._tagged.value_in, kernel.output))):
            return [_inside_branch(kernel, value) for value in ends]
        if (value := self._tagged.value_in(kernel.name)) is not None:
            return [_after_blocked_kernel(kernel, value)]
        namesake = self._tagged.node_in(kernel.name)
        if namesake is not None and namesake.results:
            first, *others = namesake.results
            return [_after_named_kernel(kernel, namesake, first), *others]
        return []


def _wants_channels_last(kernel: onnx.NodeProto) -> bool:
    is_told = any(item.name == "channels_last" and item.i for item in kernel.attribute)
    return is_told or kernel.op_type.startswith("Nhwc")


def _inside_branch(kernel: onnx.NodeProto, value: Value) -> Value:
    """An If with a constant condition is replaced by a branch, whose kernels are named for it."""
    choice, branch = value.producer, re.search("(then|else)_branch", kernel.name)
    if choice is None or branch is None or choice.op_type != "If" or kernel.op_type == "If":
        return value
    inner: Value = choice.attributes[branch[0]].outputs[choice.outputs.index(value)]
    return inner


def _after_blocked_kernel(kernel: onnx.NodeProto, value: Value) -> Value:
    """An NCHWc kernel is named after a value, and may have absorbed an Add and an activation."""
    if kernel.op_type == "Conv" and len(kernel.input) > 3:
        value = _past(value, {"Add", "Sum"})
    for attribute in kernel.attribute:
        if attribute.name == "activation":
            activation = attribute.s.decode()
            if value.producer is None or value.producer.op_type != activation:
                value = _past(value, {activation})
    return value


def _after_named_kernel(kernel: onnx.NodeProto, namesake: Node, value: Value) -> Value:
    if kernel.op_type == namesake.op_type:
        return value
    if kernel.op_type == "Gemm":
        return _past(value, {"Add"})
    return _past(_past(value, {"Clip", "Relu"}), {"QuantizeLinear"})


def _past(value: Value, op_types: Collection[str]) -> Value:
    """The result of the value's only reader, if that is one of these operators."""
    current = value
    while len(readers := current.consumers) == 1 and readers[0].results:
        current = readers[0].results[0]
        if readers[0].op_type in op_types:
            return current
        if readers[0].op_type not in _NO_WORK:
            break
    return value


def _claim_producers(group: Group, owners: dict[Node, Group]) -> bool:
    """False when the group only repeats or finishes the work of another, which it then joins."""
    producers = list(dict.fromkeys(filter(None, (value.producer for value in group.ends))))
    group.members = [node for node in producers if node not in owners]
    owners.update(dict.fromkeys(group.members, group))
    if producers and not group.members:
        owners[producers[0]].kernels += group.kernels
        return False
    return True


def _is_unchanged(group: Group, tagged: TaggedProgram) -> bool:
    """A node that still runs as itself has fused nothing: what is missing before it was removed."""
    kernels = {(tagged.node_in(kernel.name), kernel.op_type) for kernel in group.kernels}
    return all((node, node.op_type) in kernels for node in group.members)


def _nodes_between(group: Group, survivors: set[Value], owned: set[Node]) -> list[Node]:
    """The nodes before the group's members that its inputs flow through, which it now owns.

    What reads only constants or shapes was folded, and what reads other values was a repeat.
    ONNX Runtime copies a node that several fusions need, so the flow may pass an owned one.
    """
    found: dict[Node, None] = {}
    pending = list(group.members)
    while pending:
        for value in pending.pop().operands:
            node = value.producer
            if node is None or node in found or Trait.GIVES_SIZES in traits_of(node):
                continue
            if value not in survivors or _was_bypassed(node, group):
                found[node] = None
                pending.append(node)
    between = []
    reached = [node for node in found if not group.sources.isdisjoint(node.operands)]
    while reached:
        if (node := reached.pop()) in found:
            del found[node]
            between += [node] * (node not in owned)
            reached += [reader for value in node.results for reader in value.consumers]
    owned.update(between)
    return between


def _was_bypassed(node: Node, group: Group) -> bool:
    """A DequantizeLinear may still run for one reader, while another reads its integers."""
    return is_op(node, DEQUANTIZE) and node.operands[0] in group.sources
