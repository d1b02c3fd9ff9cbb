"""The part of the ground that a set of linked maps shows, kept true to scale."""

from collections.abc import Callable
from typing import Any

import numpy as np
from bokeh import events, models

from finefield.app.dashboard.views.map_plot import Shared
from finefield.app.plots.geography import Chart, Extent


class Viewport:
    """Follows and sets `state.zoom`. `frame` is a map's size in pixels, a guess at first."""

    def __init__(
        self, chart: Chart, state: Any, frame: tuple[int, int], resized: Callable[[], None]
    ) -> None:
        self.chart, self.state, self.frame, self.resized = chart, state, frame, resized
        self.shared, self._home = Shared(chart.in_degrees), (0.0, 0.0, 1.0, 1.0)
        self._extent: Extent | None = None
        self._panned: object = None  # the zoom that these maps reported themselves

    def watch(self, plot: models.Plot) -> None:
        plot.on_event(events.RangesUpdate, self._zoomed)
        for side in ("inner_width", "inner_height"):
            plot.on_change(side, self._resized)

    @property
    def view(self) -> Extent:
        return self.chart.fit(self.state.zoom, self.frame) if self.state.zoom else self._home

    def _resized(self, attr: str, old: int, new: int) -> None:
        frame = (new, self.frame[1]) if attr == "inner_width" else (self.frame[0], new)
        if new > 0 and frame != self.frame:
            self.frame, self._panned = frame, None
            self.resized()

    def _zoomed(self, event: events.RangesUpdate) -> None:
        view = tuple(round(edge, 3) for edge in (event.x0, event.y0, event.x1, event.y1))
        at_home = np.allclose(view, self._home, rtol=0, atol=2e-3)
        self._panned = self.state.zoom = None if at_home else view

    def place(self, extent: Extent) -> None:
        """Set the ranges. `extent` is that of the maps' data, to which a reset returns."""
        if extent != self._extent:
            self._extent, self.shared.outlines.data = extent, self.chart.outlines(extent)
        home = self._home = self.chart.fit(extent, self.frame)
        for axis, span in enumerate((self.shared.x_range, self.shared.y_range)):
            span.update(reset_start=home[axis], reset_end=home[axis + 2])
            if self.state.zoom is None or self.state.zoom != self._panned:
                span.update(start=self.view[axis], end=self.view[axis + 2])
