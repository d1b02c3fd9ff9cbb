"""The server's CPU time to update six linked maps: python benchmarks/maps.py

It compares the dashboard's Bokeh maps with HoloViews' DynamicMaps, which also update in place:
of the project's own map, and of a bare image, the least that HoloViews can draw. Each update gives
every map new values, a title and limits, and ends when its message to the browser is made.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial

import holoviews as hv
import numpy as np
from bokeh import models
from bokeh.document import Document
from bokeh.protocol import Protocol

from finefield.app.dashboard.views.map_plot import MapPlot, Shared
from finefield.app.plots.geography import Chart
from finefield.app.plots.layers import Display, Picture
from finefield.app.plots.maps import field_map
from finefield.data.grids import Geographic
from finefield.variables import TEMPERATURE

MAPS, SIDE, UPDATES = 6, 256, 15
CHART = Chart.of(Geographic(33 + np.arange(SIDE) / 24, -114 + np.arange(SIDE) / 24))
DISPLAY = Display(TEMPERATURE)
Update = Callable[[Picture], None]


def picture(number: int) -> Picture:
    values = np.random.default_rng(number).normal(size=(SIDE, SIDE)).astype("f4")
    return Picture(f"Field {number}", values, "field", (-3, 3 + number))


def with_bokeh(document: Document) -> Update:
    shared = Shared(in_degrees=True)
    shared.outlines.data = CHART.outlines(CHART.extent(CHART.whole))
    maps = [MapPlot(f"map-{number}", shared) for number in range(MAPS)]
    document.add_root(models.Row(children=[each.box for each in maps]))

    def update(new: Picture) -> None:
        for each in maps:
            each.show(new, DISPLAY, CHART.image(new.shown(DISPLAY), CHART.whole))

    update(picture(0))
    return update


def whole_map(data: Picture) -> hv.Overlay:
    return field_map(CHART, data.shown(DISPLAY), data.title, data.colouring(DISPLAY))


def bare_image(data: Picture) -> hv.Image:
    image = hv.Image(data.shown(DISPLAY), bounds=CHART.extent(CHART.whole))
    return image.opts(title=data.title, clim=data.automatic, colorbar=True)


def with_holoviews(draw: Callable[[Picture], object], document: Document) -> Update:
    pipe = hv.streams.Pipe(data=picture(0))
    layout = hv.Layout([hv.DynamicMap(draw, streams=[pipe]) for _ in range(MAPS)])
    renderer = hv.renderer("bokeh").instance(mode="server", webgl=False)
    document.add_root(renderer.get_plot(layout, doc=document).state)
    return pipe.send


def measure(build: Callable[[Document], Update]) -> tuple[float, float]:
    """CPU seconds to build the maps, and the median for an update."""
    document, events, seconds = Document(), [], []
    started = time.process_time()
    update = build(document)
    document.to_json()
    built = time.process_time() - started
    document.on_change(lambda event: events.append(event))
    for number in range(1, UPDATES + 1):
        new = picture(number)
        events.clear()
        started = time.process_time()
        update(new)
        message = Protocol().create("PATCH-DOC", events)
        seconds.append(time.process_time() - started)
        assert len(message.buffers) >= MAPS, "a map was not updated"
    return built, statistics.median(seconds)


if __name__ == "__main__":
    builders = {
        "Bokeh": with_bokeh,
        "HoloViews": partial(with_holoviews, whole_map),
        "HoloViews, bare": partial(with_holoviews, bare_image),
    }
    for name, build in builders.items():
        measure(build)  # fills caches
        built, updated = measure(build)
        print(f"{name:16} build {1000 * built:4.0f} ms   update {1000 * updated:4.0f} ms")
