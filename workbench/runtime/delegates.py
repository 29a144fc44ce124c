"""Nodes without a kernel: run through their ONNX function body, or by ONNX Runtime.

Either way the node is one step. What runs depends on the types of its inputs, so it is prepared
at the first call with each.
"""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from workbench.backends import Backend, onnxruntime
from workbench.backends.onnxruntime_settings import Settings
from workbench.errors import ExecutionError, KernelError
from workbench.io.reader import function_from_proto
from workbench.io.value_types import type_to_proto
from workbench.io.writer import node_to_proto
from workbench.ir import Listed, MapType, Node, Program, TensorType, ValueType
from workbench.ir.building import single_node
from workbench.ir.cache import Cache
from workbench.ir.schemas import attribute_defaults, find_schema
from workbench.ir.types import type_of
from workbench.runtime.execution import Execution
from workbench.runtime.plan import Plan
from workbench.support import usable_cores


def has_function_body(node: Node, opset: int) -> bool:
    schema = find_schema(node.domain, node.op_type, opset)
    return schema is not None and bool(schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]


def function_body(
    node: Node, attributes: Mapping[str, Any], opset: int, types: Sequence[ValueType | None]
) -> tuple[Program, dict[str, Any]]:
    """The graph that defines the node's operator, and the attributes to run it with."""
    schema: Any = find_schema(node.domain, node.op_type, opset)
    arguments = {**attribute_defaults(node.domain, node.op_type, opset), **attributes}
    dependent = schema.has_context_dependent_function
    versions = (
        schema.context_dependent_function_opset_versions
        if dependent
        else schema.function_opset_versions
    )
    version = max((known for known in versions if known <= opset), default=min(versions))
    if dependent:
        protos = [onnx.TypeProto() if item is None else type_to_proto(item) for item in types]
        body = schema.get_context_dependent_function_with_opset_version(
            version,
            node_to_proto(node, arguments).SerializeToString(),
            [proto.SerializeToString() for proto in protos],
        )
    else:
        body = schema.get_function_with_opset_version(version)
    if not body:
        raise KernelError("has no definition for these attributes and input types")
    function = function_from_proto(onnx.FunctionProto.FromString(body))
    # A body leaves undefined the optional outputs that the node does not ask for.
    outputs = function.graph.outputs
    function.graph.set_outputs(value if value.is_defined else outputs[0] for value in outputs)
    return Program(function.graph, {node.domain: version, **function.opsets}), arguments


class FunctionBody:
    """The call of a node whose schema defines it in terms of other operators."""

    def __init__(
        self,
        node: Node,
        attributes: Mapping[str, Any],
        opset: int,
        plan: Callable[[Program, Mapping[str, Any]], Plan],
    ) -> None:
        self._body = functools.partial(function_body, node, attributes, opset)
        self._plan = plan
        self._plans = Cache()

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        types = tuple(None if data is None else type_of(data) for data in inputs)
        plan = self._plans.get(types, lambda: self._plan(*self._body(types)))
        feeds = {**dict.fromkeys(plan.inputs), **dict(zip(plan.inputs, inputs, strict=False))}
        execution = Execution(plan, feeds)
        try:
            execution.advance()
        except ExecutionError as error:
            raise KernelError(f"failed inside its definition, where {error.reason}") from None
        return tuple(execution.outputs())


class ForeignNode:
    """The call of a node that runs alone in ONNX Runtime.

    Without `holds_weights` they arrive as inputs, so that it serves every node of the same form.
    """

    def __init__(
        self,
        node: Node,
        attributes: Mapping[str, Any],
        opsets: Mapping[str, int],
        backend: Backend,
        holds_weights: bool = True,
        settings: Settings | None = None,
    ) -> None:
        self._settings = settings or Settings()
        self._held = node.inputs if holds_weights else ()
        self._node, self._attributes, self._backend = node, attributes, backend
        self._opsets = {node.domain: 1, **opsets}
        self._sessions = Cache()

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        inputs = tuple(map(self._backend.download, inputs))
        # Weights go into the session, since some of its kernels insist on constants.
        weights = {
            slot: value.tensor
            for slot, value in enumerate(self._held)
            if value and value.tensor and self._backend.host.xp.is_constant(inputs[slot])
        }
        feeds = {
            f"input{slot}": list(data) if isinstance(data, Listed) else data
            for slot, data in enumerate(inputs)
            if data is not None and slot not in weights
        }
        types = {name: _open_type(data) for name, data in feeds.items()}
        key: Hashable = tuple(types.items())
        session = self._sessions.get(key, lambda: self._session(types, weights))
        results = session.run(feeds)
        return tuple(results.get(f"output{slot}") for slot in range(len(self._node.outputs)))

    def _session(
        self, types: Mapping[str, ValueType], weights: Mapping[int, Any]
    ) -> onnxruntime.Session:
        node = self._node
        inputs = [
            weights.get(slot) or types.get(f"input{slot}") for slot in range(len(node.inputs))
        ]
        program = single_node(
            node.op_type,
            inputs,
            self._opsets,
            self._attributes,
            domain=node.domain,
            outputs=node.outputs,
        )
        program.graph.set_outputs([])  # Their types are unknown, so the session adds them by name.
        # A model may have a session for each of many nodes, and each has threads of its own.
        threads = min(4, self._settings.threads or usable_cores())
        settings = dataclasses.replace(self._settings, threads=threads)
        options = onnxruntime.session_options(settings)
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_cpu_mem_arena = False
        outputs = [value.name for value in program.graph.nodes[0].results]
        return onnxruntime.Session(program, outputs, settings, options)


def _open_type(data: Any) -> ValueType:
    """The type of `data` with its sizes left open, so that one session serves them all.

    A short vector keeps its length, which shape inference needs of a list of sizes.
    """
    if isinstance(data, np.ndarray):
        is_short = data.ndim == 1 and data.size <= 8
        return TensorType(data.dtype, data.shape if is_short else (None,) * data.ndim)
    if isinstance(data, dict):
        key = np.dtype(object if isinstance(next(iter(data), ""), str) else np.int64)
        return MapType(key, TensorType(np.dtype(np.float32), ()))
    return type_of(data)
