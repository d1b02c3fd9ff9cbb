"""Maps that pan and zoom together, with stations, marks and outlines in common."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import panel as pn
from bokeh import events

from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.map_plot import BLANK, BareMap, MapPlot, Thumbnail
from finefield.app.dashboard.views.tab import Tab
from finefield.app.dashboard.views.viewport import Viewport
from finefield.app.plots import geography, palette
from finefield.app.plots.layers import Picture, on_common_limits
from finefield.experiments.outcome import Outcome

FEWEST_PIXELS = 320  # per side of a raster, however small its frame
CLICK_REACH = 10  # pixels


class MapSet:
    """`on_tap` is given a tapped cell, and how many cells away a tap still reaches."""

    def __init__(
        self,
        tab: Tab,
        frame: tuple[int, int] = (260, 260),
        on_tap: Callable[[tuple[int, int], float], None] | None = None,
    ) -> None:
        self.tab, self.visit, self.state = tab, tab.visit, tab.state
        self.chart, self.on_tap = self.state.source.chart, on_tap or self.visit.click
        self.viewport = Viewport(self.chart, self.state, frame, self._refresh)
        self.shared, self.maps = self.viewport.shared, list[BareMap]()
        self.visible = True  # False while its tab shows another set
        self._drawn: tuple[Outcome, Sequence[Picture]] | None = None
        self.state.watch(self._refresh, ["zoom", "added", "cell", "suggest", "towns"])
        self.visit.suggestions.param.watch(self._refresh, "result")

    def _added[Map: BareMap](self, added: Map) -> Map:
        self.viewport.watch(added)
        self.maps.append(added)
        return added

    def add(self, name: str, *arguments: Any, **options: Any) -> MapPlot:
        """The other arguments are those of `MapPlot`."""
        added = MapPlot(name, self.shared, *arguments, **options)
        added.plot.on_event(events.Tap, self._tapped)
        return self._added(added)

    def add_thumbnail(self, name: str) -> Thumbnail:
        return self._added(Thumbnail(name, self.shared))

    def _tapped(self, event: events.Tap) -> None:
        left, bottom, right, top = self.viewport.view
        if left <= event.x <= right and bottom <= event.y <= top:  # and not on an axis or a title
            cells_across = (right - left) / (self.chart.x[1] - self.chart.x[0])
            reach = CLICK_REACH * cells_across / self.viewport.frame[0]
            self.on_tap(self.chart.cell_at(event.x, event.y), max(1.5, reach))

    def _refresh(self, *_: object) -> None:
        if self._drawn and self.visible and self.tab.visible:
            with pn.io.unlocked():
                self.show(*self._drawn)

    def _raster(self, values: np.ndarray, outcome: Outcome, frame: tuple[int, int]) -> dict:
        width, height = (max(FEWEST_PIXELS, side) for side in frame)
        window, view = outcome.reference.window, self.viewport.view
        return self.chart.image(*self.chart.raster(values, window, view, (width, height)))

    def _draw_stations(self, outcome: Outcome) -> None:
        stations, (left, bottom, right, top) = outcome.stations, self.viewport.view
        data = self.chart.points(stations[["row", "column"]].to_numpy())
        values = self.state.display.shown(stations["value"].to_numpy("f4"), "value")
        names = stations["name"].fillna("").tolist()
        plots.send(
            self.shared.stations,
            data | {"value": values, "name": names, "weight": stations["weight"].to_numpy()},
        )
        seen = (data["x"] > left) & (data["x"] < right) & (data["y"] > bottom) & (data["y"] < top)
        gap = min(self.viewport.frame) / max(int(seen.sum()), 1) ** 0.5  # pixels between stations
        size = round(float(np.clip(gap / 3, 1.2, 9)), 1)
        ring = palette.RINGS[self.state.source.variable.accumulates]
        for each in self.maps:
            if dots := each.parts.get("stations"):
                dots.glyph.update(size=size, line_width=size / 6, line_color=ring)

    def _draw_marks(self, outcome: Outcome) -> None:
        state, suggested = self.state, self.visit.suggestions.result
        marks = [(station[:2], "triangle", "") for station in state.added]
        marks += [(cell, "plus", "") for cell in outcome.outliers[["row", "column"]].to_numpy()]
        if state.suggest and suggested is not None:
            marks += [(cell, "circle", str(rank)) for rank, cell in enumerate(suggested, start=1)]
        if state.cell:
            marks.append((state.cell, "star", ""))
        cells, markers, texts = ([mark[part] for mark in marks] for part in range(3))
        plots.send(
            self.shared.marks,
            self.chart.points(np.array(cells)) | {"marker": markers, "text": texts},
        )

    def _with_value(self, picture: Picture, outcome: Outcome) -> Picture:
        """With a note of its value at the star, for screens that have no hover."""
        place, display = outcome.reference.place(self.state.cell), self.state.display
        if place is None or picture.values is None or picture.note:
            return picture
        value = display.shown(picture.values[place], picture.measure)
        return replace(picture, note=f"★ {value:.2f} {picture.colouring(display).units}")

    def show(self, outcome: Outcome, pictures: Sequence[Picture]) -> None:
        """Draw one picture on each map. `outcome` gives the region and the stations."""
        self._drawn, reference, display = (outcome, pictures), outcome.reference, self.state.display
        self.viewport.place(self.chart.extent(reference.window))
        pairs = list(zip(self.maps, on_common_limits(pictures), strict=True))
        in_full = [picture for each, picture in pairs if isinstance(each, MapPlot)]
        if any(picture.shows_stations for picture in in_full):
            self._draw_stations(outcome)
        self._draw_marks(outcome)
        if any(picture.shows_true_contour for picture in in_full):
            contour: dict = {"x": [], "y": []}
            if reference.truth is not None:
                contour = self.chart.contour(reference.truth, reference.window, display.threshold)
            plots.send(self.shared.contour, contour)
        shadows = BLANK
        if self.state.shade:
            darkness = geography.shadows(reference.heights, reference.cell_side, reference.aspect)
            shadows = self._raster(darkness, outcome, self.viewport.frame)
        plots.send(self.shared.shadows, shadows)
        for each, picture in pairs:
            frame, raster = (0, 0), BLANK
            if isinstance(each, MapPlot):
                frame, picture = self.viewport.frame, self._with_value(picture, outcome)
            if picture.values is not None:
                raster = self._raster(picture.shown(display), outcome, frame)
            each.show(picture, display, raster)
        self.visit.drawn_limits = {picture.scale: picture.automatic for picture in in_full}
