"""What each box says, and so how large it is."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from workbench.ir import Node, Program, TensorType, Value, ValueType
from workbench.ir.dtypes import dtype_name, is_float
from workbench.ir.printing import format_attribute
from workbench.ops.machinery import Family
from workbench.render.diagram import constants
from workbench.render.diagram.folding import Diagram, Edge
from workbench.render.diagram.outline import Outline
from workbench.render.diagram.parts import Kind, Part
from workbench.render.diagram.sizes import Sizes
from workbench.render.diagram.text import Span, span
from workbench.runtime import planner
from workbench.structure import families
from workbench.support import printable
from workbench.support.text import typeset

LINE_HEIGHT, PADDING_X, PADDING_Y, SPAN_GAP = 14, 12, 5, 7
TOGGLE_WIDTH, STRIP_HEIGHT = 16, 6
_LINE_LENGTH, _MOST_DETAILS = 36, 6
_FOREIGN = "runs in ONNX Runtime"
_TELLING_ATTRIBUTES = ("kernel_shape", "strides", "dilations", "group", "perm", "equation")


class Caption(NamedTuple):
    lines: list[list[Span]]
    tooltip: str
    width: int
    height: int


def captions(diagram: Diagram, outline: Outline, sizes: Sizes) -> dict[Part, Caption]:
    """The text of every box, and the heading of every frame."""
    writer = _Writer(outline, sizes)
    headings = {frame: _sized(frame, [_heading(frame)], frame.name) for frame in diagram.frames}
    return headings | {box: writer.box(box, diagram.results.get(box, ())) for box in diagram.boxes}


def edge_tips(diagram: Diagram, sizes: Sizes) -> dict[Edge, list[str]]:
    """The name and type of each value that an edge carries."""
    tips = {}
    for edge, values in diagram.edges.items():
        lines = [
            f"{printable(value.name, 60)}: {format_type(sizes.type_of(value))}"
            for value in itertools.islice(values, _MOST_DETAILS)
        ]
        more = len(values) - len(lines)
        tips[edge] = [*lines, f"and {more:,} more"] if more else lines
    return tips


def format_dims(shape: Iterable[object]) -> str:
    return "×".join("?" if dim is None else _factor(str(dim)) for dim in shape) or "scalar"


def format_type(type: ValueType | None) -> str:
    """Such as 'float32 1×128×384'."""
    if not isinstance(type, TensorType):
        return str(type or "?")
    dims = "?" if type.shape is None else format_dims(type.shape)
    return dims if type.dtype is None else f"{dtype_name(type.dtype)} {dims}"


def support_warning(program: Program, node: Node) -> str | None:
    if planner.has_kernel(program, node):
        return None
    return _FOREIGN if planner.runs_on_onnxruntime(program, node) else "unknown operator"


class _Writer:
    def __init__(self, outline: Outline, sizes: Sizes) -> None:
        self._program, self._faulty, self._sizes = outline.program, outline.faulty, sizes
        self._short_names = _abbreviations([axis.name for axis in sizes.axes])

    def box(self, part: Part, leaving: Iterable[Value]) -> Caption:
        if part.kind is Kind.STUB:
            return _sized(part, [[span(part.name, "name", 28)]], part.name)
        if part.value is not None and not part.children:
            typed = format_type(self._sizes.type_of(part.value))
            lines = [[span(part.name, "title", 36)], [span(typed, "shape", 56)]]
            if not part.value.is_defined:
                lines.append([span("nothing produces it", "warning")])
            return _sized(part, lines, f"{part.kind} {part.name}: {typed}")
        if part.node is not None:
            results, name = part.node.results, self._program.labels()[part.node]
            details = _wrapped(self._node_details(part.node))
        else:
            last = part.drawn_nodes[-1].results if part.drawn_nodes else []
            results, name = list(leaving) or last, part.layer.path if part.layer else part.name
            details = [self._group_details(part)]
        lines = [_heading(part), *([span(line, "detail")] for line in details)]
        if part.drawn_nodes and self._sizes.idle.issuperset(part.drawn_nodes):
            lines.append([span("does not run", "remark")])
        elif results:
            lines.append([span(self._shapes(results), "shape", 56)])
        lines += [[warning] for warning in self._warnings(part)]
        return _sized(part, lines, name)

    def _node_details(self, node: Node) -> Iterator[str]:
        names = constants.input_names(
            node, self._program.opsets_of(node.graph or self._program.graph)
        )
        is_product = families(self._program)[node] is Family.CONTRACTION
        for name, value in zip(names, node.inputs, strict=True):
            if (tensor := constants.tensor_of(value)) is None:
                continue
            is_factor = is_product and name in ("A", "B") and "W" not in names
            name = "W" if is_factor and len(tensor.shape) > 1 else name
            elements = constants.literal(tensor)
            if (name, elements) == ("steps", "[1]"):
                continue
            yield f"{name} = {elements}" if elements else f"{name} {format_dims(tensor.shape)}"
        for name in _TELLING_ATTRIBUTES:
            setting = node.attributes.get(name, 1)
            is_plain = setting == 1 or (isinstance(setting, tuple) and set(setting) <= {1})
            if not is_plain and not (name == "kernel_shape" and is_product):
                yield f"{name.removesuffix('_shape')} = {format_attribute(setting)}"

    def _group_details(self, group: Part) -> str:
        nodes = group.drawn_nodes
        if not nodes:
            return f"{len(group.leaves):,} {group.leaves[0].kind}s"
        operators = " · ".join(node.op_type for node in nodes[:4])
        if len(nodes) <= 3 and len(operators) <= 22:
            content = operators
        elif group.kind is Kind.CHUNK:
            counts, family = Counter(node.op_type for node in nodes), families(self._program)
            products = {node.op_type for node in nodes if family[node] is Family.CONTRACTION}
            telling = [op for op, count in counts.most_common() if count > 2 or op in products]
            telling.sort(key=lambda op: op not in products)
            often = [f"{counts[op]:,} {op}" for op in telling[:2]]
            return " · ".join([f"{len(group.nodes):,} nodes", *often])
        else:
            content = f"{len(group.nodes):,} nodes"
        totals = self._sizes.totals(group.nodes, "parameters") if self._sizes.is_quick else {}
        return f"{content} · {totals['parameters']} params" if totals else content

    def _shapes(self, values: list[Value]) -> str:
        """The main result's shape. It feeds another box, has the highest rank, and comes last."""
        type_of = self._sizes.type_of
        found = sorted(values, key=lambda value: (_feeds_on(value), _importance(type_of(value))))
        types = (format_type(type_of(value)) for value in reversed(found))
        shapes = list(dict.fromkeys(typed.removeprefix("float32 ") for typed in types))
        first = re.sub(r"\w+", lambda word: self._short_names.get(word[0], word[0]), shapes[0])
        return f"→ {first}" + (f" and {len(shapes) - 1} more" if len(shapes) > 1 else "")

    def _warnings(self, part: Part) -> list[Span]:
        kinds = {(node.domain, node.op_type): node for node in part.drawn_nodes}.values()
        found = {support_warning(self._program, node) for node in kinds} - {None}
        if not self._faulty.isdisjoint(part.drawn_nodes):
            found.add("invalid")
        where = "inside: " if part.children else ""
        styles = {text: "remark" if text == _FOREIGN else "warning" for text in found if text}
        return [span(where + text, style) for text, style in sorted(styles.items())]


def _feeds_on(value: Value) -> bool:
    """Not so a cache, which leaves the graph."""
    return len(value.uses) > 0 and not value.is_output


def _importance(type: ValueType | None) -> tuple[int, bool]:
    if not isinstance(type, TensorType):
        return 0, False
    return len(type.shape or ()), type.dtype is not None and is_float(type.dtype)


def _heading(part: Part) -> list[Span]:
    if part.node is not None:
        name = [span(part.name, "name", 26)] if part.name else []
        return [span(part.node.op_type, "title", 36), *name]
    if part.kind is Kind.REPEAT:
        return [span(part.name, "title", 36), span(f"×{_repeats(part)}", "title")]
    return [span(part.name, "title", 36)]


def _repeats(run: Part) -> int:
    """A very long run holds its layers in chunks."""
    return sum(_repeats(child) if child.kind is Kind.CHUNK else 1 for child in run.children)


def _sized(part: Part, lines: list[list[Span]], tooltip: str) -> Caption:
    widths = [sum(s.width for s in line) + SPAN_GAP * (len(line) - 1) for line in lines]
    height = LINE_HEIGHT * len(lines) + 2 * PADDING_Y
    if part.children:
        widths[0] += 2 * TOGGLE_WIDTH
        height += STRIP_HEIGHT + 4
    elif part.kind is Kind.STUB:
        height -= 4
    least = 24 if part.kind is Kind.STUB else 72
    return Caption(lines, tooltip, math.ceil(max(*widths, least)) + 2 * PADDING_X, height)


def _wrapped(details: Iterable[str]) -> list[str]:
    items = list(details)
    if len(items) > _MOST_DETAILS:
        items[_MOST_DETAILS - 1 :] = [f"{len(items) - _MOST_DETAILS + 1} more"]
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) + 3 <= _LINE_LENGTH:
            lines[-1] += f" · {item}"
        else:
            lines.append(item)
    return lines


def _factor(dim: str) -> str:
    is_compound = re.search(r"[ +*/-]", re.sub(r"\(.*\)", "", dim))
    return f"({typeset(dim)})" if is_compound else typeset(dim)


def _abbreviations(names: list[str]) -> dict[str, str]:
    """'batch' for 'batch_size', wherever the first word tells a dimension from the others."""
    words = Counter(name.partition("_")[0] for name in names)
    return {name: word for name in names if (word := name.partition("_")[0]) and words[word] == 1}
