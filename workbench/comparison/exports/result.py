"""The comparison of an export, which also names a module."""

import os
import sys
from collections.abc import Mapping
from typing import Any

from workbench.comparison import driver
from workbench.comparison.exports.stored import StoredSource
from workbench.comparison.exports.trial import ExportTrial, Source
from workbench.comparison.result import Comparison
from workbench.comparison.tolerance import Tolerance
from workbench.errors import InputError
from workbench.ir import Program
from workbench.runtime import Engine
from workbench.support import printable, short_name


class ExportComparison(Comparison):
    def __init__(self, trial: ExportTrial, *arguments: Any, **options: Any) -> None:
        super().__init__(trial, *arguments, **options)
        self.title = (
            f"{short_name(trial.source.name)} against {short_name(self._ranking.program.name)}"
        )
        self.warnings = (*trial.remarks.warnings, *self.warnings)
        self._harmless_notes = trial.remarks.harmless
        if trial.blame:
            call, cause = trial.blame
            self.module = call.name
            start = f"The first {'module' if call.kind else 'value'} that differs is {call}."
            self.verdict = " ".join(filter(None, [printable(start, 400), cause, self.verdict]))


def is_source(reference: object) -> bool:
    """Whoever has a module has imported torch already."""
    if isinstance(reference, str | os.PathLike):
        return os.fspath(reference).lower().endswith(".npz")
    torch = sys.modules.get("torch")
    return isinstance(reference, Mapping) or bool(torch and isinstance(reference, torch.nn.Module))


def compare_export(
    reference: Any,
    program: Program,
    inputs: Any,
    engine: Engine,
    mapping: Mapping[str, str | None],
    tolerance: Tolerance,
    seed: int,
) -> Comparison:
    """See `workbench.compare`."""
    source: Source
    if isinstance(reference, Mapping | str | os.PathLike):
        source = StoredSource(reference, program, mapping)
    elif mapping:
        raise InputError(
            "A module is aligned by paths, weights and values, so it takes no mapping=."
        )
    else:
        from workbench.comparison.exports.pytorch import ModuleSource

        source = ModuleSource(reference, program)
    trial = ExportTrial(source, program, engine, tolerance, seed)
    return driver.compare(trial, source.feeds(inputs), None, ExportComparison)
