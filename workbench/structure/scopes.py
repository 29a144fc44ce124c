"""Which module of the original network each node of a graph came from."""

import itertools
import re
import string
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeAlias

from workbench.ir import Graph, Node, Value, is_float, ordering, predecessors
from workbench.structure.quantization import is_dequantizer, is_integer_twin

Scope: TypeAlias = tuple[str, ...]

_MAX_DEPTH = 32
_FLAT_LIMIT = 40  # A nameless graph of up to this many nodes reads best without layers.
_QUOTED = re.compile(r"'([^']*)'")
_WEIGHT_ROLE = re.compile(
    r"[._](weight|bias|kernel|gamma|beta|scale|mean|var|running_mean|running_var|[wb])"
    r"(_\w+)?$",
    re.IGNORECASE,
)


def find_scopes(graph: Graph, minor: Collection[Node]) -> dict[Node, Scope]:
    """Every node's scope. `minor` nodes, which only compute shapes, follow their readers."""
    order = ordering(graph).nodes
    for source in (_from_metadata, _from_names, _from_weights):
        scopes = {node: scope for node in order if (scope := source(node)) is not None}
        if _covers_enough(scopes, order):
            scopes |= _of_integer_twins(order, scopes)
            break
    else:
        scopes = _blocks([node for node in order if node not in minor])
    _join_neighbours(order, scopes, minor)
    return {node: scopes[node][:_MAX_DEPTH] for node in order}


def common_scope(first: Scope, second: Scope) -> Scope:
    depth = 0
    for mine, theirs in zip(first, second, strict=False):
        if mine != theirs:
            break
        depth += 1
    return first[:depth]


def _covers_enough(scopes: dict[Node, Scope], order: Sequence[Node]) -> bool:
    """A few stray names in a large graph say nothing of its modules."""
    return any(scopes.values()) and 50 * len(scopes) >= len(order)


def _from_metadata(node: Node) -> Scope | None:
    """PyTorch lists the modules by their full dotted names, and then the operator."""
    if listed := node.metadata.get("pkg.torch.onnx.name_scopes"):
        modules = _QUOTED.findall(listed)[:-1]
    elif namespace := node.metadata.get("namespace"):
        modules = [part.partition(":")[0] for part in namespace.split("/")[:-1]]
    else:
        return None
    if not modules or modules[0].startswith("_empty_nn_module_stack"):
        return None
    names = ["", *filter(None, modules)]
    return tuple(name.removeprefix(f"{outer}.") for outer, name in itertools.pairwise(names))


def _from_names(node: Node) -> Scope | None:
    if node.op_type == "DynamicQuantizeLinear":
        return None  # It is named after the value that it reads, which an earlier layer made.
    for name in (node.name, *(value.name for value in node.results[:1])):
        if "/" in name:
            # TensorFlow joins the names of fused nodes with semicolons.
            return tuple(filter(None, name.partition(";")[0].split("/")[:-1]))
    return None


def _from_weights(node: Node) -> Scope | None:
    """'encoder.layer.0.dense.bias' gives encoder, layer.0, dense."""
    is_quantized = is_integer_twin(node) or is_dequantizer(node)
    for value in node.inputs:
        if value is None or value.tensor is None or len(value.uses) > 1:
            continue
        if is_quantized and (is_float(value.tensor.dtype) or value.tensor.size == 1):
            continue  # A scale or a zero point is named after any tensor.
        if "/" in value.name.strip("/"):
            return tuple(filter(None, value.name.split("/")[:-1]))
        if (role := _WEIGHT_ROLE.search(value.name)) and role.start():
            return _split_at_modules(value.name[: role.start()])
    return None


def _of_integer_twins(order: Sequence[Node], scopes: dict[Node, Scope]) -> dict[Node, Scope]:
    """A quantizer's new nodes have lost their metadata, but their weights keep their names."""
    known = {
        ".".join(scope[:depth]): scope[:depth]
        for scope in set(scopes.values())
        for depth in range(1, len(scope) + 1)
    }
    return {
        node: _respelled(scope, known)
        for node in order
        if node not in scopes and is_integer_twin(node) and (scope := _from_weights(node))
    }


def _respelled(scope: Scope, known: dict[str, Scope]) -> Scope:
    """'classifier.1' is two layers where other nodes show that 'classifier' is one."""
    name = ".".join(scope)
    stem = next((s for s in _stems(name) if s in known), None)
    if stem is None:
        return scope
    return (*known[stem], *_split_at_modules(name[len(stem) :]))


def _stems(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition(".")[0]


def _split_at_modules(name: str) -> Scope:
    """A number stays with the name before it."""
    return tuple(filter(None, re.split(r"\.(?!\d+(?:\.|$))", name.removeprefix("."))))


def _blocks(order: Sequence[Node]) -> dict[Node, Scope]:
    """Cut the graph wherever one value carries everything. Each branching part is a block."""
    scopes: dict[Node, Scope] = dict.fromkeys(order, ())
    if len(order) <= _FLAT_LIMIT:
        return scopes
    position = {node: index for index, node in enumerate(order)}
    sections, start, reach = [], 0, 0
    for index, node in enumerate(order):
        if reach <= index:
            sections.append(order[start : index + 1])
            start = index + 1
        reach = max([reach, *(_reach(value, position) for value in node.results)])
    branching = [section for section in sections if 1 < len(section) < len(order)]
    for number, section in enumerate(branching):
        scopes.update(dict.fromkeys(section, (f"block.{number}",)))
    return scopes


def _reach(value: Value, position: dict[Node, int]) -> int:
    """The position of the last reader. A value read all along, such as a mask, ties nothing."""
    readers = [position[node] for node in value.consumers if node in position]
    if not readers or (len(readers) > 1 and max(readers) - min(readers) > len(position) // 3):
        return 0
    return max(readers)


def _join_neighbours(
    order: Sequence[Node], scopes: dict[Node, Scope], minor: Collection[Node]
) -> None:
    """Place each node that has no scope by the nearest scoped nodes before and after it."""
    if len(scopes) == len(order):
        return
    position = {node: index for index, node in enumerate(order)}
    before = {node: position[node] for node in scopes if node not in minor}
    after = {node: position[node] for node in scopes}
    loose = [node for node in order if node not in scopes]
    for node in loose:
        earlier = [before[other] for other in predecessors(node) if other in before]
        if earlier and node not in minor:
            before[node] = max(earlier)
    for node in reversed(loose):
        readers = [reader for value in node.results for reader in value.consumers]
        if later := [after[reader] for reader in readers if reader in after]:
            after[node] = min(later)
        if node not in before or _opens_layer(node, readers):
            scopes[node] = _shared(scopes[reader] for reader in readers if reader in scopes)
        else:
            upstream = scopes[order[before[node]]]
            downstream = scopes[order[after[node]]] if node in after else ()
            skips = (
                scopes[order[before[other]]] for other in predecessors(node) if other in before
            )
            blocks = (_block_after(skip, upstream) for skip in skips)
            scopes[node] = max([_between(upstream, downstream), *blocks], key=len)


def _opens_layer(node: Node, readers: Sequence[Node]) -> bool:
    """A quantizer, or a product whose transposed weight lost its name while the bias kept it."""
    if node.op_type == "DynamicQuantizeLinear":
        return True
    has_weight = any(value.tensor is not None for value in node.operands)
    return node.op_type in ("MatMul", "QLinearMatMul") and has_weight and len(readers) == 1


def _between(upstream: Scope, downstream: Scope) -> Scope:
    """Between two sibling layers, their parent. Otherwise the block that is being finished."""
    depth = len(common_scope(upstream, downstream))
    return upstream[: depth + 1] if len(upstream) > depth + 1 else upstream[:depth]


def _block_after(skip: Scope, upstream: Scope) -> Scope:
    """A residual sum of what 'layers.1' and 'layers.2' gave is the end of 'layers.2'."""
    depth = len(common_scope(skip, upstream))
    if depth + 1 >= min(len(skip), len(upstream)):
        return ()
    stems = {scope[depth].rstrip(string.digits) for scope in (skip, upstream)}
    return upstream[: depth + 1] if len(stems) == 1 else ()


def _shared(scopes: Iterable[Scope]) -> Scope:
    shared = None
    for scope in scopes:
        shared = scope if shared is None else common_scope(shared, scope)
    return shared or ()
