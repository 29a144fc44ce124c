"""Portable kernels and cost rules, a file per operator family."""

import functools
import importlib
import pkgutil

from workbench.ops.registry import REGISTRY, Family, Operator, Registry

__all__ = ["Family", "Operator", "registry"]


@functools.cache
def registry() -> Registry:
    """The registry, with every family loaded. Waiting until now keeps `import workbench` quick."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return REGISTRY
