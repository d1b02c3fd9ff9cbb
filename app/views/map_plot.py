"""The Bokeh models of one map."""

from bokeh import models
from bokeh.plotting import figure

from finefield.app import palette
from finefield.app.views.geography import Extent
from finefield.app.views.layers import Layer


def _source(*columns: str) -> models.ColumnDataSource:
    return models.ColumnDataSource({column: [] for column in columns})


def _degrees(positive: str, negative: str) -> models.CustomJSTickFormatter:
    code = f"return +Math.abs(tick).toFixed(2) + (tick < 0 ? '°{negative}' : '°{positive}')"
    return models.CustomJSTickFormatter(code=code)


class Shared:
    """What all the maps have in common, and so what links them."""

    def __init__(self) -> None:
        self.x_range, self.y_range = models.Range1d(), models.Range1d()
        self.outlines, self.contour = _source("x", "y"), _source("x", "y")
        self.stations = _source("lon", "lat", "value")

    @property
    def view(self) -> Extent:
        return self.x_range.start, self.y_range.start, self.x_range.end, self.y_range.end

    @property
    def home(self) -> Extent:
        x, y = self.x_range, self.y_range
        return x.reset_start, y.reset_start, x.reset_end, y.reset_end

    def show(self, view: Extent, home: Extent) -> None:
        self.x_range.update(start=view[0], end=view[2], reset_start=home[0], reset_end=home[2])
        self.y_range.update(start=view[1], end=view[3], reset_start=home[1], reset_end=home[3])


class MapPlot:
    def __init__(self, name: str, layer: Layer, shared: Shared) -> None:
        self.layer = layer
        self.image = _source("image", "x", "y", "dw", "dh")
        self.colours = models.LinearColorMapper(list(layer.colours), nan_color=palette.MISSING)
        # Fixed borders give every map the same frame, which the shared ranges need.
        self.plot = plot = figure(
            name=name,
            title=" ",
            x_range=shared.x_range,
            y_range=shared.y_range,
            tools="pan,wheel_zoom,reset",
            active_scroll="wheel_zoom",
            sizing_mode="stretch_both",
            min_border_left=30,
            min_border_right=56,
            background_fill_color="#f4f6f8",
        )
        plot.toolbar.update(logo=None, autohide=True)
        plot.toolbar_inner = True
        plot.title.text_font_size = "12px"  # or the theme that HoloViews brings would enlarge it
        plot.grid.visible = False
        plot.yaxis.major_label_orientation = "vertical"  # so that zooming cannot widen the axis
        plot.select_one(models.WheelZoomTool).zoom_on_axis = False
        for axis, sides in ((plot.xaxis, "EW"), (plot.yaxis, "NS")):
            axis.formatter, axis.minor_tick_line_color = _degrees(*sides), None
            axis.ticker.desired_num_ticks = 4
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
        plot.line("x", "y", source=shared.outlines, color="#30363c", line_width=0.7, alpha=0.75)
        if layer.shows_true_contour:
            plot.line("x", "y", source=shared.contour, color="#101820", line_width=0.7)
        if layer.shows_stations:
            fill = {"field": "value", "transform": self.colours}
            self.dots = plot.scatter(
                "lon", "lat", source=shared.stations, fill_color=fill, line_color="white"
            )
            tips = [("station", "@value{0.00} °C")]
            plot.add_tools(models.HoverTool(renderers=[self.dots], tooltips=tips, visible=False))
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
