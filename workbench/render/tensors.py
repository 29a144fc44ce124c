"""A tensor's statistics and histogram as static HTML."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from workbench.backends import Backend
from workbench.ir import describe
from workbench.render import html
from workbench.support import format_element
from workbench.tensors import Histogram, summarize

_MOST_LISTED = 8  # elements that are written out in place of their statistics


def histogram_html(histogram: Histogram, class_: str = "wb-histogram") -> html.Html:
    """Bars whose heights are square roots, so that a thin tail still shows beside a tall peak."""
    tallest = max(histogram.counts, default=0)
    bars = (
        html.tag(
            "i",
            style=f"height:{max((count / tallest) ** 0.5, 0.04) if count else 0:.0%}",
            title=f"{count:,} from {format_element(low)} to {format_element(high)}",
        )
        for count, low, high in zip(
            histogram.counts, histogram.edges, histogram.edges[1:], strict=False
        )
    )
    label = "Histogram. A bar's height is the square root of its count."
    return html.tag("div", *bars, class_=class_, role="img", title=label)


def tensor_table(tensors: Iterable[tuple[str, str, Any]], backend: Backend) -> html.Html:
    """A row for each role, name and run-time value."""
    rows = [
        [role, html.code(name, 48), html.code(describe(data)), _summary(data, backend)]
        for role, name, data in tensors
    ]
    return html.table(None, rows)


def _summary(data: Any, backend: Backend) -> html.Html:
    if isinstance(data, list | dict):
        return html.escape(f"{len(data):,} items")
    if data is None:
        return html.Html()
    if data.size <= _MOST_LISTED:
        elements = np.ravel(backend.download(data))
        return html.code(", ".join(map(format_element, elements)), 120)
    phrases = summarize(data, backend).phrases()
    return html.join((html.tag("b", p) if p[0].isdigit() else p for p in phrases), " · ")
