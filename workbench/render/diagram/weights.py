"""A weight in the side panel: its statistics and its histogram."""

from workbench.errors import WorkbenchError
from workbench.ir import Tensor
from workbench.render.html import Html, code, facts, join, note, tag
from workbench.render.tensors import histogram_html
from workbench.support import format_element
from workbench.tensors import histogram, summarize

_FEW = 16


def weight_html(tensor: Tensor) -> Html:
    """This reads the data. A few elements, or strings, are simply listed."""
    try:
        array = tensor.numpy()
    except WorkbenchError as error:
        return note(error, warning=True)
    statistics = summarize(array)
    if array.size <= _FEW or array.dtype.kind == "O":
        items = ", ".join(map(format_element, array.flat[:_FEW].tolist()))
        return tag("div", code(items + ", …" * (array.size > _FEW), 300))
    figures = {name: text for name, text in statistics.figures(3).items() if name.islower()}
    if statistics.zeros:
        figures["zeros"] = f"{100 * statistics.zeros / statistics.size:.3g}%"
    broken = f"{statistics.nans:,} NaN and {statistics.infs:,} infinite elements"
    return join(
        [
            facts(figures),
            histogram_html(histogram(array, statistics=statistics), "wb-weight-bars"),
            note(broken, warning=True) if statistics.nans or statistics.infs else "",
        ]
    )
