"""Convert a model to another opset, one version at a time."""

import operator

import onnx

from workbench.analysis import infer_types
from workbench.errors import GraphError, InputError, KernelError, UnsupportedOperatorError
from workbench.io.checking import check
from workbench.io.writer import lowest_ir_version
from workbench.ir import DEFAULT_OPSET, Function, Node, Program, Value, constant_of, is_used
from workbench.ir.schemas import find_schema
from workbench.passes.opsets.onnx_converter import ConversionError, OnnxConverter
from workbench.passes.opsets.rules import find_rule
from workbench.passes.rewrite import Log, Rewrite, inline_calls, working_copy
from workbench.passes.shapes import Types
from workbench.runtime.delegates import function_body, has_function_body
from workbench.structure.inlining import inline_call

OLDEST_TARGET = 7


def to_opset(program: Program, version: int) -> Rewrite:
    """The same computation in another version of ONNX's own operators."""
    version = _checked_version(version)
    log = Log()
    converted = working_copy(program, log)
    start = converted.opsets.setdefault("", DEFAULT_OPSET)
    if version == start:
        return log.finish(converted)
    log.add(f"Changed the opset from {start} to {version}")
    inline_calls(converted, log)
    conversion = _Conversion(converted, log)
    try:
        while (current := converted.opsets[""]) != version:
            conversion.step(current, current + (1 if version > current else -1))
    except ConversionError as error:
        raise UnsupportedOperatorError(
            f"Cannot convert {error.node} to opset {version}: {error.reason}. The model converts "
            f"as far as opset {converted.opsets['']}. Beyond that, export it again."
        ) from None
    if converted.ir_version is not None:
        converted.ir_version = max(converted.ir_version, lowest_ir_version(converted.opsets))
    _check_result(program, converted, version)
    return log.finish(converted)


class _Conversion:
    """Each node goes by a rule of ours if there is one, and else through ONNX's converter."""

    def __init__(self, program: Program, log: Log) -> None:
        self._program, self._log = program, log
        self._types: Types = {}
        self._inferred: set[Value] = set()

    def step(self, current: int, target: int) -> None:
        boundary = max(current, target)
        while target < current and (newcomers := self._changed_at(boundary, first=True)):
            types = self._types_for(newcomers)
            for node in newcomers:
                self._expand(node, current, types)
        nodes = self._changed_at(boundary, first=False)
        types = self._types_for(nodes)
        weights = [v for node in nodes for v in node.operands if constant_of(v) is not None]
        others = []
        for node in nodes:
            if rule := find_rule(node.op_type, current, target):
                version = self._program.graph.version
                rule(node, types)
                if self._program.graph.version != version:
                    self._log.add("Rewrote nodes", node)
            elif node.results:
                others.append(node)
        for node in OnnxConverter(types, current, target).convert(others):
            self._log.add("Rewrote nodes", node)
        self._program.opsets[""] = target
        _drop_unused(weights)

    def _changed_at(self, version: int, *, first: bool) -> list[Node]:
        """The nodes whose operator changed at a version, or with `first`, appeared at it."""

        def is_affected(node: Node) -> bool:
            new, old = (find_schema("", node.op_type, opset) for opset in (version, version - 1))
            if node.domain or new is None or old is None or new.since_version != version:
                return False
            return (old.since_version == version) == first

        return list(filter(is_affected, self._program.graph.all_nodes()))

    def _types_for(self, nodes: list[Node]) -> Types:
        """Infer again only when an earlier step has made values that these nodes read."""
        read = (value for node in nodes for value in node.operands if constant_of(value) is None)
        if not self._inferred.issuperset(read):
            self._types = dict(infer_types(self._program))
            self._inferred = {v for graph in self._program.graph.walk() for v in graph.values()}
        return self._types

    def _expand(self, node: Node, opset: int, types: Types) -> None:
        """Replace a node by the older operators that its schema defines it with."""
        too_new = ConversionError(node, f"the operator came with opset {opset}")
        if not has_function_body(node, opset):
            raise too_new
        tensors = [constant_of(value) for value in node.inputs]
        inputs = [
            tensor.type if tensor else types.get(value) if value else None
            for value, tensor in zip(node.inputs, tensors, strict=True)
        ]
        try:
            body, attributes = function_body(node, node.attributes, opset, inputs)
        except KernelError:
            raise too_new from None
        if body.opsets[""] > opset:
            raise too_new
        function = Function(node.op_type, "", body.graph, body.opsets, attributes)
        for copy in inline_call(node, function).values():
            copy.metadata = dict(node.metadata)
        self._log.add("Expanded operators that the opset lacks", node)


def _drop_unused(constants: list[Value]) -> None:
    """Remove the constants that have become attributes."""
    for value in constants:
        if value.graph is None or is_used(value):
            continue
        if value.producer is None:
            value.graph.remove_initializer(value)
        else:
            value.graph.remove_node(value.producer)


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
