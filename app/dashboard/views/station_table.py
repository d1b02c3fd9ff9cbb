"""The tab that lists every station beside the map. A row and its dot select each other."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import panel as pn

from finefield.app.dashboard.views.components import RowTable
from finefield.app.dashboard.views.map_set import MapSet
from finefield.app.dashboard.views.stations import list_stations
from finefield.app.dashboard.views.tab import CONTROLS, DISPLAY, Tab
from finefield.app.dashboard.views.widgets import small_print
from finefield.app.dashboard.visit import Visit
from finefield.app.plots.layers import picture
from finefield.experiments.roster import Roster

ABOUT = """Each reading is predicted from the other stations by the model at λ = 1, whatever the
method. A weight under 1 marks a likely outlier. Click a row or a dot, or a heading to sort."""
BESIDE = """:host { flex-wrap: wrap }
:host > * {
  flex: 1 1 380px !important; align-self: stretch !important; position: relative;
  width: auto !important; height: auto !important; min-width: 0; min-height: 300px !important
}"""


class StationTableView(Tab):
    controls = CONTROLS - {"threshold"}

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.table = RowTable(css_classes=["station-table"], margin=5)
        self.table.param.watch(self._row_chosen, "selected")
        self.maps = MapSet(self, (480, 480), on_tap=self._tapped)
        self.map = self.maps.add("stations-map", heading=self.state.source.quantity)
        self.roster = self.follow(
            "Listing the stations", lambda: self.state.request, partial(list_stations, self.service)
        )
        self._listed: tuple[Roster, bool] | None = None
        self.depends(*DISPLAY, "cell")

    def __panel__(self) -> pn.viewable.Viewable:
        plot = pn.Column(pn.pane.Bokeh(self.map.box, sizing_mode="stretch_both"))
        halves = pn.Row(plot, self.table, sizing_mode="stretch_both", stylesheets=[BESIDE])
        return pn.Column(small_print(ABOUT), halves, sizing_mode="stretch_both")

    @property
    def _cells(self) -> np.ndarray:
        """(row of the table, 2); missing for a station that is not on the map."""
        found = self.roster.result
        return found.rows[["row", "column"]].to_numpy(float) if found else np.zeros((0, 2))

    def _tapped(self, cell: tuple[int, int], reach: float) -> None:
        away = np.nan_to_num(np.hypot(*(self._cells - cell).T), nan=np.inf)
        if self.state.click != "inspect":
            self.visit.click(cell, reach)
        elif len(away) and away.min() <= reach:
            self.table.selected = int(away.argmin())

    def _row_chosen(self, event: Any) -> None:
        if 0 <= event.new < len(self._cells):
            row, column = self._cells[event.new]
            self.state.cell = None if np.isnan(row) else (int(row), int(column))

    def _list(self, roster: Roster) -> None:
        rows, display = roster.rows, self.state.display
        shown = rows[["name"]].assign(
            value=display.shown(rows["value"], "value"),
            predicted=display.shown(rows["predicted"], "value"),
            surprise=display.shown(rows["value"] - rows["predicted"], "difference"),
            weight=rows["weight"],
            reason=rows["reason"],
        )
        shown = shown.replace([np.inf, -np.inf], np.nan).round(2)
        units = display.units("value")
        headings = [f"Reading ({units})", f"From the others ({units})"]
        headings += [f"Difference ({display.units('difference')})"]
        self.table.param.update(
            headings=["Station", *headings, "Weight", "Not used, because"],
            rows=shown.astype(object).where(shown.notna(), None).to_numpy().tolist(),
            selected=-1,
        )

    def draw(self) -> None:
        state, roster = self.state, self.roster.result
        if self.visit.shown:
            request, outcome = self.visit.shown
            mean = picture("mean", outcome, state.display, request.settings.method)
            self.maps.show(outcome, [replace(mean, shows_stations=True)])
        if roster and self._listed != (roster, state.fahrenheit):
            self._listed = roster, state.fahrenheit
            self._list(roster)
        if state.cell:
            at_star = np.flatnonzero((self._cells == state.cell).all(axis=1)).tolist()
            if self.table.selected not in at_star:
                self.table.selected = next(iter(at_star), -1)
