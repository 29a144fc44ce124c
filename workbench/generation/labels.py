"""Which axes of a step's tensors run over tokens, and the text of each."""

import contextlib
from collections.abc import Mapping, Sequence

from workbench.analysis import infer_types
from workbench.errors import WorkbenchError
from workbench.generation.decoder import HIDDEN_STATES, Decoder
from workbench.generation.session import State
from workbench.generation.transcript import Transcript
from workbench.ir import Dim, Node, TensorType
from workbench.ir.queries import is_op
from workbench.ops import Trait, traits_of
from workbench.runtime.inputs import dim_name

# A size says little: 16 may be tokens or the width of a head. So the shapes are worked out for
# lengths that no model has of its own, and an axis of such a length is known by it.
_NEW, _PAST, _SOURCE = 1009, 2003, 4001


def visible(text: str) -> str:
    """A token that is all white space would be an empty label."""
    return text.replace("\n", "↵").replace(" ", "␣") if text.isspace() else text.replace("\n", "↵")


def gives_attention(node: Node) -> bool:
    return is_op(node, "Softmax") or Trait.ATTENDS in traits_of(node)


class TokenAxes:
    """Called with a value's name and shape, it gives the labels of those axes."""

    def __init__(self, transcript: Transcript, state: State) -> None:
        def labels(tokens: Sequence[int]) -> list[str]:
            return [visible(transcript.vocabulary.piece(token)) for token in tokens]

        self._decoder, every = transcript.session.decoder_at(state), labels(state.tokens)
        self._labels: Mapping[Dim, list[str]] = {
            _NEW: every[state.cached :],
            _PAST: every[: state.cached],
            _PAST + _NEW: every,
            _SOURCE: labels(transcript.session.prompt.source),
        }

    def __call__(self, name: str, shape: tuple[int, ...]) -> dict[int, list[str]]:
        program = self._decoder.program
        probed = program.cache.get("token axes", lambda: _probe(self._decoder))
        found = {}
        for sizes in (sizes for sizes in probed.get(name, ()) if len(sizes) == len(shape)):
            for axis, size in enumerate(sizes):
                if len(self._labels.get(size, ())) == shape[axis] > 0:
                    found[axis] = self._labels[size]
        makers = [value.producer for value in program.values_by_name().get(name, ())]
        if any(is_op(node, "Softmax") for node in makers):
            return self.of_attention(shape) | found
        return found

    def of_attention(self, shape: tuple[int, ...]) -> dict[int, list[str]]:
        """For probabilities whose last axes are the new tokens, and those that they look at."""
        new, seen = self._labels[_NEW], [self._labels[_PAST + _NEW], self._labels[_SOURCE]]
        if len(shape) < 3 or shape[-2] != len(new):
            return {}
        keys = [labels for labels in seen if len(labels) == shape[-1]]
        # With one new token, a map has a row for each head.
        has_heads = keys and len(shape) == 4 and len(new) == 1
        heads = {1: [f"head {head}" for head in range(shape[1])]} if has_heads else {}
        return heads | {len(shape) - 2: new} | ({len(shape) - 1: keys[0]} if keys else {})


def _probe(decoder: Decoder) -> dict[str, list[Sequence[Dim]]]:
    """Both branches of a merged decoder may have a value of one name."""
    ports = decoder.ports
    named: dict[str, int] = {}
    axes = [(ports.tokens, -1, _NEW)]
    axes += [(value, 1, _SOURCE) for value in decoder.others if value.name == HIDDEN_STATES]
    axes += [(s.past, s.time_axis or 0, _SOURCE) for s in ports.cache if s.is_cross]
    axes += [(s.past, s.time_axis or 0, _PAST) for s in ports.growing]
    for value, axis, size in axes:
        if value.shape and (name := dim_name(value.shape[axis])):
            named.setdefault(name, size)
    shapes: dict[str, list[Sequence[Dim]]] = {}
    with contextlib.suppress(WorkbenchError):
        for value, type in infer_types(decoder.program, dims=named).items():
            if isinstance(type, TensorType) and type.shape:
                shapes.setdefault(value.name, []).append(type.shape)
    return shapes
