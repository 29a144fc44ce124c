"""Groups that the model does not name: repeated layers, glue, and chunks of long layers."""

import functools
import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

from workbench.ir import Node, is_op
from workbench.render.diagram.constants import tensor_of
from workbench.render.diagram.parts import Kind, Part

MOST_CHILDREN = 130
_CHUNK_OF_NODES, _CHUNK_OF_CHUNKS, _MOST_CHUNKS = 36, 10, 16
_MOST_PORTS = 8
_LEAST_GLUE, _GLUE_SHARE = 5, 0.2


def regroup(root: Part, leaves: Sequence[Part]) -> None:
    """Fold the repeats below `root`, and leave no group with more than `MOST_CHILDREN`."""
    crossing = _values_alive(leaves)
    for group in [part for part in root.walk() if len(part.children) > 1]:
        children = _with_glue_folded(_with_repeats(_with_constants_folded(group.children)))
        if len(children) > MOST_CHILDREN:
            is_port = {child: _is_port(child) and not _is_port(group) for child in children}
            ports = [child for child in children if is_port[child]]
            children = _chunked([c for c in children if not is_port[c]], _CHUNK_OF_NODES, crossing)
            while len(children) > _MOST_CHUNKS:
                children = _chunked(children, _CHUNK_OF_CHUNKS, crossing)
            children += ports
        group.adopt(children)


def coarsen(root: Part, leaves: Sequence[Part], most: int) -> None:
    """Leave at most that many groups under `root`, and half as many inputs, and outputs."""
    children = [child for child in root.children if not _is_port(child)]
    crossing = _values_alive(leaves)
    while len(children) > most:
        fewer = _chunked(children, max(math.ceil(len(children) / most), 2), crossing)
        children = fewer if len(fewer) < len(children) else [_chunk(children)]
    for kind in Kind.INPUT, Kind.OUTPUT:
        ports = [p for p in root.children if _is_port(p) and p.leaves[0].kind is kind]
        children += [_bundle(f"{kind}s", ports)] if len(ports) > max(most // 2, 1) else ports
    root.adopt(children)


def bundle_ports(ports: list[Part]) -> list[Part]:
    """Gather many inputs or outputs, such as a decoder's cache, by the start of their names."""
    if len(ports) <= _MOST_PORTS:
        return ports
    by_stem = defaultdict(list)
    for port in ports:
        by_stem[re.split(r"[._/]?\d", port.name)[0]].append(port)
    bundles = [
        part
        for stem, alike in by_stem.items()
        for part in ([_bundle(f"{stem}…", alike)] if len(alike) > 2 else alike)
    ]
    return bundles if len(bundles) <= _MOST_PORTS else [_bundle(f"{ports[0].kind}s", ports)]


def _bundle(name: str, ports: list[Part]) -> Part:
    identity = "ports", ports[0].identity, ports[-1].identity
    return Part(Kind.CHUNK, name, identity, value=ports[0].value).adopt(ports)


def _is_port(part: Part) -> bool:
    return part.value is not None


def _with_constants_folded(children: list[Part]) -> list[Part]:
    """Constants have boxes when they are outputs, as a merged decoder's empty caches are."""
    constants = [child for child in children if child.node and is_op(child.node, "Constant")]
    if len(constants) <= _MOST_PORTS:
        return children
    bundle = Part(Kind.CHUNK, "Constants", ("constants", constants[0].identity)).adopt(constants)
    others = (child for child in children if child.parent is not bundle)
    return sorted([bundle, *others], key=lambda part: part.position)


def _with_repeats(children: list[Part]) -> list[Part]:
    siblings = [child for child in children if child.kind is Kind.LAYER]
    if len(siblings) < 2:
        return children
    others = [child for child in children if child.kind is not Kind.LAYER]
    neighbours = set(itertools.pairwise(children))
    structure = functools.cache(_structure)
    runs = [[layer] for layer in siblings[:1]]
    for last, layer in itertools.pairwise(siblings):
        if (
            re.split(r"\d+", last.name) == re.split(r"\d+", layer.name)
            and structure(last) == structure(layer)
            and ((last, layer) in neighbours or _feeds(last, layer))
        ):
            runs[-1].append(layer)
        else:
            runs.append([layer])
    folded = [*others, *(_repeat(run) if len(run) > 1 else run[0] for run in runs)]
    return sorted(folded, key=lambda part: part.position)


def _repeat(run: list[Part]) -> Part:
    numbers = zip(re.split(r"(\d+)", run[0].name), re.split(r"(\d+)", run[-1].name), strict=True)
    name = "".join(first if first == last else f"{first}–{last}" for first, last in numbers)
    repeat = Part(Kind.REPEAT, name, ("repeat", run[0].identity))
    while len(run) > MOST_CHILDREN:
        step = _CHUNK_OF_NODES
        run = [_chunk(run[start : start + step]) for start in range(0, len(run), step)]
    return repeat.adopt(run)


def _feeds(first: Part, second: Part) -> bool:
    inside = set(second.leaves)
    return any(link.target in inside for leaf in first.leaves for link in leaf.links)


def _structure(layer: Part) -> Counter[Hashable]:
    """The layer's operators. Work that later layers reuse, such as a mask, is not its own."""
    inside = set(layer.leaves)
    return Counter(
        _signature(leaf.node)
        for leaf in layer.leaves
        if leaf.node and len({link.target in inside for link in leaf.links}) < 2
    )


def _signature(node: Node) -> Hashable:
    tensors = filter(None, map(tensor_of, node.inputs))
    settings = [
        (k, v) for k, v in node.attributes.items() if isinstance(v, int | float | str | tuple)
    ]
    return node.domain, node.op_type, tuple(t.type for t in tensors), frozenset(settings)


def _with_glue_folded(children: list[Part]) -> list[Part]:
    """Fold the stretches of loose nodes that would hide the large layers between them."""
    loose = {child for child in children if child.kind is Kind.NODE and not child.name}
    if not _LEAST_GLUE <= len(loose) <= _GLUE_SHARE * sum(len(c.leaves) for c in children):
        return children
    folded = [child for child in children if child not in loose]
    for stretch in _stretches(children, loose):
        folded += [_glue(stretch)] if _LEAST_GLUE <= len(stretch) <= MOST_CHILDREN else stretch
    return sorted(folded, key=lambda part: part.position)


def _stretches(children: list[Part], loose: set[Part]) -> Iterable[list[Part]]:
    """Connected sets of `loose` nodes, such that no path leaves one and comes back to it."""
    follows = dict.fromkeys(loose, -1)  # the position of the last layer upstream
    for child in children:
        latest = follows.get(child, -1 if _is_port(child) else child.position)
        for target in (link.target for leaf in child.leaves for link in leaf.links):
            if target in loose:
                follows[target] = max(follows[target], latest)
    stretch_of = {node: [node] for node in children if node in loose}

    def unite(first: Part, second: Part) -> None:
        smaller, larger = sorted((stretch_of[first], stretch_of[second]), key=len)
        if smaller is not larger:
            larger += smaller
            stretch_of.update(dict.fromkeys(smaller, larger))

    for node in stretch_of:
        for _, target in node.links:
            if follows.get(target) == follows[node]:
                unite(node, target)
    for stretch in [*{id(found): found for found in stretch_of.values()}.values()][::-1]:
        readers = {link.target for node in stretch for link in node.links} - set(stretch)
        if readers <= loose and len({id(stretch_of[reader]) for reader in readers}) == 1:
            unite(stretch[0], readers.pop())  # It only prepares an operand for that one.
    return {id(found): found for found in stretch_of.values()}.values()


def _glue(nodes: list[Part]) -> Part:
    first, *_, last = sorted(nodes, key=lambda part: part.position)
    name = " … ".join(part.node.op_type for part in (first, last) if part.node)
    return Part(Kind.CHUNK, name, ("glue", last.identity)).adopt(nodes)


def _values_alive(leaves: Sequence[Part]) -> list[int]:
    """For each position, how many leaves up to it are read after it."""
    changes = [0] * (len(leaves) + 1)
    for leaf in leaves:
        last = max((link.target.position for link in leaf.links), default=0)
        if last > leaf.position:
            changes[leaf.position] += 1
            changes[last] -= 1
    return list(itertools.accumulate(changes))


def _chunked(parts: list[Part], size: int, crossing: list[int]) -> list[Part]:
    """Runs of about `size` parts, cut where the graph is narrowest."""
    chunks, start = [], 0
    while start < len(parts):
        ideal, end = start + size, len(parts)
        if end - start > size * 3 // 2:
            cuts = range(ideal - size // 2, ideal + size // 2)
            end = min((crossing[parts[c - 1].position], abs(c - ideal), c) for c in cuts)[2]
        chunks.append(_chunk(parts[start:end]))
        start = end
    return chunks


def _chunk(parts: list[Part]) -> Part:
    if len(parts) == 1:
        return parts[0]
    first, last = parts[0].leaves[0], parts[-1].leaves[-1]
    identity = ("chunk", first.identity, last.identity)
    if all(map(_is_port, parts)):
        name = f"{first.name} … {last.name}"
        return Part(Kind.CHUNK, name, identity, value=first.value).adopt(parts)
    return Part(Kind.CHUNK, f"Nodes {first.position:,}–{last.position:,}", identity).adopt(parts)
