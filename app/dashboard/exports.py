"""The table of things to take away. Each turns a finished view into the bytes of a file."""

import io
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from finefield.app.dashboard.layers import Display, overview, picture
from finefield.app.dashboard.request import Request
from finefield.app.dashboard.runner import Errand
from finefield.app.dashboard.service import Service
from finefield.app.dashboard.sources import Source
from finefield.app.dashboard.state import OVERVIEW
from finefield.app.plots.geography import Extent
from finefield.data.writing import write_result
from finefield.errors import InputError
from finefield.experiments.trial import Network

SNIPPET = """{imports}import finefield
from finefield.experiments.trial import {names}

{source.code}
trial = Trial(model, data, {request.day}, {settings.region}, {request.use_climatology})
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


def snippet(source: Source, request: Request) -> str:
    network = request.network
    return SNIPPET.format(
        imports="" if source.is_sample and isinstance(network, Network) else FOR_FILES,
        names=f"Edits, {type(network).__name__}, Trial",
        network=network if isinstance(network, Network) else network.code,
        source=source,
        request=request,
        settings=request.settings,
    )


@dataclass(frozen=True)
class View:
    service: Service
    request: Request
    display: Display
    layer: str
    zoom: Extent | None
    shade: bool


def _result(suffix: str, view: View) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"result{suffix}")
        write_result(view.service.dataset(view.request), path)
        return path.read_bytes()


def _scores(view: View) -> bytes:
    *_, table = view.service.scores(view.request, Errand())
    table = table.assign(units=view.display.variable.difference_units)
    return table.to_csv(index_label="method", float_format="%.5g").encode()


def _figure(view: View) -> bytes:
    from finefield.app.dashboard.views.figure import maps_figure  # matplotlib is slow to import

    source, request, buffer = view.service.source, view.request, io.BytesIO()
    outcome = view.service.outcome(request, Errand())
    keys = overview(source.has_truth) if view.layer == OVERVIEW else [view.layer]
    pictures = [picture(key, outcome, view.display) for key in keys]
    if pictures[0].note:
        raise InputError(f"There is no map to save. {pictures[0].note}.")
    title = (
        f"{source.dates[request.day]} {request.settings.method}, {len(outcome.stations):,} stations"
    )
    if outcome.estimate.guidance:
        title += f", λ = {outcome.estimate.guidance:g}" + " (diverged)" * outcome.estimate.diverged
    figure = maps_figure(source.chart, outcome, pictures, view.display, view.zoom, view.shade)
    figure.suptitle(title)
    figure.savefig(buffer, format="png", dpi=200)
    return buffer.getvalue()


@dataclass(frozen=True)
class Export:
    label: str
    help: str
    write: Callable[[View], bytes]


EXPORTS = {
    "finefield.nc": Export(
        "Ensemble (NetCDF)",
        "The mean, the spread and every member, as CF NetCDF.",
        partial(_result, ".nc"),
    ),
    "finefield.tif": Export(
        "Ensemble (GeoTIFF)",
        "The same maps as the bands of one raster, for a GIS.",
        partial(_result, ".tif"),
    ),
    "finefield.csv": Export(
        "Scores (CSV)", "The scores of this method and of the baselines.", _scores
    ),
    "finefield.png": Export(
        "Maps (PNG)", "The Maps tab with its layer, zoom, units and limits.", _figure
    ),
}
