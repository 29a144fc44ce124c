"""What a bare `model` shows: its figures, inputs and outputs beside a static picture."""

from collections.abc import Sequence

from workbench.errors import BackendError
from workbench.ir import Program, Value, required_inputs
from workbench.ir.validation import find_faults
from workbench.render.diagram.captions import format_type
from workbench.render.diagram.sizes import Sizes
from workbench.render.html import Html, card, code, facts, note, picture, table, tag
from workbench.render.picture import Picture
from workbench.support import printable

_MOST_ROWS = 6


def model_html(program: Program) -> Html:
    """A summary that needs no kernel to be shown. Without Graphviz it has no picture."""
    sizes = Sizes(program)
    try:
        drawn = Picture(program)
        sizes, figure = drawn.sizes, picture(drawn.to_svg())
    except BackendError as error:
        figure = note(error)
    graph = program.graph
    rows = [
        *_ports("input", required_inputs(graph), sizes),
        *_ports("output", graph.outputs, sizes),
    ]
    opsets = [f"{domain} {version}".strip() for domain, version in program.opsets.items()]
    origin = f", made by {program.producer}" if program.producer else ""
    text = tag(
        "div",
        facts(_figures(sizes)),
        *(note(fault.message, warning=True) for fault in find_faults(graph)[:_MOST_ROWS]),
        table(None, rows),
        note(f"FLOPs are {sizes.assumption}.") if sizes.assumption and sizes.is_quick else None,
        note(f"Opset {', '.join(opsets[:_MOST_ROWS])}{origin}."),
        note(code("model.show()"), " opens the explorer."),
        class_="wb-card",
    )
    columns = tag("div", text, tag("div", figure, class_="wb-picture"), class_="wb-columns")
    return card(printable(program.name, 120), columns)


def _figures(sizes: Sizes) -> dict[str, str]:
    nodes = sizes.program.labels()
    figures = {"nodes": f"{len(nodes):,}"}
    if sizes.is_quick:
        figures |= sizes.totals(nodes, "parameters", "weights", "FLOPs")
    return figures


def _ports(role: str, values: Sequence[Value], sizes: Sizes) -> list[list[object]]:
    rows: list[list[object]] = [
        [role, code(value.name, 40), printable(format_type(sizes.type_of(value)), 70)]
        for value in values[:_MOST_ROWS]
    ]
    more = len(values) - _MOST_ROWS
    return [*rows, ["", f"and {more:,} more {role}s", ""]] if more > 0 else rows
