"""Static HTML for a profile, and for two side by side."""

from workbench.bench.machine import hardware_line
from workbench.bench.profile_comparison import ProfileComparison, differences_by_op
from workbench.bench.profile_data import rate
from workbench.bench.profile_summary import slowest_cells
from workbench.bench.profiles import Profile
from workbench.render import html
from workbench.text import format_figure
from workbench.units import format_seconds


def profile_html(profile: Profile) -> str:
    records = profile.records()
    header, rows, _ = slowest_cells(records)
    seconds = [record["seconds"] for record in records]
    cells = [
        [html.code(name, 56), op, html.bar(time / (seconds[0] or 1)), *figures]
        for (name, op, *figures), time in zip(rows, seconds, strict=False)
    ]
    return html.card(
        title(profile),
        facts(profile),
        html.table([*header[:2], "", *header[2:]], cells, numeric=range(3, 7)),
        remarks(profile),
        html.note(hardware_line(profile.machine)),
    )


def title(profile: Profile) -> str:
    return f"{profile.data.model} on {profile.backend}"


def facts(profile: Profile) -> html.Html:
    low, _, high = profile.data.total.quartiles
    figures = {
        "one run (median)": format_seconds(profile.total_seconds),
        "quartiles": f"{format_seconds(low)} – {format_seconds(high)}",
        "kernels": f"{len(profile.data.kernels):,}",
    }
    if flops := sum(row.flops or 0 for row in profile.rows):
        peak = format_figure(profile.ceilings.flops_per_second / 1e9)
        figures[f"GFLOP/s (ceiling {peak})"] = format_figure(rate(flops, profile.total_seconds))
    return html.facts(figures)


def remarks(profile: Profile) -> html.Html:
    sentences = html.tag("div", *(html.tag("div", sentence) for sentence in profile.summary))
    return html.join([sentences, *(html.note(note, warning=True) for note in profile.notes)])


def comparison_html(pair: ProfileComparison) -> str:
    profiles = dict(zip(pair.names, (pair.first, pair.second), strict=True))
    return html.card(
        " and ".join(pair.names),
        html.facts({name: format_seconds(each.total_seconds) for name, each in profiles.items()}),
        html.table(*differences_by_op(pair)),
        html.tag("div", pair.summary),
    )
