"""Read and patch protobuf fields so that whatever did not change keeps its exact bytes.

The reader stores each message, less the parts that the IR holds, as a serialized *shell* in
`extras`. The writer parses the shell and sets only the fields whose values now differ. That keeps
explicit defaults, repeated keys, text that is not UTF-8, and fields newer than the installed onnx.
"""

import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from workbench.ir import Graph, ValueType


class ValueOrigin(NamedTuple):
    """A value as it was loaded."""

    name: str
    type: ValueType | None


class GraphOrigin(NamedTuple):
    """A graph or function body as it was loaded."""

    shell: bytes
    is_function: bool
    graph: weakref.ref[Graph]  # Copies share this record, and count their own versions.
    version: int
    names: frozenset[str]


def is_unedited(graph: Graph) -> bool:
    """True for a graph that is still as its file had it."""
    origin = graph.extras
    return origin is not None and origin.graph() is graph and origin.version == graph.version


def text(field: str | bytes) -> str:
    """A string field, which protobuf hands over as bytes when it is not UTF-8."""
    return field if isinstance(field, str) else field.decode(errors="backslashreplace")


def texts(field: Any) -> list[str]:
    return [text(item) for item in field[:]]  # A slice is much faster than protobuf's iterator.


def read_metadata(message: Any) -> dict[str, str]:
    return {text(entry.key): text(entry.value) for entry in message.metadata_props[:]}


def read_opsets(message: Any) -> dict[str, int]:
    return {read_domain(entry): entry.version for entry in message.opset_import}


def read_domain(message: Any) -> str:
    return "" if message.domain == "ai.onnx" else text(message.domain)


def patch_text(message: Any, field: str, value: str) -> None:
    if text(getattr(message, field)) != value:
        setattr(message, field, value)


def patch_texts(field: Any, values: Sequence[str]) -> None:
    if texts(field) != values:
        field[:] = values


def patch_domain(message: Any, domain: str) -> None:
    if read_domain(message) != domain:
        message.domain = domain


def patch_metadata(message: Any, metadata: Mapping[str, str]) -> None:
    if read_metadata(message) != metadata:
        del message.metadata_props[:]
        for key, value in metadata.items():
            message.metadata_props.add(key=str(key), value=str(value))


def patch_opsets(message: Any, opsets: Mapping[str, int]) -> None:
    if read_opsets(message) != opsets:
        del message.opset_import[:]
        for domain, version in opsets.items():
            message.opset_import.add(domain=domain, version=version)
