"""What a search found, in sentences."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from workbench.backends import onnxruntime
from workbench.comparison.mending.causes import Cause
from workbench.comparison.mending.judge import Judge
from workbench.comparison.mending.pieces import Piece
from workbench.comparison.mending.search import Search
from workbench.comparison.saturation import notes_on_saturation
from workbench.ir import Node, Program, is_float, is_op
from workbench.ir.dtypes import dtype_name
from workbench.runtime import Engine
from workbench.runtime.engines import OnnxRuntime
from workbench.structure.quantization import CONVERSIONS
from workbench.support import (
    counted,
    format_bytes,
    format_element,
    format_error,
    format_figure,
    format_seconds,
    printable,
    short_name,
)
from workbench.timing import Measurement

_FEW_FEEDS = 8
_CLEAR_GAIN = 1.1


class Outcome(NamedTuple):
    """A time that is text says why ONNX Runtime could not run that model."""

    judge: Judge
    search: Search
    goal: float
    is_interrupted: bool
    times: Mapping[str, Measurement | str]

    @property
    def timed_engine(self) -> Engine:
        return self.judge.engine if self.judge.engine.settings else OnnxRuntime()

    def text(self, error: float) -> str:
        return format_figure(error) if self.judge.metric else format_error(error)


def write_verdict(outcome: Outcome) -> str:
    best, start = outcome.search.best, outcome.search.attempts[0]
    after, before, goal = map(outcome.text, (best.score.error, start.score.error, outcome.goal))
    name, pieces = "metric" if outcome.judge.metric else "error", outcome.judge.pieces
    is_reached = best.score.error <= outcome.goal
    if is_reached and not best.choice:
        return f"Nothing needed restoring: the {name} is {after}, within the {goal} asked for."
    nodes = counted(len(pieces.nodes(best.choice)), "node")
    change = f"Restoring {nodes} brings the {name} from {before} to {after}"
    if not is_reached:
        if outcome.is_interrupted:
            miss = f"Interrupted before the {goal} asked for was reached."
        else:
            miss = f"The {goal} asked for cannot be reached, even with all of the reference."
        return f"{miss} {change}." if best.choice else f"{miss} The {name} is still {after}."
    if pieces.leaves_narrow(()) and not pieces.leaves_narrow(best.choice):
        return (
            f"The {goal} asked for cannot be reached while any node stays narrow, so this is in "
            f"effect the reference. {change}."
        )
    share = pieces.narrow_share(best.choice)
    has_share = share is not None and pieces.leaves_narrow(())
    narrow = f" {format_share(share)} of the MACs stay narrow." * has_share
    sizes = " to ".join(format_bytes(each.size) for each in (start, best))
    growth = f" The weights grow from {sizes}." * (best.size > 1.01 * start.size)
    return f"{change}, within the {goal} asked for.{narrow}{growth}"


def format_share(share: float | None) -> str:
    """Never 100% or 0% for what is only nearly so."""
    if share is None:
        return "unknown"
    return f"{min(max(share, 0.001), 0.999):.1%}" if 0 < share < 1 else f"{share:.0%}"


def write_speed(outcome: Outcome) -> str:
    """One model is faster than another only if their quartiles do not overlap."""
    reference, other, mended = map(outcome.times.get, ("reference", "other", "mended"))
    if not (isinstance(reference, Measurement) and isinstance(mended, Measurement)):
        return ""
    rival, gain = f"the {_dtype_of_weights(outcome)} reference", reference.median / mended.median
    times = " against ".join(format_seconds(each.median) for each in (mended, reference))
    times += ", though these times are noisy" if reference.doubt or mended.doubt else ""
    start = "In ONNX Runtime the mended model"
    if _is_faster(mended, reference):
        return f"{start} is {gain:.2f} times as fast as {rival}: {times}."
    if gain > _CLEAR_GAIN:
        return f"{start} may be faster than {rival}, but the runs vary too much to tell: {times}."
    loss = f", but {1 / gain:.2f} times as slow" * _is_faster(reference, mended)
    sentence = f"{start} is no faster than {rival}{loss}: {times}."
    if outcome.search.best.choice and isinstance(other, Measurement):
        return f"{sentence} Before mending it took {format_seconds(other.median)}."
    return sentence


def _is_faster(time: Measurement, rival: Measurement) -> bool:
    return time.quartiles[2] < rival.quartiles[0]


def _dtype_of_weights(outcome: Outcome) -> str:
    tensors = (value.tensor for value in outcome.judge.pieces.reference.graph.initializers)
    floats = [tensor for tensor in tensors if tensor and is_float(tensor.dtype)]
    return dtype_name(max(floats, key=lambda tensor: tensor.size).dtype) if floats else "float32"


def notes_on_errors(outcome: Outcome) -> Iterator[str]:
    search, judge = outcome.search, outcome.judge
    if outcome.is_interrupted:
        yield f"Interrupted. This is the best of {counted(len(search.attempts), 'model')} so far."
    elif judge.metric and search.best.score.error > outcome.goal:
        yield "A metric must be lower for better outputs. Turn an accuracy a into 1 - a."
    if failures := [each.score.failure for each in search.attempts if each.score.failure]:
        tried = f"{len(failures):,} of the {counted(len(search.attempts), 'model')} tried"
        yield f"{tried} failed to run: {printable(failures[0], 300)}"
    if search.best.choice and len(judge.feeds) < _FEW_FEEDS:
        feeds = counted(len(judge.feeds), "feed")
        yield f"The choice rests on {feeds}, so the error may be much larger on others."
    if _is_quantized(judge.pieces.reference) and not _is_quantized(judge.pieces.other):
        yield "Only the reference is quantized. Are the two swapped? The float model goes first."
    for note in notes_on_saturation(judge.trial, (judge.engine, judge.engine)):
        yield f"{note} The effects are measured with exact products, so they leave it out."


def _is_quantized(program: Program) -> bool:
    return any(node.op_type in CONVERSIONS for node in program.all_nodes())


def notes_on_names(outcome: Outcome) -> Iterator[str]:
    pieces = outcome.judge.pieces
    nodes = pieces.nodes(outcome.search.best.choice)
    if nameless := sum(not node.name for node in nodes):
        yield (
            f"{nameless:,} of the restored nodes have no name, so a quantizer cannot be told to "
            "leave them out. They are listed by their labels."
        )
    theirs = {node.name for node in pieces.other.all_nodes()}
    gemms = sorted(node.name for node in nodes if is_op(node, "Gemm"))
    if renamed := [name for name in gemms if f"{name}_MatMul_quant" in theirs]:
        yield (
            "quantize_dynamic renames a Gemm before it reads nodes_to_exclude. Add '_MatMul' to "
            f"the name of each, as in '{short_name(renamed[0])}_MatMul'."
        )


def notes_on_times(outcome: Outcome) -> Iterator[str]:
    if not onnxruntime.is_installed():
        yield "Nothing was timed, which needs ONNX Runtime: pip install onnxruntime"
    elif not outcome.times:
        yield "Nothing was timed, because of the interrupt."
    elif outcome.judge.has_halves and outcome.timed_engine is not outcome.judge.engine:
        yield "The times are a CPU's, which computes most float16 in float32. A GPU's differ."
    doubts = []
    for name, time in outcome.times.items():
        if isinstance(time, str):
            yield f"The {name} model was not timed. {printable(time, 300)}"
        elif time.doubt:
            doubts.append(f"{name} ({time.doubt})")
    if doubts:
        yield f"Conclude nothing from these times: {', '.join(doubts)}. Stop other work first."


def write_reason(outcome: Outcome, node: Node, piece: Piece, cause: Cause | None) -> str:
    """Why a node of a restored piece is there. `cause` is the gravest that needs the piece."""
    if cause and cause.peak:
        subject = "Its result" if cause.link in piece.links else "What it reads"
        peak = format_element(cause.peak, 3)
        reason = f"{subject} reaches {peak}, and float16 ends at 65,504."
    elif cause is None or not cause.effect:
        reason = "The error was too large without it, though it showed no effect on its own."
        if cause and cause.effect is None:
            reason = "The error was too large without it. Its own effect was not measured."
    else:
        value, is_own = repr(short_name(cause.link.value.name)), cause.link in piece.links
        harm = f"moves the {'metric' if outcome.judge.metric else 'outputs'} by "
        harm = (
            "breaks the outputs"
            if cause.effect == float("inf")
            else harm + outcome.text(cause.effect)
        )
        form = next((form for form in cause.link.forms if form.encoding), cause.link.forms[0])
        dtype = dtype_name(outcome.judge.dtypes.get(form.value))
        if not is_own:
            reason = f"It reads {value}, whose rounding to {dtype} alone {harm}."
        elif cause.is_rounding:
            reason = f"Rounding its result to {dtype} alone {harm}."
        else:
            reason = f"The other model's version of it alone {harm}."
    if node is piece.node:
        return reason
    label = short_name(piece.node.name or piece.node.op_type)
    return f"It is one piece with {label!r}. {reason}"
