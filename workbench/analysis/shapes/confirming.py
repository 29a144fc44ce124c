"""A second opinion on a model to whose sizes ONNX's inference objects."""

from workbench.analysis.shapes.facts import Certainty
from workbench.analysis.shapes.inference import infer
from workbench.analysis.shapes.node_inference import has_inference
from workbench.analysis.shapes.stored import StoredShapes
from workbench.ir import Program


def confirms_sizes(program: Program) -> bool:
    """Whether every node that has a rule takes its inputs, and gives the sizes that are stored."""
    inference = infer(program, None, None, None)
    stored = StoredShapes(inference.dims)
    if any(stored.is_stale(value, fact) for value, fact in inference.facts.items()):
        return False
    return not any(
        fact.gap and fact.gap.node is visit.node and fact.gap.kind is Certainty.UNKNOWN
        for frame in inference.frames
        for visit in frame.visits
        if has_inference(visit.query)
        for fact in visit.outputs
        if not fact.is_complete
    )
