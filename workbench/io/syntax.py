"""Models as text: ONNX's own syntax, protobuf's text format, and JSON."""

import re

import onnx
from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError

from workbench.errors import LoadError
from workbench.io.writer import lowest_ir_version
from workbench.ir import DEFAULT_OPSET

MAX_BRACKET_DEPTH = 128
"""The parsers recurse, and ONNX's own would overflow the C stack."""

_SPACE = r"(?:\s|#[^\n]*+)*+"
_STRING = r'"(?:[^"\\]|\\.)*+"'
_FIELD_NAMES = "|".join(field.name for field in onnx.ModelProto.DESCRIPTOR.fields)
_BRACKETS = re.compile(rf"{_STRING}|#[^\n]*|=>|([<({{\[])|([>)}}\]])", re.DOTALL)
_PARSER_ERRORS = (
    onnx.parser.ParseError, text_format.Error, json_format.Error, DecodeError,
    ValueError, IndexError, OverflowError, RuntimeError, TypeError,  # The C++ parser's own.
)  # fmt: skip


def parse_text(text: str, subject: str) -> onnx.ModelProto:
    """Parse whichever format the text is in. `subject` names it in messages."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    _check_depth(text, subject)
    try:
        if re.match(r"(?:\s|(?:#|//)[^\n]*+)*+\{", text):  # A comment is an error in JSON.
            kind = "ONNX's JSON format"
            proto = json_format.Parse(text, onnx.ModelProto(), max_recursion_depth=200)
        elif re.match(rf"{_SPACE}({_FIELD_NAMES})\s*[:{{]", text):
            kind = "ONNX's protobuf text format"
            proto = text_format.Parse(text, onnx.ModelProto())
        else:
            kind = "ONNX's text syntax"
            proto = _parse_onnx_syntax(text)
    except _PARSER_ERRORS as error:
        raise LoadError(f"{subject} is not a model in {kind}: {_explain(error)}") from None
    if not proto.HasField("graph"):
        raise LoadError(f"{subject} has no graph, so it is not a model in {kind}.")
    return proto


def _parse_onnx_syntax(text: str) -> onnx.ModelProto:
    """The header may be left out, or any of its entries."""
    if re.fullmatch(_SPACE, text):
        raise ValueError("it is empty. Try: g (float[2] x) => (float[2] y) { y = Relu(x) }")
    proto = onnx.parser.parse_model(text)
    if not proto.opset_import:
        nodes = [*proto.graph.node, *(node for each in proto.functions for node in each.node)]
        for domain in dict.fromkeys(["", *(node.domain for node in nodes)]):
            proto.opset_import.add(domain=domain, version=1 if domain else DEFAULT_OPSET)
    if not proto.ir_version:
        opsets = {entry.domain: entry.version for entry in proto.opset_import}
        proto.ir_version = lowest_ir_version(opsets, has_functions=bool(proto.functions))
    return proto


def _check_depth(text: str, subject: str) -> None:
    depth = 0
    for match in _BRACKETS.finditer(text):
        depth = max(0, depth + bool(match[1]) - bool(match[2]))
        if depth > MAX_BRACKET_DEPTH:
            raise LoadError(f"{subject} is nested beyond the limit of {MAX_BRACKET_DEPTH} levels.")


def _explain(error: Exception) -> str:
    detail = error.args[0] if error.args else error
    message = detail.decode(errors="replace") if isinstance(detail, bytes) else str(error)
    return "\n".join(line[:200] for line in message.strip().splitlines()[:6])
