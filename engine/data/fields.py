"""Gridded fields in canonical form.

The dimensions are ([time], lat, lon) on a latitude-longitude grid and ([time], y, x) on any other,
with both axes ascending. Those others carry a grid mapping, `crs`, or a `lat` and `lon` per cell.
"""

import numpy as np
import xarray as xr

from finefield.data import times
from finefield.data.axes import layout_of
from finefield.data.grids import Curvilinear, Projected, grid_of
from finefield.data.places import SAME_CELL
from finefield.data.units import convert, is_rate
from finefield.errors import InputError
from finefield.variables import Variable

MOST_READ = 400_000_000  # eight members of a continent at 1 km are 280 million
ROUNDING = 0.05  # in a variable's units: packing and spectral models leave rain just below zero


def indexer(order: np.ndarray) -> slice | np.ndarray:
    """A slice where one will do, as file libraries read those far more quickly."""
    if np.array_equal(order, np.arange(order[0], order[0] + len(order))):
        return slice(order[0], order[-1] + 1)
    if np.array_equal(order, np.arange(order[0], order[0] - len(order), -1)):
        return slice(order[0], order[-1] - 1 if order[-1] else None, -1)
    return order


def _timeline(field: xr.DataArray, others: list[str]) -> tuple[list[str], xr.DataArray | None]:
    """The dimension of time, if any, and its stamps. A forecast's are the times it is valid at."""
    stamps = [field[name] for name in ("valid_time", "time", *field.coords) if name in field.coords]
    for array in stamps:
        if array.ndim < 2 and set(array.dims) <= set(others) and times.is_time(array):
            return [str(dim) for dim in array.dims], array
    counted = [dim for dim in others if dim == "time" or dim in ("band", "month")]
    counted = [dim for dim in counted if dim == "time" or field.sizes[dim] > 1][:1]
    return counted, field.coords.get(counted[0] if counted else "time")


def canonical(field: xr.DataArray, label: str) -> xr.DataArray:
    """Name and order the dimensions. The values stay unread, in their own units."""
    if not isinstance(field, xr.DataArray) or field.size == 0:
        raise InputError(f"{label} must be an xarray DataArray that holds at least one value.")
    layout = layout_of(field, label)
    others = [str(dim) for dim in field.dims if dim not in layout.dims]
    field = field.isel({d: 0 for d in others if field.sizes[d] == 1 and not _is_time(field, d)})
    others = [dim for dim in others if dim in field.dims]
    timed, stamps = _timeline(field, others)
    for dim in set(others) - set(timed):
        if field.sizes[dim] > 1:
            raise InputError(f"{label} has an extra dimension, '{dim}'. Select one value of it.")
        field = field.isel({dim: 0})
    values = field.variable.isel(dict(zip(layout.dims, map(indexer, layout.order), strict=True)))
    values = values.transpose(*timed, *layout.dims)
    values.dims = ("time",) * len(timed) + layout.names
    coords = dict(layout.coords)
    along = {"time": stamps, **{name: field.coords.get(name) for name in ("period", "elapsed")}}
    for name, array in along.items():
        if array is not None:
            attrs = {} if name == "time" else array.attrs
            coords[name] = ("time",) * array.ndim, array.values, attrs
    result = xr.DataArray(values, coords, name=field.name, attrs=field.attrs)
    result.attrs.pop("grid_mapping", None)
    # The rest of an encoding packs values in a range that suits its own file only.
    result.encoding = {key: field.encoding[key] for key in ("source",) if key in field.encoding}
    return times.with_periods(result) if is_rate(field.attrs.get("units")) else result


def _is_time(field: xr.DataArray, dim: str) -> bool:
    return dim == "time" or times.is_time(field[dim])


def static(field: xr.DataArray, label: str) -> xr.DataArray:
    """One canonical map. ERA5 repeats its constant fields at every time."""
    field = canonical(field, label)
    if field.sizes.get("time", 1) > 1:
        middle = [slice(max(0, n // 2 - 128), n // 2 + 128) for n in field.shape[1:]]
        first, last = (field.variable[step, *middle].values for step in (0, -1))
        if not np.allclose(first, last, rtol=1e-3, atol=1e-3, equal_nan=True):
            raise InputError(f"{label} must be one map, but it has {field.sizes['time']} times.")
    field = field.isel(time=0, missing_dims="ignore")
    return field.drop_vars(times.COORDINATES, errors="ignore")


def raw_values(field: xr.DataArray | xr.Variable, label: str) -> np.ndarray:
    if source := field.encoding.get("source"):
        label = label if source in label else f"{label} ({source})"
    if field.size > MOST_READ:
        raise InputError(
            f"{label} needs {field.size:,} values at once, and the limit is {MOST_READ:,}. "
            "Cut it to the region that you need."
        )
    try:
        return field.values
    except (OSError, RuntimeError) as error:
        cause = str(error.__cause__ or error).rstrip(".")
        raise InputError(f"{label} is damaged: {cause}. Fetch the file again.") from None


def read_values(field: xr.DataArray, units: str, label: str) -> np.ndarray:
    """A canonical field's values in `units`, with anything infinite as missing."""
    period = field["period"].values[..., None, None] if "period" in field.coords else None
    values = convert(
        raw_values(field, label), field.attrs.get("units"), units, label=label, period=period
    )
    return np.where(np.isfinite(values), values, np.nan)


def read_variable(field: xr.DataArray, variable: Variable, label: str) -> np.ndarray:
    """`read_values`, refusing any that wrong units or an unmarked fill value would give."""
    values = read_values(field, variable.units, label)
    low, high = variable.plausible
    if ((values < low - ROUNDING) | (values > high + ROUNDING)).any():
        raise InputError(
            f"{label} runs from {np.nanmin(values):.4g} to {np.nanmax(values):.4g} "
            f"{variable.units}, if its units are '{field.attrs['units']}'. Check them, and its "
            "value for missing cells."
        )
    return values.clip(low, high)


def matched(field: xr.DataArray, terrain: xr.DataArray) -> xr.DataArray | None:
    """`field` with the very coordinates of `terrain`, if it has all its cells."""
    theirs, ours = grid_of(field), grid_of(terrain)
    if type(theirs) is not type(ours) or (
        isinstance(theirs, Projected) and isinstance(ours, Projected) and theirs.crs != ours.crs
    ):
        return None
    rows, columns = ours.cells()
    found = [
        theirs.positions_of(ours, rows[:, 0], columns[0, :1])[0],
        theirs.positions_of(ours, rows[:1, 0], columns[0])[1],
    ]
    cells = [np.nan_to_num(axis).round().astype(int) for axis in found]
    for axis, whole, size in zip(found, cells, theirs.shape, strict=True):
        if not ((np.abs(axis - whole) <= SAME_CELL) & (whole >= 0) & (whole < size)).all():
            return None
    if isinstance(theirs, Curvilinear):
        corner = np.ravel(theirs.positions_of(ours, rows[-1], columns[:, -1]))
        if not np.allclose(corner, [axis[-1] for axis in cells], rtol=0, atol=SAME_CELL):
            return None
    field = field.isel(dict(zip(field.dims[-2:], map(indexer, cells), strict=True)))
    places = {"lat", "lon", "y", "x"} & terrain.coords.keys()
    return field.assign_coords({name: terrain[name].variable for name in sorted(places)})


def on_grid_of(field: xr.DataArray, terrain: xr.DataArray, label: str) -> xr.DataArray:
    """`field` with the very coordinates of `terrain`. Both are canonical."""
    if (same := matched(field, terrain)) is None:
        raise InputError(f"{label} does not have every cell of the grid it must share.")
    return same


def date_of(field: xr.DataArray) -> str:
    """A single field's time stamp as text; empty if it has none."""
    return times.dates_of(field)[0]
