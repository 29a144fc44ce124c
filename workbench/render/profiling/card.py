"""Static HTML for a profile, and for two side by side."""

from workbench.profiling import Profile, ProfileComparison
from workbench.profiling.data import rate
from workbench.profiling.pair import differences_by_op
from workbench.profiling.summary import slowest_cells
from workbench.render import html
from workbench.results import Amount
from workbench.support import format_figure, format_seconds
from workbench.timing import hardware_line


def profile_html(profile: Profile) -> str:
    records = profile.records()
    shares = [record["seconds"] / (records[0]["seconds"] or 1) for record in records]
    return html.card(
        title(profile),
        facts(profile),
        html.ranked_table(slowest_cells(records), shares),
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
    flops, doubt = profile.node_table.amounts(profile.node_table.rows)["flops"]
    if flops:
        ceilings = profile.ceilings
        peak = format_figure(ceilings.flops_per_second / 1e9)
        peak += "".join(f", {k} {format_figure(v / 1e9)}" for k, v in ceilings.by_type.items())
        figures[f"GFLOP/s (ceiling {peak})"] = Amount(
            rate(flops, profile.total_seconds), doubt
        ).text(format_figure)
    return html.facts(figures)


def remarks(profile: Profile) -> html.Html:
    sentences = html.tag("div", *(html.tag("div", sentence) for sentence in profile.summary))
    return html.join([sentences, *(html.note(note, warning=True) for note in profile.notes)])


def comparison_html(pair: ProfileComparison) -> str:
    profiles = dict(zip(pair.names, (pair.first, pair.second), strict=True))
    return html.card(
        " and ".join(pair.names),
        html.facts(
            {name: format_seconds(each.data.total.median) for name, each in profiles.items()}
        ),
        html.table(*differences_by_op(pair)),
        html.tag("div", pair.summary),
        *(html.note(note, warning=True) for note in pair.notes),
    )
