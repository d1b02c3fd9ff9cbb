"""Gridded fields in canonical form.

The dimensions are ([time], lat, lon) on a latitude-longitude grid and ([time], y, x) on any other,
with both axes ascending. Those others carry a grid mapping, `crs`, or a `lat` and `lon` per cell.
"""

from typing import Any

import numpy as np
import xarray as xr

from finefield.data import times
from finefield.data.axes import layout_of
from finefield.data.grids import Curvilinear, Projected, grid_of
from finefield.data.lazy import origin_of, retimed, role_of
from finefield.data.places import SAME_CELL
from finefield.data.units import convert, is_precipitation, is_rate, period_in
from finefield.errors import InputError, Option
from finefield.variables import Variable

# Where numbagg is installed, xarray would spend seconds compiling each reduction, and numba would
# then give torch every core, even in a worker that must keep to one.
xr.set_options(use_numbagg=False)

MOST_READ = 400_000_000  # eight members of a continent at 1 km are 280 million
ROUNDING = 0.05  # in a variable's units: packing and spectral models leave rain just below zero
HEIGHTS = (-11_000.0, 9_000.0)  # m: the deepest sea and the highest peak
NODATA = (-9999, -32767, -32768, -99999)  # the usual codes for missing cells
# These may also be true values, but then others lie near them.
LIKELY_NODATA = (-99, -99.9, -99.99, -999, -999.9, -8888, 999.9, 9999, 32767, 65535)
LAND = "land_fraction"  # the coordinate in which a field carries its file's land mask
DIFFERENCED = "from_running_totals"  # the attribute of amounts that may dip below zero


def indexer(order: np.ndarray) -> slice | np.ndarray:
    """A slice where one will do, as file libraries read those far more quickly."""
    if np.array_equal(order, np.arange(order[0], order[0] + len(order))):
        return slice(order[0], order[-1] + 1)
    if np.array_equal(order, np.arange(order[0], order[0] - len(order), -1)):
        return slice(order[0], order[-1] - 1 if order[-1] else None, -1)
    return order


def _timeline(field: xr.DataArray, others: list[str]) -> xr.DataArray | None:
    """The stamps along one of the other dimensions, or none. A forecast's are its valid times."""
    stamps = [field[name] for name in ("valid_time", "time", *field.coords) if name in field.coords]
    for array in stamps:
        if array.ndim < 2 and set(array.dims) <= set(others) and times.is_time(array):
            return array
    counted = [dim for dim in others if dim in ("time", "band", "month")]
    return field.coords.get(counted[0] if counted else "time")


def checked_array(field: object, label: str) -> xr.DataArray:
    if not isinstance(field, xr.DataArray) or field.size == 0:
        raise InputError(f"{label} must be an xarray DataArray that holds at least one value.")
    return field


def extra_dimensions(field: xr.DataArray, label: str) -> list[str]:
    """Those with several values that are neither of the ground nor of time, such as members."""
    ground = layout_of(field, label).dims
    others = [str(dim) for dim in field.dims if dim not in ground and field.sizes[dim] > 1]
    stamps = field.coords.get("valid_time", _timeline(field, others))
    return [dim for dim in others if stamps is None or dim not in stamps.dims]


def _time_coordinates(field: xr.DataArray, stamps: xr.DataArray | None) -> dict[str, Any]:
    """Those of `times.COORDINATES` that a field has, by their canonical names."""
    coords: dict[str, Any] = {}
    for name in {"period", "elapsed"} & set(field.coords):
        coords[name] = ("time",) * field[name].ndim, field[name].values, field[name].attrs
    if stamps is None:
        return coords
    dims = ("time",) * stamps.ndim
    for name in times.RUN_NAMES:
        run = field.coords.get(name)
        if run is not None and name != stamps.name and times.is_time(run):
            coords[times.RUN] = dims, np.broadcast_to(run.values, stamps.shape)
            break
    return coords | {"time": (dims, stamps.values)}


def _with_stated_periods(field: xr.DataArray) -> xr.DataArray:
    """With the periods that its units or its GRIB step type state, or that a rate needs."""
    units, kind = field.attrs.get("units"), field.attrs.get("GRIB_stepType")
    if kind == "avgad" and is_precipitation(field) and not is_rate(units):
        units = field.attrs["units"] = f"{units} day-1"  # a monthly mean of daily totals
    length = "month" if kind in times.MONTHLY_MEANS else period_in(units)
    if length is not None and "period" not in field.coords:
        period = times.duration(length, Option("units", role_of(field)))
        if (times.step_of(field) or period) > 0.9 * period:
            return times.with_periods(field, period)
    return times.with_periods(field) if is_rate(units) else field


def canonical(field: xr.DataArray, label: str) -> xr.DataArray:
    """Name and order the dimensions. The values stay unread, in their own units."""
    field = times.with_valid_times(checked_array(field, label))
    layout = layout_of(field, label)
    timeless = [dim for dim in field.dims if dim != "time" and not times.is_time(field[dim])]
    field = field.squeeze([dim for dim in timeless if field.sizes[dim] == 1])
    others = [str(dim) for dim in field.dims if dim not in layout.dims]
    stamps = _timeline(field, others)
    timed = () if stamps is None else stamps.dims
    for dim in set(others) - set(timed):
        if field.sizes[dim] > 1:
            example = Option("select", role_of(field), f"{dim}={field[dim].values[0]}")
            problem = f"{label} has an extra dimension, '{dim}'."
            raise InputError(f"{problem} Choose one value of it, as with ", example, ".")
        field = field.squeeze(dim)
    values = field.variable.isel(dict(zip(layout.dims, map(indexer, layout.order), strict=True)))
    values = values.transpose(*timed, *layout.dims)
    values.dims = ("time",) * len(timed) + layout.names
    coords = layout.coords | _time_coordinates(field, stamps)
    result = xr.DataArray(values, coords, name=field.name, attrs=field.attrs)
    result.attrs.pop("grid_mapping", None)
    result.encoding = origin_of(field)
    return _with_stated_periods(result)


def as_series(field: xr.DataArray) -> xr.DataArray:
    """A canonical field with a time axis, even if it is one map."""
    if "time" in field.dims:
        return field
    names = [name for name in times.COORDINATES if name in field.coords]
    coords = {name: field[name].variable.set_dims("time") for name in names}
    return retimed(field, [0], xr.DataArray([0], coords, "time"))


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


def _is_code(extreme: float, values: np.ndarray) -> bool:
    """Whether the least or greatest of the values marks missing cells."""
    if extreme in NODATA or 1e19 < abs(extreme) < np.inf:
        return True
    if not np.isclose(extreme, LIKELY_NODATA, rtol=1e-6).any():
        return False
    return not (values[values != extreme] / extreme > 0.75).any()


def checked_values(field: xr.DataArray, label: str) -> np.ndarray:
    """`raw_values`, refusing the usual codes for missing cells."""
    values = raw_values(field, label)
    for extreme in (
        np.fmin.reduce(values, None, initial=0),
        np.fmax.reduce(values, None, initial=0),
    ):
        if _is_code(float(extreme), values):
            problem = f"{label} has cells that look like a code for missing. Give "
            raise InputError(problem, Option("missing", role_of(field), f"{extreme:.7g}"), ".")
    return values


def read_values(field: xr.DataArray, units: str, label: str) -> np.ndarray:
    """A canonical field's values in `units`, with anything infinite as missing."""
    period = field["period"].values[..., None, None] if "period" in field.coords else None
    values, own = checked_values(field, label), field.attrs.get("units")
    values = convert(values, own, units, label=label, role=role_of(field), period=period)
    return np.where(np.isfinite(values), values, np.nan)


def _implausible(field: xr.DataArray, values: np.ndarray, units: str, label: str) -> InputError:
    return InputError(
        f"{label} runs from {np.nanmin(values):.5g} to {np.nanmax(values):.5g} {units}, if its "
        f"units are '{field.attrs['units']}'. Correct them with ",
        Option("units", role_of(field)),
        ", or give its code for missing cells with ",
        Option("missing", role_of(field)),
        ".",
    )


def read_variable(
    field: xr.DataArray, variable: Variable, label: str, *, clip: bool = True
) -> np.ndarray:
    """`read_values`, refusing any that wrong units or an unmarked code for missing would give."""
    values = read_values(field, variable.units, label)
    low, high = variable.plausible
    lowest = -np.inf if DIFFERENCED in field.attrs else low - ROUNDING
    if ((values < lowest) | (values > high + ROUNDING)).any():
        raise _implausible(field, values, variable.units, label)
    return values.clip(low, high) if clip else values


def read_heights(field: xr.DataArray, label: str) -> np.ndarray:
    """In m, refusing any that wrong units or an unmarked code for missing would give."""
    values = read_values(field, "m", label)
    if ((values < HEIGHTS[0]) | (values > HEIGHTS[1])).any():
        raise _implausible(field, values, "m", label)
    return values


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
