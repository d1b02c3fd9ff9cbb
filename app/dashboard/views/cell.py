"""One cell: its members against the truth, its series, and what a station there would reach."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import panel as pn
from bokeh import models
from panel import widgets

from finefield.app.dashboard.layers import Picture, picture
from finefield.app.dashboard.request import Request
from finefield.app.dashboard.runner import Errand
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.map_set import MapSet
from finefield.app.dashboard.views.tab import DISPLAY, Tab
from finefield.app.dashboard.views.widgets import control, small_print, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots import palette
from finefield.experiments.outcome import Outcome

Cell = tuple[int, int]
MARKED = {"Mean": "circle", "Truth": "diamond", "Coarse": "square"}
CLICK = "Click a cell on a map"
WHERE = """The star is at longitude {lon:.2f}°, latitude {lat:.2f}°, {height:,.0f} m up. Influence
is the share of a new station's surprise that each cell would take."""


class Values(NamedTuple):
    members: np.ndarray
    marked: dict[str, float]  # NaN for a truth that is not known


def _values(outcome: Outcome, cell: Cell | None) -> Values | None:
    backdrop, estimate = outcome.backdrop, outcome.estimate
    if (place := backdrop.place(cell)) is None:
        return None
    truth = np.nan if backdrop.truth is None else backdrop.truth[place]
    marked = estimate.mean[place], truth, backdrop.coarse[place]
    members = estimate.members[:, *place].numpy() if outcome.has_members else np.zeros(0)
    return Values(members, dict(zip(MARKED, map(float, marked), strict=True)))


class CellView(Tab):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        state = self.state
        self.reach = self.follow(
            "Tracing influence", lambda: state.cell and (state.request, state.cell), self._reach
        )
        self.series = self.follow(
            "Running the period",
            lambda: state.cell and ([state.request.on(day) for day in state.period], state.cell),
            self._series,
        )
        self.maps, self.where = MapSet(self, (440, 330)), small_print(css_classes=["cell"])
        self.now, self.through = (
            plots.graph("cell-members", y_range=["Members", *MARKED][::-1]),
            plots.dated_graph("cell-series"),
        )
        self.dots = plots.source("x", "y", "colour", "marker")
        self.now.scatter(
            "x", "y", source=self.dots, color="colour", marker="marker", size=11, alpha=0.75
        )
        self.threads = plots.source("xs", "ys")
        self.through.multi_line(
            source=self.threads, color=palette.LINES["Members"], alpha=0.5, legend_label="Members"
        )
        self.lines = plots.source("x", *MARKED)
        for name, marker in MARKED.items():
            style = {
                "source": self.lines,
                "color": palette.LINES[name],
                "legend_label": name,
                "name": name,
            }
            self.through.line("x", name, line_width=2, **style)
            self.through.scatter("x", name, marker=marker, size=7, **style)
        plots.legend_below(self.through)
        self.notes: list[models.Label] = [plots.note_on(plot) for plot in (self.now, self.through)]
        self.top = [self.maps.add(name).plot for name in ("cell-map", "influence")]
        self.depends(*DISPLAY, "cell", "cell_layer", "member", "threshold", "below")

    def __panel__(self) -> pn.viewable.Viewable:
        layer = control(widgets.Select, self.state.param.cell_layer, width=150, label="")
        span = (
            control(widgets.IntSlider, self.state.param.span, width=170)
            if self.state.source.has_period
            else None
        )
        cells: list[tuple] = [(plot, 0, i, 2, 1) for i, plot in enumerate(self.top)]
        cells += [(self.now, 2, 0), (self.through, 2, 1)]
        return pn.Column(
            toolbar(*filter(None, [layer, span, self.where])),
            plots.grid(cells),
            sizing_mode="stretch_both",
        )

    def _reach(
        self, inputs: tuple[Request, Cell], errand: Errand
    ) -> Iterator[tuple[object, np.ndarray]]:
        request, cell = inputs
        backdrop = self.service.outcome(request.with_(method="bilinear"), errand).backdrop
        if (place := backdrop.place(cell)) is not None:
            yield inputs, 100 * self.service.influence(request, place, errand)

    def _series(self, inputs: tuple[list[Request], Cell], errand: Errand) -> Iterator[dict]:
        requests, cell = inputs
        self.service.check(requests[0], runs=len(requests))
        return self.service.each(requests, lambda outcome: _values(outcome, cell), errand)

    def _influence(self, request: Request, inside: bool) -> Picture:
        title, found = "Influence of a station at the star", self.reach.result
        if not inside or not found or found[0] != (request, self.state.cell):
            return Picture(title, None, "influence", (-50, 50), "" if inside else CLICK)
        peak = max(float(f"{np.nanmax(found[1]):.1g}"), 1.0)
        return Picture(title, found[1], "influence", (-peak, peak))

    def _draw_members(self, values: Values | None) -> None:
        display = self.state.display
        members, marked = values or (np.zeros(0), {})
        names = ["Members"] * len(members) + list(marked)
        self.now.title.text = (
            f"The ensemble on {self.state.source.dates[self.state.day]} ({display.units('value')})"
        )
        dots = {
            "x": display.shown(np.r_[members, list(marked.values())], "value"),
            "y": names,
            "colour": [palette.LINES[name] for name in names],
            "marker": [MARKED.get(name, "circle") for name in names],
        }
        plots.send(self.dots, dots)

    def _draw_series(self, inside: bool) -> None:
        state, display = self.state, self.state.display
        found = self.series.result if inside and self.series.result else {}
        days = dict(sorted((request.day, values) for request, values in found.items() if values))
        self.through.title.text = f"Through time ({display.units('value')})"
        plots.label_dates(self.through, {day: state.source.dates[day] for day in state.period})
        lines = {name: np.array([v.marked[name] for v in days.values()]) for name in MARKED}
        plots.send(
            self.lines, {"x": list(days)} | {k: display.shown(v, "value") for k, v in lines.items()}
        )
        threads = display.shown(np.array([values.members for values in days.values()]).T, "value")
        plots.send(self.threads, {"xs": [list(days)] * len(threads), "ys": list(threads)})

    def draw(self) -> None:
        if self.visit.shown is None:
            return
        (request, outcome), state = self.visit.shown, self.state
        if state.cell is None and request == state.request:
            state.cell = outcome.backdrop.middle  # and that draws again
            return
        values = _values(outcome, state.cell)
        layer = picture(state.cell_layer, outcome, state.display)
        self.maps.show(outcome, [layer, self._influence(request, bool(values))])
        self._draw_members(values)
        self._draw_series(bool(values))
        for note in self.notes:
            plots.say(note, "" if values else CLICK)
        self.where.object = ""
        if values:
            lon, lat = self.maps.chart.lonlat(state.cell)
            height = outcome.backdrop.heights[outcome.backdrop.place(state.cell)]
            self.where.object = WHERE.format(lon=lon, lat=lat, height=height)
