"""What would make an optimized run faster, and by how much at most."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from workbench.backends.onnxruntime_settings import CPU, short_provider
from workbench.errors import listing
from workbench.ir import Node, Program, is_op, predecessors
from workbench.ops import traits_of
from workbench.ops.machinery import Family, Trait
from workbench.profiling.data import Kernel, ProfileData
from workbench.profiling.ort.mapping import LAYOUT_CHANGES
from workbench.structure import families
from workbench.structure.quantization import DEQUANTIZE, QUANTIZE
from workbench.support import counted, format_seconds, short_name

_WORTHWHILE = 0.02  # of the time
_ATTENTION_REACH = 12  # Scaling, masking and their conversions lie between product and Softmax.


class _Remedy(NamedTuple):
    finding: str
    action: str
    seconds: float
    certainty: str = "at most"


def advise(data: ProfileData, program: Program) -> list[str]:
    """A line for each remedy that is worth the trouble, the best first."""
    whole = sum(kernel.seconds for kernel in data.kernels)
    view = _View(data, program)
    finders = _attention, _float_islands, _slow_integers, _layouts, _strays
    remedies = sorted((r for find in finders for r in find(view)), key=lambda r: -r.seconds)
    return [
        f"{finding}. {action} would save {certainty} {format_seconds(gain)} ({gain / whole:.0%})."
        for finding, action, gain, certainty in remedies
        if gain and gain >= _WORTHWHILE * whole
    ]


class _View:
    """The kernels of a profile on the nodes of its graph."""

    def __init__(self, data: ProfileData, program: Program) -> None:
        self.data, self._families, nodes = data, families(program), program.nodes_by_label()
        self.members = {
            k: [nodes[name] for name in k.members if name in nodes] for k in data.kernels
        }
        self.kernel_of = {node: k for k, members in self.members.items() for node in members}

    def is_product(self, node: Node) -> bool:
        return self._families[node] is Family.CONTRACTION

    def seconds(self, nodes: Iterable[Node]) -> float:
        return _seconds({self.kernel_of[node] for node in nodes if node in self.kernel_of})

    def path_to_product(self, start: Node, onward: Callable[[Node], Iterable[Node]]) -> list[Node]:
        """The shortest one, or nothing if no product is near."""
        paths = {start: [start]}
        for _ in range(_ATTENTION_REACH):
            paths = {near: [*path, near] for node, path in paths.items() for near in onward(node)}
            for node, path in paths.items():
                if self.is_product(node):
                    return path
        return []


def _attention(view: _View) -> Iterator[_Remedy]:
    """A Softmax between two products, which runs apart from them."""
    blocks = []
    for node, kernel in view.kernel_of.items():
        if node.op_type.endswith("Softmax") and not any(map(view.is_product, view.members[kernel])):
            scores = view.path_to_product(node, predecessors)
            mixing = view.path_to_product(node, _readers)
            if scores and mixing and not (_has_weights(scores[-1]) or _has_weights(mixing[-1])):
                blocks.append([*scores, *mixing])
    yield _Remedy(
        f"Attention did not fuse in {counted(len(blocks), 'place')}",
        "Fusing it, as with onnxruntime.transformers.optimizer,",
        view.seconds(node for block in blocks for node in block),
    )


def _float_islands(view: _View) -> Iterator[_Remedy]:
    """Conversions that no integer kernel took in, except at the model's inputs and outputs."""
    conversions = [
        node
        for members in view.members.values()
        if all(is_op(node, QUANTIZE, DEQUANTIZE) for node in members)
        for node in members
        if not (node.operands[0].is_input or node.results[0].is_output)
    ]
    floats = {
        reader
        for node in conversions
        if is_op(node, DEQUANTIZE)
        for reader in _readers(node)
        if reader in view.kernel_of and view.kernel_of[reader].dtype.startswith("float")
        if Trait.GIVES_SIZES not in traits_of(reader)
    }
    if floats:
        yield _Remedy(
            f"{counted(len(conversions), 'Q/DQ node')} ran on their own, around "
            f"{_commonest(node.op_type for node in floats)} in float",
            "Integer kernels in their place",
            view.seconds([*conversions, *floats]),
        )


def _slow_integers(view: _View) -> Iterator[_Remedy]:
    gains = [k.seconds - k.float_seconds for k in view.data.kernels if k.float_seconds is not None]
    gains = [gain for gain in gains if gain > 0]
    yield _Remedy(
        f"{counted(len(gains), 'ConvInteger')} ran slower than a float Conv of the same size",
        f"Leaving {'it' if len(gains) == 1 else 'them'} in float",
        sum(gains),
        "about",
    )


def _layouts(view: _View) -> Iterator[_Remedy]:
    kernels = [k for k in view.data.kernels if not k.members and k.op in LAYOUT_CHANGES]
    yield _Remedy(
        f"ONNX Runtime added {counted(len(kernels), 'change')} of memory layout",
        "Avoiding the operators that need them",
        _seconds(kernels),
    )


def _strays(view: _View) -> Iterator[_Remedy]:
    """Nodes that the preferred provider left to the CPU, with the copies that this costs."""
    if (preferred := view.data.preferred_provider) == CPU:
        return
    kernels = [k for k in view.data.kernels if k.provider == CPU or k.transferred_bytes]
    ops = [node.op_type for k in kernels if k.provider == CPU for node in view.members[k]]
    if ops:
        yield _Remedy(
            f"{counted(len(ops), 'node')} ran on the CPU and not on "
            f"{short_name(short_provider(preferred))}, most often {_commonest(ops)}",
            "Using operators that it supports",
            _seconds(kernels),
        )


def _readers(node: Node) -> list[Node]:
    return [reader for value in node.results for reader in value.consumers]


def _has_weights(product: Node) -> bool:
    """Scales and zero points are constants too, but no matrices."""
    stored = list(product.operands)
    stored += [node.operands[0] for node in predecessors(product) if is_op(node, DEQUANTIZE)]
    return any(value.tensor and len(value.tensor.shape) > 1 for value in stored)


def _commonest(ops: Iterable[str]) -> str:
    counts = Counter(sorted(ops))
    return listing((short_name(op) for op, _ in counts.most_common()), 3, quoted=False)


def _seconds(kernels: Iterable[Kernel]) -> float:
    return sum(kernel.seconds for kernel in kernels)
