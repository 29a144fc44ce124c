"""Nodes that were exported in training mode."""

import functools
from collections.abc import Iterator

from workbench import runtime
from workbench.analysis.fitting import sample_inputs
from workbench.checks.findings import Finding
from workbench.checks.subject import Feed, Subject
from workbench.ir import Node, Program, graph_of, is_op
from workbench.structure.training import is_training
from workbench.support import format_error
from workbench.tensors import measure

_ADVICE = "Call module.eval() before exporting."


def check_training(subject: Subject) -> Iterator[Finding]:
    program = subject.program
    for node in filter(is_training, program.all_nodes()):
        drops = is_op(node, "Dropout")
        deed = "zeroes elements at random" if drops else "uses the statistics of each batch"
        experiment = functools.partial(_against_inference, program, node, subject.given)
        cause = f"{node} is in training mode, so it {deed}. {_ADVICE}"
        yield Finding("training", node, cause, [], experiment)


def _against_inference(program: Program, node: Node, feed: Feed | None) -> str:
    twins: dict[object, Node] = {}
    mended, feed = program.copy(twins), feed or sample_inputs(program)
    graph, result = graph_of(twins[node]), twins[node].results[0]
    settings = {name: item for name, item in node.attributes.items() if name != "training_mode"}
    inputs = twins[node].inputs[: 1 if is_op(node, "Dropout") else None]
    graph.detach_output(result)
    graph.add_node(node.op_type, inputs, outputs=[result], attributes=settings)
    expected, actual = ([*runtime.run(each, feed).values()] for each in (mended, program))
    error = format_error(measure(expected, actual).error)
    return f"With this node in inference mode, the outputs change by {error}."
