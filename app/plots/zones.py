"""A map of values by zone."""

import holoviews as hv
import numpy as np

from finefield.app.plots.drawing import line
from finefield.app.plots.geography import Chart
from finefield.app.plots.maps import field_map
from finefield.app.plots.palette import Colouring
from finefield.core.observations import Window
from finefield.extras import impact_library
from finefield.zones.weights import Weights

PIXELS = 1000  # across a map, below which an outline's detail is dropped


def _outlines(chart: Chart, weights: Weights, window: Window) -> hv.Curve:
    shapely = impact_library("shapely")
    shapes = weights.zones.shapes[weights.areas.sum(axis=1) > 0]
    shapes = shapely.simplify(shapes, np.ptp(chart.grid.lonlat(window)[1]) / PIXELS)
    rings = shapely.get_rings(shapely.get_parts(shapes))
    places, ring = shapely.get_coordinates(rings, return_index=True)
    x, y = chart.placed(*places.T).values()
    breaks = np.flatnonzero(np.diff(ring)) + 1
    return line(np.insert(x, breaks, np.nan), np.insert(y, breaks, np.nan), "white", 1.2)


def zone_map(
    chart: Chart,
    weights: Weights,
    values: np.ndarray,
    present: np.ndarray,
    window: Window,
    title: str,
    colouring: Colouring,
) -> hv.Overlay:
    """Each cell that is `present` takes the value of the zone that covers most of it."""
    field = np.full(present.shape, np.nan)
    field.flat[weights.cells] = values[weights.areas.argmax(axis=0)]
    marks = [_outlines(chart, weights, window)]
    shown = np.where(present, field, np.nan)
    return field_map(chart, shown, title, colouring, window=window, marks=marks)
