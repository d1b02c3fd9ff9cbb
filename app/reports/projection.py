"""A projection's diagnostics as one self-contained HTML page."""

from collections.abc import Sequence
from pathlib import Path

from finefield.app.plots import projection_style as style
from finefield.app.reports import projection_figures as figures
from finefield.app.reports.page import image, write_page
from finefield.projections.assessment import Assessment


def _part(assessment: Assessment) -> dict[str, object]:
    part = {
        "assessment": assessment,
        "periods": style.periods_table(assessment),
        "changes": [image(figures.change_figure(assessment, p)) for p in assessment.periods[1:]],
        "offsets": image(figures.offset_figure(assessment)),
        "means": style.mean_tables(assessment),
        "highest_title": style.highest_title(assessment),
        "highest": image(figures.highest_figure(assessment)),
        "highest_table": style.as_html(assessment.highest_table()),
        "distributions": image(figures.distribution_figure(assessment)),
        "shifts": style.as_html(assessment.shifts().T.rename(columns="{:g}%".format), sign="+"),
        "corrections": image(figures.correction_figure(assessment)),
    }
    if assessment.settings.members > 1:
        part["spreads"] = image(figures.spread_figure(assessment))
        part["spread_table"] = style.as_html(assessment.spread_quartiles(), 3)
    return part


def write_report(assessments: Sequence[Assessment], path: Path) -> None:
    write_page("projection.html", path, caveats=style.CAVEATS, parts=list(map(_part, assessments)))
