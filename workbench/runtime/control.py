"""If, Loop, Scan, SequenceMap and function calls. Each only decides which frame comes next."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from workbench.errors import GraphError, KernelError
from workbench.ir import Graph, Listed, Node, TensorType, Value, describe
from workbench.ir.sequences import as_sequence
from workbench.ops.machinery import Array, normalize_axis
from workbench.runtime.plan import Control, Enter, Plan

Collected: TypeAlias = Sequence[tuple[Any, ...]]
Outcome: TypeAlias = Enter | list[Any]


class _OneBody(Control):
    def __init__(self, body: Plan) -> None:
        self.body = body

    @property
    def plans(self) -> Sequence[Plan]:
        return [self.body]


class Call(_OneBody):
    def advance(
        self, inputs: Sequence[Any], finished: int, results: Sequence[Any], collected: Collected
    ) -> Outcome:
        if finished:
            return list(results)
        return Enter(self.body, [*inputs, *[None] * (len(self.body.inputs) - len(inputs))])


class If(Control):
    def __init__(self, then_branch: Plan, else_branch: Plan) -> None:
        self.then_branch, self.else_branch = then_branch, else_branch

    @property
    def plans(self) -> Sequence[Plan]:
        return [self.then_branch, self.else_branch]

    def advance(
        self, inputs: Sequence[Any], finished: int, results: Sequence[Any], collected: Collected
    ) -> Outcome:
        if finished:
            return list(results)
        return Enter(self.then_branch if _scalar(inputs[0], "condition") else self.else_branch, [])


class Loop(_OneBody):
    repeats = True

    def __init__(self, body: Plan, outputs: Sequence[Value | None]) -> None:
        super().__init__(body)
        self.carried = len(body.inputs) - 2
        self.outputs = outputs

    def collect(self, results: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(results[1 + self.carried :])

    def advance(
        self, inputs: Sequence[Any], finished: int, results: Sequence[Any], collected: Collected
    ) -> Outcome:
        limit, first_condition = [*inputs, None, None][:2]
        state = list(inputs[2:])
        condition = np.array(True) if first_condition is None else first_condition
        if finished:
            condition, *state = results[: 1 + self.carried]
        # The specification says to ignore the body's condition when the node has none. With no
        # trip count either, that could never end, so there it counts.
        counted_only = first_condition is None and limit is not None
        within_limit = limit is None or finished < _scalar(limit, "trip count")
        if within_limit and (counted_only or _scalar(condition, "condition")):
            return Enter(self.body, [np.array(finished, np.int64), condition, *state])
        scanned = self.body.outputs[1 + self.carried :]
        stacks = [
            _stack(self.body, value, [row[column] for row in collected], 0, declared)
            for column, (value, declared) in enumerate(
                zip(scanned, self.outputs[self.carried :], strict=False)
            )
        ]
        return [*state, *stacks]


class Scan(_OneBody):
    repeats = True

    def __init__(
        self, body: Plan, outputs: Sequence[Value | None], attributes: Mapping[str, Any]
    ) -> None:
        super().__init__(body)
        scanned = attributes["num_scan_inputs"]
        self.carried = len(body.inputs) - scanned
        self.outputs = outputs
        produced = len(body.outputs) - self.carried
        self.input_axes = attributes.get("scan_input_axes") or [0] * scanned
        self.input_reversed = (
            attributes.get("scan_input_directions") or attributes.get("directions") or [0] * scanned
        )
        self.output_axes = attributes.get("scan_output_axes") or [0] * produced
        self.output_reversed = attributes.get("scan_output_directions") or [0] * produced

    def collect(self, results: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(results[self.carried :])

    def advance(
        self, inputs: Sequence[Any], finished: int, results: Sequence[Any], collected: Collected
    ) -> Outcome:
        state = (results if finished else inputs)[: self.carried]
        scanned = [
            (x, normalize_axis(axis, x.ndim), backwards)
            for x, axis, backwards in zip(
                inputs[self.carried :], self.input_axes, self.input_reversed, strict=True
            )
        ]
        length = _common_length([x.shape[axis] for x, axis, _ in scanned])
        if finished < length:
            slices = [
                x[(slice(None),) * axis + (length - 1 - finished if backwards else finished, ...)]
                for x, axis, backwards in scanned
            ]
            return Enter(self.body, [*state, *slices])
        stacks = []
        for column, declared in enumerate(self.outputs[self.carried :]):
            rows = [row[column] for row in collected][:: -1 if self.output_reversed[column] else 1]
            value = self.body.outputs[self.carried + column]
            stacks.append(_stack(self.body, value, rows, self.output_axes[column], declared))
        return [*state, *stacks]


class BatchedScan(Scan):
    """Scan at opset 8: a batch of scans, each of its own length, one after another."""

    def collect(self, results: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(results)

    def advance(
        self, inputs: Sequence[Any], finished: int, results: Sequence[Any], collected: Collected
    ) -> Outcome:
        lengths, *operands = self.body.backend.download(list(inputs))
        initial, scanned = operands[: self.carried], operands[self.carried :]
        batch, longest = scanned[0].shape[:2]
        lengths = np.full(batch, longest) if lengths is None else lengths
        if lengths.shape != (batch,) or (lengths < 0).any() or (lengths > longest).any():
            raise KernelError(f"needs {batch} lengths from 0 to {longest}, but got {lengths}")
        ends = np.cumsum(lengths)
        if finished < lengths.sum():
            item = int(np.searchsorted(ends, finished, side="right"))
            time = finished - (ends[item] - lengths[item])
            state = results[: self.carried] if time else [x[item, ...] for x in initial]
            slices = [
                x[item, lengths[item] - 1 - time if backwards else time, ...]
                for x, backwards in zip(scanned, self.input_reversed, strict=True)
            ]
            return Enter(self.body, [*state, *slices])
        rows = [self.body.backend.download(list(row)) for row in collected]
        outputs = [x.copy() for x in initial]
        for column, output in enumerate(outputs):
            for item in np.flatnonzero(lengths).tolist():
                output[item] = rows[ends[item] - 1][column]
        for column in range(self.carried, len(self.body.outputs)):
            flat = _stack(self.body, self.body.outputs[column], [row[column] for row in rows], 0)
            outputs.append(np.zeros((batch, longest, *flat.shape[1:]), flat.dtype))
            outputs[-1][np.arange(longest) < lengths[:, None]] = self.body.backend.download(flat)
        return outputs


class SequenceMap(_OneBody):
    repeats = True

    def collect(self, results: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(results)

    def advance(
        self, inputs: Sequence[Any], finished: int, results: Sequence[Any], collected: Collected
    ) -> Outcome:
        if finished < _common_length([len(x) for x in inputs if isinstance(x, Listed)]):
            return Enter(self.body, [x[finished] if isinstance(x, Listed) else x for x in inputs])
        columns = range(len(self.body.outputs))
        return [as_sequence([row[column] for row in collected]) for column in columns]


CONTROL_FLOW = frozenset({"If", "Loop", "Scan", "SequenceMap"})


def control_for(
    node: Node, attributes: Mapping[str, Any], opset: int, plan: Callable[[Graph], Plan]
) -> Control:
    """The control of a node in `CONTROL_FLOW`. `plan` builds the plan of a subgraph."""

    def body(name: str, input_count: int, extra_outputs: int = 0) -> Plan:
        graph = attributes.get(name)
        if not isinstance(graph, Graph):
            raise GraphError(f"{node} lacks the graph attribute {name!r}.")
        return check_body(node, name, plan(graph), input_count, extra_outputs)

    count = len(node.inputs)
    if node.op_type == "If":
        return If(body("then_branch", 0), body("else_branch", 0))
    if node.op_type == "Loop":
        return Loop(body("body", max(count, 2), extra_outputs=1), node.outputs)
    if node.op_type == "SequenceMap":
        return SequenceMap(body("body", count))
    if "num_scan_inputs" not in attributes:
        raise GraphError(f"{node} lacks the attribute 'num_scan_inputs'.")
    if opset < 9:
        return BatchedScan(body("body", count - 1), node.outputs, attributes)
    return Scan(body("body", count), node.outputs, attributes)


def check_body(node: Node, name: str, body: Plan, input_count: int, extra_outputs: int) -> Plan:
    required = sum(value.tensor is None for value in body.inputs)
    if not required <= input_count <= len(body.inputs):
        raise GraphError(
            f"{node} passes {input_count} inputs to its {name}, which takes {required}."
        )
    if len(body.outputs) < len(node.outputs) + extra_outputs:
        raise GraphError(
            f"{node} needs {len(node.outputs) + extra_outputs} outputs from its {name}, "
            f"which gives {len(body.outputs)}."
        )
    body.inputs = body.inputs[:input_count]  # Before IR 4, initializers were listed as inputs too.
    return body


def _scalar(x: Array, role: str) -> Any:
    if getattr(x, "size", None) != 1:
        raise KernelError(f"needs one element as its {role}, but got {describe(x)}")
    return x.item()


def _common_length(lengths: Sequence[int]) -> int:
    if len(set(lengths)) != 1:
        raise KernelError(f"needs inputs of one length, but got the lengths {list(lengths)}")
    return lengths[0]


def _stack(
    body: Plan, value: Value, rows: list[Array], axis: int, declared: Value | None = None
) -> Array:
    """Join what each iteration gave for `value`. With no iteration, declared types must tell."""
    if not rows:
        return _empty_stack(value, axis, declared)
    if other := [row for row in rows if row.shape != rows[0].shape][:1]:
        raise KernelError(
            f"cannot stack {value.name!r}, which is {describe(rows[0])} in one iteration "
            f"and {describe(other[0])} in another"
        )
    rows = body.backend.upload(rows)
    return body.backend.namespace_of(rows[0]).stack(rows, normalize_axis(axis, rows[0].ndim + 1))


def _empty_stack(value: Value, axis: int, declared: Value | None) -> Array:
    whole = (
        declared.type if declared and isinstance(declared.type, TensorType) else TensorType(None)
    )
    dtype = next((d for d in (value.dtype, whole.dtype) if d is not None), np.dtype(np.float32))
    if value.shape is not None:
        shape = list(value.shape)
        shape.insert(normalize_axis(axis, len(shape) + 1), 0)
    else:
        shape = list(whole.shape or (0,))
        shape[axis] = 0
    return np.empty([dim if isinstance(dim, int) else 0 for dim in shape], dtype)
