"""The page of `finefield serve --result`: one map that pans across a result of any size."""

import html
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import panel as pn
import param
from bokeh import events
from panel import widgets

from finefield.app.dashboard import page
from finefield.app.dashboard.follower import Follower
from finefield.app.dashboard.runner import Runner, Ticket
from finefield.app.dashboard.state import Choices, choice
from finefield.app.dashboard.stored_run import StoredRun, latest_run
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.display import appearance
from finefield.app.dashboard.views.map_plot import BLANK, MapPlot
from finefield.app.dashboard.views.place_search import Cell, close_up, place_search
from finefield.app.dashboard.views.status import status_pane, status_text
from finefield.app.dashboard.views.viewport import Viewport
from finefield.app.dashboard.views.widgets import button, control, small_print, toolbar
from finefield.app.plots.layers import Display, Limits, Picture, widened
from finefield.app.plots.naming import faults_of, mean_name, quantity_name
from finefield.data import times
from finefield.errors import InputError

LAYERS = {"Mean": "posterior_mean", "Spread": "spread", "Member": "ensemble"}
NOTE = """Where cells outnumber pixels, the map skips some. Zoom in to see them all. Click or tap a
cell for its mean and spread."""
KEPT_LINES = ":host { white-space: pre-line }"
RUNNER = Runner()  # shared by all visitors


class Selection(NamedTuple):
    layer: str
    member: int  # from 1
    day: int
    rows: range
    columns: range


class ResultState(Choices):
    layer = choice(LAYERS, "Layer", "What the map shows.")
    member = param.Integer(1, bounds=(1, 1), doc="Which member the layer Member shows.")
    cell = param.Parameter(None, doc="The row and column under inspection.")


def serve_result(path: Path) -> None:
    """Fill the present visitor's document with what is at a path now."""
    try:
        run = latest_run(path)
    except InputError as error:
        state, status = Choices(), status_pane()
        page.begin(state)
        message = str(error).replace(str(path), path.name)
        status.object = f'<p class="failure">{html.escape(message)}</p>'
        page.show(state, {}, controls=pn.Spacer(), status=status, display=pn.Spacer())
    else:
        ResultPage(run)


class ResultPage:
    def __init__(self, run: StoredRun) -> None:
        self.run, self.chart, self.variable = run, run.chart, run.variable
        self.state = state = ResultState()
        state.set_dates(dates := times.dates_of(run.mean))
        self.members = run.result["ensemble"].sizes["member"] if "ensemble" in run.result else 1
        state.param.member.bounds = 1, self.members
        state.param.layer.objects = {k: name for k, name in LAYERS.items() if name in run.result}
        self.mean_name, self.faults = mean_name(run.result), faults_of(run.result, len(dates))
        self.complaint, self.status = page.begin(state), status_pane()
        self.viewport = Viewport(self.chart, state, (970, 650), self._moved)
        heading = quantity_name(run.mean, self.variable)
        self.map = MapPlot("result", self.viewport.shared, heading=heading)
        self.map.plot.on_event(events.Tap, self._tapped)
        self.viewport.watch(self.map)
        self.limits: dict[tuple[str, int], Limits] = {}  # by scale and day; they hold while panning
        self.reader = Follower("Reading", lambda: (self._selection(), state.cell), self._read)
        self.reader.param.watch(self._draw, ["result", "failure"])
        self.reader.param.watch(self._report, ["busy", "waiting", "failure"])
        state.watch(self._moved, ["day", "layer", "member", "zoom", "towns", "cell"])
        state.watch(self._draw, ["fahrenheit"])
        pn.state.on_session_destroyed(lambda _: self.reader.cancel())
        self._moved()
        self._lay_out()
        # A read that ended while the browser was still building the page could go unreported.
        pn.state.onload(lambda: setattr(self.reader, "visible", True))

    def _lay_out(self) -> None:
        choices, result = self.state.param, self.run.result
        controls = pn.Column(
            control(widgets.Select, choices.day),
            control(widgets.Select, choices.layer),
            place_search(self.chart, self._go_to, self._complain),
            sizing_mode="stretch_width",
            margin=(0, 5),
        )
        if self.members > 1:
            controls.insert(2, control(widgets.IntSlider, choices.member))
        notes = small_print(result.attrs.get("notes", ""), stylesheets=[KEPT_LINES])
        controls.extend([small_print(NOTE), notes])
        refit = button(
            "automatic-limits", "Automatic", "Fit the colours to this view.", self._refit
        )
        towns = control(widgets.Checkbox, choices.towns, width=60, margin=(6, 5))
        looks = appearance(self.state, self.variable)
        page.show(
            self.state,
            {"tab": plots.grid([(self.map.box, 0, 0)])},
            controls=controls,
            status=self.status,
            display=toolbar(refit, towns, pn.layout.HSpacer(), *looks),
        )

    def _complain(self, text: str) -> None:
        self.complaint = text
        self._report()

    def _go_to(self, cell: Cell) -> None:
        self.complaint = ""
        self.state.param.update(zoom=close_up(self.chart, cell, self.chart.whole), cell=cell)

    def _tapped(self, event: events.Tap) -> None:
        cell = self.chart.cell_at(event.x, event.y)
        self.state.cell = cell if min(cell) >= 0 else None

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
        return Selection(state.layer, member, state.day, rows, columns)

    def _values(self, selection: Selection, ticket: Ticket) -> np.ndarray:
        run, (layer, member, day, *axes) = self.run, selection

        def read(_: object) -> np.ndarray:
            with run.unchanged():
                field = run.field(layer, member).isel(time=day, missing_dims="ignore")
                return field[tuple(slice(a.start, a.stop, a.step) for a in axes)].to_numpy()

        with run.unchanged():  # the cache may hold a run that is gone
            return RUNNER.get((run.version, selection), read, "quick", ticket)

    def _read(self, inputs: tuple[Selection, Cell | None], ticket: Ticket) -> Iterator[tuple]:
        """The selection and its values, and any chosen cell with its mean and spread."""
        (selection, cell), at_cell = inputs, []
        if cell and self.chart.grid.holds(*np.array(cell)):
            place = [range(n, n + 1) for n in cell]
            wanted = (Selection(n, 1, selection.day, *place) for n in ("posterior_mean", "spread"))
            at_cell = [self._values(each, ticket).item() for each in wanted]
        yield selection, self._values(selection, ticket), cell, at_cell

    def _refit(self) -> None:
        self.limits = {}
        self._draw()

    def _mark(self, cell: Cell, at_cell: list[float], display: Display) -> str:
        """Put a star on a cell that has a value, and say what its values are."""
        cells = [cell] if np.isfinite(at_cell).any() else []
        star = {"marker": ["star"] * len(cells), "text": [""] * len(cells)}
        plots.send(self.viewport.shared.marks, self.chart.points(np.array(cells)) | star)
        parts = zip(("★ mean", "spread"), ("value", "difference"), at_cell, strict=False)
        return ", ".join(
            f"{name} {display.shown(value, measure):.2f} {display.units(measure)}"
            for name, measure, value in parts
            if np.isfinite(value)
        )

    def _draw(self, *_: object) -> None:
        if self.reader.failure:
            plots.send(self.map.image, BLANK | {"units": []})
            self.map.note.visible = False
        if self.reader.failure or self.reader.result is None:
            return
        (layer, member, day, *axes), values, cell, at_cell = self.reader.result
        scale, known = "spread" if layer == "spread" else "field", values[np.isfinite(values)]
        if (scale, day) not in self.limits and known.size:
            low, high = np.quantile(known, [0.005, 0.995]).tolist()
            low = 0 if scale == "spread" else low
            self.limits[scale, day] = low, max(high, low + 0.1)
        limits = widened(self.limits.get((scale, day), (0, 1)), values, centred=False)
        titles = {"ensemble": f"Member {member}", "spread": "Spread"}
        title = ", ".join(filter(None, [titles.get(layer, self.mean_name), self.faults[day]]))
        display = Display(self.variable, self.state.fahrenheit)
        note = self._mark(cell, at_cell, display) if known.size else "There are no values here"
        picture = Picture(title, values, scale, limits, note)
        rows, columns = (slice(axis.start, axis[-1] + axis.step) for axis in axes)
        image = self.chart.image(display.shown(values, picture.measure), (rows, columns))
        self.map.show(picture, display, image)

    def _report(self, *_: object) -> None:
        rows, columns = self.chart.grid.shape
        size = f"{rows:,} × {columns:,} cells"
        headline = f"<b>{html.escape(self.run.path.name)}</b> &nbsp;·&nbsp; {size}"
        banners = {self.complaint: "complaint", str(self.reader.failure or ""): "failure"}
        read_as = json.loads(self.run.result.attrs.get("read_as", "{}"))
        self.status.object = status_text(headline, [self.reader], read_as, banners)
