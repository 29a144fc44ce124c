"""`Generation`, the result of `generate`."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Sequence
from typing import Any

from workbench import hooks
from workbench.generation.parting import Parting, follow
from workbench.generation.session import Feed
from workbench.generation.steps import StepTable
from workbench.generation.transcript import Transcript
from workbench.io.atomic import as_path, write_whole
from workbench.results import Format, PathLike, Record
from workbench.runtime import Runner
from workbench.support import counted, format_bytes, format_seconds, printable, report
from workbench.timing import NOISY_SPREAD


class Generation(StepTable):
    """What a language model wrote, step by step. `Model.generate` makes one.

        gen.text
        model.debug(gen.inputs(5))
        gen.show()

    Attributes:
        tokens: The IDs of the new tokens, with the end token if it came.
        text: The same as text, or None when there is no tokenizer.
        notes: Reasons for caution, such as an interrupt.
    """

    FORMAT = Format("workbench.generation", 1)
    COLUMNS = "token", "text", "probability", "rivals", "tokens_read", "seconds", "cache_bytes"

    def __init__(self, transcript: Transcript, notes: Sequence[str]) -> None:
        self.transcript, self.notes = transcript, tuple(notes)
        self.tokens = transcript.tokens
        self.text = transcript.vocabulary.decode(self.tokens)

    @property
    def title(self) -> str:
        session, count = self.transcript.session, counted(len(self.tokens), "token")
        return f"{session.decoder.name} wrote {count} on {session.engine}"

    @property
    def first_token_seconds(self) -> float | None:
        """With the encoder, if there is one."""
        return self.transcript.steps[0].seconds if self.transcript.steps else None

    @property
    def seconds_per_token(self) -> float | None:
        """The median after the first."""
        later = [step.seconds for step in self.transcript.steps[1:]]
        return statistics.median(later) if later else None

    def inputs(self, step: int) -> Feed:
        """The feed that gave this token, for any other tool. 0 is the prompt, and -1 the last."""
        return self.transcript.session.host_feed(self.transcript.state_at(step))

    def compare(self, other: Any, *, encoder: Any = None, backend: Runner | None = None) -> Parting:
        """Take another model, or this one on another backend, through the same tokens.

            apart = gen.compare(int4)
            apart.first_token, apart.table(), apart.at(3)

        Each has its own cache. `encoder` and `backend` are those of the other model.
        """
        return follow(self.transcript, other, encoder, backend)

    def plot(self) -> hooks.Figure:
        """The time and the cache at each step, and the prompt and a step on the roofline."""
        figure: hooks.Figure = hooks.render("generation.charts").generation_chart(self)
        return figure

    def show(self, **options: Any) -> hooks.View:
        """The view with the text above it. A click on a token puts the debugger at that step.

        It takes the options of `Model.show`.
        """
        view: hooks.View = hooks.widgets("view").show(self, **options)
        return view

    def save(self, path: PathLike) -> None:
        """Write the text to a name that ends in .txt, and otherwise as every result does."""
        if as_path(path).suffix.lower() == ".txt":
            write_whole(path, self._written.encode(errors="replace") + b"\n")
        else:
            super().save(path)

    @property
    def _written(self) -> str:
        return " ".join(map(str, self.tokens)) if self.text is None else self.text

    def records(self) -> list[Record]:
        piece = self.transcript.vocabulary.piece
        return [
            {
                "step": number,
                "token": step.token,
                "text": piece(step.token),
                "probability": step.probability,
                "rivals": [(piece(token), probability) for token, probability in step.rivals],
                "tokens_read": step.read,
                "seconds": step.seconds,
                "cache_bytes": step.cache_bytes,
            }
            for number, step in enumerate(self.transcript.steps)
        ]

    def to_dict(self) -> Record:
        return {
            **super().to_dict(),
            "tokens": self.tokens,
            "text": self.text,
            "first_token_seconds": self.first_token_seconds,
            "seconds_per_token": self.seconds_per_token,
        }

    @property
    def _is_noisy(self) -> bool:
        """Judged by neighbours, since steps rightly grow slower with the cache."""
        later = [step.seconds for step in self.transcript.steps[1:]]
        jumps = [abs(after - before) for before, after in itertools.pairwise(later)]
        return bool(jumps) and statistics.median(jumps) > NOISY_SPREAD * statistics.median(later)

    def headline(self) -> dict[str, str]:
        """The main figures as text, each by the words that follow it."""
        each = "a token" + " (noisy)" * self._is_noisy
        times = {"to the first token": self.first_token_seconds, each: self.seconds_per_token}
        figures = {name: format_seconds(time) for name, time in times.items() if time is not None}
        cache = self.transcript.last.cache_bytes
        return figures | ({"of cache": format_bytes(cache)} if cache else {})

    def __repr__(self) -> str:
        figures = ", ".join(f"{figure} {name}" for name, figure in self.headline().items())
        lines = "\n".join(printable(line, len(line) + 1) for line in self._written.split("\n"))
        return report([self.title], lines, [figures], self.notes)

    def _repr_html_(self) -> str:
        return str(hooks.render("generation.card").generation_html(self))
