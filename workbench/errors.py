"""Every error that a user can cause."""

import difflib
from collections.abc import Iterable


class WorkbenchError(Exception):
    """The base of every error that a user can cause."""


class LoadError(WorkbenchError):
    """A file, or the data that it refers to, cannot be read."""


class SaveError(WorkbenchError):
    """A file was not written. Whatever was there before is still whole."""


class GraphError(WorkbenchError):
    """A graph breaks a rule of the IR, or an edit would make it do so."""


class InputError(WorkbenchError, ValueError):
    """An input or an argument is missing, misnamed or of the wrong kind."""


class UnknownNameError(InputError, KeyError):
    """No node, value, layer or dimension has this name."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put quotes around the whole sentence.


class UnsupportedOperatorError(WorkbenchError):
    """A model uses operators that nothing here can run."""


class BackendError(WorkbenchError):
    """A backend or an optional package is missing, or refuses the work."""


class ExecutionError(WorkbenchError):
    """A node failed while a model ran. The message is the `reason`, then any advice."""

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(f"{reason} {advice}".rstrip())
        self.reason = reason


class KernelError(WorkbenchError):
    """Raised by an operator. The message completes a sentence whose subject is the node.

    For example "cannot multiply float32[2,3] by float32[4,5]".
    """


class WorkbenchWarning(UserWarning):
    """The work goes on, but its result may not be what was expected."""


def listing(names: Iterable[object], limit: int = 8) -> str:
    """Quote a few names for a message: "'a', 'b' and 3 more"."""
    quoted = [repr(name) for name in names]
    shown = ", ".join(quoted[:limit])
    return f"{shown} and {len(quoted) - limit} more" if len(quoted) > limit else shown


def unknown_name(kind: str, name: object, known: Iterable[str]) -> UnknownNameError:
    """An error for a misspelt name that lists the real ones, or the closest of many."""
    names = list(known)
    if not names:
        hint = "There are none."
    elif len(names) <= 12:
        hint = f"Choose from {listing(names, 12)}."
    elif close := difflib.get_close_matches(str(name), names[:20_000]):
        hint = f"The closest are {listing(close)}."
    else:
        hint = f"There are {listing(names, 4)}."
    return UnknownNameError(f"There is no {kind} named {name!r}. {hint}")
