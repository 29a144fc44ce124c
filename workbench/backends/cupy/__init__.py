"""The GPU backend. CuPy is imported only when it is asked for."""

from collections.abc import Sequence

from workbench.backends.base import Backend
from workbench.backends.cupy.diagnosis import require_cupy
from workbench.errors import InputError


def open_device(options: Sequence[str], host: Backend) -> Backend:
    """The backend 'cupy', with the options that follow it after colons."""
    numbers = [option for option in options if option.isdecimal()]
    if len(numbers) > 1 or set(options) - {*numbers, "tf32"}:
        raise InputError(
            f"The backend 'cupy:{':'.join(options)}' has options that it does not know. "
            "Write 'cupy', 'cupy:1' for device 1, 'cupy:tf32' or 'cupy:1:tf32'."
        )
    index = int(numbers[0]) if numbers else 0
    cupy = require_cupy(index)

    from workbench.backends.cupy.backend import CupyBackend

    return CupyBackend(cupy, index, tf32="tf32" in options, host=host)
