"""Open saved results."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench.bench import Timings
from workbench.bench.overlaying import overlaid
from workbench.errors import InputError, LoadError
from workbench.profiling import Profile, ProfileComparison
from workbench.results import PathLike, read_result


def load_results(path: PathLike, *more_paths: PathLike) -> Any:
    """Open the JSON that a profile, a benchmark or a sweep saved, in this or an earlier release.

        wb.load_results("dot.json").plot()
        wb.load_results("laptop.json", "h100.json").show()

    One file gives its `Profile` or its `Timings`. Several timings are overlaid, with each series
    marked by its file's name. Two profiles are set side by side. The JSON of any other result,
    such as a report or a comparison, is for other programs, and does not open here.
    """
    paths = [path, *more_paths]
    results = [_load(each) for each in paths]
    if not more_paths:
        return results[0]
    names = _short_names(paths)
    timings = [result for result in results if isinstance(result, Timings)]
    if len(timings) == len(results):
        return overlaid(names, timings)
    match results:
        case [Profile() as first, Profile() as second]:
            return ProfileComparison(first, second, (names[0], names[1]))
    raise InputError("Give one file, two profiles, or any number of benchmarks and sweeps.")


def _load(path: PathLike) -> Profile | Timings:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected a file's path, not {path!r:.80}. Give several one by one.")
    data = read_result(path, Profile.FORMAT, Timings.FORMAT)
    try:
        return (Profile if data["format"] == Profile.FORMAT.format else Timings).from_dict(data)
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise LoadError(f"{path} is damaged: {reason}.") from None


def _short_names(paths: Sequence[PathLike]) -> list[str]:
    """The files' names, or else their folders', or else their places in the list."""
    resolved = [Path(path).absolute() for path in paths]
    for names in ([path.stem for path in resolved], [path.parent.name for path in resolved]):
        if len(set(names)) == len(names):
            return names
    return [f"{path.stem} {number}" for number, path in enumerate(resolved, 1)]
