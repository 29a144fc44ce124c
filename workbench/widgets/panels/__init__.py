"""The panel of each tool. `base` says what a panel supplies."""

from collections.abc import Callable
from typing import Any

from workbench.analysis import Report
from workbench.checks import Findings
from workbench.comparison import Comparison
from workbench.debug import Debugger, Finding
from workbench.errors import InputError
from workbench.generation import Generation
from workbench.profiling import Profile
from workbench.results import Result
from workbench.widgets.panels.base import Panel
from workbench.widgets.panels.checks import FindingsPanel
from workbench.widgets.panels.comparison import ComparisonPanel
from workbench.widgets.panels.debugger import DebuggerPanel
from workbench.widgets.panels.generation import GenerationPanel
from workbench.widgets.panels.profile import ProfilePanel
from workbench.widgets.panels.report import ReportPanel
from workbench.widgets.panels.table import TablePanel

PANELS: dict[type, Callable[[Any], Panel]] = {
    Profile: ProfilePanel,
    Comparison: ComparisonPanel,
    Report: ReportPanel,
    Debugger: DebuggerPanel,
    Finding: DebuggerPanel.of_finding,
    Findings: FindingsPanel,
    Generation: GenerationPanel,
    Result: TablePanel,
}


def panel_for(result: Any) -> Panel:
    """The panel of the result's own class, or else of its nearest base."""
    if isinstance(result, Panel):
        return result
    for kind in type(result).__mro__:
        if kind in PANELS:
            return PANELS[kind](result)
    raise InputError(
        f"A view takes a profile, a comparison, a debugger, a finding, a report or a generation, "
        f"not a {type(result).__name__}."
    )
