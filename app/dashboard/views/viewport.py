"""The part of the ground that a set of linked maps shows, with its coasts and towns."""

from collections.abc import Callable
from typing import Any

import numpy as np
from bokeh import events

from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.map_plot import BareMap, MapPlot, Shared, Thumbnail
from finefield.app.plots import atlas
from finefield.app.plots.geography import Chart, Extent

THUMBNAIL_PIXELS = 120  # to which their outlines are thinned
ASPECTS = 0.5, 2.5  # a frame's width over its height; a narrower strip is shown with a margin


class Viewport:
    """Follows and sets `state.zoom`. `frame` is a map's size in pixels, a guess at first."""

    def __init__(
        self, chart: Chart, state: Any, frame: tuple[int, int], resized: Callable[[], None]
    ) -> None:
        self.chart, self.state, self.frame, self.resized = chart, state, frame, resized
        self.shared, self._maps = Shared(chart.in_degrees), list[BareMap]()
        self._extent: Extent = 0.0, 0.0, 1.0, 1.0
        self._aspect, self._outline_pixels = 1.0, max(frame)
        self._outlined: Extent | None = None
        self._panned: object = None  # the zoom that these maps reported themselves

    def watch(self, added: BareMap) -> None:
        self._maps.append(added)
        if isinstance(added, MapPlot):
            added.plot.on_event(events.RangesUpdate, self._zoomed)
            added.plot.on_change("inner_width", self._resized)

    def _fitted(self, extent: Extent) -> Extent:
        return self.chart.fit(extent, (self._aspect, 1))

    @property
    def view(self) -> Extent:
        return self._fitted(self.state.zoom or self._extent)

    def _resized(self, attr: str, old: int, new: int) -> None:
        if new > 0 and new != self.frame[0]:
            self.frame = new, round(new / self._aspect)
            self.resized()

    def _zoomed(self, event: events.RangesUpdate) -> None:
        view = tuple(round(edge, 3) for edge in (event.x0, event.y0, event.x1, event.y1))
        at_home = np.allclose(view, self._fitted(self._extent), rtol=0, atol=2e-3)
        self._panned = self.state.zoom = None if at_home else view

    def _take_shape(self, extent: Extent) -> None:
        self._extent, self._aspect = extent, float(np.clip(self.chart.aspect(extent), *ASPECTS))
        self.frame = self.frame[0], round(self.frame[0] / self._aspect)
        for each in self._maps:
            each.box.styles = each.box.styles | {"--aspect": f"{self._aspect:.4f}"}
        # Bokeh can miss a change of size that a style causes, but a new class has it lay all out.
        self._maps[-1].plot.css_classes = [f"aspect-{1000 * self._aspect:.0f}"]
        if not self.chart.in_degrees:
            self.shared.lattice.update(data=self.chart.lattice(extent), tags=list(extent))

    def place(self, extent: Extent) -> None:
        """Set the ranges. `extent` is that of the maps' data, which gives frames their shape."""
        if extent != self._extent:
            self._take_shape(extent)
        home, view, shared = self._fitted(extent), self.view, self.shared
        for axis, span in enumerate((shared.x_range, shared.y_range)):
            span.update(reset_start=home[axis], reset_end=home[axis + 2])
            if self.state.zoom is None or self.state.zoom != self._panned:
                span.update(start=view[axis], end=view[axis + 2])
        for each in self._maps:
            if isinstance(each, MapPlot):  # a finger on a whole map scrolls the page instead
                each.plot.toolbar.active_drag = each.pan if self.state.zoom else None
        if view != self._outlined:
            self._outlined = view
            shared.outlines.data = self.chart.outlines(view, self._outline_pixels)
            if any(isinstance(each, Thumbnail) for each in self._maps):
                shared.rough_outlines.data = self.chart.outlines(view, THUMBNAIL_PIXELS)
        towns = self.chart.towns
        plots.send(
            shared.towns, atlas.labelled(towns if self.state.towns else towns[:0], view, self.frame)
        )
