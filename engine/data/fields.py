"""Gridded fields. A canonical one has dimensions ([time], lat, lon), with both axes ascending."""

from pathlib import Path

import numpy as np
import xarray as xr

from finefield.data.units import convert
from finefield.errors import InputError
from finefield.settings import STATISTICS

_AXES = {
    "lat": ({"lat", "latitude"}, {"degrees_north", "degree_north"}),
    "lon": ({"lon", "longitude"}, {"degrees_east", "degree_east"}),
}
SAME_CELL = 0.02  # cells: coordinates this close differ only by rounding, as in float32


def open_field(
    path: str | Path, standard_name: str = "air_temperature", variable: str | None = None
) -> xr.DataArray:
    """A NetCDF file's variable, lazily: the named one, the only grid, or the one of a CF name."""
    try:
        dataset = xr.open_dataset(path, engine="netcdf4")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as NetCDF: {error}") from None
    bounds = {array.attrs.get("bounds") for array in dataset.coords.values()}
    grids = [
        str(n) for n, array in dataset.data_vars.items() if array.ndim >= 2 and n not in bounds
    ]
    if variable is not None:
        matches = [name for name in grids if name == variable]
    else:
        named = [n for n in grids if dataset[n].attrs.get("standard_name") == standard_name]
        matches = named or grids
    if len(matches) != 1:
        raise InputError(
            f"Cannot tell which variable of {path} is {variable or standard_name}. "
            f"Its grids are: {', '.join(grids) or 'none'}."
        )
    return dataset[matches[0]]


def find_axis(field: xr.DataArray, axis: str, label: str) -> str:
    """The name of the dimension that is `axis`, 'lat' or 'lon'."""
    names, units = _AXES[axis]
    for dim in map(str, field.dims):
        attrs = field[dim].attrs
        rotated = str(attrs.get("standard_name")).startswith("grid_") or dim == f"r{axis}"
        known = dim.lower() in names or attrs.get("standard_name") in names
        if dim in field.coords and not rotated and (known or attrs.get("units") in units):
            return dim
    raise InputError(
        f"{label} has no {max(names)} axis; its dimensions are {', '.join(map(str, field.dims))}. "
        "Put it on a latitude-longitude grid."
    )


def _is_time(coordinate: xr.DataArray) -> bool:
    return coordinate.dtype.kind == "M" or hasattr(coordinate.values.flat[0], "calendar")


def _eastward(longitudes: np.ndarray) -> np.ndarray:
    """The same meridians, numbered so that they run without a jump from the widest gap on."""
    ring = np.sort(longitudes % 360)
    gaps = np.diff(ring, prepend=ring[-1] - 360)
    west = longitudes[longitudes % 360 == ring[gaps.round(3).argmax()]].min()
    return longitudes - 360 * np.floor((longitudes - west) / 360)


def canonical(field: xr.DataArray, label: str) -> xr.DataArray:
    """Name and order the dimensions. The values stay unread, in their own units."""
    if not isinstance(field, xr.DataArray) or field.size == 0:
        raise InputError(f"{label} must be an xarray DataArray that holds at least one value.")
    lat, lon = find_axis(field, "lat", label), find_axis(field, "lon", label)
    others = [dim for dim in field.dims if dim not in (lat, lon)]
    times = [dim for dim in others if dim == "time" or _is_time(field[dim])][:1]
    for dim in set(others) - set(times):
        if field.sizes[dim] > 1:
            raise InputError(f"{label} has an extra dimension, '{dim}'. Select one value of it.")
        field = field.isel({dim: 0}, drop=True)
    stamps = {str(k): v for k, v in field.coords.items() if k in ("time", "valid_time")}
    field = field.reset_coords(drop=True).transpose(*times, lat, lon)
    field = field.rename({lat: "lat", lon: "lon", **dict.fromkeys(times, "time")})
    if stamps and not times:
        field = field.assign_coords(time=stamps[max(stamps)].variable)
    field = field.assign_coords(
        lat=field["lat"].values.astype(float), lon=_eastward(field["lon"].values.astype(float))
    )
    for axis in ("lat", "lon"):
        values, first = np.unique(field[axis].values, return_index=True)
        if len(values) < 2 or not np.isfinite(values).all():
            raise InputError(f"{label} needs at least two distinct, finite values of {axis}.")
        if not np.array_equal(values, field[axis].values):
            field = field.isel({axis: first})
    return field


def read_values(field: xr.DataArray, units: str, label: str) -> np.ndarray:
    """A field's values in `units`, with anything infinite as missing."""
    values = convert(field.values, field.attrs.get("units"), units, label=label)
    return np.where(np.isfinite(values), values, np.nan)


def spacing(axis: np.ndarray) -> float:
    return float(axis[-1] - axis[0]) / (len(axis) - 1)


def on_grid_of(field: xr.DataArray, terrain: xr.DataArray, label: str) -> xr.DataArray:
    """`field` with the very coordinates of `terrain`. Both are canonical."""
    lon = field["lon"].values
    field = field.assign_coords(lon=lon + 360 * round((float(terrain["lon"][0]) - lon[0]) / 360))
    for axis in ("lat", "lon"):
        wanted = terrain[axis].values
        found = field.indexes[axis].get_indexer(
            wanted, method="nearest", tolerance=SAME_CELL * spacing(wanted)
        )
        if (found < 0).any():
            raise InputError(f"{label} does not have every cell of the grid it must share.")
        if not np.array_equal(found, np.arange(field.sizes[axis])):
            field = field.isel({axis: found})
    return field.assign_coords(lat=terrain["lat"], lon=terrain["lon"])


def statistic_of(field: xr.DataArray) -> str:
    """What a value is over its time step, from `cell_methods`; 'point' if that does not say."""
    methods = str(field.attrs.get("cell_methods", ""))
    after_time = methods.partition("time:")[2].split()
    return next((word for word in after_time if word in STATISTICS), "point")


def date_of(field: xr.DataArray) -> str:
    """A single field's time stamp as text, without a midnight's 00:00; empty if it has none."""
    if "time" not in field.coords:
        return ""
    if not _is_time(field["time"]):
        return str(field["time"].item())
    return field["time"].dt.strftime("%Y-%m-%d %H:%M").item().removesuffix(" 00:00")


def cell_aspect(field: xr.DataArray) -> float:
    """A cell's width over its height on the ground, at the middle of a canonical field."""
    lat, lon = field["lat"].values, field["lon"].values
    return float(spacing(lon) * np.cos(np.radians(lat.mean())) / spacing(lat))
