"""One variable of one file, or of several that make a series."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from finefield.data import fields, times
from finefield.data.axes import UnplacedError, layout_of, mapping_of
from finefield.data.formats import open_datasets
from finefield.data.grid_file import GridFile
from finefield.data.series import join, merge_versions
from finefield.data.units import convert, is_rate
from finefield.errors import InputError
from finefield.variables import VARIABLES


class Quantity(NamedTuple):
    standard_names: tuple[str, ...]
    usual_names: tuple[str, ...]  # in lower case
    units: str | None  # that it must convert to; None if it may have none


QUANTITIES = {
    **{name: Quantity(v.standard_names, v.usual_names, v.units) for name, v in VARIABLES.items()},
    "height": Quantity(
        ("surface_altitude", "surface_geopotential", "geopotential", "geopotential_height"),
        ("elevation", "orog", "z", "geopotential_at_surface", "hgt", "hsurf", "dem", "topo"),
        "m",
    ),
    "land": Quantity(
        ("land_binary_mask", "land_area_fraction"),
        ("lsm", "sftlf", "land_sea_mask", "landmask", "fr_land", "land"),
        None,
    ),
    "humidity": Quantity(("relative_humidity",), ("hurs", "rh", "r2", "rh2m"), "%"),
}
ANYTHING = Quantity((), (), None)


@dataclass(frozen=True)
class _Request:
    quantity: str | None
    variable: str | None
    units: str | None
    crs: str | None
    step: int | None
    flag: str | None

    def option(self, name: str) -> str:
        """How the caller supplies a missing fact."""
        return f"{self.flag}-{name}" if self.flag else f"open_field(..., {name}=)"


def _grids(datasets: list[xr.Dataset]) -> list[tuple[xr.DataArray, xr.Dataset]]:
    return [(a, d) for d in datasets for a in d.data_vars.values() if a.ndim >= 2]


def _holds(array: xr.DataArray, wanted: Quantity) -> tuple[bool, bool]:
    """Whether it has the quantity's CF name, and whether one of its usual names."""
    standard = {array.attrs.get("standard_name"), array.attrs.get("GRIB_cfName")}
    return bool(standard & set(wanted.standard_names)), str(
        array.name
    ).lower() in wanted.usual_names


def _choose(
    path: Path, request: _Request, optional: bool
) -> tuple[xr.DataArray, xr.Dataset] | None:
    grids = _grids(open_datasets(path))
    wanted = QUANTITIES.get(request.quantity or "", ANYTHING)
    if request.variable is not None:
        found = [grid for grid in grids if grid[0].name == request.variable]
    else:
        standard, usual = ([g for g in grids if _holds(g[0], wanted)[i]] for i in (0, 1))
        found = standard or usual or ([] if optional else grids)
    if len(found) == 1:
        return found[0]
    if optional:
        return None
    names = ", ".join(str(array.name) for array, _ in grids) or "none"
    raise InputError(
        f"Cannot tell which variable of {path} is {request.variable or request.quantity or 'meant'}"
        f". Its grids are: {names}. Name one with {request.option('variable')}."
    )


def _with_bounds(field: xr.DataArray, dataset: xr.Dataset) -> xr.DataArray:
    """A DataArray cannot hold the bounds of its times, so they become its periods."""
    for stamps in field.coords.values():
        name = stamps.encoding.get("bounds") or stamps.attrs.get("bounds")
        if name in dataset.variables and times.is_time(stamps) and times.is_time(dataset[name]):
            bounds = times.to_seconds(dataset[name].transpose(*stamps.dims, ...).values)
            if (period := np.ptp(bounds, axis=-1)).min() > 0:
                elapsed = times.to_seconds(np.atleast_1d(stamps.values)) - bounds.min(-1)
                return field.assign_coords(
                    period=(stamps.dims, period, {"units": "s"}),
                    elapsed=(stamps.dims, elapsed.reshape(stamps.shape)),
                )
    return field


def _placed(
    field: xr.DataArray, dataset: xr.Dataset, path: Path, request: _Request
) -> xr.DataArray:
    """With the places and the grid mapping that its file has but does not link to it."""
    for name, array in dataset.data_vars.items():
        if str(name).lower() in ("lat", "lon", "latitude", "longitude") and name != field.name:
            if set(array.dims) <= set(field.dims):
                field = field.assign_coords({name: array.variable})
        elif array.ndim == 0 and mapping_of(field) is None and "grid_mapping_name" in array.attrs:
            field = field.assign_coords({name: array.variable})
    if request.crs is not None:
        import pyproj

        try:
            attrs = pyproj.CRS.from_user_input(request.crs).to_cf()
        except pyproj.exceptions.CRSError:
            raise InputError(f"{request.option('crs')} must be like EPSG:27700.") from None
        if (old := mapping_of(field)) is not None:
            field = field.drop_vars([old.name])
        field = field.assign_coords(crs=((), 0, attrs))
    try:
        layout_of(field, str(path))
    except UnplacedError as error:
        raise InputError(f"{error} Give {request.option('crs')}, such as EPSG:27700.") from None
    return field


def _open_one(path: Path, request: _Request, optional: bool = False) -> xr.DataArray | None:
    if (found := _choose(path, request, optional)) is None:
        return None
    field = _with_bounds(_placed(*found, path, request), found[1]).copy(deep=False)
    field.encoding = {"source": str(path)}
    if request.units is not None:
        field.attrs["units"] = request.units
    target = QUANTITIES.get(request.quantity or "", ANYTHING).units
    if target and not field.attrs.get("units"):
        raise InputError(
            f"{path} does not state its units, and they are never guessed. "
            f"Give {request.option('units')}, such as {target}."
        )
    if target:
        label = f"{field.name} in {path}"
        convert(np.zeros(1), field.attrs["units"], target, label=label, period=np.ones(1))
    return merge_versions(field, str(path)) if "expver" in field.dims else field


def _dated(field: xr.DataArray, start: str, request: _Request) -> xr.DataArray:
    label = field.encoding["source"]
    field = fields.canonical(field, label)
    count = field.sizes.get("time", 1)
    if count > 1 and request.step is None:
        raise InputError(f"Say how far apart the maps of {label} are: {request.option('step')}.")
    try:
        first = pd.to_datetime(start, format="ISO8601", utc=True).tz_localize(None)
    except ValueError:
        raise InputError(f"{request.option('start')} must be a date like 1983-01-01.") from None
    stamps = (first + pd.to_timedelta(np.arange(count) * (request.step or 0), "s")).to_numpy()
    return field.assign_coords(time=stamps if "time" in field.dims else stamps[0])


def expand(paths: str | Path | Sequence[str | Path]) -> list[Path]:
    """Patterns are expanded here too, as Python and some shells leave them as they are."""
    found: list[Path] = []
    for path in [paths] if isinstance(paths, str | Path) else paths:
        matches = [path] if Path(path).exists() else sorted(glob.glob(str(path)))  # noqa: PTH207
        if not matches:
            raise InputError(f"There is no file {path}.")
        found += map(Path, matches)
    return found


def find_field(path: Path, quantity: str, crs: str | None = None) -> xr.DataArray | None:
    """A quantity that a file holds under a name that leaves no doubt, if it does."""
    request = _Request(quantity, None, None, crs, None, None)
    return _open_one(expand(path)[0], request, optional=True)


def open_grid(file: GridFile, quantity: str | None, role: str) -> xr.DataArray:
    """The variable that `file` describes. `role` names the input in messages, as "terrain" does."""
    facts = {name: getattr(file, name) for name in ("variable", "units", "crs", "start", "step")}
    return open_field(file.paths, quantity, flag="--" + role.replace("_", "-"), **facts)


def open_field(
    paths: str | Path | Sequence[str | Path],
    quantity: str | None = "temperature",
    *,
    variable: str | None = None,
    units: str | None = None,
    crs: str | None = None,
    start: str | None = None,
    step: str | None = None,
    flag: str | None = None,
) -> xr.DataArray:
    """A gridded variable of NetCDF, Zarr, GRIB or GeoTIFF files. No value is read until needed.

    Args:
        paths: a file, a pattern, or several files that make one series in time.
        quantity: temperature, precipitation, height, land or humidity, which is found by its CF
            name or a usual one; None for a file's only grid.
        variable: its name in the file, where that is not enough.
        units: in place of the file's own.
        crs: such as "EPSG:27700", in place of the file's own.
        start: the date of the first map, where the file has none.
        step: such as "1D": how long each value covers, and how far apart undated maps are.
        flag: the command's flag for this file, for messages.

    Raises:
        InputError: with the missing fact, and the argument that supplies it.
    """
    if quantity is not None and quantity not in QUANTITIES:
        raise InputError(f"There is no quantity {quantity!r}. Choose {', '.join(QUANTITIES)}.")
    period = None if step is None else times.duration(step, f"{flag}-step" if flag else "step")
    request, files = _Request(quantity, variable, units, crs, period, flag), expand(paths)
    parts = [part for path in files if (part := _open_one(path, request)) is not None]
    field = parts[0] if len(parts) == 1 else join(parts, files)
    label = field.encoding["source"]
    if start is not None:
        field = _dated(field, start, request)
    if period is not None:
        field = times.with_periods(fields.canonical(field, label), period)
    if is_rate(field.attrs.get("units")) and "period" not in fields.canonical(field, label).coords:
        raise InputError(
            f"{label} holds a rate, and does not say how long each value lasts. "
            f"Give {request.option('step')}, such as 1D."
        )
    return field
