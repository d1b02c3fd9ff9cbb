"""What this process serves: the samples, unless `finefield serve` has named other files."""

import functools
import gc
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import platformdirs

from finefield.app.dashboard import page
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
from finefield.app.dashboard.stored_run import latest_run
from finefield.app.dashboard.workspace import named_workspace
from finefield.errors import InputError, Option

PAUSE = 5.0  # seconds for a first visitor to come, and then for their page to be drawn
_visited = threading.Event()
results: list[Path] = []  # if it holds a result, that is served and nothing else
_hosted: dict[str, Callable[[], Service]] = {}  # by the sample's name; the opening page's is first


class Services(Mapping[str, Service]):
    """Each sample is loaded when somebody first opens it."""

    def __init__(self, loaders: dict[str, Callable[[], Service]]) -> None:
        self._loaders = loaders

    def __getitem__(self, name: str) -> Service:
        return self._loaders[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaders)

    def __len__(self) -> int:
        return len(self._loaders)


def cache_folder(given: Path | None = None) -> Path:
    return given or platformdirs.user_cache_path("finefield")


def host(source: ServedData | None = None, cache: Path | None = None) -> Service:
    """Decide what is served, before the first visitor comes. Returns the opening page's service."""
    folder, source = cache_folder(cache), source or sample_source()
    try:
        store, runner = DiskCache(folder), Runner()
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error}. Give ", Option("cache"), "."
        ) from None

    @functools.cache
    def sample(name: str) -> Service:
        load = sample_source if name in SAMPLES else station_source
        return Service(load(name), runner, store)

    opening = Service(source, runner, store)
    _hosted.clear()
    _hosted[source.name or source.variable.name] = lambda: opening
    for name in [*SAMPLES, *STATION_SAMPLES] if source.name else []:
        _hosted.setdefault(name, functools.partial(sample, name))
    return opening


def host_result(path: Path) -> None:
    results[:] = [latest_run(path).path]


def opening_service() -> Service:
    return next(iter(_hosted.values()))() if _hosted else host()


def services() -> Services:
    """What the present visitor may open: what everyone may, and their own files."""
    opening_service()
    _visited.set()
    workspace = named_workspace()
    if workspace is None or (own := workspace.service) is None:
        return Services(_hosted)
    workspace.enter()
    return Services(_hosted | {workspace.name: lambda: own})


def warm_up(served: Service) -> None:
    """Finish the opening view. Then import the other tabs, and compile datashader."""
    *_, answer = served.refine(State(served.source).request, Ticket())
    if _visited.wait(PAUSE):  # imports would hold the interpreter while that page is being drawn
        time.sleep(PAUSE)
    for name in page.TABS:
        page.tab_class(name)
    reference, chart = answer.outcome.reference, served.source.chart
    chart.raster(reference.guess, reference.window, chart.extent(reference.window), (4, 4))
    # Bokeh collects whenever a tab closes, and need not walk the libraries each time. But what is
    # frozen is never freed, and a visitor's files must be.
    if not _visited.is_set():
        gc.freeze()


def warm_scenes(served: Service) -> None:
    """Compute what the scenes need, which puts it on disk."""
    for choices in (scene.choices for scene in served.source.scenes.values()):
        state = State(served.source, [choices.get("tab", "Maps")])
        state.param.update(**choices)
        for request in [*state.compared, *map(state.request.on, state.period)]:
            served.outcome(request, Ticket())
