"""Every error that a user can cause."""

import difflib
import sys
import traceback
import warnings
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
    """A name stands for nothing, or for several things where one is needed."""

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


class SizeConflictError(ExecutionError, InputError):
    """A node failed on inputs that give one named dimension two sizes."""


class KernelError(WorkbenchError):
    """Raised by an operator. The message completes a sentence whose subject is the node.

    For example "cannot multiply float32[2,3] by float32[4,5]".
    """


class WorkbenchWarning(UserWarning):
    """The work goes on, but its result may not be what was expected."""


def warn(message: str) -> None:
    """Warn at the line that called the workbench, however deep in it this is."""
    modules = [f.f_globals.get("__name__", "") for f, _ in traceback.walk_stack(sys._getframe())]
    outermost = max(i for i, name in enumerate(modules) if name.split(".")[0] == __package__)
    warnings.warn(message, WorkbenchWarning, stacklevel=outermost + 2)


def listing(names: Iterable[object], limit: int = 8, *, quoted: bool = True) -> str:
    """A few names for a message: "'a', 'b' and 3 more", or unquoted, "a, b and c"."""
    items = list(map(repr if quoted else str, names))
    if len(items) > limit:
        items[limit:] = [f"{len(items) - limit:,} more"]
    elif quoted or len(items) < 2:
        return ", ".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"


def did_you_mean(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the closest names, after a space, or nothing."""
    close = difflib.get_close_matches(str(name), list(known)[:20_000])
    return f" Did you mean {' or '.join(map(repr, close))}?" if close else ""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> UnknownNameError:
    """An error for a misspelt name that lists the real ones, or the closest of many."""
    names = list(known)
    if len(names) <= 12:
        hint = f" Choose from {listing(names, 12)}." if names else " There are none."
    else:
        hint = did_you_mean(name, names) or f" There are {listing(names, 4)}."
    return UnknownNameError(f"There is no {kind} named {name!r}.{hint}")


def ambiguous_name(name: object, matches: Iterable[str]) -> UnknownNameError:
    return UnknownNameError(f"{name!r} could be any of {listing(matches)}, but one is needed.")
