"""The whole terrain, on which a visitor draws a region."""

import math
from weakref import WeakKeyDictionary

import panel as pn
from bokeh import events, models
from bokeh.plotting import figure

from finefield.app.dashboard.sources import ServedData
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.map_plot import IMAGE
from finefield.app.dashboard.views.widgets import explained
from finefield.app.dashboard.visit import Visit
from finefield.app.plots import palette
from finefield.app.plots.geography import Extent, Lines
from finefield.errors import InputError

FRAME = (262, 124)
EDGES = ("left", "bottom", "right", "top")
HELP = "Drag a box to downscale any region. The outline is the present one."
TerrainMap = tuple[Extent, dict[str, list], Lines]
_terrain_maps = WeakKeyDictionary[ServedData, TerrainMap]()  # a visitor's own files are freed


def _terrain_map(source: ServedData) -> TerrainMap:
    chart, terrain = source.chart, source.terrain
    extent, step = chart.extent(chart.whole), math.ceil(max(terrain.shape) / FRAME[0])
    image = chart.image(terrain[::step, ::step].values, chart.whole)
    return chart.fit(extent, FRAME), image, chart.outlines(extent, FRAME[0] // 2)


class OverviewView(pn.viewable.Viewer):
    def __init__(self, visit: Visit) -> None:
        super().__init__()
        self.visit, self.chart = visit, visit.state.source.chart
        if (source := visit.state.source) not in _terrain_maps:
            _terrain_maps[source] = _terrain_map(source)
        view, image, outlines = _terrain_maps[source]
        self.plot = plot = figure(
            name="overview",
            tools="",
            toolbar_location=None,
            sizing_mode="stretch_both",
            x_range=view[::2],
            y_range=view[1::2],
            x_axis_type=None,
            y_axis_type=None,
            min_border=0,
        )
        colours = models.LinearColorMapper(palette.TERRAIN, nan_color="#00000000")
        plot.image(source=models.ColumnDataSource(image), color_mapper=colours, **IMAGE)
        plot.line(**outlines, color="#9aa3ac", line_width=0.5)
        self.box = plots.source(*EDGES)
        plot.quad(
            source=self.box, fill_color=None, line_color=palette.CHOSEN, line_width=2, name="box"
        )
        plot.add_tools(select := models.BoxSelectTool(renderers=[]))
        plot.toolbar.active_drag = select
        plot.on_event(events.SelectionGeometry, self._drawn)
        visit.state.watch(self._outline, ["region", "box"])
        self._outline()

    def __panel__(self) -> pn.viewable.Viewable:
        pane = pn.pane.Bokeh(self.plot, sizing_mode="stretch_both", margin=0)
        return pn.Column(
            pane, **explained("overview", HELP, width=FRAME[0], height=FRAME[1], align="center")
        )

    def _drawn(self, event: events.SelectionGeometry) -> None:
        if event.final:
            left, right = sorted(event.geometry[name] for name in ("x0", "x1"))
            bottom, top = sorted(event.geometry[name] for name in ("y0", "y1"))
            window = self.chart.cells_seen((left, bottom, right, top), self.chart.whole)
            self.visit.draw_region(self.chart.region(window))

    def _outline(self, *_: object) -> None:
        try:
            window = self.chart.grid.cells_in(self.visit.state.request.settings.region)
        except InputError:  # the status line says why
            self.box.data = {name: [] for name in EDGES}
        else:
            extent = self.chart.extent(window)
            self.box.data = {name: [edge] for name, edge in zip(EDGES, extent, strict=True)}
