"""The side panel: all that is known of a node, a layer, a value or the whole model."""

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from workbench.ir import Graph, Node, Tensor, Value, required_inputs
from workbench.ir.printing import format_attribute
from workbench.ir.schemas import attributes_with_defaults, schema_of
from workbench.render.diagram import constants
from workbench.render.diagram.captions import format_type, support_warning
from workbench.render.diagram.paint import figure_text
from workbench.render.diagram.parts import Part
from workbench.render.diagram.weights import weight_html
from workbench.render.html import Html, bar, code, escape, facts, join, note, table, tag
from workbench.render.picture import Picture
from workbench.structure import Item, Layer, families, layers, names_in
from workbench.support import format_bytes, printable
from workbench.support.text import typeset

_MOST_ROWS, _NAME_LENGTH = 12, 38
_READ_AT_ONCE = 2**24  # bytes; a larger weight waits for a click
_FRAME = re.compile(
    r'File "(?P<file>[^"\n]+)", line (?P<line>\d+), in (?P<function>\S+)\n(?P<code>.*)'
)
_OLD_FRAME = re.compile(
    r"^(?P<file>[^\n()]+\.py)\((?P<line>\d+)\): (?P<function>\S+)(?P<code>)", re.M
)
_FRAMEWORK = re.compile(r"[/\\]torch[/\\](nn|onnx|jit|_\w+)[/\\]")


class Details:
    """Writes panels. `refer` gives the token by which a link names its target."""

    def __init__(
        self, picture: Picture, refer: Callable[[Item | Part], str], read_all: bool = False
    ) -> None:
        self._picture, self._program, self._sizes = picture, picture.program, picture.sizes
        self._refer, self._read_all = refer, read_all

    def of(self, subject: Item | Part | None) -> Html:
        if subject is None:
            return join(self._model())
        if isinstance(subject, Node):
            return join(self._node(subject))
        if isinstance(subject, Value):
            return join(self._value(subject))
        if isinstance(subject, Layer):
            part = self._picture.outline.part_for(subject)
            if part.node is not None and not part.children:
                return join(self._node(part.node))
            return join(self._group(part, subject.name or part.name, subject.path))
        return join(self._group(subject, subject.name, ""))

    def _model(self) -> Iterator[Html]:
        program, outline = self._program, self._picture.outline
        opset = f"opset {program.opsets['']}" if "" in program.opsets else ""
        yield _heading(program.name, " · ".join(filter(None, [opset, program.producer])))
        for fault in outline.faults[:_MOST_ROWS]:
            yield note(
                fault.message, *(self._link(n, " Show") for n in fault.nodes[:1]), warning=True
            )
        nodes = list(program.labels())
        yield from self._costs(nodes, {"nodes": f"{len(nodes):,}"})
        inputs = required_inputs(program.graph)
        yield _section("Inputs", *self._rows(self._port(value, value) for value in inputs))
        yield _section("Outputs", *self._rows(self._port(v, v) for v in program.graph.outputs))
        yield _section("Operators", _operators(outline.root.drawn_nodes))

    def _group(self, part: Part, title: str, path: str) -> Iterator[Html]:
        yield _heading(title, _path(path) if path else "")
        yield self._actions(part)
        yield from self._costs(part.nodes, {"nodes": f"{len(part.nodes):,}", **self._painted(part)})
        inside, leaves = set(part.leaves), self._picture.outline.leaves
        arriving = {
            link.value: leaf
            for leaf in leaves
            for link in leaf.links
            if link.target in inside and leaf not in inside
        }
        leaving = {v: to for leaf in part.leaves for v, to in leaf.links if to not in inside}
        for name, ends in (("Inputs", arriving), ("Outputs", leaving)):
            yield _section(name, *self._rows(self._port(v, far) for v, far in ends.items()))
        yield _section("Operators", _operators(part.drawn_nodes))

    def _value(self, value: Value) -> Iterator[Html]:
        yield _heading(value.name, format_type(self._sizes.type_of(value)))
        yield self._actions(self._picture.outline.part_for(value))
        if value.tensor is not None:
            yield _section("Data", self._weight(value.tensor))
        if value.producer is not None:
            yield _section("Made by", self._node_link(value.producer))
        yield _section("Read by", *self._rows(map(self._node_link, value.consumers)))

    def _node(self, node: Node) -> Iterator[Html]:
        program, outline = self._program, self._picture.outline
        opsets = program.opsets_of(node.graph or program.graph)
        yield _heading(node.op_type, _path(program.labels()[node]))
        yield self._actions(outline.part_for(node))
        yield from (note(f.message, warning=True) for f in outline.faults if node in f.nodes)
        if warning := support_warning(program, node):
            yield note(f"{node.domain or 'ai.onnx'}.{node.op_type}: {warning}.", warning=True)
        part = outline.parts.get(node)
        yield from self._costs(
            part.nodes if part and part.children else [node], self._painted(part)
        )
        inputs = zip(constants.input_names(node, opsets), node.inputs, strict=True)
        yield _section("Inputs", *self._rows(self._input(name, v) for name, v in inputs if v))
        outputs = zip(constants.output_names(node, opsets), node.outputs, strict=True)
        yield _section("Outputs", *self._rows(self._output(name, v) for name, v in outputs if v))
        yield _section("Attributes", *self._attributes(node))
        yield _section("Source", *_source(node))
        if schema := schema_of(node, opsets):
            about = f"{families(program)[node]} · since opset {schema.since_version}"
            yield _section("Operator", note(about), *_description(schema.doc or ""))

    def _costs(self, nodes: Sequence[Node], first: dict[str, str]) -> Iterator[Html]:
        if not (self._sizes.is_quick or self._read_all):
            yield join([facts(first), _button("Work out costs", data_read=True)])
            return
        costs = self._sizes.totals(nodes, "parameters", "FLOPs", "read", "written")
        # A profile has seen the sizes that depend on data.
        open_costs = {title for title, text in costs.items() if text.startswith(("unknown", "≥"))}
        yield facts(first | costs | {title: first[title] for title in open_costs & first.keys()})
        if costs.keys() - {"parameters"} and self._sizes.assumption:
            yield note(f"Costs are {self._sizes.assumption}.")
        copies = self._picture.outline.copies
        if costs and (calls := min((copies[node] for node in nodes), default=0)) > 1:
            yield note(f"Costs are totals over the {calls:,} calls of this function.")
        if nodes and self._sizes.idle.issuperset(nodes):
            yield note("It does not run with these inputs.")

    def _painted(self, part: Part | None) -> dict[str, str]:
        overlay, amount = self._picture.overlay, self._picture.totals().get(part) if part else None
        if (
            part is None
            or overlay is None
            or amount is None
            or isinstance(self._picture.color, str)
        ):
            return {}
        return {
            **self._picture.figures(set(part.nodes)),
            overlay.title: figure_text(overlay, part, amount),
        }

    def _actions(self, part: Part) -> Html:
        token, is_open = self._refer(part), part.id in self._picture.opened
        if part.parent is None:
            return Html()
        if not part.children:
            buttons = [_button("Show neighbours", data_focus=token)]
        else:
            toggle = _button("Close" if is_open else "Open", data_toggle=token)
            buttons = [
                toggle,
                _button("Open all", data_unfold=token),
                _button("Focus", data_focus=token),
            ]
        return tag("div", *buttons, class_="wb-actions")

    def _input(self, role: str, value: Value) -> Html:
        if (tensor := constants.tensor_of(value)) is None:
            return self._port(value, value.producer or value, role)
        name = tag("div", code(value.name, _NAME_LENGTH))
        return _entry(role, format_type(tensor.type), name, self._weight(tensor))

    def _output(self, role: str, value: Value) -> Html:
        readers = [self._link(reader, reader.op_type) for reader in value.consumers[:_MOST_ROWS]]
        readers += [self._link(value, "output")] if value.is_output else []
        typed = format_type(self._sizes.type_of(value))
        route = tag("div", "to ", join(readers, ", ")) if readers else note("Nothing reads it.")
        doubt = note(self._sizes.doubt(value))
        return _entry(role, typed, tag("div", code(value.name, _NAME_LENGTH)), route, doubt)

    def _port(self, value: Value, target: Item | Part, role: str = "") -> Html:
        link, typed = (
            self._link(target, code(value.name, _NAME_LENGTH)),
            format_type(self._sizes.type_of(value)),
        )
        if role:
            return _entry(role, typed, tag("div", link))
        return tag("div", link, note(_breakable(typed)), class_="wb-entry")

    def _attributes(self, node: Node) -> Iterator[Html]:
        opsets = self._program.opsets_of(node.graph or self._program.graph)
        rows: list[Sequence[object]] = []
        for name, setting in sorted(attributes_with_defaults(node, opsets).items()):
            if isinstance(setting, Tensor):
                yield _entry(name, format_type(setting.type), self._weight(setting))
            elif isinstance(setting, Graph):
                body = layers(self._program).body_of(setting)
                rows.append([name, self._link(body, f"{len(setting.nodes):,} nodes")])
            else:
                default = None if name in node.attributes else tag("small", " default")
                rows.append([name, tag("span", code(_setting(node, name, setting), 200), default)])
        if rows:
            yield table(None, rows)

    def _weight(self, tensor: Tensor) -> Html:
        if tensor.nbytes <= _READ_AT_ONCE or self._read_all:
            return weight_html(tensor)
        return _button(f"Read {format_bytes(tensor.nbytes)} for statistics", data_read=True)

    def _node_link(self, node: Node) -> Html:
        return tag(
            "div", self._link(node, code(names_in(self._program).name_of(node), _NAME_LENGTH))
        )

    def _link(self, target: Item | Part, text: object) -> Html:
        return tag("button", text, class_="wb-link", data_go=self._refer(target))

    @staticmethod
    def _rows(rows: Iterable[Html]) -> Iterator[Html]:
        for index, row in enumerate(rows):
            if index == 2 * _MOST_ROWS:
                yield note("There are more. Search finds them all.")
                return
            yield row


def _heading(title: str, subtitle: object) -> Html:
    return tag("header", tag("div", printable(title, 120), class_="wb-title"), note(subtitle))


def _section(title: str, *content: Html) -> Html:
    return tag("section", tag("h4", title), *content) if any(content) else Html()


def _entry(role: str, typed: str, *content: Html) -> Html:
    return tag(
        "div", tag("b", role), " ", tag("span", _breakable(typed)), *content, class_="wb-entry"
    )


def _breakable(typed: str) -> Html:
    return Html(escape(typed).replace("×", "×<wbr>"))


def _path(name: str) -> Html:
    return tag("code", Html(escape(name, 200).replace("/", "<wbr>/")))


def _button(text: str, **data: object) -> Html:
    return tag("button", text, class_="wb-button", **data)


def _operators(nodes: Sequence[Node]) -> Html:
    counts = Counter(node.op_type for node in nodes).most_common(_MOST_ROWS)
    rows = [
        [printable(name, 24), f"{count:,}", bar(count / counts[0][1])] for name, count in counts
    ]
    return table(None, rows, numeric=[1]) if rows else Html()


def _setting(node: Node, name: str, setting: object) -> str:
    if (node.op_type, name) == ("Cast", "to") and isinstance(setting, int):
        return f"{setting} ({constants.element_type(setting)})"
    return format_attribute(setting)


def _source(node: Node) -> Iterator[Html]:
    """The innermost line of the exporter's stack trace that is not PyTorch's own."""
    trace = node.metadata.get("pkg.torch.onnx.stack_trace", node.doc)[-20_000:]
    frames = [*_FRAME.finditer(trace)][::-1] or [*_OLD_FRAME.finditer(trace)]
    if frame := next((f for f in frames if not _FRAMEWORK.search(f["file"])), None):
        file = re.split(r"[/\\]", frame["file"])[-1]
        yield tag("div", f"{file}:{frame['line']}, in {frame['function']}", title=frame["file"])
        yield tag("pre", frame["code"].strip()) if frame["code"] else Html()
    elif node.doc:
        yield note(escape(node.doc, 600))


def _description(doc: str) -> Iterator[Html]:
    """The schema's first paragraph, with the rest behind a disclosure."""
    first, _, rest = textwrap.dedent(doc).strip().partition("\n\n")
    first = re.sub(r"\[([^]]+)\]\([^)]*\)", r"\1", " ".join(first.split()))
    first = re.sub(r"([$`])(.+?)\1", lambda formula: typeset(formula[2]), first)
    yield tag("div", re.sub(r"\*\*|`", "", first))
    if rest:
        lines = Html("\n".join(map(escape, rest.strip().splitlines())))
        yield tag("details", tag("summary", "More"), tag("pre", lines))
