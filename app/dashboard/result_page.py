"""The page of `finefield serve --result`: one map that pans across a result of any size."""

import html
import json
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import panel as pn
import param
import xarray as xr
from panel import widgets

from finefield.app.dashboard import page
from finefield.app.dashboard.follower import Follower
from finefield.app.dashboard.runner import Runner, Ticket
from finefield.app.dashboard.state import Choices, choice
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.display import appearance
from finefield.app.dashboard.views.map_plot import MapPlot
from finefield.app.dashboard.views.status import status_pane, status_text
from finefield.app.dashboard.views.viewport import Viewport
from finefield.app.dashboard.views.widgets import button, control, small_print, toolbar
from finefield.app.plots.geography import Chart
from finefield.app.plots.layers import Display, Limits, Picture
from finefield.data import fields, times
from finefield.data.grids import grid_of
from finefield.hazards.results import variable_of

TITLES = {"posterior_mean": "Posterior mean", "spread": "Spread", "ensemble": "Member"}
NOTE = "Where cells outnumber pixels, the map skips some. Zoom in to see them all."
RUNNER = Runner()  # shared by all visitors
Selection = tuple[str, int, int, range, range]  # a layer, a member from 1, a day, rows and columns


class ResultState(Choices):
    layer = choice({title: name for name, title in TITLES.items()}, "Layer", "What the map shows.")
    member = param.Integer(1, bounds=(1, 1), doc="Which member the layer Member shows.")


class ResultPage:
    """Making one fills the present visitor's document."""

    def __init__(self, result: xr.Dataset) -> None:
        self.result, self.variable = result, variable_of(result)
        mean = self._field("posterior_mean", 1)
        self.state = state = ResultState()
        state.set_dates(times.dates_of(mean))
        state.param.member.bounds = 1, result.sizes["member"]
        self.complaint = page.begin(state)
        self.chart, self.status = Chart.of(grid_of(mean)), status_pane()
        self.viewport = Viewport(self.chart, state, (970, 650), self._moved)
        self.map = MapPlot("result", self.viewport.shared)
        self.viewport.watch(self.map)
        self.limits: dict[str, Limits] = {}
        self.reader = Follower("Reading", self._selection, self._read)
        self.reader.param.watch(self._draw, "result")
        self.reader.param.watch(self._report, ["busy", "waiting", "failure"])
        state.watch(self._moved, ["day", "layer", "member", "zoom"])
        state.watch(self._draw, ["fahrenheit"])
        pn.state.on_session_destroyed(lambda _: self.reader.cancel())
        self._moved()
        self.reader.visible = True
        self._lay_out()

    def _lay_out(self) -> None:
        choices = self.state.param
        controls = pn.Column(
            control(widgets.Select, choices.day),
            control(widgets.Select, choices.layer),
            sizing_mode="stretch_width",
            margin=(0, 5),
        )
        if self.result.sizes["member"] > 1:
            controls.append(control(widgets.IntSlider, choices.member))
        controls.extend([small_print(NOTE), small_print(self.result.attrs.get("notes", ""))])
        refit = button(
            "automatic-limits", "Automatic", "Fit the colours to this view.", self._refit
        )
        page.show(
            self.state,
            {"tab": plots.grid([(self.map.box, 0, 0)])},
            controls=controls,
            status=self.status,
            display=toolbar(refit, pn.layout.HSpacer(), *appearance(self.state, self.variable)),
        )

    def _field(self, layer: str, member: int) -> xr.DataArray:
        field = self.result[layer].isel(member=member - 1, missing_dims="ignore")
        return fields.canonical(field, "The result")

    def _moved(self, *_: object) -> None:
        self.viewport.place(self.chart.extent(self.chart.whole))
        self.reader.follow()

    def _selection(self) -> Selection:
        """About one cell per pixel, on a fixed lattice, so that panning does not shimmer."""
        state, window = self.state, self.chart.cells_seen(self.viewport.view, self.chart.whole)
        down, across = (axis.stop - axis.start for axis in window)
        width, height = self.viewport.frame
        skip = math.ceil(max(down / height, across / width))
        rows, columns = (range(axis.start // skip * skip, axis.stop, skip) for axis in window)
        member = state.member if state.layer == "ensemble" else 1
        return state.layer, member, state.day, rows, columns

    def _read(self, selection: Selection, ticket: Ticket) -> Iterator[tuple[Selection, np.ndarray]]:
        layer, member, day, *axes = selection
        field = self._field(layer, member).isel(time=day, missing_dims="ignore")
        part = field[tuple(slice(axis.start, axis.stop, axis.step) for axis in axes)]
        yield selection, RUNNER.get(selection, lambda _: part.to_numpy(), "quick", ticket)

    def _refit(self) -> None:
        self.limits = {}
        self._draw()

    def _draw(self, *_: object) -> None:
        if self.reader.result is None:
            return
        (layer, member, _day, *axes), values = self.reader.result
        scale = "spread" if layer == "spread" else "field"
        known = values[np.isfinite(values)]
        if scale not in self.limits and known.size:
            low, high = np.quantile(known, [0.005, 0.995]).tolist()
            self.limits[scale] = 0 if scale == "spread" else low, max(high, low + 0.1)
        title = f"Member {member}" if layer == "ensemble" else TITLES[layer]
        note = "" if known.size else "There are no values here"
        picture = Picture(title, values, scale, self.limits.get(scale, (0, 1)), note)
        display = Display(self.variable, self.state.fahrenheit)
        rows, columns = (slice(axis.start, axis[-1] + axis.step) for axis in axes)
        image = self.chart.image(display.shown(values, picture.measure), (rows, columns))
        self.map.show(picture, display, image)

    def _report(self, *_: object) -> None:
        name, (rows, columns) = Path(self.result.encoding["source"]).name, self.chart.whole
        size = f"{rows.stop:,} × {columns.stop:,} cells"
        headline = f"<b>{html.escape(name)}</b> &nbsp;·&nbsp; {size}"
        banners = {self.complaint: "complaint", str(self.reader.failure or ""): "failure"}
        read_as = json.loads(self.result.attrs.get("read_as", "{}"))
        self.status.object = status_text(headline, [self.reader], read_as, banners)
