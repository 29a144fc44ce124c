"""Numbers in human units, and back."""

import re

from workbench.errors import InputError

_BYTE_POWERS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def _scaled(number: float, base: int, units: tuple[str, ...]) -> tuple[float, str]:
    for unit in units[:-1]:
        if round(abs(number), 2) < base:
            return number, unit
        number /= base
    return number, units[-1]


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
    number, unit = _scaled(seconds * 1e9, 1000, ("ns", "µs", "ms", "s"))
    return f"{number:.0f} {unit}" if abs(number) >= 100 else f"{number:.3g} {unit}"


def parse_bytes(size: int | float | str) -> int:
    """Read '100MB' (powers of 1,000), '2 GiB' (powers of 1,024) or a number of bytes."""
    pattern = r"\s*(\d+(?:\.\d*)?(?:e\+?\d+)?)\s*(?:([kmgt])(i?))?b?\s*"
    match = re.fullmatch(pattern, str(size), re.IGNORECASE)
    if match is None:
        raise InputError(f"{size!r} is not a size. Give bytes, or text such as '500MB' or '2GiB'.")
    number, prefix, binary = match.groups("")
    return int(float(number) * (1024 if binary else 1000) ** _BYTE_POWERS[prefix.lower()])
