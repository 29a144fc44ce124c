"""A generation in the view: its text above the graph, and a debugger at the chosen token."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import traitlets

from workbench import hooks
from workbench.debug import Debugger
from workbench.debug.timeline import Operation
from workbench.errors import ExecutionError
from workbench.generation import Generation
from workbench.generation.labels import TokenAxes, gives_attention, visible
from workbench.ir import Node
from workbench.render import html
from workbench.render.debug.card import Tensors
from workbench.render.generation.card import doubt_colour, generation_html, prompt_text
from workbench.runtime.evaluate import attention_probabilities
from workbench.runtime.inputs import Inputs, shapes_of
from workbench.support import format_bytes, format_seconds, printable
from workbench.widgets.base import Widget, request, script, stylesheet
from workbench.widgets.panels.base import Panel
from workbench.widgets.panels.debugger import DebuggerPanel


class TokenStrip(Widget):
    """The text, with each token's odds. Those are all sent at once, so a saved page has them."""

    _esm, _css = script("tokens.js"), stylesheet("tokens.css")

    _text = traitlets.Dict().tag(sync=True)
    _step = traitlets.Int().tag(sync=True)

    def __init__(self, generation: Generation, go_to: Callable[[int], None]) -> None:
        tokens = [_described(record) for record in generation.records()]
        super().__init__(_text={"prompt": _one_line(prompt_text(generation)), "tokens": tokens})
        self._go_to = go_to

    @request
    def _pick(self, step: int) -> None:
        self._go_to(step)


class GenerationPanel(Panel):
    """`step` is the token whose run the debugger holds."""

    def __init__(self, generation: Generation) -> None:
        transcript = generation.transcript
        super().__init__(generation, transcript.session.decoder.program)
        self._transcript = transcript
        self.above = self._strip = TokenStrip(generation, self.go_to)
        self._first = 0 if transcript.session.opening.program is self.program else -1
        self.inputs = generation.inputs(self._first)
        self.shapes = shapes_of(self.inputs)
        self._maps: list[Node] = []  # the nodes that made attention maps at this step

    @property
    def step(self) -> int:
        return self._strip._step

    def attach(self, view: hooks.View) -> None:
        super().attach(view)
        self.go_to(self._first)

    def go_to(self, step: int) -> None:
        """Run that step to its end, so that any node can show its tensors."""
        transcript, view = self._transcript, self.view
        state, session = transcript.state_at(step), transcript.session
        program = session.decoder_at(state).program
        debugger = Debugger(program, session.host_feed(state), backend=session.engine.open())
        with contextlib.suppress(ExecutionError):  # Its panel shows the step that failed.
            debugger.finish()
        panel = StepPanel(debugger, TokenAxes(transcript, state))
        twins, timeline = panel.twins(view._picture.program).nodes, debugger.timeline
        labels = timeline.subject.program.labels()
        ran = (entry.step.node for entry in timeline.journal.entries)
        maps = [twins.get(labels.get(node, "")) for node in ran if gives_attention(node)]
        before, self._maps = self._maps, list(filter(None, maps))
        self._strip._step = len(state.tokens) - len(session.prompt.tokens)
        self.shapes = panel.shapes
        if program is self.program:
            self.inputs = panel.inputs
        view.add(panel)
        # The two branches of a merged decoder have the same layers, but not the same nodes.
        shown = view._picture.program.labels()
        for old, new in zip(before, self._maps, strict=False):
            if old is not new and view.selected == shown.get(old):
                view.selected = new
                break

    def run(self, inputs: Inputs) -> bool:
        if is_own := inputs is self.inputs:
            self.go_to(self.step)
        return is_own

    def start(self) -> str | None:
        return self.view._picture.program.labels()[self._maps[-1]] if self._maps else None

    def still(self) -> html.Html:
        return html.Html(generation_html(self.result))


class StepPanel(DebuggerPanel):
    """A debugger whose tensors have tokens on their axes."""

    def __init__(self, debugger: Debugger, axes: TokenAxes) -> None:
        self._axes = axes
        super().__init__(debugger)

    def inspect(self, tensors: Tensors, operation: Operation | None, **options: Any) -> None:
        name = ""
        if operation and (probabilities := self._inside(operation)) is not None:
            name = f"inside {operation.step.label}"
            tensors = [("attention", name, probabilities), *tensors]
            options["explain"] = None  # It counts on the node's own tensors coming first.

        def labels(value: str, shape: tuple[int, ...]) -> dict[int, list[str]]:
            return self._axes.of_attention(shape) if value == name else self._axes(value, shape)

        super().inspect(tensors, operation, labels=labels, **options)

    def _inside(self, operation: Operation) -> Any:
        """The probabilities that a fused operator never gives out."""
        node, subject = operation.step.node, self.debugger.timeline.subject
        if operation.failure or node.graph is None or not gives_attention(node):
            return None
        with subject.backend.running():
            inputs = [subject.backend.download(data) for data in operation.inputs]
        opsets = subject.program.opsets_of(node.graph)
        return attention_probabilities(node, inputs, opsets, operation.attributes)


def _described(record: dict[str, Any]) -> dict[str, Any]:
    odds = [(record["text"], record["probability"]), *record["rivals"]]
    cache = f", {format_bytes(record['cache_bytes'])} of cache" * bool(record["cache_bytes"])
    return {
        "text": _one_line(record["text"]),
        "colour": doubt_colour(record["probability"]),
        "odds": [[printable(visible(text), 24), probability] for text, probability in odds],
        "cost": format_seconds(record["seconds"]) + cache,
    }


def _one_line(text: str) -> str:
    return printable(text.replace("\n", "↵"))
