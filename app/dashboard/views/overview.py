"""The whole terrain, on which a visitor draws a region."""

import functools

import panel as pn
from bokeh import events, models

from finefield.app.dashboard.sources import Source
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.map_plot import IMAGE
from finefield.app.dashboard.views.widgets import explained
from finefield.app.dashboard.visit import Visit
from finefield.app.plots import palette
from finefield.app.plots.geography import Extent, Lines
from finefield.errors import InputError

FRAME = (262, 124)
HELP = "Drag a box to downscale any region. The outline is the present one."


@functools.cache
def _backdrop(source: Source) -> tuple[Extent, dict[str, list], Lines]:
    chart, terrain = source.chart, source.terrain
    whole = slice(0, terrain.shape[0]), slice(0, terrain.shape[1])
    extent, skip = chart.extent(whole), -(-max(terrain.shape) // FRAME[0])
    image = chart.image(terrain[::skip, ::skip].values, whole)
    return chart.fit(extent, FRAME), image, chart.outlines(extent, FRAME[0] // 2)


class OverviewView(pn.viewable.Viewer):
    def __init__(self, visit: Visit) -> None:
        super().__init__()
        self.visit, self.chart = visit, visit.state.source.chart
        view, image, outlines = _backdrop(visit.state.source)
        self.plot = plot = plots.graph(
            "overview",
            "",
            x_range=view[::2],
            y_range=view[1::2],
            x_axis_type=None,
            y_axis_type=None,
            min_border=0,
        )
        colours = models.LinearColorMapper(palette.TERRAIN, nan_color="#00000000")
        plot.image(source=models.ColumnDataSource(image), color_mapper=colours, **IMAGE)
        plot.line(**outlines, color="#9aa3ac", line_width=0.5)
        self.box = plots.source("left", "bottom", "right", "top")
        plot.quad(source=self.box, fill_color=None, line_color="#ff7a33", line_width=2, name="box")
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
            self.visit.draw_region(
                self.chart.region(tuple(event.geometry[k] for k in ("x0", "y0", "x1", "y1")))
            )

    def _outline(self, *_: object) -> None:
        state = self.visit.state
        try:
            edges = [
                [edge]
                for edge in self.chart.extent(
                    state.source.grid.cells_in(state.request.settings.region)
                )
            ]
        except InputError:  # the status line says why
            edges = [[]] * 4
        self.box.data = dict(zip(("left", "bottom", "right", "top"), edges, strict=True))
