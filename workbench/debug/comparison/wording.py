"""Errors as short text, for tables and sentences."""

import math


def format_error(error: float) -> str:
    """A relative error: '1.23%', or '4.5e-07' for one that would be mostly zeros."""
    if math.isnan(error):
        return ""
    if error == math.inf:
        return "∞"
    if 1e-4 <= error < 10:
        return f"{100 * error:.3g}%"
    return f"{error:.1e}" if error else "0"


def format_figure(name: str, figure: float) -> str:
    """A number from the column of that name."""
    if math.isnan(figure):
        return ""
    if name == "snr_db":
        return f"{figure:.1f} dB".replace("inf dB", "∞")
    if name == "cosine":
        return f"{figure:.6f}"
    return f"{figure:.3g}" if name.startswith("max_") else format_error(figure)
