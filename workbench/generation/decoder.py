"""A model that predicts the next token, and the other files that it cannot run without."""

from __future__ import annotations

import os
import posixpath
import re
from typing import Any

import numpy as np

from workbench import io
from workbench.errors import InputError, listing
from workbench.io.companions import Companions
from workbench.ir import Program, Value, required_inputs
from workbench.runtime.inputs import is_static
from workbench.runtime.inputs.decoders import CacheSlot, decoder_ports
from workbench.runtime.inputs.heads import head_axes
from workbench.runtime.inputs.indices import smallest_table

HIDDEN_STATES = "encoder_hidden_states"


class Decoder:
    """`others` are the inputs that stay the same at every step, such as the encoder's result."""

    def __init__(self, program: Program) -> None:
        self.program, graph = program, program.graph
        ports = decoder_ports(graph)
        if ports is None:
            raise _no_decoder(program, "takes no token IDs")
        self.ports = ports
        kinds = None if ports.cache else Companions.of(program).setting("architectures")
        if "ForMaskedLM" in str(kinds):  # Its inputs and outputs are those of a decoder.
            raise _no_decoder(program, "fills in masked tokens, as its config.json says")
        self.logits = self._find_logits()
        self.token_types = [v for v in required_inputs(graph) if v.name == "token_type_ids"]
        known = {ports.tokens, ports.mask, ports.switch, ports.row_count, *ports.positions}
        known |= {*self.token_types, *(slot.past for slot in ports.cache)}
        self.others = [value for value in required_inputs(graph) if value not in known]
        if ports.cache and not ports.growing and (ports.mask or ports.positions):
            raise InputError(
                f"The cache of {program.name!r} has a fixed length, as in "
                f"{ports.cache[0].past.name!r} ({ports.cache[0].past.type}), and nothing says "
                "where a token goes in it. Export the model with a cache that grows."
            )

    @property
    def name(self) -> str:
        """Exporters call every file model.onnx, and then its folder tells more."""
        folder = re.sub(r"(@[^/]*)?(/onnx)?$", "", Companions.of(self.program).folder, count=1)
        is_plain = self.program.name == "model" and folder
        return posixpath.basename(folder) if is_plain else self.program.name

    @property
    def width(self) -> int | None:
        """How many tokens a run takes, if that is fixed."""
        return self.ports.new_dim if is_static(self.ports.new_dim) else None

    @property
    def token_count(self) -> int | None:
        """The size of its vocabulary, where the graph tells."""
        size = (self.logits.shape or (None,))[-1]
        rows = smallest_table(self.ports.tokens, {})
        return max(rows or 0, size if is_static(size) else 0) or None

    @property
    def needs_encoder(self) -> bool:
        takes_states = any(value.name == HIDDEN_STATES for value in self.others)
        return takes_states or any(slot.is_cross for slot in self.ports.cache)

    @property
    def has_source(self) -> bool:
        """Whether the prompt goes to an encoder, which may lie in the same file."""
        is_whole = self.ports.tokens.name == "decoder_input_ids" and bool(self.others)
        return is_whole or self.needs_encoder

    def empty_cache(self, slot: CacheSlot) -> np.ndarray[Any, Any]:
        """What the first step is given. A recurrent state starts as zeros."""
        value, known = slot.past, head_axes(self.program, slot)
        shape = []
        for axis, dim in enumerate(value.shape or (None,)):
            is_batch = value.shape and (axis == 0 or "batch" in str(dim))
            size = 0 if axis == slot.time_axis else dim if is_static(dim) else known.get(axis)
            if size is None and not is_batch:
                raise InputError(
                    f"Cannot make the empty cache {value.name!r} ({value.type}): neither the "
                    f"graph nor a genai_config.json or config.json beside it tells the size of "
                    f"axis {axis}. Give it with model.pin(dims={{{dim!r}: ...}})."
                )
            shape.append(1 if size is None else size)
        return np.zeros(shape, value.dtype or np.float32)

    def find_encoder(self) -> Program | None:
        """By genai_config.json, or by the decoder's own name, with its precision if it has one."""
        files = Companions.of(self.program)
        settings = files.setting("encoder")
        named = settings.get("filename") if isinstance(settings, dict) else None
        twin = re.sub("decoder(_with_past)?", "encoder", files.file).replace("_merged", "")
        return self._part(named, twin, "encoder_model.onnx", "encoder.onnx")

    def find_opening(self) -> Decoder:
        """The first step's model: another one, if this only reads the encoder's cache."""
        takes_states = any(value.name == HIDDEN_STATES for value in self.others)
        twin = Companions.of(self.program).file.replace("_with_past", "")
        program = self._part(twin) if self.needs_encoder and not takes_states else None
        return self if program is None else Decoder(program)

    def _part(self, *names: str | None) -> Program | None:
        files = Companions.of(self.program)
        paths = (files.find(name) for name in names if name and name != files.file)
        if (path := next(filter(None, paths), None)) is None:
            return None
        # By its address, so that a hub model's weights are fetched. Its plans are worth keeping.
        address = f"{files.folder}/{os.path.basename(path)}"
        source = address if address.startswith("hf://") else path
        return self.program.cache.get(("part", source), lambda: io.load(source))

    def _find_logits(self) -> Value:
        """An encoder also turns tokens into rows, but not into a score for each possible token."""
        ports, outputs = self.ports, self.program.graph.outputs
        presents = {slot.present for slot in ports.cache}
        named = [value for value in outputs if "logits" in value.name]
        rows = smallest_table(ports.tokens, {})
        for value in named or [value for value in outputs[:1] if value not in presents]:
            size = (value.shape or (None,))[-1]
            if not rows or not is_static(size):
                is_wide = bool(named)
            else:  # Either may be padded to a round number.
                is_wide = 2 * size > rows if named else size == rows
            has_rows = value.shape is None or len(value.shape) == 3
            if (is_wide and has_rows) or (ports.cache and named):
                return value
        raise _no_decoder(self.program, "gives no score for each token that may come next")


def as_program(model: Any, role: str) -> Program:
    """Of a `Model`, or of whatever `load` takes."""
    program = getattr(model, "program", None)
    if not isinstance(program, Program) and not isinstance(model, str | os.PathLike):
        raise InputError(f"{role} must be a Model or a path, not {type(model).__name__}.")
    return program or io.load(model)


def _no_decoder(program: Program, fault: str) -> InputError:
    def typed(values: Any) -> str:
        return listing((f"{v.name} ({v.type or '?'})" for v in values), 4, quoted=False) or "none"

    return InputError(
        f"{program.name!r} is no decoder: it {fault}. Looked for an input 'input_ids', an output "
        "'logits' of shape (batch, tokens, vocabulary), and any cache 'past_key_values.*' with "
        f"its 'present.*'. Its inputs are {typed(required_inputs(program.graph))}, and its "
        f"outputs {typed(program.graph.outputs)}."
    )
