"""Numbers in human units, and back."""

import math
import re
from typing import Any

import numpy as np

from workbench.errors import InputError

_BYTE_POWERS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def _scaled(number: float, base: int, units: tuple[str, ...], digits: int = 2) -> tuple[float, str]:
    for unit in units[:-1]:
        if round(abs(number), digits) < base:
            return number, unit
        number /= base
    return number, units[-1]


def format_figure(number: float | None) -> str:
    """Three digits or all that lie before the point, and nothing for an unknown."""
    if number is None:
        return ""
    return f"{number:,.0f}" if 100 <= abs(number) < 1e9 else f"{number:.3g}"


def format_element(element: Any, digits: int = 4) -> str:
    """One element of any dtype, to a few significant digits."""
    if isinstance(element, str):
        return repr(element)
    dtype = np.asarray(element).dtype
    if dtype.kind == "c":
        return f"{complex(element):.{digits}g}"
    if "float" not in dtype.name:
        return str(bool(element) if dtype.kind == "b" else int(element))
    number = float(element)
    if 10**digits <= abs(number) < 1e6:
        return f"{number:.0f}"
    return "NaN" if math.isnan(number) else f"{number:.{digits}g}"


def format_error(error: float) -> str:
    """A relative error: '1.23%', or '4.5e-07' for one that would be mostly zeros."""
    if math.isnan(error):
        return ""
    if error == math.inf:
        return "∞"
    if 1e-4 <= error < 10:
        return f"{100 * error:.3g}%"
    return f"{error:.1e}" if error else "0"


def format_count(count: float) -> str:
    """1500 becomes '1.50K', and 4089184256 becomes '4.09G'."""
    number, unit = _scaled(count, 1000, ("", "K", "M", "G", "T", "P"))
    return f"{number:.2f}{unit}" if unit else f"{number:.3g}"


def format_bytes(count: float) -> str:
    """2097152 becomes '2.00 MiB'."""
    number, unit = _scaled(count, 1024, ("B", "KiB", "MiB", "GiB", "TiB", "PiB"))
    return f"{number:.0f} B" if unit == "B" else f"{number:.2f} {unit}"


def format_seconds(seconds: float) -> str:
    """0.00123 becomes '1.23 ms'."""
    if seconds == 0:
        return "0 s"
    number, unit = _scaled(seconds * 1e9, 1000, ("ns", "µs", "ms", "s"), digits=0)
    return f"{number:.0f} {unit}" if abs(number) >= 100 else f"{number:.3g} {unit}"


def parse_bytes(size: int | float | str) -> int:
    """Read '100MB' (powers of 1,000), '2 GiB' (powers of 1,024) or a number of bytes."""
    pattern = r"\s*(\d+(?:\.\d*)?(?:e\+?\d+)?)\s*(?:([kmgt])(i?))?b?\s*"
    match = re.fullmatch(pattern, str(size), re.IGNORECASE)
    if match is None:
        raise InputError(f"{size!r} is not a size. Give bytes, or text such as '500MB' or '2GiB'.")
    number, prefix, binary = match.groups("")
    return int(float(number) * (1024 if binary else 1000) ** _BYTE_POWERS[prefix.lower()])
