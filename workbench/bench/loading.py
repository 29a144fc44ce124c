"""Open saved results."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench.bench import files
from workbench.bench.point_tables import dimensions
from workbench.bench.profile_comparison import ProfileComparison
from workbench.bench.profiles import Profile
from workbench.bench.timings import Timings
from workbench.errors import InputError, LoadError, listing


def load_results(path: files.PathLike, *more_paths: files.PathLike) -> Any:
    """Open the JSON that a profile, a benchmark or a sweep saved, in this or an earlier release.

        wb.load_results("dot.json").plot()
        wb.load_results("laptop.json", "h100.json").show()

    One file gives its `Profile` or its `Timings`. Several timings are overlaid, with each series
    marked by its file's name. Two profiles are set side by side.
    """
    paths = [path, *more_paths]
    results = [_load(each) for each in paths]
    if not more_paths:
        return results[0]
    names = _short_names(paths)
    timings = [result for result in results if isinstance(result, Timings)]
    if len(timings) == len(results):
        _check_alike(names, timings)
        return _overlaid(names, timings)
    match results:
        case [Profile() as first, Profile() as second]:
            return ProfileComparison(first, second, (names[0], names[1]))
    raise InputError("Give one file, two profiles, or any number of benchmarks and sweeps.")


def _load(path: files.PathLike) -> Profile | Timings:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected a file's path, not {path!r:.80}. Give several one by one.")
    data = files.read_result(path)
    try:
        return (Profile if data["format"] == files.PROFILE else Timings).from_dict(data)
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise LoadError(f"{path} is damaged: {reason}.") from None


def _short_names(paths: Sequence[files.PathLike]) -> list[str]:
    """The files' names, or else their folders', or else their places in the list."""
    resolved = [Path(path).absolute() for path in paths]
    for names in ([path.stem for path in resolved], [path.parent.name for path in resolved]):
        if len(set(names)) == len(names):
            return names
    return [f"{path.stem} {number}" for number, path in enumerate(resolved, 1)]


def _overlaid(sources: Sequence[str], results: Sequence[Timings]) -> Timings:
    """Speed-up is reckoned against the baseline of the first."""
    points, remarks, series = [], [], []
    for source, timings in zip(sources, results, strict=True):
        series += [f"{name} ({source})" for name in timings.design.series]
        remarks += [f"{source}: {remark}" for remark in timings.remarks]
        points += [dataclasses.replace(p, series=f"{p.series} ({source})") for p in timings.points]
    design = dataclasses.replace(
        results[0].design,
        title="; ".join(dict.fromkeys(timings.design.title for timings in results)),
        series=tuple(series),
        baseline=f"{results[0].design.baseline} ({sources[0]})",
    )
    return Timings(design, points, remarks)


def _check_alike(names: Sequence[str], results: Sequence[Timings]) -> None:
    measured = [(name, each) for name, each in zip(names, results, strict=True) if each.points]
    for name, each in measured[1:]:
        first_name, first = measured[0]
        if (each.design.name, each.design.unit) != (first.design.name, first.design.unit):
            kinds = f"{first_name} holds {first.design.title!r}, and {name} {each.design.title!r}"
            raise InputError(f"Only results of one kind can be overlaid, but {kinds}.")
        ours, theirs = dimensions(first.points), dimensions(each.points)
        if set(ours) != set(theirs):
            raise InputError(
                f"Only sweeps over the same dimensions can be overlaid, but {first_name} has "
                f"{listing(ours) or 'none'}, and {name} has {listing(theirs) or 'none'}."
            )
