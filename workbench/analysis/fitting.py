"""Sample inputs that are large enough to run, which only the shapes inside the model can tell."""

import bisect
from collections.abc import Sequence
from typing import Any

from workbench.analysis.frozen import FrozenAxis, find_frozen
from workbench.analysis.shapes.inference import infer_once
from workbench.analysis.shapes.trace import Visit
from workbench.ir import Node, Program, TensorType, Value
from workbench.ir.queries import is_op
from workbench.runtime import inputs
from workbench.runtime.inputs.dims import Dims, Shapes, input_sizes, warn_of_mismatch
from workbench.runtime.inputs.formulas import parse_formula

_STRETCHES = [2**power for power in range(11)]
_LONGEST_TIED = 2**24

Sized = dict[Value, tuple[int, ...]]


def sample_inputs(
    program: Program, dims: Dims | None = None, shapes: Shapes | None = None, seed: int = 0
) -> dict[str, Any]:
    """See `Model.sample_inputs`."""
    sized = _by_name(sample_shapes(program, dims, shapes))
    warn_of_mismatch(program.graph, dims)
    return inputs.sample_inputs(program.graph, None, sized, seed)


def sample_shapes(
    program: Program, dims: Dims | None = None, shapes: Shapes | None = None
) -> Sized:
    """Each required input's shape. Default sizes are doubled until every window fits.

    Where none does, the model may be tied to some sizes, as Whisper is to 80 × 3000.
    """
    graph = program.graph
    known = input_sizes(graph, dims, shapes)
    implied = {name: size for name, size in inputs.cache_dims(program).items() if name not in known}

    def stretched(stretch: int, tied: Dims | None = None) -> Sized:
        chosen = {**implied, **(tied or {}), **(dims or {})}
        return inputs.sample_shapes(graph, chosen, shapes, stretch)

    def smallest_that_fits() -> Sized:
        fitting = (sized for sized in map(stretched, _STRETCHES) if _fits(program, sized))
        if (found := next(fitting, None)) is None and (tied := _tied(program, dims, shapes)):
            fitting = (s for s in (stretched(n, tied) for n in _STRETCHES) if _fits(program, s))
            found = next(fitting, None)
        return found or modest

    modest, doubled = stretched(1), stretched(2)
    if modest == doubled or not any(map(_has_window, program.all_nodes())):
        return modest
    key = "sample shapes", *modest.values(), *doubled.values()
    return program.cache.get(key, smallest_that_fits)


def _tied(program: Program, dims: Dims | None, shapes: Shapes | None) -> dict[str, int]:
    """The size of each open dimension that some node ties to a number."""
    ties = find_frozen(infer_once(program, dims, shapes))
    found = {tie.dims[0]: _solved(tie) for tie in ties if len(tie.dims) == 1}
    named = inputs.input_dims(program.graph)
    return {name: size for name, size in found.items() if size and name in named}


def _solved(tie: FrozenAxis) -> int | None:
    """The largest solution, since a stride rounds down. The formula is taken to grow."""
    if (formula := parse_formula(tie.formula)) is None:
        return tie.size if tie.formula in tie.dims else None

    def size_at(length: int) -> int:
        return formula.size_at(dict.fromkeys(formula.terms, length)) or 0

    length = bisect.bisect_right(range(_LONGEST_TIED), tie.size, key=size_at) - 1
    return length if size_at(length) == tie.size else None


def _by_name(sized: Sized) -> dict[str, Sequence[int]]:
    return {v.name: shape for v, shape in sized.items() if isinstance(v.type, TensorType | None)}


def _has_window(node: Node) -> bool:
    """Whether the node needs an input of some least length."""
    return "kernel_shape" in node.attributes or is_op(node, "Conv", "STFT", "TopK")


def _fits(program: Program, sized: Sized) -> bool:
    frames = infer_once(program, None, _by_name(sized)).frames
    return not any(_is_starved(visit) for frame in frames for visit in frame.visits)


def _is_starved(visit: Visit) -> bool:
    if not _has_window(visit.node) or not all(fact.is_complete for fact in visit.query.operands):
        return False
    result, source = visit.outputs[0], visit.query.operands[0]
    if result.shape is None:
        return True
    # TopK's shape rule gives the k that was asked for, whether or not there are as many.
    is_short = is_op(visit.node, "TopK") and result.is_complete and result.size > source.size
    return is_short or any(isinstance(size, int) and size <= 0 for size in result.shape)
