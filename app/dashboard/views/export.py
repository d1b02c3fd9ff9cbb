"""Downloads, and the code that reproduces the view."""

import asyncio
import html
import io
import json
import re
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import panel as pn
import xarray as xr
from panel import widgets

from finefield.app.dashboard.request import Request
from finefield.app.dashboard.runner import Ticket
from finefield.app.dashboard.service import Service
from finefield.app.dashboard.sources import ServedData
from finefield.app.dashboard.state import OVERVIEW, State
from finefield.app.dashboard.views.figure import maps_figure
from finefield.app.dashboard.views.tab import Tab
from finefield.app.dashboard.views.widgets import control, explained, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots.layers import on_common_limits, picture
from finefield.data.writing import write_result
from finefield.errors import InputError
from finefield.experiments.trial import Network
from finefield.settings import Cells

INTRODUCTION = """The page's address holds every control and the zoom, so a link to it opens this
view. This Python gives the same members:"""
CODE = {
    "background": "var(--panel)",
    "padding": "8px 14px",
    "user-select": "all",
    "overflow": "auto",
}
SNIPPET = """{imports}import finefield
from finefield.experiments.trial import {names}

{source.code}
place = {request.day}, {settings.region}
trial = Trial(model, data, *place, {request.use_climatology}, represents={settings.represents!r})
network = {network}
stations = trial.stations(network, {request.edits})
result = trial.downscale(
    stations,
    method={settings.method!r},
    members={settings.members},
    guidance={settings.guidance!r},
    obs_error={settings.obs_error},
)
"""
FOR_FILES = "from pathlib import Path\n\nfrom finefield.data.tables import Hints, read_stations\n"


def snippet(source: ServedData, request: Request) -> str:
    network = request.network
    is_upload = not isinstance(network, Network) and network is not source.stations
    imports = FOR_FILES if is_upload or not source.name else ""
    if isinstance(request.settings.region, Cells):
        imports += "from finefield.settings import Cells\n"
    return SNIPPET.format(
        imports=imports,
        names=f"Edits, {type(network).__name__}, Trial",
        network=network if isinstance(network, Network) else network.code,
        source=source,
        request=request,
        settings=request.settings,
    )


def _without_folders(result: xr.Dataset) -> xr.Dataset:
    """A visitor is told the names of the server's files, and not where they are."""
    names = {role: Path(path).name for role, path in json.loads(result.attrs["inputs"]).items()}
    model = Path(result.attrs["model_name"]).name
    return result.assign_attrs(inputs=json.dumps(names), model_name=model)


def _joined(days: dict[str, xr.Dataset]) -> xr.Dataset:
    """The results of some dates as one series. What became of their stations is in its notes."""
    parts = [day.drop_dims(["observation", "unused"], errors="ignore") for day in days.values()]
    varying = [name for name in parts[0].data_vars if name != "crs"]
    series = xr.concat(parts, "time", data_vars=varying, coords="minimal", compat="override")
    notes = "\n".join(f"{date}: {day.attrs['notes']}" for date, day in days.items())
    return series.transpose("member", "time", ...).assign_attrs(notes=notes)


def _days(request: Request, state: State) -> Sequence[int]:
    return state.period if state.whole_period else [request.day]


def _result(suffix: str, service: Service, request: Request, state: State) -> bytes:
    days, dates = _days(request, state), service.source.dates
    service.check(request, runs=len(days))
    if len(days) == 1:
        result = service.dataset(request)
    else:
        result = _joined({dates[day]: service.dataset(request.on(day)) for day in days})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"result{suffix}")
        write_result(_without_folders(result), path)
        return path.read_bytes()


def _scores(service: Service, request: Request, state: State) -> bytes:
    *_, table = service.scores(request, Ticket())
    table = table.assign(units=state.source.variable.difference_units)
    return table.to_csv(index_label="method", float_format="%.5g").encode()


def _figure(service: Service, request: Request, state: State) -> bytes:
    source, display, buffer = service.source, state.display, io.BytesIO()
    outcome = service.outcome(request, Ticket())
    keys = source.six_maps if state.layer == OVERVIEW else [state.layer]
    pictures = on_common_limits(
        [picture(key, outcome, display, request.settings.method) for key in keys]
    )
    if pictures[0].note:
        raise InputError(f"There is no map to save. {pictures[0].note}.")
    date, method = source.dates[request.day], request.settings.method
    title = f"{source.quantity}, {date}: {method}, {len(outcome.stations):,} stations"
    if outcome.estimate.guidance:
        title += f", λ = {outcome.estimate.guidance:g}"
    if outcome.estimate.fault:
        title += f" ({outcome.estimate.fault})"
    figure = maps_figure(source.chart, outcome, pictures, display, state.zoom, state.shade)
    figure.suptitle(title)
    figure.savefig(buffer, format="png", dpi=200)
    return buffer.getvalue()


class Export(NamedTuple):
    label: str
    help: str
    write: Callable[[Service, Request, State], bytes]
    takes_period: bool = False


# By the end of the file's name.
EXPORTS = {
    "ensemble.nc": Export(
        "Ensemble (NetCDF)",
        "The mean, the spread and every member, as CF NetCDF.",
        partial(_result, ".nc"),
        takes_period=True,
    ),
    "ensemble.tif": Export(
        "Ensemble (GeoTIFF)",
        "The same maps as the bands of one raster, for a GIS.",
        partial(_result, ".tif"),
        takes_period=True,
    ),
    "scores.csv": Export(
        "Scores (CSV)", "The scores of this method and of the baselines, on this date.", _scores
    ),
    "maps.png": Export(
        "Maps (PNG)", "The Maps tab with its layer, zoom, units and limits.", _figure
    ),
}


def file_name(ending: str, request: Request, state: State) -> str:
    """Such as daily-maximum-temperature_rockies_2011-09-30_kalman-sda_ensemble.nc."""
    source = state.source
    days = _days(request, state) if EXPORTS[ending].takes_period else [request.day]
    dates = " to ".join(dict.fromkeys(source.dates[day] for day in (days[0], days[-1])))
    place = next((n for n, box in source.regions.items() if box == request.settings.region), "")
    parts = source.quantity, place, dates, request.settings.method
    words = [re.sub(r"[^a-z0-9]+", "-", part.lower()) for part in parts if part]
    return "_".join([*words, ending])


class ExportView(Tab):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.buttons = {ending: self._button(ending) for ending in EXPORTS}
        self.code = pn.pane.HTML(
            css_classes=["snippet"], styles=CODE, sizing_mode="stretch_both", margin=5
        )
        self.depends("whole_period", "span")
        visit.main_follower.param.watch(self.redraw, "busy")

    def __panel__(self) -> pn.viewable.Viewable:
        introduction = pn.pane.HTML(INTRODUCTION, margin=5)
        choice = self.state.param
        dates = toolbar(
            control(widgets.RadioButtonGroup, choice.whole_period, width=170),
            control(widgets.IntSlider, choice.span, width=170, visible=choice.whole_period),
            visible=self.state.source.has_period,
        )
        downloads = toolbar(*self.buttons.values())
        return pn.Column(dates, downloads, introduction, self.code, sizing_mode="stretch_both")

    def _button(self, ending: str) -> widgets.FileDownload:
        label, line, write, _ = EXPORTS[ending]

        async def contents() -> io.BytesIO:
            assert self.visit.shown is not None
            request = self.visit.shown.request
            try:
                return io.BytesIO(await asyncio.to_thread(write, self.service, request, self.state))
            except InputError as error:
                self.visit.complaint = error
                raise

        options = explained("download", line, width=170)
        return widgets.FileDownload(callback=contents, filename=ending, label=label, **options)

    def draw(self) -> None:
        for button in self.buttons.values():
            button.disabled = self.visit.shown is None or self.visit.main_follower.busy
        if self.visit.shown:
            for ending, button in self.buttons.items():
                button.filename = file_name(ending, self.visit.shown.request, self.state)
            code = snippet(self.state.source, self.visit.shown.request)
            self.code.object = f"<pre style='white-space: pre-wrap'>{html.escape(code)}</pre>"
