"""The linked maps. Their plots are made once and updated in place."""

import numpy as np
import panel as pn
from bokeh import events, models
from bokeh.plotting import figure

from finefield.app import palette
from finefield.app.session import Session
from finefield.app.views import geography
from finefield.app.views.layers import LAYERS, Layer
from finefield.experiments.outcome import Outcome
from finefield.methods import METHODS

COLUMNS = 3
FEWEST_PIXELS = 320  # per side of a raster, however small its frame


def _source(*columns: str) -> models.ColumnDataSource:
    return models.ColumnDataSource({column: [] for column in columns})


def _degrees(positive: str, negative: str) -> models.CustomJSTickFormatter:
    code = f"return +Math.abs(tick).toFixed(2) + (tick < 0 ? '°{negative}' : '°{positive}')"
    return models.CustomJSTickFormatter(code=code)


class MapPlot:
    def __init__(self, name: str, layer: Layer, maps: "MapsView") -> None:
        self.layer = layer
        self.image = _source("image", "x", "y", "dw", "dh")
        self.colours = models.LinearColorMapper(list(layer.colours), nan_color=palette.MISSING)
        # Fixed borders give every map the same frame, which the shared ranges need.
        self.plot = plot = figure(
            name=name,
            title=" ",
            x_range=maps.x_range,
            y_range=maps.y_range,
            tools="pan,wheel_zoom,reset",
            active_scroll="wheel_zoom",
            sizing_mode="stretch_both",
            min_border_left=44,
            min_border_right=56,
            background_fill_color="#f4f6f8",
        )
        plot.toolbar.update(logo=None, autohide=True)
        plot.toolbar_inner = True
        plot.grid.visible = False
        plot.select_one(models.WheelZoomTool).zoom_on_axis = False
        for axis, sides in ((plot.xaxis, "EW"), (plot.yaxis, "NS")):
            axis.formatter, axis.minor_tick_line_color = _degrees(*sides), None
            axis.ticker.desired_num_ticks = 3
        image = plot.image(
            source=self.image,
            image="image",
            x="x",
            y="y",
            dw="dw",
            dh="dh",
            color_mapper=self.colours,
        )
        bar = models.ColorBar(color_mapper=self.colours, width=10, padding=4)
        plot.add_layout(bar, "right")
        tips = [("value", f"@image{{0.00}} {layer.units}"), ("lon, lat", "$x{0.00}, $y{0.00}")]
        plot.add_tools(models.HoverTool(renderers=[image], tooltips=tips, visible=False))
        plot.line("x", "y", source=maps.outlines, color="#30363c", line_width=0.7, alpha=0.75)
        if layer.shows_true_contour:
            plot.line("x", "y", source=maps.contour, color="#101820", line_width=0.7)
        if layer.shows_stations:
            fill = {"field": "value", "transform": self.colours}
            maps.dots = plot.scatter(
                "lon", "lat", source=maps.stations, fill_color=fill, line_color="white"
            )
            tips = [("station", "@value{0.00} °C")]
            plot.add_tools(models.HoverTool(renderers=[maps.dots], tooltips=tips, visible=False))
        self.note = models.Label(
            x=8,
            y=8,
            x_units="screen",
            y_units="screen",
            text="",
            text_font_size="12px",
            background_fill_color="white",
            padding=4,
            visible=False,
        )
        plot.add_layout(self.note)


class MapsView(pn.viewable.Viewer):
    dots: models.GlyphRenderer

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.state = session, session.state
        self.x_range, self.y_range = models.Range1d(), models.Range1d()
        self.outlines, self.contour = _source("x", "y"), _source("x", "y")
        self.stations = _source("lon", "lat", "value")
        self.maps = [MapPlot(name, layer, self) for name, layer in LAYERS.items()]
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
            self._fit()

    def _fit(self) -> None:
        if self._extent is not None:
            west, south, east, north = geography.fit_frame(self._extent, self._frame)
            self.x_range.update(start=west, end=east, reset_start=west, reset_end=east)
            self.y_range.update(start=south, end=north, reset_start=south, reset_end=north)

    def _zoomed(self, event: events.Event) -> None:
        if (
            self.session.outcome is not None
            and max(self.session.outcome.truth.shape) > FEWEST_PIXELS
        ):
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
            self._extent, self.outlines.data = extent, dict(geography.outlines_near(extent))
            self._fit()
        if self._changed("stations", outcome.stations.to_numpy()):
            self.stations.data = {name: c.to_numpy("f4") for name, c in outcome.stations.items()}
            size = float(np.clip(80 / len(outcome.stations) ** 0.5, 1.2, 8))
            self.dots.glyph.update(size=size, line_width=size / 7)
        lines = geography.contour(outcome.truth, self.state.threshold)
        if self._changed("contour", lines["x"]):
            self.contour.data = lines
        for map_plot in self.maps:
            self._draw_layer(map_plot, outcome)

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
        view = self.x_range.start, self.y_range.start, self.x_range.end, self.y_range.end
        width, height = (max(FEWEST_PIXELS, side) for side in self._frame)
        data = geography.raster(outcome.truth.copy(data=values), view, (width, height))
        if self._changed(layer.title, np.append(data["image"][0], data["x"] + data["y"])):
            map_plot.image.data = data
