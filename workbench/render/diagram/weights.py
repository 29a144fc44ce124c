"""A weight in the side panel: its statistics and its histogram."""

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
    from workbench.render.tensors import histogram_html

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
            histogram_html(histogram(array, statistics=statistics), "wb-weight-bars"),
            facts(figures),
            note(broken, warning=True) if statistics.nans or statistics.infs else "",
        ]
    )
