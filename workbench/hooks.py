"""The one way up the layers: result objects reach their pictures and widgets through here.

Nothing is imported until it is shown, so a server without notebook packages can compute results.
"""

import importlib
from types import ModuleType

from workbench.errors import BackendError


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
