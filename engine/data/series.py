"""Several fields on one grid as one, lazily."""

from pathlib import Path

import numpy as np
import xarray as xr

from finefield.core.observations import Window
from finefield.data import fields, times
from finefield.data.lazy import derived, map_at
from finefield.data.units import convert
from finefield.errors import InputError


def merge_versions(field: xr.DataArray, label: str) -> xr.DataArray:
    """Old ERA5 downloads keep final and preliminary data apart, each missing where the other is."""
    versions = [fields.canonical(field.isel(expver=i), label) for i in range(field.sizes["expver"])]

    def read(step: int, window: Window) -> np.ndarray:
        values = map_at(versions[0], step, window)
        for later in versions[1:]:
            values = np.where(np.isnan(values), map_at(later, step, window), values)
        return values

    return derived(read, versions[0], versions[0], versions[0])


def join(parts: list[xr.DataArray], paths: list[Path]) -> xr.DataArray:
    """Each file keeps its own packing and units. Files without dates stay in the order given."""
    parts = [fields.canonical(part, str(path)) for part, path in zip(parts, paths, strict=True)]
    first, units = parts[0], parts[0].attrs.get("units")
    parts = [fields.on_grid_of(p, first, str(path)) for p, path in zip(parts, paths, strict=True)]
    kinds = {times.is_dated(p) and (times.calendar_of(p), p["time"].dtype.kind) for p in parts}
    if len(kinds) > 1:
        raise InputError(f"{paths[0]} and the files after it are not all in one calendar.")
    steps = [(part, step) for part in parts for step in range(part.sizes.get("time", 1))]
    coords = {}
    for name in times.COORDINATES if times.is_dated(first) else ():
        if all(name in part.coords for part in parts):
            values = np.concatenate([np.atleast_1d(part[name].values) for part in parts])
            coords[name] = "time", values, first[name].attrs
    timeline = xr.DataArray(np.arange(len(steps)), coords, "time")
    if coords:
        timeline = timeline.sortby("time")
        if (twice := timeline.indexes["time"].duplicated()).any():
            raise InputError(
                f"{times.dates_of(timeline)[twice.argmax()]} is in two of the files given with "
                f"{paths[0]}. A series takes each time once."
            )

    def read(step: int, window: Window) -> np.ndarray:
        part, own = steps[timeline.values[step]]
        values, theirs = map_at(part, own, window), part.attrs.get("units")
        label = part.encoding["source"]
        return values if theirs == units else convert(values, theirs, str(units), label=label)

    series = derived(read, first, timeline, first)
    series.encoding["source"] = f"{paths[0]} to {paths[-1]} ({len(paths)} files)"
    return series
