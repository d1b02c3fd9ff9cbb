"""The Maps tab as a figure for a file."""

import holoviews as hv
import numpy as np
from matplotlib.figure import Figure

from finefield.app.plots import drawing, palette
from finefield.app.plots.geography import Chart, Extent, shadows
from finefield.app.plots.layers import Display, Picture
from finefield.app.plots.maps import field_map, shading
from finefield.app.plots.printing import print_maps
from finefield.experiments.outcome import Outcome


def maps_figure(
    chart: Chart,
    outcome: Outcome,
    pictures: list[Picture],
    display: Display,
    zoom: Extent | None,
    shade: bool,
) -> Figure:
    reference, panels = outcome.reference, []
    width = 3.0 if len(pictures) > 1 else 6.0  # inches
    for picture in pictures:
        if picture.values is None:
            continue
        marks = []
        if shade:
            darkness = shadows(reference.heights, reference.cell_side, reference.aspect)
            marks.append(shading(darkness, chart.extent(reference.window)))
        if picture.shows_true_contour and reference.truth is not None:
            contour = chart.contour(reference.truth, reference.window, display.threshold)
            marks.append(drawing.line(contour["x"], contour["y"], "black", 0.4))
        if picture.shows_stations and len(outcome.stations):
            points = hv.Scatter(chart.points(outcome.stations[["row", "column"]].to_numpy()))
            size = min(np.sqrt(60 * width / len(points)), 4)
            marks.append(
                drawing.dots(points, palette.RINGS[display.variable.accumulates], size=size)
            )
        values, colouring = picture.shown(display), picture.colouring(display)
        panels.append(
            field_map(
                chart,
                values,
                picture.title,
                colouring,
                window=reference.window,
                view=zoom,
                marks=marks,
            )
        )
    return print_maps(panels, width)
