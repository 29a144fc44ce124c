"""The outcome of one check."""

import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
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


def guarded(name: str, checks: Callable[[], Iterable[Check]]) -> Iterator[Check]:
    """The checks. An exception is one more that failed, so that those after it still run."""
    try:
        yield from checks()
    except Exception as error:
        yield correctness(name, False, describe_error(error), traceback=traceback.format_exc())


def describe_error(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip()[:400]}"


def failures(checks: Iterable[Check]) -> list[Check]:
    return [check for check in checks if check.status == "FAILED"]
