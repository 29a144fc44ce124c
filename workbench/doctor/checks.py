"""The outcome of one check."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["ok", "FAILED", "missed", "absent"]


@dataclass(frozen=True)
class Check:
    """'FAILED' is a wrong result, 'missed' a speed target, and 'absent' something optional."""

    name: str
    status: Status
    detail: str
    figures: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.status:7} {self.name}: {self.detail}"


def correctness(name: str, right: bool, detail: str, **figures: Any) -> Check:
    return Check(name, "ok" if right else "FAILED", detail, figures)


def target(name: str, met: bool, detail: str, **figures: Any) -> Check:
    return Check(name, "ok" if met else "missed", detail, figures)


def failures(checks: Iterable[Check]) -> list[Check]:
    return [check for check in checks if check.status == "FAILED"]
