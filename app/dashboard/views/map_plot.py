"""The Bokeh models of one linked map, which is updated in place.

These maps are not HoloViews figures because of their speed: see benchmarks/maps.py.
The time to open a page grows with its number of models, so maps share all that they can, and do
without the spare glyphs and grids that `bokeh.plotting` would give them.
"""

from bokeh import models

from finefield.app.dashboard.views import plots
from finefield.app.plots import palette
from finefield.app.plots.layers import Display, Picture

SHADOWS = [f"#000000{alpha:02x}" for alpha in range(0, 170, 5)]
IMAGE = {name: name for name in ("image", "x", "y", "dw", "dh")}
BORDER = 58  # pixels; room for a colour bar
CLEAR = ":host { background: none !important }"
DEGREES = """const east = tick - 360 * Math.round(tick / 360)
return +Math.abs(east).toFixed(2) + '°' + sides[+(east < 0)]"""


class Shared:
    """The ranges, axes and overlays that a set of linked maps has in common."""

    def __init__(self, in_degrees: bool) -> None:
        self.x_range, self.y_range = models.Range1d(), models.Range1d()
        self.outlines, self.contour = plots.source("x", "y"), plots.source("x", "y")
        self.stations = plots.source("x", "y", "value", "name", "weight")
        self.marks = plots.source("x", "y", "marker", "text")
        self.shadows = plots.source(*IMAGE)
        darkness = models.LinearColorMapper(SHADOWS, low=0, high=1)
        digits = {"anchor": "center", "text_font_size": "11px", "text_color": "black"}
        self.ground = {
            "shadows": (self.shadows, models.Image(color_mapper=darkness, **IMAGE)),
            "outlines": (self.outlines, models.Line(line_color=palette.OUTLINE, line_width=0.7)),
            "contour": (self.contour, models.Line(line_color="#101820", line_width=0.7)),
        }
        self.pins = {
            "marks": (
                self.marks,
                models.Scatter(marker="marker", size=17, fill_color=palette.MARK),
            ),
            "ranks": (self.marks, models.Text(text="text", **digits)),
        }
        self.everything = models.AllIndices()
        kilometres = models.PrintfTickFormatter(format="%g km")
        common = {
            "ticker": models.BasicTicker(desired_num_ticks=4, num_minor_ticks=0),
            "major_label_policy": models.AllLabels(),
        }
        self.axes = {}
        for side, letters in (("below", "EW"), ("left", "NS")):
            degrees = models.CustomJSTickFormatter(code=DEGREES, args={"sides": letters})
            self.axes[side] = common | {"formatter": degrees if in_degrees else kilometres}


class MapPlot:
    """`bar` is the side of its colour bar, and `mirrored` leaves as much room on the other."""

    def __init__(
        self, name: str, shared: Shared, bar: str = "right", mirrored: bool = False
    ) -> None:
        self.image = plots.source(*IMAGE, "units")
        self.colours = models.LinearColorMapper(["black"], low=0, high=1, nan_color=palette.MISSING)
        self._palette: object = None
        fill = {"field": "value", "transform": self.colours}
        layers = {
            "field": (self.image, models.Image(color_mapper=self.colours, **IMAGE)),
            **shared.ground,
            "stations": (shared.stations, models.Scatter(fill_color=fill)),
            **shared.pins,
        }
        self.parts = {
            part: models.GlyphRenderer(
                name=part,
                data_source=source,
                glyph=glyph,
                view=models.CDSView(filter=shared.everything),
                **dict.fromkeys(("selection_glyph", "nonselection_glyph", "muted_glyph")),
            )
            for part, (source, glyph) in layers.items()
        }
        tips = {
            "field": [("value", "@image{0.00} @units"), ("at", "$x{0.00}, $y{0.00}")],
            "stations": [("station", "@name @value{0.00}"), ("weight", "@weight{0.00}")],
        }
        zoom = models.WheelZoomTool(zoom_on_axis=False, visible=False)
        tools = [models.PanTool(visible=False), zoom, models.ResetTool()]
        tools += [
            models.HoverTool(renderers=[self.parts[part]], tooltips=lines, visible=False)
            for part, lines in tips.items()
        ]
        # Fixed borders give every map the same frame, which the shared ranges need.
        self.plot = models.Plot(
            name=name,
            title=models.Title(text=" "),
            x_range=shared.x_range,
            y_range=shared.y_range,
            renderers=list(self.parts.values()),
            toolbar=models.Toolbar(
                tools=tools, active_scroll=zoom, logo=None, autohide=True, stylesheets=[CLEAR]
            ),
            toolbar_inner=True,
            below=[models.LinearAxis(**shared.axes["below"])],
            # Upright labels, so that zooming cannot widen the axis.
            left=[models.LinearAxis(major_label_orientation="vertical", **shared.axes["left"])],
            sizing_mode="stretch_both",
            min_border_left=30 + BORDER if mirrored else 30,
            min_border_right=BORDER,
        )
        self.plot.add_layout(models.ColorBar(color_mapper=self.colours, width=10, padding=4), bar)
        self.note = models.Label(
            x=8, y=8, x_units="screen", y_units="screen", text="", padding=4, visible=False
        )
        self.plot.add_layout(self.note)

    def show(self, picture: Picture, display: Display, raster: dict[str, list]) -> None:
        colours, low, high, units = picture.colouring(display)
        if colours is not self._palette:
            self._palette, self.colours.palette = colours, list(colours)
        self.colours.update(low=low, high=high)
        self.plot.title.text = f"{picture.title} ({units})"
        self.parts["contour"].visible = picture.shows_true_contour
        self.parts["stations"].visible = picture.shows_stations
        self.note.update(text=picture.note, visible=bool(picture.note))
        plots.send(self.image, raster | {"units": [units] * len(raster["image"])})
