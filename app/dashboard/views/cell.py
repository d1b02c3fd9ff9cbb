"""One cell: its members against the truth, its series, and the influence of a station there."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import panel as pn
from panel import widgets

from finefield.app.dashboard.request import Request
from finefield.app.dashboard.runner import Ticket
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.map_set import MapSet
from finefield.app.dashboard.views.readout import cell_summary
from finefield.app.dashboard.views.tab import DISPLAY, Tab
from finefield.app.dashboard.views.widgets import control, small_print, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots import ensemble
from finefield.app.plots.layers import Picture, picture
from finefield.experiments.outcome import Outcome

Cell = tuple[int, int]
CLICK = "Click a cell on a map"
INFLUENCE = "Influence is the share of a new station's surprise that each cell would take."


class CellValues(NamedTuple):
    members: np.ndarray
    marked: dict[str, float]  # the mean, and any truth and coarse value
    bar: tuple[float, float]  # the mean, less and plus the mapped spread; NaN if there is none


def _values(outcome: Outcome, cell: Cell | None, least: float) -> CellValues | None:
    """`least` is the lowest value that the variable can have."""
    reference, estimate = outcome.reference, outcome.estimate
    if (place := reference.place(cell)) is None:
        return None
    maps = {"Mean": estimate.mean, "Truth": reference.truth, "Coarse": reference.coarse}
    marked = {name: float(own[place]) for name, own in maps.items() if own is not None}
    members = estimate.members[:, *place].numpy() if outcome.has_members else np.zeros(0)
    mean, spread = marked["Mean"], float(outcome.spread[place])
    return CellValues(members, marked, (max(mean - spread, least), mean + spread))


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
            interval=plots.REDRAW_INTERVAL,
        )
        self.maps, self.where = MapSet(self, (440, 330)), small_print(css_classes=["cell"])
        self.least = state.source.variable.plausible[0]
        self.now, self.through = plots.Canvas("cell-members"), plots.Canvas("cell-series")
        self.top = [self.maps.add(name).box for name in ("cell-map", "influence")]
        self.depends(*DISPLAY, "cell", "cell_layer", "member", "threshold", "below")

    def __panel__(self) -> pn.viewable.Viewable:
        choices = self.state.param
        controls = [control(widgets.Select, choices.cell_layer, width=150, label="")]
        if self.state.source.has_period:
            controls.append(control(widgets.IntSlider, choices.span, width=170))
        cells: list[tuple] = [(plot, 0, column, 3, 1) for column, plot in enumerate(self.top)]
        cells += [(self.now.box, 3, 0, 2, 1), (self.through.box, 3, 1, 2, 1)]
        bar = toolbar(*controls, self.where)
        return pn.Column(bar, plots.grid(cells), sizing_mode="stretch_both")

    def _reach(
        self, inputs: tuple[Request, Cell], ticket: Ticket
    ) -> Iterator[tuple[object, np.ndarray]]:
        request, cell = inputs
        reference = self.service.reference(request, ticket)
        if (place := reference.place(cell)) is not None:
            yield inputs, 100 * self.service.influence(request, place, ticket)

    def _series(self, inputs: tuple[list[Request], Cell], ticket: Ticket) -> Iterator[dict]:
        requests, cell = inputs
        self.service.check(requests[0], runs=len(requests))
        return self.service.each(
            requests, lambda outcome: _values(outcome, cell, self.least), ticket
        )

    def _influence(self, request: Request, inside: bool) -> Picture:
        title, found = "Influence of a station at the star", self.reach.result
        if not inside or not found or found[0] != (request, self.state.cell):
            return Picture(title, None, "influence", (-50, 50), "" if inside else CLICK)
        peak = max(float(f"{np.nanmax(found[1]):.1g}"), 1.0)
        return Picture(title, found[1], "influence", (-peak, peak))

    def _draw_members(self, values: CellValues, day: int) -> None:
        state, display = self.state, self.state.display
        rows = {"Members": values.members} | {k: np.array([v]) for k, v in values.marked.items()}
        shown = {label: display.shown(row, "value") for label, row in rows.items()}
        title = f"Members and mean ± spread, {state.source.dates[day]} ({display.units('value')})"
        bar = tuple(display.shown(end, "value") for end in values.bar)
        self.now.draw(ensemble.cell_values, shown, title, bar)

    def _draw_series(self) -> None:
        state, display = self.state, self.state.display
        days = {request.day: own for request, own in (self.series.result or {}).items() if own}
        if not days:
            return
        table = pd.DataFrame({day: own.marked for day, own in days.items()}).T
        table[["low", "high"]] = [own.bar for own in days.values()]
        members = pd.DataFrame({day: own.members for day, own in days.items()}).T
        dates = [state.source.dates[day] for day in state.period]
        self.through.draw(
            ensemble.cell_series,
            display.shown(table.reindex(state.period), "value").set_axis(dates),
            display.shown(members.reindex(state.period), "value").to_numpy(),
            f"Through time ({display.units('value')})",
        )

    def draw(self) -> None:
        if self.visit.shown is None:
            return
        (request, outcome), state = self.visit.shown, self.state
        if state.cell is None and request == state.request:
            state.cell = outcome.reference.middle  # and that draws again
            return
        values = _values(outcome, state.cell, self.least)
        layer = picture(state.cell_layer, outcome, state.display, request.settings.method)
        self.maps.show(outcome, [layer, self._influence(request, bool(values))])
        if values is None:
            self.now.say(CLICK)
            self.through.say()
            self.where.object = ""
            return
        self._draw_members(values, request.day)
        self._draw_series()
        self.where.object = f"{cell_summary(state, self.visit.shown)}. {INFLUENCE}"
