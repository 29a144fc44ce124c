"""Timings from several files as one."""

import dataclasses
from collections.abc import Sequence

from workbench.bench.grid_tables import dimensions
from workbench.bench.timings import Timings
from workbench.errors import InputError, listing


def overlaid(sources: Sequence[str], results: Sequence[Timings]) -> Timings:
    """Speed-up is reckoned against the baseline of the first."""
    _check_alike(sources, results)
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
        if each.design.name != first.design.name:
            kinds = f"{first_name} holds {first.design.title!r}, and {name} {each.design.title!r}"
            raise InputError(f"Only results of one kind can be overlaid, but {kinds}.")
        if each.design.unit != first.design.unit:
            units = f"{first_name} counts {first.design.unit}, and {name} {each.design.unit}"
            raise InputError(f"Only results of one kind can be overlaid, but {units}.")
        ours, theirs = dimensions(first.points), dimensions(each.points)
        if set(ours) != set(theirs):
            raise InputError(
                f"Only sweeps over the same dimensions can be overlaid, but {first_name} has "
                f"{listing(ours) or 'none'}, and {name} has {listing(theirs) or 'none'}."
            )
