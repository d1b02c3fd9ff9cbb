"""The parts of every figure, as HoloViews elements that both Bokeh and matplotlib can render."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import holoviews as hv
import holoviews.plotting.bokeh  # importing a backend registers it; the first is the default
import holoviews.plotting.mpl
import numpy as np
import pandas as pd

from finefield.app.plots import palette

Curves = Mapping[str, pd.Series]  # by label; an index holds x values, or the names of places on x
DASHES = ("dashed", "dotted", "dashdot")
MARKERS = "os^dv<>"
# The ticks in each decade, by the largest ratio of an axis' ends that they suit.
LOG_STEPS: dict[float, tuple[float, ...]] = {
    4: (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8),
    15: (1, 1.5, 2, 3, 5, 7),
    1000: (1, 2, 5),
    np.inf: (1,),
}
TOOLTIPS = [("curve", "$name"), ("at", "@at"), ("value", "@y")]


def styled(
    element: Any, bokeh: dict | None = None, matplotlib: dict | None = None, **common: Any
) -> Any:
    """Set the options that the backends share, and those that each spells in its own way."""
    if "title" in common:  # HoloViews takes a title for a template
        common["title"] = common["title"].replace("{", "{{").replace("}", "}}")
    for backend, own in (("bokeh", bokeh), ("matplotlib", matplotlib)):
        element = element.opts(backend=backend, **common, **own or {})
    return element


def line(x: Any, y: Any, colour: str, width: float = 1.0) -> hv.Curve:
    """A line with no legend and no hover. NaN breaks it."""
    return styled(hv.Curve((x, y)), {"line_width": width}, {"linewidth": 0.7 * width}, color=colour)


def band(x: Any, low: Any, high: Any, colour: str) -> hv.Area:
    area = hv.Area((x, low, high), vdims=["y", "high"])
    bokeh, matplotlib = {"line_width": 0}, {"facecolor": colour, "linewidth": 0}
    return styled(area, bokeh, matplotlib, color=colour, alpha=0.18)


def dots(
    points: hv.Scatter, colour: str, marker: str = "o", size: float = 6, **bokeh: Any
) -> hv.Scatter:
    """Hollow markers, so that one shows through another."""
    return styled(
        points,
        {"size": size, "color": colour, "fill_alpha": 0, "line_width": 1.5} | bokeh,
        {"s": 0.6 * size**2, "color": "none", "edgecolors": colour},
        marker=marker,
    )


def curves(
    table: Curves,
    colours: Mapping[str, str] | None = None,
    *,
    markers: bool = True,
    hover: bool = True,
    dash: str | None = None,
    interpolation: str = "linear",
) -> list[hv.Element]:
    """Labelled lines. Each has its own dashes and marker, so that equal ones all stay visible."""
    layers, tooltips = [], TOOLTIPS if hover else None
    dashes = itertools.chain(["solid"], itertools.cycle(DASHES))
    for (label, series), own_dash, marker in zip(table.items(), dashes, itertools.cycle(MARKERS)):
        colour = colours[label] if colours else palette.line_colour(label)
        if pd.api.types.is_numeric_dtype(series.index):
            x, at = series.index.to_numpy(float), [f"{value:.4g}" for value in series.index]
        else:
            x, at = np.arange(len(series)), list(series.index)
        data = x, series.to_numpy(float), at
        bokeh = {"line_width": 2, "line_dash": dash or own_dash}
        if markers:
            points = hv.Scatter(data, "x", ["y", "at"], label=label)
            layers.append(dots(points, colour, marker, hover_tooltips=tooltips))
            curve = hv.Curve(data[:2], label=label)
        else:
            curve = hv.Curve(data, "x", ["y", "at"], label=label)
            bokeh["hover_tooltips"] = tooltips
        matplotlib = {"linewidth": 1.5, "linestyle": dash or own_dash}
        layers.append(styled(curve, bokeh, matplotlib, color=colour, interpolation=interpolation))
    return layers


def named_places(names: Sequence[str], most: int = 4) -> dict[str, Any]:
    """The options of an x axis that counts its places, as dates of any calendar need."""
    step = int(np.ceil(len(names) / most))
    return {"xticks": list(enumerate(names))[::step], "xlim": (-0.5, len(names) - 0.5)}


def log_axis(axis: str, values: Any) -> dict[str, Any]:
    """The options of a logarithmic "x" or "y" axis over some values, with plain labels."""
    values = np.asarray(values, float)
    values = values[np.isfinite(values) & (values > 0)]
    low, high = (values.min() / 1.16, values.max() * 1.16) if values.size else (0.1, 1.0)
    steps = next(steps for widest, steps in LOG_STEPS.items() if high / low < widest)
    decades = range(int(np.floor(np.log10(low))), int(np.ceil(np.log10(high))))
    ticks = [float(f"{step}e{decade}") for decade in decades for step in steps]
    labelled = [(tick, f"{tick:g}") for tick in ticks if low <= tick <= high]
    return {f"log{axis}": True, f"{axis}lim": (low, high), f"{axis}ticks": labelled}


def graph(
    layers: Sequence[hv.Element],
    title: str,
    xlabel: str,
    ylabel: str,
    legend_columns: int = 4,
    **options: Any,
) -> hv.Overlay:
    defaults = {"show_grid": True, "padding": 0.05}
    legend = {
        "location": "center",
        "margin": 0,
        "padding": 2,
        "spacing": 6,
        "ncols": legend_columns,
    }
    return styled(
        hv.Overlay(list(layers)),
        {"legend_position": "bottom", "legend_opts": legend, "toolbar": None},
        {"aspect": "auto"},
        **defaults | options,
        title=title,
        xlabel=xlabel,
        ylabel=ylabel,
    )
