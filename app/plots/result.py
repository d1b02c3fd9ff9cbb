"""The standard maps of a result, for a notebook."""

import functools

import holoviews as hv
import numpy as np
import xarray as xr

from finefield.app.plots import maps, palette
from finefield.app.plots.geography import Chart
from finefield.app.plots.naming import faults_of, mean_name
from finefield.data import fields, times
from finefield.data.grids import grid_of
from finefield.errors import InputError
from finefield.variables import VARIABLES

TITLES = {"posterior_mean": "Mean", "spread": "Spread", "ensemble": "First member"}


def plot(result: xr.Dataset) -> hv.Layout:
    """The posterior mean, the spread and the first member of a result, as linked maps.

    A result with several dates gets a menu, and only the date on show is read. Datashader
    averages a grid that has more cells than the map has pixels; zooming brings the detail back.
    """
    if not isinstance(result, xr.Dataset) or not {"posterior_mean", "spread"} <= result.keys():
        raise InputError("Only a result of `downscale` can be plotted, with its mean and spread.")
    hv.extension(hv.Store.current_backend, logo=False)  # a notebook shows nothing without it
    names = [name for name in TITLES if name in result]
    if "ensemble" in result and result.sizes.get("member", 1) == 1:
        names = ["posterior_mean"]
    first = result.isel(member=0, missing_dims="ignore")
    series = {name: fields.canonical(first[name], name) for name in names}
    mean = series["posterior_mean"]
    chart, dates = Chart.of(grid_of(mean)), times.dates_of(mean)
    titles, faults = TITLES | {"posterior_mean": mean_name(result)}, faults_of(result, len(dates))
    amounts = {variable.units for variable in VARIABLES.values() if variable.accumulates}

    @functools.lru_cache(maxsize=len(names))
    def read(name: str, date: str) -> np.ndarray:
        return series[name].isel(time=dates.index(date), missing_dims="ignore").to_numpy()

    @functools.lru_cache(maxsize=len(names))
    def colouring(name: str, date: str) -> palette.Colouring:
        units = series[name].attrs.get("units", "")
        colours = palette.MAGNITUDE if name == "spread" else palette.FIELDS[units in amounts]
        values = read("spread" if name == "spread" else "posterior_mean", date)
        return palette.spanning(values, colours, units.replace("deg", "°"))

    def draw(
        name: str, date: str = dates[0], x_range: tuple | None = None, y_range: tuple | None = None
    ) -> hv.Overlay:
        whole = view = chart.extent(chart.whole)
        if x_range and y_range:
            view = x_range[0], y_range[0], x_range[1], y_range[1]
        values, window = chart.raster(read(name, date), chart.whole, view, maps.MOST_PIXELS)
        words = titles[name], date, faults[dates.index(date)]
        title = ", ".join(word for word in words if word)
        # The limits stay those of the whole grid, so that a reset returns to it.
        return maps.field_map(
            chart, values, title, colouring(name, date), window=window, view=whole
        )

    is_large = max(chart.grid.shape) > max(maps.MOST_PIXELS)
    menu = [hv.Dimension("date", values=dates)] if len(dates) > 1 else []

    def panel(name: str) -> hv.Overlay | hv.DynamicMap:
        if not menu and not is_large:
            return draw(name)
        streams = [hv.streams.RangeXY()] if is_large else []
        return hv.DynamicMap(
            lambda *date, **view: draw(name, *date, **view),
            kdims=menu,
            streams=streams,
            cache_size=1,
        )

    return hv.Layout([panel(name) for name in names]).cols(2).opts(title="")
