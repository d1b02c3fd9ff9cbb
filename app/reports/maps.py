"""The dashboard's maps as a figure."""

import math

from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from finefield.app import palette
from finefield.app.views import geography
from finefield.app.views.layers import LAYERS
from finefield.experiments.outcome import Outcome

COLUMNS = 3
MAP_WIDTH = 3.0  # inches


def maps_figure(outcome: Outcome, threshold: float, title: str) -> Figure:
    layers = [layer for layer in LAYERS.values() if outcome.has_members or not layer.needs_members]
    west, south, east, north = extent = geography.extent_of(outcome.truth)
    stretch = 1 / math.cos(math.radians((south + north) / 2))
    rows, height = (
        math.ceil(len(layers) / COLUMNS),
        MAP_WIDTH * stretch * (north - south) / (east - west),
    )
    figure = Figure((COLUMNS * (MAP_WIDTH + 1.3), rows * (height + 0.7) + 0.4), layout="compressed")
    figure.suptitle(title)
    for place, layer in enumerate(layers, start=1):
        axis = figure.add_subplot(rows, COLUMNS, place, facecolor=palette.MISSING)
        low, high = layer.limits(outcome)
        image = axis.imshow(
            layer.values(outcome, threshold),
            ListedColormap(list(layer.colours)),
            vmin=low,
            vmax=high,
            origin="lower",
            extent=(west, east, south, north),
            aspect=stretch,
            interpolation="nearest",
        )
        axis.autoscale(False)
        axis.plot(*geography.outlines_near(extent).values(), color="#30363c", linewidth=0.4)
        if layer.shows_true_contour:
            axis.plot(*geography.contour(outcome.truth, threshold).values(), "k", linewidth=0.3)
        if layer.shows_stations:
            area = min(300 / len(outcome.stations), 12)
            axis.scatter("lon", "lat", area, "white", data=outcome.stations, linewidths=0)
        axis.set_title(layer.title.format(threshold=threshold), fontsize="medium")
        figure.colorbar(image, label=layer.units)
    figure.supxlabel("Longitude (°E)", fontsize="medium")
    figure.supylabel("Latitude (°N)", fontsize="medium")
    return figure
