"""The embedded projection: does downscaling keep its change signal?"""

import functools
import html
from collections.abc import Iterator

import panel as pn
from panel import widgets

from finefield.app.dashboard.runner import Ticket
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.tab import Tab
from finefield.app.dashboard.views.widgets import control, small_print, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots import projection_tables as tables
from finefield.app.plots.layers import Display
from finefield.app.plots.projection import ProjectionFigures
from finefield.downscaler import load_model
from finefield.progress import Progress
from finefield.projections.assessment import Assessment
from finefield.projections.periods import Period
from finefield.projections.run import project
from finefield.projections.sample import NOTE, PERIODS, load_projection
from finefield.projections.tally import FIELDS

PREVIEW = 7  # years from one to the next in the first, quick look
TABLES = """
.tables { display: flex; flex-wrap: wrap; gap: 0 2em; color: var(--ink); font-size: 11.5px }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; line-height: 1.25 }
th, td { padding: 0 6px; text-align: right; font-weight: 400; border-bottom: 1px solid var(--edge) }
"""


def _project(scenario: str, every: int, progress: Progress) -> Assessment:
    """The sample is of temperature, whatever model the server was started with."""
    model, inputs = load_model("temperature"), load_projection(scenario)
    return project(model, inputs, PERIODS, every=every, progress=progress)


class ProjectionsView(Tab):
    controls = frozenset()

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.work = self.follow("Projecting", lambda: self.state.scenario, self._steps)
        self.depends("projected", "diagnostic", "fahrenheit", on_result=False)
        self.maps = [plots.Canvas(f"projection-map-{place}") for place in range(3)]
        self.graphs = [plots.Canvas(f"projection-graph-{place}") for place in range(3)]
        self._graphed: object = None  # the assessment and the units that the graphs show
        self.key = small_print(css_classes=["projection-key"])
        self.tables = pn.pane.HTML(
            stylesheets=[TABLES],
            css_classes=["projection-tables"],
            sizing_mode="stretch_width",
            min_height=100,
            margin=(2, 5),
            disable_math=True,
        )

    def __panel__(self) -> pn.viewable.Viewable:
        buttons = (
            control(widgets.RadioButtonGroup, self.state.param[name], width=width)
            for name, width in (("scenario", 100), ("projected", 250), ("diagnostic", 320))
        )
        cells = [(canvas.box, 0, place, 3, 1) for place, canvas in enumerate(self.maps)]
        cells += [(canvas.box, 3, place, 2, 1) for place, canvas in enumerate(self.graphs)]
        caveats = " ".join([NOTE, *(f"{lead} {text}" for lead, text in tables.CAVEATS.items())])
        parts = toolbar(*buttons), plots.grid(cells), self.key, self.tables, small_print(caveats)
        return pn.Column(*parts, sizing_mode="stretch_both")

    def _steps(self, scenario: str, ticket: Ticket) -> Iterator[tuple[str, Assessment]]:
        """A few years first, unless all of them are known."""
        runner = self.service.runner
        for every in (1,) if runner.cached(("projection", scenario, 1)) else (PREVIEW, 1):
            work = functools.partial(_project, scenario, every)
            yield scenario, runner.get(("projection", scenario, every), work, "slow", ticket)

    @property
    def _period(self) -> Period:
        return next(period for period in PERIODS if period.name == self.state.projected)

    def _draw_figures(self, figures: ProjectionFigures) -> None:
        if self.state.diagnostic == "Change signal":
            maps = figures.change(self._period)
        elif self.state.diagnostic == "Hottest year":
            maps = figures.highest()
        else:
            maps = figures.means(self._period) + figures.corrections([self._period])
        for canvas, figure in zip(self.maps, maps, strict=True):
            canvas.show(figure)
        if figures != self._graphed:
            self._graphed = figures
            graphs = figures.distributions(), figures.shifts(), figures.spreads(6)
            for canvas, figure in zip(self.graphs, graphs, strict=True):
                canvas.show(figure.opts(show_legend=False))  # the key below serves all three

    def _draw_key(self, scenario: str, figures: ProjectionFigures, display: Display) -> None:
        assessment, period = figures.assessment, self._period
        noise = display.shown(assessment.sampling_noise(period), "difference")
        lines = (f'<b style="color: {c}">━</b> {name}' for name, c in figures.colours.items())
        self.key.object = (
            f"{' &nbsp; '.join(lines)} &nbsp; ┅ native &nbsp;·&nbsp; {scenario}, from "
            f"{assessment.tallies[period].steps} years of each period. A period's mean map has "
            f"{noise:.2f} {display.units('difference')} of sampling noise."
        )

    def _draw_tables(self, assessment: Assessment, display: Display) -> None:
        if self.state.diagnostic == "Hottest year":
            year = assessment.highest_table()
            for name in year:
                year[name] = display.shown(year[name], "value" if name in FIELDS else "difference")
            found = {f"That year ({display.units('value')})": tables.as_html(year)}
        else:
            found = tables.mean_tables(assessment, display.fahrenheit)
        parts = (f"<div><b>{html.escape(title)}</b>{table}</div>" for title, table in found.items())
        self.tables.object = f'<div class="tables">{"".join(parts)}</div>'

    def draw(self) -> None:
        if self.work.result is None:
            return
        scenario, assessment = self.work.result
        display = Display(assessment.variable, self.state.fahrenheit)
        figures = ProjectionFigures(assessment, self.state.fahrenheit)
        self._draw_figures(figures)
        self._draw_key(scenario, figures, display)
        self._draw_tables(assessment, display)
