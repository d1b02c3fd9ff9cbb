"""Files, forecast runs and versions as one series with one value for each time, lazily."""

import numpy as np
import xarray as xr

from finefield.core.observations import Window
from finefield.data import fields, selection, times, totals
from finefield.data.lazy import combined, derived, map_at, role_of
from finefield.data.units import convert, is_precipitation
from finefield.errors import InputError, Option


def merge_versions(field: xr.DataArray, label: str) -> xr.DataArray:
    """Old ERA5 downloads keep final and preliminary data apart, each missing where the other is."""
    versions = [fields.canonical(field.isel(expver=i), label) for i in range(field.sizes["expver"])]
    return combined(lambda *maps: np.select(~np.isnan(maps), maps, np.nan), *versions)


def join(parts: list[xr.DataArray], labels: list[str]) -> xr.DataArray:
    """Each part keeps its own packing and units. Parts without dates stay in the order given."""
    parts = [along_time(part, label) for part, label in zip(parts, labels, strict=True)]
    first, units = parts[0], parts[0].attrs.get("units")
    parts = [fields.on_grid_of(p, first, label) for p, label in zip(parts, labels, strict=True)]
    kinds = {times.is_dated(p) and (times.calendar_of(p), p["time"].dtype.kind) for p in parts}
    if len(kinds) > 1:
        raise InputError(f"{labels[0]} and the files after it are not all in one calendar.")
    if {"minimum", "maximum"} <= set(map(times.statistic_of, parts)):
        raise InputError(f"{labels[0]} and the files after it mix minima and maxima. Give one.")
    steps = [(i, step) for i, part in enumerate(parts) for step in range(part.sizes.get("time", 1))]
    coords = {}
    for name in times.COORDINATES if times.is_dated(first) else ():
        if all(name in part.coords for part in parts):
            values = np.concatenate([np.atleast_1d(part[name].values) for part in parts])
            coords[name] = "time", values, first[name].attrs
    timeline = xr.DataArray(np.arange(len(steps)), coords, "time")
    timeline = timeline.sortby("time") if coords else timeline

    def read(step: int, window: Window) -> np.ndarray:
        i, own = steps[timeline.values[step]]
        values, theirs = map_at(parts[i], own, window), parts[i].attrs.get("units")
        return values if theirs == units else convert(values, theirs, str(units), label=labels[i])

    return derived(read, first, timeline, first)


def has_runs_by_steps(field: xr.DataArray) -> bool:
    """Whether its times are a table of forecast runs and lead times."""
    return "valid_time" in field.coords and field["valid_time"].ndim > 1


def along_time(field: xr.DataArray, label: str) -> xr.DataArray:
    """Canonical, with any table of runs and lead times laid out by the times it is valid at."""
    field = times.with_valid_times(field)
    if not has_runs_by_steps(field):
        return fields.canonical(field, label)
    dims = field["valid_time"].dims
    dim = next((dim for dim in dims if times.is_time(field[dim])), dims[0])
    runs = [fields.canonical(field.isel({dim: i}), label) for i in range(field.sizes[dim])]
    # cfgrib fills the first and last run with empty maps for the hours that were not downloaded.
    for end in (0, -1):
        maps = fields.as_series(runs[end])
        present = [i for i, values in enumerate(maps.variable) if values.notnull().any()]
        runs[end] = maps[present or slice(None)]
    return join(runs, [label] * len(runs))


def _least(field: xr.DataArray, cost: np.ndarray, *keys: np.ndarray) -> xr.DataArray:
    """Of each group of steps that share all `keys`, the one with the least cost."""
    order = np.argsort(cost, kind="stable")
    return field[order[np.unique(np.column_stack(keys)[order], axis=0, return_index=True)[1]]]


def _with_choices(field: xr.DataArray, select: dict[str, str], label: str) -> xr.DataArray:
    """Of the `run` and the `period` that the user selected."""
    role, run, period = role_of(field), select.get("run"), select.get("period")
    if period not in (None, "shortest", "longest") or (period and "period" not in field.coords):
        raise InputError(
            "The period in ", Option("select", role), " is the shortest or longest of those stated."
        )
    if run not in (None, "latest"):
        if times.RUN not in field.coords or not selection.matches(field[times.RUN], run).any():
            raise InputError(f"{label} has no run of {run}. Check ", Option("select", role), ".")
        field = field[selection.matches(field[times.RUN], run)]
    if period is not None:
        length = field["period"].values * (1 if period == "shortest" else -1)
        field = _least(field, length, times.seconds_of(field), times.runs_of(field))
    if run == "latest":
        field = _least(field, -times.runs_of(field), times.seconds_of(field))
    return field


def _check_distinct(field: xr.DataArray, label: str) -> None:
    lengths = field["period"].values if "period" in field.coords else np.zeros(len(field), int)
    records = np.column_stack([times.seconds_of(field), times.runs_of(field), lengths])
    _, first, counts = np.unique(records, axis=0, return_index=True, return_counts=True)
    if counts.max() > 1:
        raise InputError(
            f"{times.dates_of(field)[first[counts.argmax()]]} is in two of the files or records of "
            f"{label}. A series takes each time once, from one run and one member."
        )


def _check_one_at_a_time(field: xr.DataArray, label: str) -> None:
    seconds, runs, role = times.seconds_of(field), times.runs_of(field), role_of(field)
    order = np.lexsort((-runs, seconds))
    if (overlaps := np.diff(runs[order]) < 0).any():
        step = order[overlaps.argmax()]
        run = str(field[times.RUN].values[step])[:16].replace(" ", "T")
        raise InputError(
            f"{label} has forecast runs that overlap at {times.dates_of(field)[step]}. Choose "
            "one, as with ",
            Option("select", role, f"run={run}"),
            ", or each time's newest with run=latest.",
        )
    if (repeats := np.diff(seconds[order]) == 0).any():
        pair = order[repeats.argmax() :][:2]
        short, long = (times.length_text(n) for n in np.sort(field["period"].values[pair]))
        raise InputError(
            f"{label} has two totals or extremes for {times.dates_of(field)[pair[0]]}, over "
            f"{short} and {long}. Choose with ",
            Option("select", role, "period=longest"),
            " or period=shortest.",
        )


def resolved(field: xr.DataArray, label: str, select: dict[str, str]) -> xr.DataArray:
    """A canonical field with one value for each time, dated by the interval that it covers.

    Totals whose stated intervals begin together become each step's own amount. A field that
    needs no change is returned itself.
    """
    if "time" in field.dims and times.is_dated(field):
        _check_distinct(field, label)
        if times.has_bounds(field) and is_precipitation(field):
            field = totals.differenced(field, label)
        if times.has_bounds(field) and (lasts := field["period"].values > 0).any():
            field = field if lasts.all() else field[lasts]
        field = _with_choices(field, select, label)
        _check_one_at_a_time(field, label)
    return times.dated_by_intervals(field)
