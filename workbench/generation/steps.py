"""A result with a row for each step."""

from __future__ import annotations

import numbers
from abc import abstractmethod
from typing import ClassVar

from workbench import hooks
from workbench.errors import InputError
from workbench.results import Record
from workbench.results.files import Saved, to_csv


class StepTable(Saved):
    COLUMNS: ClassVar[tuple[str, ...]]
    notes: tuple[str, ...]

    @abstractmethod
    def records(self) -> list[Record]:
        """The rows of `table` as dictionaries."""

    def table(self) -> hooks.DataFrame:
        """A DataFrame with a row for each token."""
        return hooks.frame(self.records(), ["step", *self.COLUMNS]).set_index("step")

    def to_csv(self) -> str:
        """The table as CSV."""
        return to_csv(["step", *self.COLUMNS], self.records())

    def to_dict(self) -> Record:
        """Everything, as the JSON data that `save` writes."""
        return {**self.FORMAT._asdict(), "notes": list(self.notes), "steps": self.records()}


def checked_step(step: int, count: int) -> int:
    if not isinstance(step, numbers.Integral) or not -count <= step < count:
        raise InputError(f"There is no step {step!r}: the steps go from 0 to {count - 1}.")
    return int(step) % count
