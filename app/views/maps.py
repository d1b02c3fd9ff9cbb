"""The linked maps. Their plots are made once and updated in place."""

import numpy as np
import panel as pn
from bokeh import events, models

from finefield.app.session import Session
from finefield.app.views import geography
from finefield.app.views.layers import LAYERS
from finefield.app.views.map_plot import MapPlot, Shared
from finefield.experiments.outcome import Outcome
from finefield.methods import METHODS

COLUMNS = 3
FEWEST_PIXELS = 320  # per side of a raster, however small its frame


class MapsView(pn.viewable.Viewer):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.state = session, session.state
        self.shared = Shared()
        self.maps = [MapPlot(name, layer, self.shared) for name, layer in LAYERS.items()]
        self._extent: geography.Extent | None = None
        self._frame = (260, 260)
        self._drawn: dict[object, np.ndarray] = {}

        self.maps[0].plot.on_change("inner_width", self._resized)
        self.maps[0].plot.on_change("inner_height", self._resized)
        for map_plot in self.maps:
            map_plot.plot.on_event(events.RangesUpdate, self._zoomed)
        session.param.watch(self._draw, ["outcome", "complete"])
        self.state.param.watch(self._draw, "threshold")
        self._draw()

    def __panel__(self) -> pn.viewable.Viewable:
        cells = [(m.plot, *divmod(place, COLUMNS)) for place, m in enumerate(self.maps)]
        grid = models.GridBox(
            children=cells, rows="minmax(0, 1fr)", cols="minmax(0, 1fr)", sizing_mode="stretch_both"
        )
        return pn.pane.Bokeh(grid, sizing_mode="stretch_both", min_height=520)

    def _resized(self, attr: str, old: int, new: int) -> None:
        if new > 0:
            width, height = self._frame
            self._frame = (new, height) if attr == "inner_width" else (width, new)
            self._fit(keep_zoom=self.shared.view != self.shared.home)
            self._draw()

    def _fit(self, *, keep_zoom: bool) -> None:
        if self._extent is not None:
            home = geography.fit_frame(self._extent, self._frame)
            view = geography.fit_frame(self.shared.view, self._frame) if keep_zoom else home
            self.shared.show(view, home)

    def _zoomed(self, event: events.Event) -> None:
        self._draw()

    def _changed(self, key: object, values: np.ndarray) -> bool:
        """Sending a map to the browser costs far more than comparing it."""
        same = key in self._drawn and np.array_equal(self._drawn[key], values, equal_nan=True)
        self._drawn[key] = values
        return not same

    def _draw(self, *_: object) -> None:
        outcome: Outcome | None = self.session.outcome
        if outcome is None:
            return
        if (extent := geography.extent_of(outcome.truth)) != self._extent:
            self._extent, self.shared.outlines.data = extent, dict(geography.outlines_near(extent))
            self._fit(keep_zoom=False)
        if self._changed("stations", outcome.stations.to_numpy()):
            self.shared.stations.data = {
                name: c.to_numpy("f4") for name, c in outcome.stations.items()
            }
        west, south, east, north = self.shared.view
        seen = outcome.stations["lon"].between(west, east) & outcome.stations["lat"].between(
            south, north
        )
        dot = float(np.clip(90 / max(seen.sum(), 1) ** 0.5, 1.2, 8))
        lines = geography.contour(outcome.truth, self.state.threshold)
        if self._changed("contour", lines["x"]):
            self.shared.contour.data = lines
        for map_plot in self.maps:
            self._draw_layer(map_plot, outcome)
            if map_plot.layer.shows_stations:
                map_plot.dots.glyph.update(size=dot, line_width=dot / 6)

    def _draw_layer(self, map_plot: MapPlot, outcome: Outcome) -> None:
        layer, threshold = map_plot.layer, self.state.threshold
        values, note = layer.values(outcome, threshold), ""
        if layer.needs_members and not self.session.complete:
            values, note = np.full_like(values, np.nan), "Drawing the members…"
        elif layer.needs_members and not outcome.has_members:
            is_ensemble = METHODS[self.session.shown.settings.method].is_ensemble
            note = "One member is no ensemble" if is_ensemble else "This method has no ensemble"
        low, high = layer.limits(outcome)
        map_plot.colours.update(low=low, high=high)
        map_plot.note.update(text=note, visible=bool(note))
        map_plot.plot.title.text = f"{layer.title.format(threshold=threshold)} ({layer.units})"
        width, height = (max(FEWEST_PIXELS, side) for side in self._frame)
        data = geography.raster(outcome.truth.copy(data=values), self.shared.view, (width, height))
        if self._changed(layer.title, np.append(data["image"][0], data["x"] + data["y"])):
            map_plot.image.data = data
