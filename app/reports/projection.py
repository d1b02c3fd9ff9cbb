"""A projection's diagnostics as one self-contained HTML page."""

from collections.abc import Sequence
from pathlib import Path

from finefield.app.plots import projection_tables as tables
from finefield.app.plots.printing import print_graphs, print_maps
from finefield.app.plots.projection import ProjectionFigures
from finefield.app.reports.page import data_url, write_page
from finefield.projections.assessment import Assessment


def _part(assessment: Assessment) -> dict[str, object]:
    figures, periods = ProjectionFigures(assessment), assessment.periods
    part = {
        "assessment": assessment,
        "periods": tables.periods_table(assessment),
        "changes": [data_url(print_maps(figures.change(period))) for period in periods[1:]],
        "offsets": data_url(print_graphs([figures.offsets()], size=(6.5, 2.2))),
        "means": tables.mean_tables(assessment),
        "highest_title": tables.highest_title(assessment),
        "highest": data_url(print_maps(figures.highest())),
        "highest_table": tables.as_html(assessment.highest_table()),
        "distributions": data_url(
            print_graphs([figures.distributions(), figures.shifts()], size=(5, 3.4))
        ),
        "shifts": tables.as_html(assessment.shifts().T.rename(columns="{:g}%".format), sign="+"),
        "corrections": data_url(print_maps(figures.corrections(periods))),
    }
    if assessment.member_means:
        part["members"] = [data_url(print_maps(figures.member_changes(p))) for p in periods[1:]]
    if assessment.settings.members > 1:
        part["spreads"] = data_url(print_graphs([figures.spreads()], size=(6.5, 2.6)))
        part["spread_table"] = tables.as_html(assessment.spread_quartiles(), 3)
    return part


def write_report(assessments: Sequence[Assessment], path: Path) -> None:
    write_page("projection.html", path, caveats=tables.CAVEATS, parts=list(map(_part, assessments)))
