"""What differs between two programs as they are written: nodes, weights, inputs and outputs."""

from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from workbench.comparison.alignment import Alignment, GraphMatch
from workbench.ir import Graph, Node, Tensor, is_op, predecessors, required_inputs, stored_tensor
from workbench.ir.schemas import attributes_with_defaults
from workbench.support import format_error
from workbench.tensors import measure

_LONGEST_CHAIN = 6


class Change(NamedTuple):
    """One difference in structure, from the reference to the other model."""

    subject: str  # "node", "weight", "input", "output" or "opset"
    kind: str  # "added", "removed" or "changed"
    name: str
    detail: str


def find_changes(alignment: Alignment) -> tuple[Change, ...]:
    program, other = alignment.program, alignment.other
    if program is other:
        return ()
    changes = [*_interface_changes(alignment), *_opset_changes(program.opsets, other.opsets)]
    for match in alignment.matches.values():
        changes += _weight_changes(alignment, match)
        changes += _node_changes(alignment, match)
    return tuple(changes)


def _interface_changes(alignment: Alignment) -> Iterator[Change]:
    graph, twin_graph = alignment.program.graph, alignment.other.graph
    outputs = {pair.value: pair.twin for pair in alignment.pairs if pair.twin.is_output}
    inputs = {value: twin for twin, value in alignment.inputs.items()}
    for subject, own, theirs, twins in (
        ("input", required_inputs(graph), required_inputs(twin_graph), inputs),
        ("output", graph.outputs, twin_graph.outputs, outputs),
    ):
        for value in own:
            if (twin := twins.get(value)) is None:
                yield Change(subject, "removed", value.name, str(value.type or ""))
            elif twin.name != value.name:
                yield Change(subject, "changed", value.name, f"renamed to {twin.name}")
            elif value.type and twin.type and value.type != twin.type:
                yield Change(subject, "changed", value.name, f"{value.type} → {twin.type}")
        kept = {twins.get(value) for value in own}
        yield from (
            Change(subject, "added", t.name, str(t.type or "")) for t in theirs if t not in kept
        )


def _opset_changes(own: Mapping[str, int], theirs: Mapping[str, int]) -> Iterator[Change]:
    for domain, version in own.items():
        if theirs.get(domain, version) != version:
            yield Change("opset", "changed", domain or "ai.onnx", f"{version} → {theirs[domain]}")


def _weight_changes(alignment: Alignment, match: GraphMatch) -> Iterator[Change]:
    theirs = _weights(match.twin)
    for name, tensor in _weights(match.graph).items():
        twin = theirs.pop(alignment.mapping.get(name) or name, None)
        if twin is None:
            yield Change("weight", "removed", name, str(tensor.type))
        elif detail := _tensor_change(tensor, twin):
            yield Change("weight", "changed", name, detail)
    yield from (Change("weight", "added", name, str(twin.type)) for name, twin in theirs.items())


def _weights(graph: Graph) -> dict[str, Tensor]:
    found = ((value.name, stored_tensor(value)) for value in graph.values())
    return {name: tensor for name, tensor in found if tensor is not None}


def _tensor_change(tensor: Tensor, twin: Tensor) -> str:
    if tensor is twin:
        return ""
    if tensor.type != twin.type:
        return f"{tensor.type} → {twin.type}"
    if np.array_equal(tensor.numpy(), twin.numpy()):
        return ""
    difference = measure(tensor.numpy(), twin.numpy())
    if difference.is_broken:
        return difference.mismatch or "in its NaNs or infinities"
    return f"by {format_error(difference.error)}" if difference.error else ""


def _node_changes(alignment: Alignment, match: GraphMatch) -> Iterator[Change]:
    labels, twin_labels = alignment.program.labels(), alignment.other.labels()
    twins = _node_twins(match)
    kept = set(twins.values())
    for node in _working_nodes(match.graph):
        if (twin := twins.get(node)) is None:
            yield Change("node", "removed", labels[node], node.op_type)
        elif node.op_type != twin.op_type:
            yield Change("node", "changed", labels[node], f"{node.op_type} → {_piece(twin, kept)}")
        elif detail := "; ".join(_differences(alignment, node, twin)):
            yield Change("node", "changed", labels[node], detail)
    for twin in _working_nodes(match.twin):
        if twin not in kept:
            yield Change("node", "added", twin_labels[twin], twin.op_type)


def _piece(last: Node, kept: Container[Node]) -> str:
    """The chain of new operators that ends in a node: a quantized MatMul ends in a mere Mul."""
    chain = [last]
    while len(chain) < _LONGEST_CHAIN:
        new = (n for n in predecessors(chain[-1]) if n not in kept and not is_op(n, "Constant"))
        if (earlier := next(new, None)) is None:
            break
        chain.append(earlier)
    return ", ".join(node.op_type for node in reversed(chain))


def _working_nodes(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if not is_op(node, "Constant")]


def _node_twins(match: GraphMatch) -> dict[Node, Node]:
    """By name and operator first, and then by the values that they give."""
    named: dict[tuple[str, str], list[Node]] = {}
    for twin in _working_nodes(match.twin):
        named.setdefault((twin.name, twin.op_type), []).append(twin)
    twins: dict[Node, Node] = {}
    for node in _working_nodes(match.graph):
        if node.name and len(named.get((node.name, node.op_type), ())) == 1:
            twins[node] = named.pop((node.name, node.op_type))[0]
    taken = set(twins.values())
    for node, twin in match.nodes.items():
        if node not in twins and twin not in taken and not is_op(twin, "Constant"):
            twins[node] = twin
            taken.add(twin)
    return twins


def operator_changes(alignment: Alignment, node: Node, twin: Node) -> Iterator[str]:
    """How two nodes differ in their operator or its attributes."""
    if (node.domain, node.op_type) != (twin.domain, twin.op_type):
        yield " → ".join(f"{n.domain}.{n.op_type}".lstrip(".") for n in (node, twin))
        return
    own = attributes_with_defaults(node, alignment.program.opsets)
    theirs = attributes_with_defaults(twin, alignment.other.opsets)
    for name in {**own, **theirs}:
        if not _same_attribute(own.get(name), theirs.get(name)):
            yield f"{name}: {_shown(own.get(name))} → {_shown(theirs.get(name))}"


def _differences(alignment: Alignment, node: Node, twin: Node) -> Iterator[str]:
    yield from operator_changes(alignment, node, twin)
    if len(node.inputs) != len(twin.inputs):
        yield f"{len(node.inputs)} inputs → {len(twin.inputs)}"
    for value, read in zip(node.inputs, twin.inputs, strict=False):
        before, after = (v.name if v else "nothing" for v in (value, read))
        if (alignment.mapping.get(before) or before) != after:
            yield f"reads {after} for {before}"


def _same_attribute(own: Any, theirs: Any) -> bool:
    if isinstance(own, Graph) and isinstance(theirs, Graph):
        return True  # Bodies are compared as graphs of their own.
    if isinstance(own, Tensor) and isinstance(theirs, Tensor):
        return not _tensor_change(own, theirs)
    if isinstance(own, tuple) and isinstance(theirs, tuple) and len(own) == len(theirs):
        return all(map(_same_attribute, own, theirs))
    if isinstance(own, float) and isinstance(theirs, float):  # A file holds them as float32.
        with np.errstate(over="ignore"):
            return np.float32(own).tobytes() == np.float32(theirs).tobytes()
    return bool(own == theirs)


def _shown(attribute: Any) -> str:
    if isinstance(attribute, Tensor):
        return str(attribute.numpy().tolist() if attribute.size <= 4 else attribute.type)
    if isinstance(attribute, tuple):
        return f"[{', '.join(map(_shown, attribute[:8]))}{', …' * (len(attribute) > 8)}]"
    if isinstance(attribute, float):
        return f"{attribute:.7g}"
    return "unset" if attribute is None else str(attribute)
