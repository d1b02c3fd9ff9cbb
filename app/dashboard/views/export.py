"""Downloads, and the code that reproduces the view."""

import asyncio
import html
import io
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import panel as pn

from finefield.app.dashboard.request import Request
from finefield.app.dashboard.runner import Ticket
from finefield.app.dashboard.service import Service
from finefield.app.dashboard.sources import ServedData
from finefield.app.dashboard.state import OVERVIEW, State
from finefield.app.dashboard.views.figure import maps_figure
from finefield.app.dashboard.views.tab import Tab
from finefield.app.dashboard.views.widgets import explained, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots.layers import on_common_limits, picture
from finefield.data.writing import write_result
from finefield.errors import InputError
from finefield.experiments.trial import Network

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
    return SNIPPET.format(
        imports=FOR_FILES if is_upload or not source.name else "",
        names=f"Edits, {type(network).__name__}, Trial",
        network=network if isinstance(network, Network) else network.code,
        source=source,
        request=request,
        settings=request.settings,
    )


def _result(suffix: str, service: Service, request: Request, state: State) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"result{suffix}")
        write_result(service.dataset(request), path)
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
    title = f"{date} {method}, {len(outcome.stations):,} stations"
    if outcome.estimate.guidance:
        title += f", λ = {outcome.estimate.guidance:g}"
    if outcome.estimate.diverged:
        title += " (diverged)"
    figure = maps_figure(source.chart, outcome, pictures, display, state.zoom, state.shade)
    figure.suptitle(title)
    figure.savefig(buffer, format="png", dpi=200)
    return buffer.getvalue()


# By the file's name: the button's label, its help, and what makes the contents.
EXPORTS: dict[str, tuple[str, str, Callable[[Service, Request, State], bytes]]] = {
    "finefield.nc": (
        "Ensemble (NetCDF)",
        "The mean, the spread and every member, as CF NetCDF.",
        partial(_result, ".nc"),
    ),
    "finefield.tif": (
        "Ensemble (GeoTIFF)",
        "The same maps as the bands of one raster, for a GIS.",
        partial(_result, ".tif"),
    ),
    "finefield.csv": ("Scores (CSV)", "The scores of this method and of the baselines.", _scores),
    "finefield.png": (
        "Maps (PNG)",
        "The Maps tab with its layer, zoom, units and limits.",
        _figure,
    ),
}


class ExportView(Tab):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.buttons = [self._button(name) for name in EXPORTS]
        self.code = pn.pane.HTML(
            css_classes=["snippet"], styles=CODE, sizing_mode="stretch_both", margin=5
        )
        self.depends()
        visit.main_follower.param.watch(self.redraw, "busy")

    def __panel__(self) -> pn.viewable.Viewable:
        introduction = pn.pane.HTML(INTRODUCTION, margin=5)
        return pn.Column(
            toolbar(*self.buttons), introduction, self.code, sizing_mode="stretch_both"
        )

    def _button(self, name: str) -> pn.widgets.FileDownload:
        label, line, write = EXPORTS[name]

        async def contents() -> io.BytesIO:
            assert self.visit.shown is not None
            request = self.visit.shown.request
            try:
                return io.BytesIO(await asyncio.to_thread(write, self.service, request, self.state))
            except InputError as error:
                self.visit.complaint = error
                raise

        options = explained("download", line, width=170)
        return pn.widgets.FileDownload(callback=contents, filename=name, label=label, **options)

    def draw(self) -> None:
        for button in self.buttons:
            button.disabled = self.visit.shown is None or self.visit.main_follower.busy
        if self.visit.shown:
            code = snippet(self.state.source, self.visit.shown.request)
            self.code.object = f"<pre>{html.escape(code)}</pre>"
