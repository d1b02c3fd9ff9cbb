"""The table of things to take away. Each turns a finished request into the bytes of a file."""

import io
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from finefield.app.reports.maps import maps_figure
from finefield.app.runner import Errand
from finefield.app.service import Service
from finefield.app.state import Request
from finefield.methods import BASELINES

SNIPPET = """import finefield
from finefield.experiments.trial import Network, Trial

model, sample = finefield.load_model("temperature"), finefield.load_sample()
day, region = {day}, {settings.region}
network = {network}
stations = Trial(model, sample, day, region).task(network, {settings.obs_error}).stations
result = model.downscale(
    sample.coarse(day),
    sample.terrain,
    region=region,
    observations=stations,
    climatology={climatology},
    method={settings.method!r},
    members={settings.members},
    guidance={settings.guidance!r},
    obs_error={settings.obs_error},
    coarse_error=sample.coarse_error,
)
"""


def snippet(request: Request) -> str:
    climatology = "sample.climatology(day)" if request.use_climatology else None
    return SNIPPET.format(**vars(request), climatology=climatology)


def _netcdf(service: Service, request: Request, threshold: float) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "result.nc")
        service.dataset(request).to_netcdf(path, engine="netcdf4")
        return path.read_bytes()


def _scores(service: Service, request: Request, threshold: float) -> bytes:
    methods = dict.fromkeys([request.settings.method, *BASELINES])
    rows = {m: service.outcome(request.with_(method=m), Errand()).scores for m in methods}
    return pd.DataFrame(rows).T.to_csv(index_label="method", float_format="%.5g").encode()


def _figure(service: Service, request: Request, threshold: float) -> bytes:
    settings, outcome, buffer = request.settings, service.outcome(request, Errand()), io.BytesIO()
    title = (
        f"{service.dates[request.day]}: {settings.method}, {request.network.density:g}% observed"
    )
    if outcome.estimate.guidance:
        title += f", λ = {outcome.estimate.guidance:g}" + " (diverged)" * outcome.estimate.diverged
    maps_figure(outcome, threshold, title).savefig(buffer, format="png", dpi=150)
    return buffer.getvalue()


@dataclass(frozen=True)
class Export:
    label: str
    write: Callable[[Service, Request, float], bytes]  # the last argument is the threshold


EXPORTS = {
    "finefield.nc": Export("Ensemble (NetCDF)", _netcdf),
    "finefield.csv": Export("Scores (CSV)", _scores),
    "finefield.png": Export("Maps (PNG)", _figure),
}
