"""The module in which an export first differs, and the likely cause where there is evidence."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.analysis import analyze
from workbench.comparison.exports.anchors import Anchors
from workbench.comparison.exports.pairing import Pairing
from workbench.comparison.exports.recording import Call
from workbench.ir import Node, is_op
from workbench.ir.order import predecessors
from workbench.ops.machinery import HostArray
from workbench.runtime.inputs import input_dims
from workbench.structure.training import is_training

_EVAL = "Call module.eval() before exporting and comparing."
_PARTS = (1, 2, 3, 4, 6, 8)  # of one weight: gates, directions, or query, key and value


class Blame(NamedTuple):
    call: Call
    cause: str  # a sentence or two, or nothing


def blame(pairing: Pairing, diverging: int | None, is_strict: bool) -> Blame | None:
    """`diverging` is the first tensor out of tolerance. A loose one may admit the suspect."""
    suspect = pairing.suspect if is_strict or pairing.suspect not in pairing.found else None
    places = [place for place in (suspect, diverging) if place is not None]
    if not places or (call := pairing.recording.tensors[min(places)].maker) is None:
        return None
    return next(_explanations(pairing, min(places), call), Blame(call, ""))


def _explanations(pairing: Pairing, place: int, call: Call) -> Iterator[Blame]:
    """The best founded first."""
    anchors, program = pairing.anchors, pairing.survey.program
    norm, unexplained = anchors.folded.get(call), _unexplained_nodes(pairing, place)
    if place in pairing.overtaken and pairing.recording.outputs:
        last = pairing.found[place].producer
        yield Blame(
            pairing.recording.calls[0], f"The file computes its result, and goes on to {last}."
        )
    for each in filter(None, (call, norm)):
        if each.is_training and (each.is_batch_norm or "Dropout" in each.kind):
            yield Blame(each, f"It is in training mode. {_EVAL}")
    for node in filter(is_training, unexplained):
        owner = _dropout_before(pairing, place) if is_op(node, "Dropout") else None
        yield Blame(owner or call, f"The file has {node} in training mode. {_EVAL}")
    if norm is not None:
        is_scaled = _is_scaled(anchors.uses[call].tensor.numpy(), next(iter(call.weights.values())))
        yield Blame(
            norm if is_scaled else call, "Its weights are not those that the file has folded."
        )
    failure = pairing.survey.failure
    for tie in analyze(program).frozen if failure or _has_other_shape(pairing) else ():
        owner = _innermost(pairing, tie.node) or call
        yield Blame(owner, f"Tracing has frozen a size: {tie}")
    if failure is not None:
        yield Blame(_innermost(pairing, failure) or call, f"The file fails at {failure}.")
    for name, weight in call.weights.items():
        if weight.size and weight.min() != weight.max() and not _is_stored(weight, anchors):
            yield Blame(call, f"Its weights differ: the file has nothing equal to its {name!r}.")
    if call.decision:
        yield Blame(
            call,
            f"It reads data in Python at {call.decision}, so tracing froze a branch or a number.",
        )
    if _has_other_shape(pairing):
        yield Blame(call, "A shape differs, so tracing has probably frozen a size.")
    if call.is_training and not call.is_leaf:
        yield Blame(call, f"It is in training mode, which may change what it does. {_EVAL}")
    if call.measurement and input_dims(program.graph):
        yield Blame(
            call,
            f"The cause is not known. It reads a size at {call.measurement}: if the two agree "
            "at the sizes of the export's example, tracing has probably frozen it.",
        )


def _unexplained_nodes(pairing: Pairing, place: int) -> list[Node]:
    """Those between the first value that differs from there on, and the values that agree."""
    later = min((p for p in pairing.found if p >= place), default=None)
    last = pairing.found[later].producer if later is not None else None
    sound = {value.producer for p, value in pairing.found.items() if p < place}
    nodes = [last] if last else []
    for node in nodes:
        nodes += [n for n in dict.fromkeys(predecessors(node)) if n not in sound and n not in nodes]
    return nodes


def _dropout_before(pairing: Pairing, place: int) -> Call | None:
    """Outside training it passes its input on, so the difference shows only in what follows."""
    tensors = pairing.recording.tensors
    makers = (tensors[p].maker for p in (place, *sorted(tensors[place].parents, reverse=True)))
    return next((call for call in makers if call and "Dropout" in call.kind), None)


def _innermost(pairing: Pairing, node: Node) -> Call | None:
    around = [
        (layer.depth, call)
        for call, layer in pairing.anchors.layers.items()
        if node in layer.all_nodes()
    ]
    return max(around, key=lambda item: item[0])[1] if around else None


def _has_other_shape(pairing: Pairing) -> bool:
    tensors, shapes = pairing.recording.tensors, pairing.survey.shapes
    outputs = (place for place in pairing.recording.outputs or () if place in pairing.found)
    return any(shapes.get(pairing.found[p]) != tensors[p].data.shape for p in outputs)


def _is_stored(weight: HostArray, anchors: Anchors) -> bool:
    """In any order, since an exporter may transpose it, split it, or join it with others."""
    held = 0
    for tensor in {use.tensor for use in anchors.weights}:
        if max(tensor.size, weight.size) / min(tensor.size, weight.size) in _PARTS:
            part, whole = sorted([tensor.numpy(), weight.astype(tensor.dtype)], key=np.size)
            held += part.size * bool(part.max() in whole and np.isin(part, whole).all())
    return held >= weight.size


def _is_scaled(folded: HostArray, weight: HostArray) -> bool:
    """Whether each filter is the module's own times a factor, as folding leaves it."""
    a, b = (np.reshape(x, (len(weight), -1)).astype(np.float64) for x in (folded, weight))
    factors = (a * b).sum(1, keepdims=True) / np.maximum((b * b).sum(1, keepdims=True), 1e-300)
    return bool(np.allclose(a, factors * b, rtol=1e-4, atol=1e-6 * np.abs(a).max()))
