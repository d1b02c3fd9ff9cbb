"""The Bokeh models of one linked map, which is updated in place.

These maps are not HoloViews figures because of their speed: see benchmarks/maps.py.
The time to open a page grows with its number of models, so maps share all that they can, and do
without the spare glyphs and grids that `bokeh.plotting` would give them.
"""

import textwrap
from typing import Any

from bokeh import models

from finefield.app.dashboard.views import plots
from finefield.app.plots import atlas, palette
from finefield.app.plots.layers import Display, Picture

SHADOWS = [f"#000000{alpha:02x}" for alpha in range(0, 170, 5)]
IMAGE = {name: name for name in ("image", "x", "y", "dw", "dh")}
BLANK: dict[str, list] = {name: [] for name in IMAGE}
# Pixels around a map's frame. They are fixed, so that the frame's shape follows from the plot's.
BORDER, AXIS, TITLE, HEADING, CAPTION = 58, 30, 26, 22, 17  # the first is for a colour bar
NOTE_WIDTH = 34  # characters
CLEAR = ":host { background: none !important }"
DEGREES = """const east = tick - 360 * Math.round(tick / 360)
return +Math.abs(east).toFixed(2) + '°' + sides[+(east < 0)]"""
# A projected grid's places are interpolated in `Chart.lattice`, whose extent is in its tags.
LON_LAT = """let {x: lon, y: lat} = special_vars
if (lattice.tags.length) {
  const [left, bottom, right, top] = lattice.tags, side = Math.sqrt(lattice.data.x.length)
  const u = (side - 1) * (lon - left) / (right - left)
  const v = (side - 1) * (lat - bottom) / (top - bottom)
  const [i, j] = [u, v].map(place => Math.max(0, Math.min(side - 2, Math.floor(place))))
  const [x, y, z] = ['x', 'y', 'z'].map(name => {
    const at = (row, column) => lattice.data[name][row * side + column]
    const along = row => at(row, i) + (u - i) * (at(row, i + 1) - at(row, i))
    return along(j) + (v - j) * (along(j + 1) - along(j))
  })
  lon = Math.atan2(y, x) * 180 / Math.PI
  lat = Math.atan2(z, Math.hypot(x, y)) * 180 / Math.PI
}
lon -= 360 * Math.round(lon / 360)
const text = (angle, sides) => Math.abs(angle).toFixed(2) + '°' + sides[+(angle < 0)]
return text(lat, 'NS') + ', ' + text(lon, 'EW')"""
# The largest plot in the box whose frame has the shape --aspect, inside borders of --across, --up.
FITTED = """:host { container-type: size; pointer-events: none }
.bk-Plot {
  --gap: 0px; --room: calc(100cqh - var(--gap)); margin-top: var(--gap) !important;
  width: min(100cqw, (var(--room) - var(--up)) * var(--aspect) + var(--across)) !important;
  height: min(var(--room), (100cqw - var(--across)) / var(--aspect) + var(--up)) !important;
  flex: none !important; align-self: center !important; pointer-events: auto
}
.caption {
  position: absolute; top: 0; width: 100% !important; z-index: 1; text-align: center;
  font: 12px/1.25 Helvetica, Arial, sans-serif; color: var(--ink)
}
@container (width < 175px) { .caption { font-size: 10px } }
@container (width < 140px) {  /* with room for a caption's second line */
  .bk-Plot { --gap: 10px }
  .caption { min-height: 25px; align-content: end }
}"""


class Shared:
    """The ranges, axes and overlays that a set of linked maps has in common."""

    def __init__(self, in_degrees: bool) -> None:
        self.x_range, self.y_range = models.Range1d(), models.Range1d()
        self.outlines, self.contour = plots.source("x", "y"), plots.source("x", "y")
        self.stations = plots.source("x", "y", "value", "name", "weight")
        self.marks = plots.source("x", "y", "marker", "text")
        self.shadows, self.towns = plots.source(*IMAGE), plots.source(*atlas.LABEL)
        self.lattice = plots.source("x", "y", "z")
        self.lon_lat = models.CustomJSHover(code=LON_LAT, args={"lattice": self.lattice})
        self.fitted = models.InlineStyleSheet(css=FITTED)
        darkness = models.LinearColorMapper(SHADOWS, low=0, high=1)
        digits = {"anchor": "center", "text_font_size": "11px", "text_color": "black"}
        names = models.Text(
            text="name",
            anchor={"field": "anchor"},
            x_offset="offset",
            text_font_size="11px",
            text_color="white",
            background_fill_color=palette.TOWN,
            padding=(3, 1),
            border_radius=3,
        )
        self.rough_outlines = plots.source("x", "y")  # for thumbnails
        # A dark line in a pale casing shows on every colour, and in both themes.
        casing = models.Line(line_color="white", line_alpha=0.4, line_width=2.2)
        self.ground = {
            "shadows": (self.shadows, models.Image(color_mapper=darkness, **IMAGE)),
            "casing": (self.outlines, casing),
            "outlines": (self.outlines, models.Line(line_color=palette.COAST, line_width=0.7)),
            "contour": (self.contour, models.Line(line_color="#101820", line_width=0.7)),
        }
        self.pins = {
            "towns": (self.towns, models.Scatter(marker="square", size=4, fill_color="white")),
            "names": (self.towns, names),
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
            "major_label_policy": models.NoOverlap(min_distance=6),
        }
        self.axes = {}
        for side, letters in (("below", "EW"), ("left", "NS")):
            degrees = models.CustomJSTickFormatter(code=DEGREES, args={"sides": letters})
            self.axes[side] = common | {"formatter": degrees if in_degrees else kilometres}


class BareMap:
    """A field under other layers. Lay out its `box`, in which the plot keeps the region's shape."""

    def __init__(self, name: str, shared: Shared, borders: dict[str, int], **options: Any) -> None:
        self.image = plots.source(*IMAGE, "units")
        self.colours = models.LinearColorMapper(["black"], low=0, high=1, nan_color=palette.MISSING)
        self._palette: object = None
        field = self.image, models.Image(color_mapper=self.colours, **IMAGE)
        self.parts = {
            part: models.GlyphRenderer(
                name=part,
                data_source=source,
                glyph=glyph,
                view=models.CDSView(filter=shared.everything),
                **dict.fromkeys(("selection_glyph", "nonselection_glyph", "muted_glyph")),
            )
            for part, (source, glyph) in ({"field": field} | self._overlays(shared)).items()
        }
        self.plot = models.Plot(
            name=name,
            title=models.Title(text=" "),
            x_range=shared.x_range,
            y_range=shared.y_range,
            renderers=list(self.parts.values()),
            sizing_mode="stretch_both",
            frame_align=False,
            **{f"min_border_{side}": pixels for side, pixels in borders.items()},
            **options,
        )
        room = {
            "--across": f"{borders['left'] + borders['right']}px",
            "--up": f"{borders['top'] + borders['bottom']}px",
            "--aspect": "1",
        }
        self.box = models.Column(
            self.plot, sizing_mode="stretch_both", stylesheets=[shared.fitted], styles=room
        )

    def _overlays(self, shared: Shared) -> dict[str, tuple]:
        return {
            "outlines": (
                shared.rough_outlines,
                models.Line(line_color=palette.OUTLINE, line_width=0.6),
            )
        }

    def show(self, picture: Picture, display: Display, raster: dict[str, list]) -> None:
        colours, low, high, units = picture.colouring(display)
        if colours is not self._palette:
            self._palette, self.colours.palette = colours, list(colours)
        self.colours.update(low=low, high=high)
        self.plot.title.text = f"{picture.title} ({units})"
        plots.send(self.image, raster | {"units": [units] * len(raster["image"])})


class Thumbnail(BareMap):
    """A map without axes or tools. Its caption is HTML, which can be wider than the map."""

    def __init__(self, name: str, shared: Shared) -> None:
        borders = {"left": 3, "right": 3, "top": CAPTION, "bottom": 5}
        super().__init__(name, shared, borders, title_location=None, toolbar_location=None)
        self.caption = models.Div(render_as_text=True, css_classes=["caption"], margin=0)
        self.box.children.append(self.caption)

    def show(self, picture: Picture, display: Display, raster: dict[str, list]) -> None:
        super().show(picture, display, raster)
        self.caption.text = f"{picture.title}: {picture.note}" if picture.note else picture.title


class MapPlot(BareMap):
    """`bar` is the side of its colour bar, and `mirrored` leaves as much room on the other."""

    def __init__(
        self,
        name: str,
        shared: Shared,
        bar: str = "right",
        mirrored: bool = False,
        heading: str = "",
    ) -> None:
        borders = {
            "left": AXIS + BORDER if mirrored else AXIS,
            "right": BORDER,
            "top": TITLE + HEADING if heading else TITLE,
            "bottom": AXIS,
        }
        super().__init__(
            name,
            shared,
            borders,
            toolbar_inner=True,
            below=[models.LinearAxis(**shared.axes["below"])],
            # Upright labels, so that zooming cannot widen the axis.
            left=[models.LinearAxis(major_label_orientation="vertical", **shared.axes["left"])],
        )
        tips = {
            "field": [("value", "@image{0.00} @units"), ("at", "$x{place}")],
            "stations": [("station", "@name @value{0.00}"), ("weight", "@weight{0.00}")],
        }
        zoom = models.WheelZoomTool(zoom_on_axis=False, visible=False)
        self.pan = models.PanTool(visible=False)
        tools = [self.pan, zoom, models.ResetTool()]
        tools += [
            models.HoverTool(
                renderers=[self.parts[part]],
                tooltips=lines,
                formatters={"$x": shared.lon_lat},
                visible=False,
            )
            for part, lines in tips.items()
        ]
        self.plot.toolbar.update(
            tools=tools, active_scroll=zoom, logo=None, autohide=True, stylesheets=[CLEAR]
        )
        self.plot.add_layout(models.ColorBar(color_mapper=self.colours, width=10, padding=4), bar)
        if heading:
            # Bokeh would put the plot's own title outermost.
            self.plot.title.update(text_font_style="normal", standoff=5)
            above = [self.plot.title, models.Title(text=heading, text_font_size="16px", standoff=4)]
            self.plot.update(title_location=None, above=above)
        self.note = models.Label(
            x=8, y=8, x_units="screen", y_units="screen", text="", padding=4, visible=False
        )
        self.plot.add_layout(self.note)

    def _overlays(self, shared: Shared) -> dict[str, tuple]:
        dots = models.Scatter(fill_color={"field": "value", "transform": self.colours})
        return shared.ground | {"stations": (shared.stations, dots)} | shared.pins

    def show(self, picture: Picture, display: Display, raster: dict[str, list]) -> None:
        super().show(picture, display, raster)
        self.parts["contour"].visible = picture.shows_true_contour
        self.parts["stations"].visible = picture.shows_stations
        self.note.update(text=textwrap.fill(picture.note, NOTE_WIDTH), visible=bool(picture.note))
