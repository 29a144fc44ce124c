"""The one way up the layers: result objects reach their pictures and widgets through here.

Nothing is imported until it is shown, so a server without notebook packages can compute results.
"""

import importlib
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING

from workbench.errors import BackendError

if TYPE_CHECKING:  # For annotations, such as `hooks.Figure`.
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from workbench.widgets.timings import TimingsChart
    from workbench.widgets.view import View


def selection() -> ModuleType:
    """The grammar of names, which knows layers where the IR does not."""
    return importlib.import_module("workbench.structure.selection")


def render(name: str) -> ModuleType:
    """The module `workbench.render.<name>`."""
    return require(f"workbench.render.{name}", "Drawing")


def widgets(name: str) -> ModuleType:
    """The module `workbench.widgets.<name>`."""
    return require(f"workbench.widgets.{name}", "A live widget")


def require(module: str, purpose: str, install: str | None = None) -> ModuleType:
    """Import `module`, or say which package `purpose` needs and how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = (error.name or module).partition(".")[0]
        if package == "workbench":
            raise
        raise BackendError(
            f"{purpose} needs {package}, which cannot be imported ({error}). "
            f"Install it with: pip install {install or package}"
        ) from None


def frame(rows: object, columns: Sequence[str] | None = None) -> "DataFrame":
    table: DataFrame = require("pandas", "A table").DataFrame(rows, columns=columns)
    return table
