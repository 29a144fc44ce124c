"""The CPU backend."""

from workbench.backends.base import Backend


class NumpyBackend(Backend):
    """NumPy."""
