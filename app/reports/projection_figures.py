"""Figures of a projection, drawn by matplotlib."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from finefield.app.plots import palette
from finefield.app.plots import projection_style as style
from finefield.app.reports.page import legend, panels
from finefield.downscaler import asset
from finefield.projections.assessment import PERCENTILES, Assessment
from finefield.projections.periods import Period
from finefield.projections.tally import FIELDS

MOST_PIXELS = 400  # cells drawn along a map's side
MAP_WIDTH = 3.4  # inches
LINES = {"downscaled": "-", "native": ":"}


@functools.cache
def _outlines() -> xr.Dataset:
    return xr.load_dataset(asset("outlines.nc"))


def _map_panels(assessment: Assessment, count: int) -> tuple[Figure, list[Axes]]:
    lon, lat = assessment.lon, assessment.lat
    stretch = 1 / max(math.cos(math.radians(lat.mean())), 0.1)
    height = np.clip(MAP_WIDTH * stretch * np.ptp(lat) / np.ptp(lon), 1.2, 5)
    figure, axes = panels(count, 3, MAP_WIDTH, height + 0.7)
    x = lon.min() - 10 + (_outlines()["lon"].to_numpy() - lon.min() + 10) % 360
    y = _outlines()["lat"].to_numpy()
    near = (x < lon.max() + 5) & (y > lat.min() - 5) & (y < lat.max() + 5)
    kept = near | np.roll(near, 1)  # the point after a run becomes its break
    for axis in axes:
        axis.plot(np.where(near, x, np.nan)[kept], y[kept], color="#30363c", linewidth=0.4)
        axis.set(xlim=(lon.min(), lon.max()), ylim=(lat.min(), lat.max()), aspect=stretch)
        axis.set_facecolor(palette.MISSING)
        axis.tick_params(labelsize="small")
    return figure, axes


def _draw(
    assessment: Assessment,
    axes: Sequence[Axes],
    maps: dict[str, np.ndarray],
    scale: style.Scale,
    units: str,
) -> None:
    """Maps on one colour scale."""
    stride = math.ceil(max(assessment.lon.shape) / MOST_PIXELS)
    some = np.s_[::stride, ::stride]
    for axis, (title, values) in zip(axes, maps.items(), strict=True):
        mesh = axis.pcolormesh(
            assessment.lon[some],
            assessment.lat[some],
            values[some],
            cmap=ListedColormap(list(scale.colours)),
            vmin=scale.low,
            vmax=scale.high,
        )
        axis.set_title(title, fontsize="medium", parse_math=False)
    aspect = 25 * min(len(axes), 3)
    mesh.figure.colorbar(mesh, ax=axes, label=units, location="bottom", aspect=aspect)


def change_figure(assessment: Assessment, period: Period) -> Figure:
    figure, axes = _map_panels(assessment, 3)
    maps = {f"{period.name}: {name}": map_ for name, map_ in assessment.change(period).items()}
    units = style.units(assessment, difference=True)
    for part in (slice(0, 2), slice(2, 3)):
        own = dict(list(maps.items())[part])
        _draw(assessment, axes[part], own, style.change_scale(assessment, own.values()), units)
    return figure


def highest_figure(assessment: Assessment) -> Figure:
    figure, axes = _map_panels(assessment, 3)
    fields = assessment.highest().fields()
    maps = dict(zip(FIELDS, fields, strict=True))
    _draw(assessment, axes, maps, style.value_scale(assessment, fields), style.units(assessment))
    return figure


def correction_figure(assessment: Assessment) -> Figure:
    figure, axes = _map_panels(assessment, len(assessment.periods))
    maps = {period.name: assessment.correction(period) for period in assessment.periods}
    scale = style.change_scale(assessment, maps.values())
    _draw(assessment, axes, maps, scale, style.units(assessment, difference=True))
    return figure


def offset_figure(assessment: Assessment) -> Figure:
    figure, (axis,) = panels(1, 1, 6, 2.2)
    offsets = assessment.offsets()
    for name, marker in zip(offsets, "os", strict=True):
        axis.plot(offsets[name].to_numpy(), marker=marker, label=f"downscaled less {name}")
    axis.axhline(0, color="grey", linewidth=0.8)
    axis.set_xticks(range(len(offsets)), offsets.index, parse_math=False)
    axis.set_ylabel(f"Offset ({style.offset_units(assessment)})")
    return legend(figure)


def distribution_figure(assessment: Assessment) -> Figure:
    figure, (left, right) = panels(2, 2, 5, 3.2)
    for field, line in LINES.items():
        shares, shifts = assessment.distributions(field), assessment.shifts(field)
        for name, colour in style.period_colours(assessment).items():
            label = f" {name}" if line == "-" else None  # matplotlib hides a leading underscore
            left.plot(100 * shares[name], line, color=colour, label=label)
            if name in shifts:
                right.plot(shifts[name].to_numpy(), line, color=colour)
    left.set(xlabel=style.units(assessment), ylabel="Share of values (%)")
    left.set_yscale("log" if assessment.is_amount else "linear")
    right.axhline(0, color="grey", linewidth=0.8)
    right.set_xticks(range(len(PERCENTILES)), [f"{p:g}" for p in PERCENTILES], fontsize="small")
    right.set(xlabel="Percentile", ylabel=f"Shift ({style.units(assessment, difference=True)})")
    return legend(figure)


def spread_figure(assessment: Assessment) -> Figure:
    figure, (axis,) = panels(1, 1, 6, 2.6)
    shares = assessment.spreads()
    for name, colour in style.period_colours(assessment).items():
        axis.plot(100 * shares[name], drawstyle="steps-mid", color=colour, label=f" {name}")
    axis.set_xlabel(f"Spread ({style.units(assessment, difference=True)})")
    axis.set_ylabel(f"Share of {assessment.time_step}s (%)")
    return legend(figure)
