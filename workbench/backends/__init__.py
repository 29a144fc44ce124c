"""Where kernels run."""

import functools

from workbench.backends.base import Backend
from workbench.errors import BackendError, unknown_name

ONNXRUNTIME = "onnxruntime"
NAMES = ("numpy", "cupy", ONNXRUNTIME)


def get_backend(backend: str | Backend) -> Backend:
    """The backend of that name. 'cupy' takes options: 'cupy:1' is device 1, and 'cupy:tf32'."""
    return backend if isinstance(backend, Backend) else _named(str(backend))


@functools.cache
def _named(name: str) -> Backend:
    kind, *options = name.split(":")
    if name == "numpy":
        from workbench.backends.numpy import NumpyBackend

        return NumpyBackend()
    if kind == "cupy":
        from workbench.backends.cupy import open_device

        return open_device(options, host=_named("numpy"))
    if name.partition("(")[0] == ONNXRUNTIME:  # Its settings follow in parentheses.
        raise BackendError(
            "ONNX Runtime runs a model as a whole, so it cannot do this. Use 'numpy' or 'cupy'."
        )
    raise unknown_name("backend", name, NAMES)
