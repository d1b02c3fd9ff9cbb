"""A row of small maps on one colour scale, as one plot."""

import numpy as np
from bokeh import models

from finefield.app.dashboard.layers import Display, Picture
from finefield.app.dashboard.views import plots
from finefield.app.plots import palette
from finefield.app.plots.geography import Chart
from finefield.experiments.outcome import Backdrop

PIXELS = 256
GAP = 0.04  # of a map's width


class Strip:
    def __init__(self, name: str, chart: Chart) -> None:
        self.chart = chart
        self.images, self.slots = plots.source("image", "x", "dh"), plots.source("x")
        self.colours = models.LinearColorMapper(
            palette.MAGNITUDE, low=0, high=1, nan_color=palette.MISSING
        )
        self.plot = plot = plots.graph(
            name,
            match_aspect=True,
            outline_line_color=None,
            background_fill_color=None,
            min_border_right=55,
        )
        plot.x_range.range_padding = plot.y_range.range_padding = 0
        plot.line("x", 0, source=self.slots, alpha=0)  # holds the places of missing maps
        plot.image(
            source=self.images,
            image="image",
            x="x",
            y=0,
            dw=1 - GAP,
            dh="dh",
            color_mapper=self.colours,
            name="field",
        )
        plot.grid.visible = plot.yaxis.visible = False
        plot.xaxis.update(
            ticker=models.FixedTicker(),
            axis_line_color=None,
            major_tick_line_color=None,
            major_tick_out=0,
        )
        self.bar = models.ColorBar(
            color_mapper=self.colours,
            width=10,
            padding=4,
            visible=False,
            ticker=models.BasicTicker(desired_num_ticks=4),
        )
        plot.add_layout(self.bar, "right")

    def label(self, title: str, labels: list[str]) -> None:
        self.plot.title.text = title
        self.plot.xaxis[0].ticker.ticks = list(range(len(labels)))
        self.plot.xaxis.major_label_overrides = dict(enumerate(labels))
        plots.send(self.slots, {"x": [-0.5, len(labels) - 0.5]})

    def show(self, frames: dict[int, tuple[Picture, Backdrop]], display: Display) -> None:
        """`frames` are keyed by their places in the row."""
        data: dict[str, list] = {"image": [], "x": [], "dh": []}
        for place, (picture, backdrop) in frames.items():
            if picture.values is not None:
                values, window = display.shown(picture.values, picture.measure), backdrop.window
                data["image"] += self.chart.raster(
                    values, window, self.chart.extent(window), (PIXELS, PIXELS)
                )["image"]
                data["x"].append(place - (1 - GAP) / 2)
                data["dh"].append((1 - GAP) * np.divide(*values.shape) / backdrop.aspect)
                low, high = picture.limits(display)
                self.colours.update(
                    palette=list(display.colours(picture.scale)), low=low, high=high
                )
        self.bar.visible = bool(data["image"])
        plots.send(self.images, data)
