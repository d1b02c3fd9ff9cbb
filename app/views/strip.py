"""The mean and its error across λ, on common scales."""

import panel as pn
from bokeh import models
from bokeh.plotting import figure

from finefield.app import palette
from finefield.app.laboratory import Laboratory
from finefield.app.views import geography
from finefield.app.views.layers import LAYERS
from finefield.experiments.study import SWEEP_STRENGTHS

ROWS = ("mean", "error")
PIXELS = 256
GAP = 0.04  # of a map's width


class StripView(pn.viewable.Viewer):
    """Each row is one plot, with a map for each λ side by side."""

    def __init__(self, laboratory: Laboratory) -> None:
        super().__init__()
        self.laboratory = laboratory
        self.rows = {name: self._row(name) for name in ROWS}
        self._drawn: object = None
        laboratory.param.watch(self._draw, "strip")

    @staticmethod
    def _row(name: str) -> tuple[figure, models.ColumnDataSource, models.LinearColorMapper]:
        source = models.ColumnDataSource({"image": [], "x": [], "dh": []})
        colours = models.LinearColorMapper(
            list(LAYERS[name].colours), low=0, high=1, nan_color=palette.MISSING
        )
        plot = figure(
            name=f"strip-{name}",
            title=" ",
            tools="",
            toolbar_location=None,
            sizing_mode="stretch_both",
            match_aspect=True,
            outline_line_color=None,
        )
        slots = range(len(SWEEP_STRENGTHS))
        plot.x_range.range_padding = plot.y_range.range_padding = 0
        plot.line([-0.5, len(slots) - 0.5], [0, 0], alpha=0)  # holds the places of missing maps
        plot.image(
            source=source, image="image", x="x", y=0, dw=1 - GAP, dh="dh", color_mapper=colours
        )
        plot.grid.visible = plot.yaxis.visible = False
        plot.xaxis.ticker = list(slots)
        plot.xaxis.major_label_overrides = {i: f"λ = {s:g}" for i, s in enumerate(SWEEP_STRENGTHS)}
        plot.xaxis.axis_line_color = plot.xaxis.major_tick_line_color = None
        plot.xaxis.major_tick_out = 0
        plot.add_layout(models.ColorBar(color_mapper=colours, width=10, padding=4), "right")
        plot.min_border_right = 55
        return plot, source, colours

    def __panel__(self) -> pn.viewable.Viewable:
        plots = (pn.pane.Bokeh(plot, sizing_mode="stretch_both") for plot, *_ in self.rows.values())
        return pn.Column(*plots, sizing_mode="stretch_both", min_height=330)

    def _draw(self, *_: object) -> None:
        strip = self.laboratory.strip
        method, density, _strength = self.laboratory.strip_cells[0]
        if self._drawn == (method, density, strip):
            return
        self._drawn = method, density, strip
        hint = "" if strip or method != "sda" else ": press “Run sda” to compute these maps"
        for name, (plot, source, colours) in self.rows.items():
            layer = LAYERS[name]
            plot.title.text = f"{name.title()} of {method} at {density:g}% ({layer.units}){hint}"
            data: dict[str, list] = {"image": [], "x": [], "dh": []}
            for strength, outcome in strip.items():
                field = outcome.truth.copy(data=layer.values(outcome, 0))
                view = geography.extent_of(field)
                data["image"] += geography.raster(field, view, (PIXELS, PIXELS))["image"]
                data["x"].append(SWEEP_STRENGTHS.index(strength) - (1 - GAP) / 2)
                data["dh"].append((1 - GAP) * field.shape[0] / field.shape[1] / outcome.aspect)
                colours.low, colours.high = layer.limits(outcome)
            source.data = data
