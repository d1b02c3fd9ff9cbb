"""The Maps tab as a figure."""

import math
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from finefield.app.dashboard.layers import Display, Picture
from finefield.app.plots import palette
from finefield.app.plots.geography import Chart, Extent, shadows
from finefield.experiments.outcome import Outcome

COLUMNS = 3
MAP_WIDTH, LARGE_WIDTH = 3.0, 6.0  # inches


def maps_figure(
    chart: Chart,
    outcome: Outcome,
    pictures: list[Picture],
    display: Display,
    zoom: Extent | None,
    shade: bool,
) -> Figure:
    backdrop, pictures = outcome.backdrop, [p for p in pictures if p.values is not None]
    extent = chart.extent(backdrop.window)
    left, bottom, right, top = view = zoom or extent
    width, columns = (MAP_WIDTH, COLUMNS) if len(pictures) > 1 else (LARGE_WIDTH, 1)
    stretch, rows = 1 / chart.narrowing(view), math.ceil(len(pictures) / columns)
    height = width * float(np.clip(stretch * (top - bottom) / (right - left), 0.3, 2))
    figure = Figure((columns * (width + 1.3), rows * (height + 0.7) + 0.5), layout="compressed")
    placed: dict[str, Any] = {
        "origin": "lower",
        "extent": extent[::2] + extent[1::2],
        "aspect": stretch,
        "interpolation": "nearest",
    }
    for place, picture in enumerate(pictures, start=1):
        axis = figure.add_subplot(rows, columns, place, facecolor=palette.MISSING)
        (low, high), colours = (
            picture.limits(display),
            ListedColormap(list(display.colours(picture.scale))),
        )
        image = axis.imshow(
            display.shown(picture.values, picture.measure), colours, vmin=low, vmax=high, **placed
        )
        if shade:
            darkness = 0.65 * shadows(backdrop.heights, backdrop.cell_side, backdrop.aspect)
            axis.imshow(np.dstack([0 * darkness] * 3 + [darkness]), **placed)
        axis.plot(*chart.outlines(extent).values(), color="#30363c", linewidth=0.4)
        if picture.shows_true_contour and backdrop.truth is not None:
            axis.plot(
                *chart.contour(backdrop.truth, backdrop.window, display.threshold).values(),
                "k",
                linewidth=0.3,
            )
        if picture.shows_stations and len(stations := outcome.stations):
            points = chart.points(stations[["row", "column"]].to_numpy())
            axis.scatter(
                points["x"],
                points["y"],
                min(100 * width / len(stations), 12),
                palette.RINGS[display.variable.accumulates],
                linewidths=0,
            )
        axis.set(xlim=(left, right), ylim=(bottom, top))
        axis.set_title(picture.title, fontsize="medium")
        figure.colorbar(image, label=picture.units(display))
    figure.supxlabel(
        "Longitude (°E)" if chart.in_degrees else "Along the grid (km)", fontsize="medium"
    )
    figure.supylabel("Latitude (°N)" if chart.in_degrees else "Up the grid (km)", fontsize="medium")
    return figure
