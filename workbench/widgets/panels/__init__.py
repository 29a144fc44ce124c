"""The panel of each tool. `base` says what a panel supplies."""

import pkgutil
from typing import Any

from workbench.support import a_type
from workbench.analysis import Report
from workbench.checks import Findings
from workbench.comparison import Comparison, Mending
from workbench.debug import Debugger, Finding
from workbench.errors import InputError
from workbench.generation import Generation
from workbench.profiling import Profile
from workbench.results import Result
from workbench.widgets.panels.base import Panel

# By name, so that a first picture does not wait for the charts' libraries to be imported.
PANELS: dict[type, str] = {
    Profile: "profile:ProfilePanel",
    Comparison: "comparison:ComparisonPanel",
    Mending: "mending:MendingPanel",
    Report: "report:ReportPanel",
    Debugger: "debugger:DebuggerPanel",
    Finding: "debugger:DebuggerPanel.of_finding",
    Findings: "checks:FindingsPanel",
    Generation: "generation:GenerationPanel",
    Result: "table:TablePanel",
}


def panel_for(result: Any) -> Panel:
    """The panel of the result's own class, or else of its nearest base."""
    if isinstance(result, Panel):
        return result
    for kind in type(result).__mro__:
        if kind in PANELS:
            panel: Panel = pkgutil.resolve_name(f"{__name__}.{PANELS[kind]}")(result)
            return panel
    raise InputError(
        f"A view takes a profile, a comparison, a debugger, a finding, a report or a generation, "
        f"not {a_type(result)}."
    )
