"""Where recorded tensors belong in a model whatever their numbers: by path, or else by weight."""

import itertools
import math
import operator
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from workbench.comparison.exports.matching import Survey
from workbench.comparison.exports.recording import Call, Recording
from workbench.ir import Node, Tensor, Value, is_float, is_op, ordering, stored_tensor
from workbench.ops import Trait, traits_of
from workbench.ops.machinery import HostArray
from workbench.structure import Layer, layers, names_in

_WRAPPERS = 3  # How many outer modules one side may have that the other lacks.


class WeightUse(NamedTuple):
    node: Node
    name: str
    tensor: Tensor


class Anchors:
    """`values` by the place of a tensor. `folded` has the normalization that a call went into."""

    def __init__(self, recording: Recording, survey: Survey) -> None:
        self._recording, self._survey = recording, survey
        self.weights = list(_weight_uses(survey))
        self.layers, self.uses = self._layers(), self._uses()
        self.folded: dict[Call, Call] = {}
        self.values: dict[int, Value] = {}
        counts, turns = Counter(self.layers.values()), Counter[Layer]()
        for call in filter(lambda call: call.outputs, recording.calls):
            found = None
            if layer := self.layers.get(call):
                found = self._result_of_layer(call, layer, turns[layer], counts[layer])
                turns[layer] += 1
            if found := found or self._result_of_weight(call):
                self.values[call.outputs[0]] = found
        self._fold_normalizations()
        for call, use in self.uses.items():
            read = use.node.inputs[0]
            if (
                is_op(use.node, "Conv", "Gemm", "MatMul")
                and call.inputs
                and read
                and self._fits(read, call.inputs[0])
            ):
                self.values.setdefault(call.inputs[0], read)

    def _layers(self) -> dict[Call, Layer]:
        """The old exporter calls a module's second call 'name_1'."""
        paths = {
            layer: _module_path(layer) for layer in layers(self._survey.program) if layer.parent
        }
        readings = []
        for theirs, ours in itertools.product(range(_WRAPPERS), repeat=2):
            by_name = {".".join(path[theirs:]): layer for layer, path in paths.items()}
            found, turns = {}, Counter[str]()
            for call in self._recording.calls:
                name = ".".join(call.name.split(".")[ours:])
                if name and (layer := by_name.get(f"{name}_{turns[name]}") or by_name.get(name)):
                    found[call] = layer
                turns[name] += 1
            readings.append(found)
        return max(readings, key=len)

    def _uses(self) -> dict[Call, WeightUse]:
        """By name or by content, and the rest in order, as a folded weight has neither."""
        spare = defaultdict(list)
        for use in self.weights:
            spare[use.tensor.size].append(use)
        calls = {
            c: next(iter(c.weights.items()))
            for c in self._recording.calls
            if c.is_leaf and c.weights
        }
        extremes = {use: _extremes(use.tensor.numpy()) for use in self.weights}
        own = {call: _extremes(weight) for call, (_, weight) in calls.items()}
        tests = [
            lambda call, use: f".{use.name}".endswith(f".{call.name}.{calls[call][0]}"),
            lambda call, use: extremes[use] == own[call],
            lambda call, use: not call.is_batch_norm or is_op(use.node, "BatchNormalization"),
        ]
        found: dict[Call, WeightUse] = {}
        for fits, (call, (_, weight)) in itertools.product(tests, calls.items()):
            fitting = next((use for use in spare[weight.size] if fits(call, use)), None)
            if fitting and call not in found:
                found[call] = fitting
                for size, uses in spare.items():
                    spare[size] = [use for use in uses if use.node is not fitting.node]
        return found

    def _result_of_layer(self, call: Call, layer: Layer, turn: int, turns: int) -> Value | None:
        place, leaving = call.outputs[0], set(names_in(self._survey.program).values(layer))
        values = [
            value for value in self._survey.shapes if value in leaving and self._fits(value, place)
        ]
        if turns > 1:
            return values[turn] if len(values) == turns else None
        data = self._recording.tensors[place].data
        return min(
            reversed(values), key=lambda value: self._survey.error(data, value), default=None
        )

    def _result_of_weight(self, call: Call) -> Value | None:
        """Past the bias, and past the reshaping back to the module's own shape."""
        if call not in self.uses:
            return None
        node, shape = self.uses[call].node, self._recording.tensors[call.outputs[0]].data.shape
        value, lacks_bias = node.results[0], "bias" in call.weights and len(node.inputs) < 3
        while len(readers := value.consumers) == 1 and readers[0].results:
            if (
                lacks_bias
                and is_op(readers[0], "Add")
                and any(map(stored_tensor, readers[0].inputs))
            ):
                lacks_bias = False
            elif self._survey.shapes.get(value) == shape or not _rearranges(readers[0]):
                break
            value = readers[0].results[0]
        return value if self._fits(value, call.outputs[0]) else None

    def _fold_normalizations(self) -> None:
        """A convolution that has absorbed its normalization gives that one's result."""
        makers = {
            call.outputs[0]: call for call in self._recording.calls if call.is_leaf and call.outputs
        }
        for norm in self._recording.calls:
            maker = makers.get(norm.inputs[0]) if norm.is_batch_norm and norm.inputs else None
            if maker is None or norm in self.uses:
                continue
            # Quantized weights have no use here, so then only the convolution's path tells.
            by_path = None if norm in self.layers else self.values.get(norm.inputs[0])
            value = self._result_of_weight(maker) if maker in self.uses else by_path
            if value and self.values.get(norm.outputs[0], value) is value:
                if maker in self.uses:
                    self.folded[maker] = norm
                self.values.pop(norm.inputs[0], None)
                self.values[norm.outputs[0]] = value

    def _fits(self, value: Value, place: int) -> bool:
        """Its axes may be merged or split, but not transposed, as a recurrent layer's are."""
        shape, data = self._survey.shapes.get(value), self._recording.tensors[place].data
        if shape is None or math.prod(shape) != data.size:
            return False
        if is_float(data.dtype) and value not in self._survey.floats:
            return False  # A quantized file's integers have yet to be scaled.
        ends, own_ends = ({1, *itertools.accumulate(s, operator.mul)} for s in (shape, data.shape))
        return ends <= own_ends or own_ends <= ends


def _module_path(layer: Layer) -> list[str]:
    """The old exporter writes the items of a Sequential as '/block/block.0'."""
    names = layer.path.strip("/").split("/")
    kept = (a for a, b in itertools.pairwise([*names, ""]) if not b.startswith(f"{a}."))
    return ".".join(kept).split(".")


def _weight_uses(survey: Survey) -> Iterator[WeightUse]:
    """A weight that is first transposed or cast counts for the node that then reads it."""
    prepared: dict[Value | None, tuple[str, Tensor]] = {}
    for node in ordering(survey.program.graph).nodes:
        for value in filter(None, node.inputs):
            tensor = stored_tensor(value)
            weight = (value.name, tensor) if tensor else prepared.get(value)
            if weight is None or weight[1].size < 2 or not is_float(weight[1].dtype):
                continue
            if _rearranges(node):
                prepared[node.outputs[0]] = weight
            else:
                yield WeightUse(node, *weight)


def _rearranges(node: Node) -> bool:
    return Trait.VIEW in traits_of(node) or is_op(node, "Cast", "Transpose")


def _extremes(weight: HostArray) -> tuple[float, float]:
    """The same for a weight that is transposed."""
    return (float(weight.min()), float(weight.max())) if weight.size else (0.0, 0.0)
