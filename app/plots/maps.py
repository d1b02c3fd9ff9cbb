"""The one HoloViews definition of a map."""

import math
from collections.abc import Sequence

import holoviews as hv
import numpy as np

from finefield.app.plots import palette
from finefield.app.plots.drawing import line, styled
from finefield.app.plots.geography import Chart, Extent
from finefield.app.plots.palette import Colouring
from finefield.core.observations import Window

MOST_PIXELS = 600, 600  # datashader averages a larger field
STRIP_PIXELS = 256  # along a side of a small map; a larger field is thinned
LONGER_SIDE = 300  # screen pixels of a map in a notebook


def image(values: np.ndarray, extent: Extent, colouring: Colouring) -> hv.Image:
    """`values` are (y, x), from the bottom row up."""
    element = hv.Image(np.asarray(values[::-1], "f4"), bounds=extent, vdims="value", label="field")
    bar = {"width": 10, "padding": 4, "bar_line_color": None}
    tooltips = [("value", f"@image{{0.00}} {colouring.units}")]
    return styled(
        element,
        {"colorbar": True, "clabel": "", "colorbar_opts": bar, "hover_tooltips": tooltips},
        {"interpolation": "nearest"},
        cmap=list(colouring.colours),
        clim=(colouring.low, colouring.high),
        clipping_colors={"NaN": palette.MISSING},
    )


def shading(darkness: np.ndarray, extent: Extent) -> hv.RGB:
    """Black that is more opaque where `darkness` is nearer to 1."""
    black = np.zeros((*darkness.shape, 3))
    return hv.RGB(np.dstack([black, 0.65 * darkness[::-1]]), bounds=extent)


def _true_to_scale(
    layers: Sequence[hv.Element], view: Extent, narrowing: float, **options: object
) -> hv.Overlay:
    """`narrowing` is the length on the ground of one unit of x over that of one unit of y."""
    left, bottom, right, top = view
    sides = np.array([(right - left) * narrowing, top - bottom])
    width, height = np.ceil(LONGER_SIDE * sides / sides.max()).astype(int).tolist()
    return styled(
        hv.Overlay(list(layers)),
        {"frame_width": width, "frame_height": height},
        {"aspect": float(sides[0] / sides[1])},
        xlim=(left, right),
        ylim=(bottom, top),
        show_legend=False,
        **options,
    )


def field_map(
    chart: Chart,
    values: np.ndarray,
    title: str,
    colouring: Colouring,
    *,
    window: Window | None = None,
    view: Extent | None = None,
    marks: Sequence[hv.Element] = (),
) -> hv.Overlay:
    """A field under coasts, borders and any `marks`.

    `values` cover `window`, by default the whole grid. `view` is the part to show.
    """
    window = window or chart.whole
    view = view or chart.extent(window)
    values, seen = chart.raster(values, window, view, MOST_PIXELS)
    x, y = chart.outlines(view).values()
    xlabel, ylabel = ("Longitude (°E)", "Latitude (°N)") if chart.in_degrees else ("km", "km")
    return _true_to_scale(
        [image(values, chart.extent(seen), colouring), *marks, line(x, y, palette.OUTLINE, 0.7)],
        view,
        chart.narrowing(view),
        title=f"{title} ({colouring.units})",
        xlabel=xlabel,
        ylabel=ylabel,
    )


def strip(
    fields: dict[str, np.ndarray],
    title: str,
    colouring: Colouring,
    cell_aspect: float = 1.0,
    xlabel: str = "",
) -> hv.Overlay:
    """Small maps of one place in a row, each above its label, as one image."""
    step = math.ceil(max(next(iter(fields.values())).shape) / STRIP_PIXELS)
    small = [field[::step, ::step] for field in fields.values()]
    rows, columns = small[0].shape
    margin = (0, 0), (columns // 50, columns // 50)
    row = np.hstack([np.pad(field, margin, constant_values=np.nan) for field in small])
    extent = -0.5, 0.0, len(fields) - 0.5, len(fields) * rows / row.shape[1]
    return _true_to_scale(
        [image(row, extent, colouring)],
        extent,
        cell_aspect,
        title=f"{title} ({colouring.units})",
        xticks=list(enumerate(fields)),
        xlabel=xlabel,
        yaxis=None,
    )
