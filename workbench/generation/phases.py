"""The two kinds of work in writing: reading the prompt, and adding one token."""

from typing import NamedTuple

from workbench.analysis import analyze
from workbench.generation.transcript import Transcript
from workbench.profiling.bounds import bound
from workbench.support import counted
from workbench.timing import Ceilings


class Phase(NamedTuple):
    """`flops` and `bytes` are lower bounds unless it `is_complete`."""

    name: str
    seconds: float
    flops: int
    bytes: int
    is_complete: bool

    def limit(self, ceilings: Ceilings) -> str:
        """'compute', 'memory' or 'overhead', or '' when the work is not all known."""
        return bound(self.flops, self.bytes, self.seconds, ceilings).kind * self.is_complete


def phases(transcript: Transcript) -> list[Phase]:
    """The prompt with its encoder, then the step of the median time."""
    session, steps = transcript.session, transcript.steps
    later = sorted(range(1, len(steps)), key=lambda number: steps[number].seconds)
    found = []
    for number in [0][: len(steps)] + later[len(later) // 2 :][:1]:
        state = transcript.state_at(number)
        reports = [analyze(session.decoder_at(state).program, session.host_feed(state))]
        if number == 0 and session.encoder is not None:
            reports.append(analyze(session.encoder, session.encoder_feed))
        read = len(session.prompt.source) or steps[0].read
        found.append(
            Phase(
                f"step {number}" if number else f"prompt of {counted(read, 'token')}",
                steps[number].seconds,
                sum(report.flops for report in reports),
                sum(report.bytes_read + report.bytes_written for report in reports),
                not any(report.unknowns for report in reports) and not (number == 0 < state.cached),
            )
        )
    return found
