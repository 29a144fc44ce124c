"""A weight in the side panel: its statistics and its histogram."""

from collections.abc import Sequence

from workbench.analysis.overlay import format_number
from workbench.errors import WorkbenchError
from workbench.ir import Tensor
from workbench.render.diagram.constants import format_element
from workbench.render.html import Html, code, facts, join, note, tag

_FEW = 16


def weight_html(tensor: Tensor) -> Html:
    """This reads the data. A few elements, or strings, are simply listed."""
    # Imported late, so that a first picture does not wait for the whole debugger to load.
    from workbench.debug.statistics import histogram, summarize

    try:
        array = tensor.numpy()
    except WorkbenchError as error:
        return note(error, warning=True)
    statistics = summarize(array)
    if array.size <= _FEW or array.dtype.kind == "O":
        items = ", ".join(map(format_element, array.flat[:_FEW].tolist()))
        return tag("div", code(items + ", …" * (array.size > _FEW), 300))
    moments = {name: getattr(statistics, name) for name in ("min", "max", "mean", "std")}
    figures = {name: format_number(x) for name, x in moments.items() if x is not None}
    if statistics.zeros:
        figures["zeros"] = f"{100 * statistics.zeros / statistics.size:.3g}%"
    broken = f"{statistics.nans:,} NaN and {statistics.infs:,} infinite elements"
    return join(
        [
            _bars(*histogram(array, statistics=statistics)),
            facts(figures),
            note(broken, warning=True) if statistics.nans or statistics.infs else "",
        ]
    )


def _bars(edges: Sequence[float], counts: Sequence[int]) -> Html:
    """Heights are square roots, so that the few outliers which spoil quantization can be seen."""
    tallest = max(counts, default=1)
    bars = (
        tag(
            "i",
            style=f"height:{max((count / tallest) ** 0.5, 0.03 * bool(count)):.1%}",
            title=f"{format_number(low)} to {format_number(high)}: {count:,}",
        )
        for low, high, count in zip(edges, edges[1:], counts, strict=False)
    )
    label = "Histogram. A bar's height is the square root of its count."
    return tag("div", *bars, class_="wb-weight-bars", role="img", title=label)
