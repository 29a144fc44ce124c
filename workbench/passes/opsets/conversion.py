"""Convert a model to another opset, one version at a time."""

import functools
import operator
from collections.abc import Mapping
from typing import Any

import onnx

from workbench.analysis.shapes.facts import Fact
from workbench.analysis.shapes.inference import types_of
from workbench.errors import GraphError, InputError, KernelError, UnsupportedOperatorError
from workbench.io.checking import check
from workbench.io.writer import lowest_ir_version
from workbench.ir import DEFAULT_OPSET, Function, Node, Program, Value, constant_of
from workbench.ir.schemas import find_schema
from workbench.passes.opsets import lowering, raising, resizing  # noqa: F401  # They add rules.
from workbench.passes.opsets.edit import DOWN, UP, ConversionError, Edit, Rule
from workbench.passes.opsets.norms import DEFINITIONS
from workbench.passes.opsets.onnx_converter import OnnxConverter
from workbench.passes.rewrite import Log, Rewrite, drop_unused, inline_calls, working_copy
from workbench.passes.shapes import facts_of_any_run
from workbench.runtime.delegates import function_body, has_function_body
from workbench.structure.inlining import inline_call

OLDEST_TARGET = 7

_ONLY_EVER_GAINED_TYPES = ("Constant", "Identity", "If", "Loop", "Scan")
# In these opsets, an operator without a rule kept its meaning if it kept its signature.
_PLAIN_VERSIONS = range(2, 17)


def to_opset(program: Program, version: int) -> Rewrite:
    """The same computation in another version of ONNX's own operators."""
    version = _checked_version(version)
    log = Log()
    converted = working_copy(program, log)
    if version != converted.opsets.setdefault("", DEFAULT_OPSET):
        change_opset(converted, version, log)
        _check_result(program, converted, version)
    return log.finish(converted)


def change_opset(program: Program, version: int, log: Log) -> None:
    """In place."""
    log.add(f"Changed the opset from {program.opsets['']} to {version}")
    inline_calls(program, log)
    conversion = _Conversion(program, version, log)
    try:
        while (current := program.opsets[""]) != version:
            conversion.step(current, current + (1 if version > current else -1))
    except ConversionError as error:
        raise UnsupportedOperatorError(
            f"Cannot convert {error.node} to opset {version}: {error.reason}. The model converts "
            f"as far as opset {program.opsets['']}. Beyond that, export it again."
        ) from None
    if program.ir_version is not None:
        program.ir_version = max(program.ir_version, lowest_ir_version(program.opsets))


class _Conversion:
    """Each node goes by a rule of ours if there is one, and else through ONNX's converter."""

    def __init__(self, program: Program, goal: int, log: Log) -> None:
        self._program, self._goal, self._log = program, goal, log
        self._facts: Mapping[Value, Fact] = {}
        self._inferred: set[Value] = set()

    def step(self, current: int, target: int) -> None:
        boundary = max(current, target)
        while target < current and (newcomers := self._changed_at(boundary, first=True)):
            facts = self._facts_for(newcomers)
            for node in newcomers:
                _expand(Edit(node, current, facts))
                self._log.add("Expanded operators that the opset lacks", node)
        nodes = self._changed_at(boundary, first=False)
        facts = self._facts_for(nodes)
        read = [value for node in nodes for value in node.operands]
        others = []
        for node in nodes:
            version = self._program.graph.version
            if target == 6:
                node.attributes.pop("consumed_inputs", None)  # It was only a hint about memory.
            if rule := _find_rule(node.op_type, current, target):
                rule(Edit(node, current, facts))
            elif node.results:
                others.append(node)
            if self._program.graph.version != version:
                self._log.add("Rewrote nodes", node)
        for node in OnnxConverter(types_of(facts), current, target).convert(others):
            self._log.add("Rewrote nodes", node)
        self._program.opsets[""] = target
        drop_unused(read)

    def _changed_at(self, version: int, *, first: bool) -> list[Node]:
        """The nodes whose operator changed at a version, or with `first`, appeared at it."""

        def is_affected(node: Node) -> bool:
            new, old = (find_schema("", node.op_type, opset) for opset in (version, version - 1))
            if node.domain or new is None or old is None:
                return False
            if node.op_type == "Upsample" and version in (10, 11) and self._goal > 10:
                return version == 11  # It skips Resize-10, of which less can be assumed.
            is_new = old.since_version == version or (
                (node.op_type, version) in lowering.REDEFINED and self._goal < version
            )
            return new.since_version == version and is_new == first

        return list(filter(is_affected, self._program.graph.all_nodes()))

    def _facts_for(self, nodes: list[Node]) -> Mapping[Value, Fact]:
        """Infer again only when an earlier step has made values that these nodes read."""
        read = (value for node in nodes for value in node.operands if constant_of(value) is None)
        if not self._inferred.issuperset(read):
            self._facts = facts_of_any_run(self._program)
            self._inferred = {v for graph in self._program.graph.walk() for v in graph.values()}
        return self._facts


def _find_rule(op_type: str, current: int, target: int) -> Rule | None:
    """The rule for a step between two neighbouring opsets."""
    version = max(current, target)
    if rule := (UP if target > current else DOWN).get((op_type, version)):
        return rule
    if op_type in _ONLY_EVER_GAINED_TYPES:
        return _unchanged
    if target < current:
        return lowering.drop_additions if version <= lowering.REVIEWED_OPSET else None
    is_plain = version in _PLAIN_VERSIONS and _signature(op_type, current) == _signature(
        op_type, target
    )
    return _unchanged if is_plain else None


@functools.cache
def _signature(op_type: str, opset: int) -> object:
    schema: Any = find_schema("", op_type, opset)
    operands = [(formal.name, formal.option) for formal in (*schema.inputs, *schema.outputs)]
    defaults = {
        name: (item.required, item.default_value) for name, item in schema.attributes.items()
    }
    defaults.pop("consumed_inputs", None)
    return operands, defaults, schema.deprecated


def _unchanged(edit: Edit) -> None:
    """The version only added types, and the converted model is checked for those."""


def _expand(edit: Edit) -> None:
    """Replace a node by the older operators that define it."""
    node, opset = edit.node, edit.opset
    if rule := DEFINITIONS.get(node.op_type) or DOWN.get((node.op_type, opset)):
        rule(edit)
        return
    too_new = f"the operator came with opset {opset}"
    if not has_function_body(node, opset):
        edit.refuse(too_new)
    types = [edit.fact(slot).type for slot in range(len(node.inputs))]
    try:
        body, attributes = function_body(node, node.attributes, opset, types)
    except KernelError:
        edit.refuse(too_new)
    if body.opsets[""] > opset:
        edit.refuse(too_new)
    function = Function(node.op_type, "", body.graph, body.opsets, attributes)
    for copy in inline_call(node, function).values():
        copy.metadata = dict(node.metadata)


def _checked_version(version: int) -> int:
    newest = onnx.defs.onnx_opset_version()
    if hasattr(version, "__index__") and OLDEST_TARGET <= version <= newest:
        return operator.index(version)
    raise InputError(
        f"Cannot convert to opset {version!r}. Give a number from {OLDEST_TARGET} to {newest}."
    )


def _check_result(original: Program, converted: Program, version: int) -> None:
    """A model may use types or attributes that the target does not have."""
    try:
        check(converted)
    except GraphError as error:
        try:
            check(original.copy())
        except GraphError:
            return  # It was no better before.
        raise UnsupportedOperatorError(
            f"The model cannot be expressed in opset {version}: {error}"
        ) from None
