"""What this process serves: the samples, unless `finefield serve` has named other files."""

import functools
import gc
from pathlib import Path

import platformdirs

from finefield.app.runner import Errand, Runner
from finefield.app.service import Service
from finefield.app.sources import Source, sample_source
from finefield.app.state import State
from finefield.app.store import Store
from finefield.app.views.geography import chart_of
from finefield.errors import InputError

_hosted: list[Service] = []


def host(source: Source | None = None, cache: Path | None = None) -> Service:
    """Decide what is served, before the first visitor comes."""
    folder = cache or platformdirs.user_cache_path("finefield")
    try:
        store = Store(folder)
    except OSError as error:
        raise InputError(
            f"Cannot keep results in {folder} ({error}). Give another --cache."
        ) from None
    _hosted[:] = [Service(source or sample_source(), Runner(), store)]
    return _hosted[0]


def service() -> Service:
    return _hosted[0] if _hosted else host()


@functools.cache
def warm_up(served: Service) -> None:
    """Finish the opening view, and compile datashader."""
    backdrop = served.outcome(State(served.source).request, Errand()).backdrop
    chart = chart_of(served.source)
    chart.raster(backdrop.coarse, backdrop.window, chart.extent(backdrop.window), (4, 4))
    gc.freeze()  # Bokeh collects whenever a tab closes, and need not walk the libraries each time


def warm_scenes(served: Service) -> None:
    """Compute what the scenes need, which puts it on disk."""
    for choices in (scene.choices for scene in served.source.scenes.values()):
        state = State(served.source, [choices.get("tab", "Maps")])
        state.param.update(**choices)
        for request in [*state.compared, *map(state.request.on, state.period)]:
            served.outcome(request, Errand())
