"""What a benchmark or a sweep sets out to measure, and one measured point of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from workbench.timing import Machine, Measurement

Setting: TypeAlias = int | float | str | bool | None
DimUnits: TypeAlias = tuple[tuple[str, str], ...]

SUITE_DIM_UNITS: dict[str, DimUnits] = {
    **dict.fromkeys(["elementwise", "reduction", "dot"], (("size", "elements in each operand"),)),
    "remove_node": (("size", "nodes"),),
    "extract_subtree": (("fan_out", "children of each branch"), ("depth", "levels")),
}


@dataclass(frozen=True)
class Design:
    """Which things are compared, and in what terms."""

    name: str  # a suite's, or 'sweep'
    title: str
    compares: str  # the name of the column that tells the series apart, such as 'backend'
    series: tuple[str, ...]
    baseline: str  # the series against which speed-up is reckoned
    unit: str = "calls"  # Throughput is so many of these in a second.
    dim_units: DimUnits = ()  # what each dimension counts, where that is known

    def axis_label(self, dim: str) -> str:
        unit = dict(self.dim_units).get(dim, dim)
        return dim if unit == dim else f"{dim} ({unit})"


@dataclass(frozen=True)
class Point:
    """One series at one place of the grid."""

    series: str
    at: Mapping[str, Setting]
    measurement: Measurement
    work: float  # of one call, in the design's unit
    machine: Machine
    details: Mapping[str, Setting] = field(default_factory=dict)  # more columns

    @property
    def seconds(self) -> float:
        return self.measurement.median

    @property
    def throughput(self) -> float:
        return self.work / self.seconds

    @property
    def place(self) -> frozenset[tuple[str, Setting]]:
        """Equal for the points that may be compared."""
        return frozenset(self.at.items())


def as_setting(value: Any) -> Setting:
    """A value of the grid as JSON can hold it."""
    value = value.item() if getattr(value, "shape", None) == () else value
    if isinstance(value, float):
        return value if abs(value) < float("inf") else str(value)
    if value is None or isinstance(value, int | str):
        return value
    return str(getattr(value, "__name__", value))


def format_setting(value: Setting) -> str:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return f"{value:,}" if is_number else str(value)


def format_place(at: Mapping[str, Setting]) -> str:
    return ", ".join(f"{name}={format_setting(value)}" for name, value in at.items())
