"""Whether the installed ONNX Runtime takes the model, and else which part it refuses."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from workbench.analysis import infer_types
from workbench.backends import onnxruntime
from workbench.checks.findings import Finding
from workbench.checks.subject import Subject, Unchecked
from workbench.errors import BackendError
from workbench.ir import Node, Program, TensorType, Value, ValueType, constant_of
from workbench.ir.building import single_node
from workbench.ir.schemas import opset_of, schema_of

_OLDEST_OPSET = 7


def check_runtime(subject: Subject) -> Iterator[Finding]:
    if not onnxruntime.is_installed():
        raise Unchecked("ONNX Runtime is not installed")
    program = subject.program
    if not (refusal := _refusal(program)):
        return
    runtime = f"ONNX Runtime {onnxruntime.module().__version__}"
    faults = list(_version_faults(program)) or list(_node_faults(program))
    for node, fault in faults or [(None, f"the model: {refusal}")]:
        experiment = functools.partial(_try_loading, program)
        yield Finding("runtime", node, f"{runtime} refuses {fault}", [], experiment)


def _refusal(program: Program, outputs: Sequence[Value] = ()) -> str:
    try:
        onnxruntime.Session(program, [value.name for value in outputs] or None)
    except BackendError as error:
        return str(error).partition(": ")[2]
    return ""


def _try_loading(program: Program) -> str:
    return f"Loading fails: {refusal}" if (refusal := _refusal(program)) else "It loads."


def _loads(opset: int, ir_version: int) -> bool:
    probe = single_node("Neg", [TensorType(np.dtype(np.float32), (1,))], {"": opset})
    return not _refusal(dataclasses.replace(probe, ir_version=ir_version))


def _version_faults(program: Program) -> Iterator[tuple[Node | None, str]]:
    """Its limits are found by trying, since it does not publish them."""
    opset, version = program.opsets.get("", _OLDEST_OPSET), program.ir_version or 0
    newest = next((v for v in range(version, 3, -1) if _loads(_OLDEST_OPSET, v)), version)
    if newest < version:
        advice = f"set ir_version = {newest} on model.to_onnx() and save that"
        yield None, f"IR version {version}. Upgrade it, or {advice}."
    newest = next((v for v in range(opset, _OLDEST_OPSET, -1) if _loads(v, 4)), opset)
    if newest < opset:
        schemas = ((node, schema_of(node, program.opsets)) for node in program.all_nodes())
        node = next((node for node, each in schemas if each and each.since_version > newest), None)
        needs = f", which {node} needs" if node else ""
        yield node, f"opset {opset}{needs}. Upgrade it, or use model.to_opset({newest})."


def _node_faults(program: Program) -> Iterator[tuple[Node, str]]:
    """Each operator is loaded alone, once for each combination of types."""
    types, tried = infer_types(program), set()
    for node in program.all_nodes():
        dtypes = tuple(getattr(types.get(value), "dtype", None) for value in node.operands)
        form = node.domain, node.op_type, dtypes, node.attributes.get("to")
        if form in tried or node.subgraphs or program.function_for(node):
            continue
        tried.add(form)
        if not onnxruntime.knows(node.domain, node.op_type):
            yield node, f"{node}, an operator that it lacks. Replace it, or register a custom one."
        elif all(dtype is not None for dtype in dtypes) and _is_refused_alone(program, node, types):
            given = ", ".join(dict.fromkeys(map(str, dtypes))) or "these settings"
            yield (
                node,
                f"{node} on {given}. Cast its inputs to another type, such as float32.",
            )


def _is_refused_alone(program: Program, node: Node, types: Mapping[Value, ValueType]) -> bool:
    opsets = program.opsets_of(node.graph or program.graph)
    opsets = {**opsets, node.domain: opset_of(node, opsets)}
    inputs = [constant_of(value) or types[value] if value else None for value in node.inputs]
    alone = single_node(
        node.op_type, inputs, opsets, node.attributes, domain=node.domain, outputs=node.outputs
    )
    results = alone.graph.outputs
    alone.graph.set_outputs([])  # Their types are unknown, so the session adds them by name.
    return bool(_refusal(dataclasses.replace(alone, ir_version=program.ir_version), results))
