"""The entry point of `Comparison.show`."""

from typing import Any

from workbench.widgets.view import View, show


def ComparisonView(comparison: Any, _ranking: Any, **options: Any) -> View:
    return show(comparison, **options)
