"""Run every check."""

import functools
from collections.abc import Iterator

from workbench.checks.findings import Finding, Findings, try_run
from workbench.checks.frozen import check_frozen
from workbench.checks.leaks import check_batch, check_padding
from workbench.checks.loading import check_runtime
from workbench.checks.subject import Subject, Unchecked
from workbench.checks.training import check_training
from workbench.errors import GraphError, UnsupportedOperatorError, WorkbenchError
from workbench.ir import Program
from workbench.ir.validation import find_faults
from workbench.runtime import build_plan
from workbench.runtime.inputs import Inputs

# Frozen sizes come before the experiments that must keep to them.
_CHECKS = {
    "runtime": check_runtime,
    "training": check_training,
    "frozen": check_frozen,
    "batch": check_batch,
    "padding": check_padding,
}


def check(program: Program, inputs: Inputs = None) -> Findings:
    """See `Model.check`."""
    subject = Subject(program, inputs)
    if found := list(_invalid(program)):
        return Findings(program, found, dict.fromkeys(_CHECKS, "the graph is invalid"))
    unchecked = {}
    for kind, run_check in _CHECKS.items():
        try:
            for finding in run_check(subject):
                # A normalization in training mode mixes rows too, which is one fault and not two.
                if not any(f.kind == "training" and f.node is finding.node for f in found):
                    found.append(finding)
        except Unchecked as reason:
            unchecked[kind] = str(reason)
        except WorkbenchError as error:
            reason_text = str(getattr(error, "reason", error)).partition("\n")[0].rstrip(".:")
            hint = "; real inputs= may help" * (inputs is None)
            unchecked[kind] = f"the model does not run here ({reason_text}){hint}"
    return Findings(program, found, unchecked)


def _invalid(program: Program) -> Iterator[Finding]:
    experiment = functools.partial(try_run, program, {})
    faults = [fault for graph in program.top_graphs() for fault in find_faults(graph)]
    for message, nodes in faults:
        yield Finding("invalid", next(iter(nodes), None), message, [], experiment)
    try:
        if not faults:
            build_plan(program, fold=True)
    except UnsupportedOperatorError:
        pass  # The user's runtime may have it, which is for another check to say.
    except GraphError as error:
        node = next((n for n in program.all_nodes() if str(error).startswith(f"{n} ")), None)
        yield Finding("invalid", node, str(error), [], experiment)
