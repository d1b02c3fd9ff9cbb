"""What this process serves: the samples, unless `finefield serve` has named other files."""

import functools
import gc
from pathlib import Path

import platformdirs
import xarray as xr

from finefield.app.dashboard.disk_cache import DiskCache
from finefield.app.dashboard.runner import Runner, Ticket
from finefield.app.dashboard.service import Service
from finefield.app.dashboard.sources import (
    SAMPLES,
    STATION_SAMPLES,
    ServedData,
    sample_source,
    station_source,
)
from finefield.app.dashboard.state import State
from finefield.data.stored import open_result
from finefield.errors import InputError, Option

results: list[xr.Dataset] = []  # if it holds a result, that is served and nothing else
_hosted: dict[str, Service] = {}  # by the sample's name; the first is the opening page's


def host(source: ServedData | None = None, cache: Path | None = None) -> Service:
    """Decide what is served, before the first visitor comes. Returns the opening page's service."""
    folder, source = cache or platformdirs.user_cache_path("finefield"), source or sample_source()
    try:
        store, runner = DiskCache(folder), Runner()
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error}. Give ", Option("cache"), "."
        ) from None
    sources = [source]
    if source.name:
        sources += [sample_source(name) for name in SAMPLES if name != source.name]
        sources += map(station_source, STATION_SAMPLES)
    _hosted.clear()
    _hosted.update(
        {each.name or each.variable.name: Service(each, runner, store) for each in sources}
    )
    return next(iter(_hosted.values()))


def host_result(path: Path) -> None:
    results[:] = [open_result(path)]


def services() -> dict[str, Service]:
    if not _hosted:
        host()
    return _hosted


@functools.cache
def warm_up(served: Service) -> None:
    """Finish the opening view, and compile datashader."""
    reference = served.outcome(State(served.source).request, Ticket()).reference
    chart = served.source.chart
    chart.raster(reference.guess, reference.window, chart.extent(reference.window), (4, 4))
    gc.freeze()  # Bokeh collects whenever a tab closes, and need not walk the libraries each time


def warm_scenes(served: Service) -> None:
    """Compute what the scenes need, which puts it on disk."""
    for choices in (scene.choices for scene in served.source.scenes.values()):
        state = State(served.source, [choices.get("tab", "Maps")])
        state.param.update(**choices)
        for request in [*state.compared, *map(state.request.on, state.period)]:
            served.outcome(request, Ticket())
