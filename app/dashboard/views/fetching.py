"""The launcher's way to have `fetch` bring ERA5, terrain and stations for a box and a period."""

import datetime
import glob
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import panel as pn
from bokeh import events, models
from bokeh.plotting import figure
from panel import widgets

from finefield.app.dashboard.launcher import Launch
from finefield.app.dashboard.runner import StaleError, Ticket
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.components import DayInput
from finefield.app.dashboard.views.facts import note_pane, paragraph
from finefield.app.dashboard.views.widgets import button, explained, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots import atlas, palette
from finefield.errors import InputError, Option
from finefield.fetch import Order, fetch
from finefield.variables import VARIABLES

EDGES = ("left", "bottom", "right", "top")
WORLD = (-180.0, -90.0, 180.0, 90.0)
FRAME = (720, 360)  # pixels, at most
CONTROLS = {"region": "Box", "start": "First day", "end": "Last day"}
HEADING = "<b>Or fetch ERA5, terrain and stations</b>"
_one_at_a_time = threading.Lock()  # a cancelled fetch may still be finishing a file


class Product(NamedTuple):
    variable: str
    daily: str | None
    source: str  # of its stations
    table: str


PRODUCTS = {
    "Daily maximum temperature": Product("temperature", "maximum", "ghcn-daily", "ghcn-tmax.csv"),
    "Daily minimum temperature": Product("temperature", "minimum", "ghcn-daily", "ghcn-tmin.csv"),
    "Hourly temperature": Product("temperature", None, "ghcn-hourly", "ghcn-hourly.csv"),
    "Daily precipitation": Product("precipitation", "sum", "ghcn-daily", "ghcn-prcp.csv"),
}


class Fetched(NamedTuple):
    product: Product
    paths: dict[str, str]  # by role, of what there is
    failure: InputError | None


def _bring(wanted: tuple[Product, Order], ticket: Ticket) -> Iterator[Fetched]:
    (product, order), failure = wanted, None

    def progress(share: float) -> None:
        if ticket.cancelled:
            raise StaleError
        ticket.tell(0, share)

    try:
        with _one_at_a_time:
            fetch(["era5", product.source, "dem"], replace(order, progress=progress))
    except (InputError, OSError) as error:
        failure = InputError(*error.args)
    names = {
        "coarse": f"era5/{product.variable}-*.nc",
        "coarse_terrain": "era5-orography.nc",
        "coarse_land": "era5-land.nc",
        "terrain": "terrain.nc",
        "stations": product.table,
    }
    found = {role: name for role, name in names.items() if any(order.folder.glob(name))}
    paths = {role: str(order.folder / name) for role, name in found.items()}
    if "coarse" in paths:
        paths["coarse"] = f"{glob.escape(str(order.folder))}/{names['coarse']}"
    yield Fetched(product, paths, failure)


class FetchView(pn.viewable.Viewer):
    """`fill` is given the variable, the fetched files' paths by role, and their daily statistic."""

    def __init__(
        self,
        visit: Visit,
        launch: Launch,
        fill: Callable[[str, dict[str, str], str | None], None],
    ) -> None:
        super().__init__()
        self.launch, self.fill = launch, fill
        self._wanted: tuple[Product, Order] | None = None
        self.product = widgets.Select(
            label="Quantity",
            options=list(PRODUCTS),
            **explained("fetch-product", "From ERA5, the Copernicus DEM and GHCN.", width=200),
        )
        self.box = widgets.TextInput(
            label="Box",
            placeholder="west south east north",
            **explained("fetch-box", "In degrees. Or drag a box on the map.", width=200),
        )
        self.box.param.watch(self._outline, "value")
        self.first, self.last = (
            DayInput(title=CONTROLS[name], **explained(f"fetch-{name}", line, width=135))
            for name, line in (("start", "In UTC."), ("end", "Default: the first."))
        )
        self.start = button(
            "fetch", "Fetch", "What came earlier is not fetched again.", self._start
        )
        self.cancel = button("fetch-cancel", "Cancel", "Fetch again to go on.", self._cancel)
        self.note = note_pane("note-fetch")
        self.outline, self.coasts = plots.source(*EDGES), plots.source("x", "y")
        self.follower = visit.follower("Fetching", lambda: self._wanted, _bring)
        self.follower.param.watch(self._show_work, ["busy", "waiting"])
        self.follower.param.watch(self._finished, "result")
        self.follower.visible, self.cancel.disabled = True, True

    def __panel__(self) -> pn.viewable.Viewable:
        line = "Drag a box to fetch. The wheel zooms."
        world = pn.pane.Bokeh(self._world(), sizing_mode="stretch_width", margin=0)
        return pn.Column(
            pn.pane.HTML(HEADING, margin=(14, 5, 0, 5), disable_math=True),
            toolbar(self.product, self.box, self.first, self.last, self.start, self.cancel),
            self.note,
            pn.Column(
                world,
                **explained("fetch-map", line, sizing_mode="stretch_width", max_width=FRAME[0]),
            ),
            sizing_mode="stretch_width",
        )

    def _world(self) -> Any:
        plot = figure(
            name="world",
            title="Drag a box; the wheel zooms",
            tools=[
                select := models.BoxSelectTool(renderers=[]),
                zoom := models.WheelZoomTool(zoom_on_axis=False),
                *("pan", "reset"),
            ],
            x_range=WORLD[::2],
            y_range=WORLD[1::2],
            height=FRAME[1],
            sizing_mode="stretch_width",
        )
        plot.toolbar.update(active_drag=select, active_scroll=zoom, logo=None)
        plot.line(source=self.coasts, color="#7d8892", line_width=0.7)
        plot.quad(source=self.outline, color=palette.CHOSEN, fill_alpha=0.2, name="box")
        plot.on_event(events.SelectionGeometry, self._drawn)
        plot.on_event(events.RangesUpdate, lambda e: self._draw_coasts((e.x0, e.y0, e.x1, e.y1)))
        self._draw_coasts(WORLD)
        return plot

    def _draw_coasts(self, view: tuple[float, ...]) -> None:
        (west, south, east, north), (lon, lat) = view, atlas.outlines()
        seen = (lon >= west) & (lon <= east) & (lat >= south) & (lat <= north)
        lines = {"x": np.where(seen, lon, np.nan), "y": np.where(seen, lat, np.nan)}
        plots.send(self.coasts, atlas.thinned(lines, (east - west) / FRAME[0]))

    def _drawn(self, event: events.SelectionGeometry) -> None:
        if event.final:
            corners = [event.geometry[name] for name in ("x0", "y0", "x1", "y1")]
            box = np.clip(corners, WORLD[:2] * 2, WORLD[2:] * 2)
            self.box.value = " ".join(f"{edge:.2f}" for edge in box)

    def _region(self) -> tuple[float, float, float, float]:
        try:
            west, south, east, north = map(float, str(self.box.value).replace(",", " ").split())
        except ValueError:
            raise InputError("Drag a box on the map, or give its four edges.") from None
        return west, south, east, north

    def _outline(self, *_: object) -> None:
        try:
            self.outline.data = {name: [e] for name, e in zip(EDGES, self._region(), strict=True)}
        except InputError:
            self.outline.data = {name: [] for name in EDGES}

    def _order(self, product: Product) -> Order:
        box = self._region()
        if not self.first.value:
            raise InputError("Pick the ", Option("start"), ".")
        days = self.first.value, self.last.value or self.first.value
        first, last = map(datetime.date.fromisoformat, days)
        folder = self.launch.folder / "_".join(map(str, (*box, first, last)))
        variables = (VARIABLES[product.variable],)
        return Order(folder, box, first, last, variables, mirror=self.launch.mirror)

    def _complain(self, error: InputError) -> None:
        text = error.worded(lambda option: f"“{CONTROLS.get(option.name, option.name)}”")
        self.note.object = paragraph(text.replace("Run the command", "Fetch"), "problem")

    def _start(self) -> None:
        product = PRODUCTS[self.product.value]
        try:
            self._wanted = product, self._order(product)
        except InputError as error:
            self._complain(error)
        self.follower.follow()

    def _stop(self) -> None:
        self._wanted = None
        self.follower.follow()

    def _cancel(self) -> None:
        self._stop()
        self.note.object = paragraph("Cancelled. Fetch again to go on from there.", "read")

    def _show_work(self, *_: object) -> None:
        busy, waiting = self.follower.busy, self.follower.waiting
        share = waiting[1] if waiting else 0
        self.start.disabled, self.cancel.disabled = busy, not busy
        if busy:
            self.note.object = f'<p>Fetching… <progress value="{share:.2f}"></progress></p>'

    def _finished(self, event: Any) -> None:
        if event.new is None or self._wanted is None:
            return
        (product, paths, failure), folder = event.new, self._wanted[1].folder
        self._stop()
        self.follower.result = None  # so that the same result again is news
        if failure:
            self._complain(failure)
        else:
            self.note.object = paragraph(f"Fetched. The files are kept in {folder}.", "read")
        if paths:
            self.fill(product.variable, paths, product.daily)
