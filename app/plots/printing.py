"""HoloViews figures on a matplotlib page, for reports and for PNG, PDF and SVG files."""

import math
from collections.abc import Sequence

import holoviews as hv
from matplotlib import ticker
from matplotlib.figure import Figure
from matplotlib.text import Text

from finefield.app.plots.drawing import styled

FONT_SIZES = {"title": 10, "labels": 9, "ticks": 8}


def print_graphs(
    panels: Sequence[hv.Overlay], columns: int = 3, size: tuple[float, float] = (3.4, 2.8)
) -> Figure:
    """Panels of `size` inches in rows, over one legend.

    HoloViews' own layouts repeat the legend in each panel, and keep every colour bar for good.
    """
    columns = min(columns, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = Figure((size[0] * columns, size[1] * rows + 0.5), layout="compressed")
    entries: dict[str, dict] = {}  # by label, its markers and its line
    for place, panel in enumerate(panels, start=1):
        axis = figure.add_subplot(rows, columns, place)
        renderer = hv.Store.renderers["matplotlib"].instance()
        plot = renderer.get_plot(styled(panel, {}, {"fontsize": FONT_SIZES}), fig=figure, axis=axis)
        for layer in plot.subplots.values():
            if (label := layer.current_frame.label) and not axis.images:
                entries.setdefault(label, {})[type(layer)] = layer.handles["artist"]
        if legend := axis.get_legend():
            legend.remove()
        if axis.images:
            figure.colorbar(axis.images[0]).ax.tick_params(labelsize=FONT_SIZES["ticks"])
        for side in (axis.xaxis, axis.yaxis):
            side.set_minor_formatter(ticker.NullFormatter())
    if entries:
        handles: list = [tuple(artists.values()) for artists in entries.values()]
        figure.legend(
            handles,
            [f" {label}" for label in entries],  # a leading underscore would hide the entry
            loc="outside lower center",
            ncols=min(2 * columns + 1, 6),
            frameon=False,
            handlelength=3,
        )
    for text in figure.findobj(Text):
        text.set_parse_math(False)  # users name periods and regions, and a $ starts no formula
    return figure


def print_maps(maps: Sequence[hv.Overlay], width: float = 3.0) -> Figure:
    """Maps that are `width` inches wide, each with its colour bar."""
    aspect = min(each.opts.get("plot", backend="matplotlib").kwargs["aspect"] for each in maps)
    return print_graphs(maps, size=(width + 1.3, min(width / aspect, 2 * width) + 0.7))
