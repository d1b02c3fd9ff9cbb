"""A projection: does downscaling keep its change signal?"""

import functools
import html

import pandas as pd
import panel as pn
from panel import widgets

from finefield.app.dashboard.projection import Projected, ProjectionRequest, periods_with, projected
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.tab import Tab
from finefield.app.dashboard.views.uploader import Uploader
from finefield.app.dashboard.views.widgets import control, small_print, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots import projection_tables as tables
from finefield.app.plots.layers import Display
from finefield.app.plots.projection import ProjectionFigures
from finefield.data.tables import Upload
from finefield.errors import InputError, Option
from finefield.projections.assessment import Assessment
from finefield.projections.global_mean import read_global_mean
from finefield.projections.periods import Period, warming
from finefield.projections.tally import FIELDS

LARGEST_SERIES = 4 << 20  # bytes
UPLOAD_HELP = "A CSV of year and tas (K), from the model that drove the projection."
# What a visitor can do about each option that a refusal of their table names.
REMEDIES = {
    "units": "them in the heading, as in tas (K)",
    "select": "only those two",
    "baseline": "the server's --baseline",
}
TABLES = """
.tables { display: flex; flex-wrap: wrap; gap: 0 2em; color: var(--ink); font-size: 11.5px }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; line-height: 1.25 }
th, td { padding: 0 6px; text-align: right; font-weight: 400; border-bottom: 1px solid var(--edge) }
"""
BANNER = "p { margin: 0; padding: 5px 10px; background: var(--alert); color: var(--ink) }"


def _remedy(option: Option) -> str:
    return REMEDIES.get(option.name, option.name)


class ProjectionsView(Tab):
    controls = frozenset()

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.served = self.state.source.projection
        self.warming: pd.Series | None = self.served.warming
        steps = functools.partial(projected, self.served, self.service.runner)
        self.work = self.follow("Projecting", self._request, steps)
        self.depends("projected", "diagnostic", "fahrenheit", on_result=False)
        self.uploader = Uploader(
            "global-mean",
            "Global mean",
            UPLOAD_HELP,
            self._take,
            LARGEST_SERIES,
            visible=self.warming is None,
        )
        self.maps = [plots.Canvas(f"projection-map-{place}") for place in range(3)]
        self.graphs = [plots.Canvas(f"projection-graph-{place}") for place in range(3)]
        self._graphed: object = None  # the figures that the graphs show
        self.key = small_print(css_classes=["projection-key"])
        self.about = small_print(self.served.about, css_classes=["projection-about"])
        pane = {"sizing_mode": "stretch_width", "margin": (2, 5), "disable_math": True}
        self.banner = pn.pane.HTML(stylesheets=[BANNER], css_classes=["projection-banner"], **pane)
        self.tables = pn.pane.HTML(stylesheets=[TABLES], css_classes=["projection-tables"], **pane)

    def __panel__(self) -> pn.viewable.Viewable:
        choice, has_scenarios = self.state.param, len(self.served.scenarios) > 1
        bar = toolbar(
            control(widgets.RadioButtonGroup, choice.scenario, width=150, visible=has_scenarios),
            control(widgets.Select, choice.projected, width=120),
            control(widgets.RadioButtonGroup, choice.diagnostic, width=360),
            self.uploader,
        )
        cells = [(canvas.box, 0, place, 3, 1) for place, canvas in enumerate(self.maps)]
        cells += [(canvas.box, 3, place, 2, 1) for place, canvas in enumerate(self.graphs)]
        parts = bar, self.banner, plots.grid(cells), self.key, self.tables, self.about
        return pn.Column(*parts, sizing_mode="stretch_both")

    def _take(self, files: list[Upload]) -> None:
        self.warming = self.served.warming
        try:
            if files:
                self.warming = warming(read_global_mean(files[0]), self.served.baseline)
        except InputError as error:
            self.uploader.param.update(chosen="", refusal=error.worded(_remedy))
        self.work.follow()

    def _request(self) -> ProjectionRequest:
        periods = periods_with(self.served, self.state.projected, self.warming)
        return ProjectionRequest(self.state.scenario, periods)

    def _draw_figures(self, figures: ProjectionFigures, period: Period) -> None:
        if self.state.diagnostic == "Change signal":
            maps = figures.change(period)
        elif self.state.diagnostic == "Hottest year":
            maps = figures.highest(period)
        elif self.state.diagnostic == "Members":
            maps = figures.member_changes(period)
        else:
            maps = figures.means(period) + figures.corrections([period])
        for canvas, figure in zip(self.maps, maps, strict=True):
            canvas.show(figure)
        if figures != self._graphed:
            self._graphed = figures
            graphs = figures.distributions(), figures.shifts(), figures.spreads(6)
            for canvas, figure in zip(self.graphs, graphs, strict=True):
                canvas.show(figure.opts(show_legend=False))  # the key below serves all three

    def _draw_words(self, found: Projected, figures: ProjectionFigures, period: Period) -> None:
        assessment, lines = found.assessment, []
        for each in assessment.periods:
            colour, text = figures.colours[each.name], html.escape(each.description)
            lines.append(f'<b style="color: {colour}">━</b> {text}')
        times = f"{assessment.tallies[period].steps:,} {assessment.time_step}s"
        self.key.object = (
            f"{' &nbsp; '.join(lines)} &nbsp; ┅ native &nbsp;·&nbsp; "
            f"{html.escape(found.request.scenario)}, from {times} of each period."
        )
        self.banner.object = ""
        if found.is_preview:
            self.banner.object = (
                f"<p><b>A preview, from only {times} of each period.</b> Its numbers will change "
                "when the rest is done.</p>"
            )
        caveats = (f"{lead} {text}" for lead, text in tables.CAVEATS.items())
        self.about.object = html.escape(" ".join([self.served.about, *assessment.notes, *caveats]))

    def _draw_tables(self, assessment: Assessment, period: Period, prefix: str) -> None:
        display = Display(assessment.variable, self.state.fahrenheit)
        if self.state.diagnostic == "Hottest year":
            table = assessment.highest_table(period)
            for name in table:
                table[name] = display.shown(
                    table[name], "value" if name in FIELDS else "difference"
                )
            title = f"{tables.highest_title(assessment, period)} ({display.units('value')})"
            found = {title: tables.as_html(table)}
        else:
            found = tables.mean_tables(assessment, display.fahrenheit)
        parts = (f"<div><b>{prefix}{html.escape(k)}</b>{table}</div>" for k, table in found.items())
        self.tables.object = f'<div class="tables">{"".join(parts)}</div>'

    def draw(self) -> None:
        if (found := self.work.result) is None:
            return
        held = {period.name: period for period in found.assessment.periods}
        asked = {period.name: period for period in found.request.periods}
        if (period := held.get(self.state.projected)) is None:
            if lacking := asked.get(self.state.projected):
                for canvas in self.maps:
                    canvas.say(f"The projection lacks some years of {lacking.description}.")
                self.tables.object = ""
            return
        prefix = "Preview: " if found.is_preview else ""
        figures = ProjectionFigures(found.assessment, self.state.fahrenheit, prefix)
        self._draw_figures(figures, period)
        self._draw_words(found, figures, period)
        self._draw_tables(found.assessment, period, prefix)
