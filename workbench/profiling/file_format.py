"""A profile as JSON data: our own format, and the Chrome trace format that Perfetto opens."""

import base64
import dataclasses
import functools
import typing
import zlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import onnx

from workbench import io
from workbench.backends import ONNXRUNTIME
from workbench.backends.onnxruntime_settings import CPU
from workbench.errors import LoadError
from workbench.io.tensors import leave_out
from workbench.ir import Program
from workbench.profiling.data import Kernel, ProfileData, ProfiledNode, Span
from workbench.results import Record, snapshot
from workbench.timing import Ceilings, Measurement, checked_machine

T = TypeVar("T")

_LARGEST_GRAPH = 1 << 30
_CONVERTERS: dict[Any, Callable[[Any], Any]] = {
    **{type: type for type in (str, int, bool, float)},
    float | None: lambda number: None if number is None else float(number),
    tuple[str, ...]: lambda names: tuple(map(str, names)),
    Mapping[str, float]: lambda rates: {str(key): float(rates[key]) for key in rates},
}
_field_types: Callable[[Any], dict[str, Any]] = functools.cache(typing.get_type_hints)


def to_dict(data: ProfileData, graph: str) -> Record:
    return {
        "model": data.model,
        "backend": data.backend,
        "input_shapes": {name: list(shape) for name, shape in data.input_shapes.items()},
        "total_seconds": data.total.median,
        "total": data.total.to_dict(),
        "runs": data.runs,
        "optimized": data.optimized,
        "preferred_provider": data.preferred_provider,
        "machine": dict(data.machine),
        "ceilings": dataclasses.asdict(data.ceilings),
        "notes": list(data.notes),
        "nodes": [dict(vars(node)) for node in data.nodes],
        "kernels": [{**vars(kernel), "members": list(kernel.members)} for kernel in data.kernels],
        "timeline": [list(span) for span in data.timeline],
        "graph": graph,
    }


def from_dict(record: Record) -> ProfileData:
    """It raises KeyError, TypeError or ValueError for a record that is damaged."""
    nodes = record.get("nodes", ())
    if any("key" not in node for node in nodes):  # The first release left them to the graph.
        program = unpack_graph(record["graph"], "")
        keys = {(node.label, node.op): node.key for node in snapshot(program).values()}
        nodes = [{**node, "key": keys.get((node["name"], node["op"]), "")} for node in nodes]
        record = {**record, "nodes": nodes}
    data = ProfileData(
        model=str(record["model"]),
        backend=str(record["backend"]),
        input_shapes={name: tuple(shape) for name, shape in record["input_shapes"].items()},
        total=Measurement.from_dict(record["total"]),
        runs=int(record["runs"]),
        machine=checked_machine(record["machine"]),
        ceilings=_typed(Ceilings, record["ceilings"]),
        nodes=tuple(_typed(ProfiledNode, node) for node in record["nodes"]),
        kernels=tuple(_typed(Kernel, kernel) for kernel in record["kernels"]),
        timeline=tuple(Span(int(k), float(t), float(d)) for k, t, d in record["timeline"]),
        notes=tuple(map(str, record["notes"])),
        optimized=bool(record.get("optimized", record["backend"] == ONNXRUNTIME)),
        preferred_provider=str(record.get("preferred_provider", CPU)),
    )
    names = {node.name for node in data.nodes}
    if not all(names.issuperset(kernel.members) for kernel in data.kernels):
        raise ValueError("a kernel has a member that is not among its nodes")
    if not all(0 <= span.kernel < len(data.kernels) for span in data.timeline):
        raise ValueError("its timeline has a kernel that is not among its kernels")
    ceilings = data.ceilings
    if min(ceilings.flops_per_second, ceilings.bytes_per_second, *ceilings.by_type.values()) <= 0:
        raise ValueError("its ceilings are not rates")
    return data


def _typed(kind: type[T], record: Record) -> T:
    """The dataclass `kind`, with each field converted. Keys that it does not have are ignored."""
    fields = {name: type for name, type in _field_types(kind).items() if name in record}
    return kind(**{name: _CONVERTERS[type](record[name]) for name, type in fields.items()})


def pack_graph(program: Program) -> str:
    """The model without its large weights, compressed, as text."""
    message = io.to_proto(program, weight=leave_out).SerializeToString()
    return base64.b64encode(zlib.compress(message)).decode("ascii")


def unpack_graph(text: str, name: str) -> Program:
    try:
        message = zlib.decompressobj().decompress(base64.b64decode(text), _LARGEST_GRAPH)
        program = io.from_proto(onnx.ModelProto.FromString(message))
    except Exception as error:  # base64, zlib and protobuf each have errors of their own.
        raise LoadError(f"The graph in this saved profile is damaged: {error}") from None
    program.name = name
    return program


def to_trace(data: ProfileData) -> Record:
    """A complete event for each call of a kernel, in microseconds."""
    layers = {node.name: node.layer for node in data.nodes}
    thread = {"pid": 1, "tid": 1}
    events: list[Record] = [
        {"ph": "M", "name": "process_name", **thread, "args": {"name": data.model}},
        {"ph": "M", "name": "thread_name", **thread, "args": {"name": data.backend}},
    ]
    for span in data.timeline:
        kernel = data.kernels[span.kernel]
        # Rounding both ends alike keeps neighbours from overlapping, which Perfetto refuses.
        start, end = round(span.start * 1e9), round((span.start + span.seconds) * 1e9)
        details = {
            "op": kernel.op,
            "nodes": list(kernel.members),
            "layer": layers[kernel.members[0]] if kernel.members else None,
            "runs_on": kernel.runs_on,
            "provider": kernel.provider,
        }
        timing = {"ts": start / 1e3, "dur": (end - start) / 1e3}
        events.append(
            {"ph": "X", "name": kernel.name, "cat": kernel.op, **timing, **thread, "args": details}
        )
    return {"traceEvents": events, "displayTimeUnit": "ms", "otherData": dict(data.machine)}
