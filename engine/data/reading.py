"""One variable of one file, or of several that make a series."""

import glob
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from xarray.coding.variables import lazy_elemwise_func

from finefield.data import fields, free_running, selection, series, times
from finefield.data.axes import layout_of, mapping_of
from finefield.data.formats import open_datasets
from finefield.data.grid_file import GridFile
from finefield.data.lazy import role_of
from finefield.data.selection import QUANTITIES
from finefield.data.units import convert, is_rate, rate_without_period
from finefield.errors import InputError, Option

FREQUENCIES = {"day": times.DAY, "mon": times.MONTH}  # the global attribute of CMIP and CORDEX


def _grids(datasets: list[xr.Dataset]) -> list[xr.DataArray]:
    """Each with the time bounds, places and grid mapping that its dataset has but may not link."""
    grids = []
    for dataset in datasets:
        arrays = dataset.data_vars
        places = [n for n in arrays if str(n).lower() in ("lat", "lon", "latitude", "longitude")]
        mappings = [n for n, a in arrays.items() if a.ndim == 0 and "grid_mapping_name" in a.attrs]
        bounds = [name for name, array in arrays.items() if times.is_time(array)]
        linked = dataset.set_coords(places + bounds)
        for grid in linked.data_vars.values():
            if grid.ndim < 2:
                continue
            if mappings and mapping_of(grid) is None:
                grid = grid.assign_coords({mappings[0]: dataset[mappings[0]].variable})
            if inherited := dataset.attrs.keys() & {"frequency", *free_running.ATTRIBUTES}:
                grid = grid.assign_attrs({name: dataset.attrs[name] for name in inherited})
            grids.append(times.with_valid_times(times.with_bounds(grid, dataset)))
    return grids


def _with_crs(field: xr.DataArray, crs: str, role: str) -> xr.DataArray:
    import pyproj

    try:
        attrs = pyproj.CRS.from_user_input(crs).to_cf()
    except pyproj.exceptions.CRSError:
        raise InputError(Option("crs", role), " must be like EPSG:27700.") from None
    if (old := mapping_of(field)) is not None:
        field = field.drop_vars([old.name])
    return field.assign_coords(crs=((), 0, attrs))


def _masked(field: xr.DataArray, missing: str, role: str) -> xr.DataArray:
    """Without the cells that hold a code, as it is stored or as it reads once unpacked."""
    try:
        code = float(missing)
    except ValueError:
        raise InputError(Option("missing", role), " must be a number, such as -9999.") from None
    unpacked = code * field.encoding.get("scale_factor", 1) + field.encoding.get("add_offset", 0)

    def mask(values: np.ndarray) -> np.ndarray:
        is_code = np.isclose(values, code, 1e-6, 0) | np.isclose(values, unpacked, 1e-6, 0)
        return np.where(is_code, np.nan, values).astype(np.float32)

    # Any public way to the array would read it whole.
    values = lazy_elemwise_func(field.variable._data, mask, np.dtype(np.float32))
    variable = xr.Variable(field.dims, values, field.attrs)
    return xr.DataArray(variable, field.coords, name=field.name)


def _variable(
    grids: list[xr.DataArray], file: GridFile, quantity: str | None, label: str, role: str
) -> xr.DataArray:
    """The wanted grid of one file, placed on Earth and with units that suit the quantity."""
    field = selection.choose(grids, file, quantity, label, role).copy(deep=False)
    if file.crs is not None:
        field = _with_crs(field, file.crs, role)
    if file.missing is not None:
        field = _masked(field, file.missing, role)
    origin = {"source": label, "role": role, "level": selection.level_of(field).text}
    field.encoding = origin | {"select": file.select or ""}
    layout_of(field, label)  # refuses a grid that cannot be placed
    if file.units is not None:
        field.attrs["units"] = file.units
    if quantity is not None and (target := QUANTITIES[quantity].units):
        units, name = field.attrs.get("units"), f"{field.name} in {label}"
        convert(np.zeros(1), units, target, label=name, role=role, period=np.ones(1))
    return series.merge_versions(field, label) if "expver" in field.dims else field


def _dated(field: xr.DataArray, start: str, step: int | None, label: str) -> xr.DataArray:
    """A canonical field with new times, in place of any that it had."""
    count, role = field.sizes.get("time", 1), role_of(field)
    if count > 1 and step is None:
        raise InputError(f"Say how far apart the maps of {label} are: ", Option("step", role), ".")
    try:
        first = pd.to_datetime(start, format="ISO8601", utc=True).tz_localize(None)
    except ValueError:
        raise InputError(Option("start", role), " must be a date like 1983-01-01.") from None
    offset = pd.DateOffset(months=1) if step == times.MONTH else pd.Timedelta(seconds=step or 0)
    stamps = pd.DatetimeIndex([first + index * offset for index in range(count)]).to_numpy()
    field = field.drop_vars(times.COORDINATES, errors="ignore")
    return field.assign_coords(time=stamps if "time" in field.dims else stamps[0])


def _bounds_stand(field: xr.DataArray, step: int) -> bool:
    """A step replaces only NetCDF's bounds of another length, which averaging leaves behind."""
    if {"GRIB_stepType", fields.DIFFERENCED} & field.attrs.keys():
        return times.has_bounds(field)
    return times.has_bounds(field) and bool(np.isclose(field["period"], step, rtol=0.1).any())


def _timed(field: xr.DataArray, file: GridFile, select: dict[str, str], label: str) -> xr.DataArray:
    """A canonical field with the intervals that the user or the file states."""
    role, frequency = role_of(field), FREQUENCIES.get(str(field.attrs.get("frequency")))
    step = None if file.step is None else times.duration(file.step, Option("step", role))
    if file.start is not None:
        field = _dated(field, file.start, step or frequency, label)
    field = series.resolved(field, label, select)
    if step is None and "period" not in times.with_periods(field).coords and times.is_dated(field):
        # Months that were averaged from days often keep the days' attributes.
        step = None if times.on_month_marks(field) and field.sizes.get("time", 1) > 2 else frequency
    if step is not None and not _bounds_stand(field, step):
        field = times.with_periods(field, step)
    if is_rate(field.attrs.get("units")) and "period" not in fields.canonical(field, label).coords:
        raise rate_without_period(label, role)
    return field


def _with_land(field: xr.DataArray, mask: xr.DataArray, label: str) -> xr.DataArray:
    """With one map of a land mask as a coordinate, which survives slicing and arithmetic."""
    ground = layout_of(mask, label).dims
    mask = mask.isel({dim: 0 for dim in mask.dims if dim not in ground}, drop=True)
    for form in (mask, fields.static(mask, label)):  # the field is in one of these layouts
        places = [name for name, array in form.coords.items() if array.ndim]
        if all(name in field.coords and np.array_equal(form[name], field[name]) for name in places):
            return field.assign_coords({fields.LAND: form.variable})
    return field


def _field(
    sources: Sequence[tuple[str, list[xr.Dataset]]], file: GridFile, quantity: str | None, role: str
) -> xr.DataArray:
    """From each file's name and datasets. A file that needs no change keeps its own layout."""
    if quantity is not None and quantity not in QUANTITIES:
        raise InputError(f"There is no quantity {quantity!r}. Choose {', '.join(QUANTITIES)}.")
    parts = [_variable(_grids(datasets), file, quantity, name, role) for name, datasets in sources]
    field, (label, datasets) = parts[0], sources[0]
    if len(parts) > 1:
        label = f"{label} to {Path(sources[-1][0]).name} ({len(parts)} files)"
        field = series.join(parts, [name for name, _ in sources])
        field.encoding["source"] = label
    # The user may yet select from an extra dimension, and a table of months has one of its own.
    is_series = "month" not in field.dims and not fields.extra_dimensions(field, label)
    if is_series or file.start or file.step:
        plain = series.along_time(field, label)
        select = selection.for_the_series(selection.parse(file.select, role), datasets[0])
        timed = _timed(plain, file, select, label)
        if timed is not plain or series.has_runs_by_steps(field):
            field = timed
    if quantity == "temperature" and (masks := selection.best_named(_grids(datasets), "land")):
        mask = masks[0] if file.crs is None else _with_crs(masks[0], file.crs, role)
        field = _with_land(field, mask, label)
    return field


def expand(paths: str | Path | Sequence[str | Path]) -> list[Path]:
    """Patterns are expanded here too, as Python and some shells leave them as they are."""
    found: list[Path] = []
    for path in [paths] if isinstance(paths, str | Path) else paths:
        matches = [path] if Path(path).exists() else sorted(glob.glob(str(path)))  # noqa: PTH207
        if not matches:
            raise InputError(f"There is no file {path}.")
        found += map(Path, matches)
    return found


def open_grid(file: GridFile, quantity: str | None, role: str) -> xr.DataArray:
    """The variable that `file` describes. `role` names the input in messages, as "terrain" does."""
    sources = [(str(path), open_datasets(path)) for path in expand(file.paths)]
    return _field(sources, file, quantity, role)


def from_dataset(dataset: xr.Dataset, quantity: str | None, role: str) -> xr.DataArray:
    """As `open_grid`, from a dataset that is already open."""
    label = dataset.encoding.get("source", "the dataset")
    return _field([(label, [dataset])], GridFile(()), quantity, role)


def with_lost_bounds(field: xr.DataArray) -> xr.DataArray:
    """An array that xarray opened names its time bounds but cannot hold them. Its file has them."""
    linked = [name for name, c in field.coords.items() if "bounds" in {*c.attrs, *c.encoding}]
    names = [name for name in linked if times.is_time(field[name])]
    path = Path(field.encoding.get("source", ""))
    if "period" in field.coords or not names or not path.is_file():
        return field
    try:
        dataset = open_datasets(path)[0].sel({names[0]: field[names[0]].values})
    except KeyError, ValueError:  # its times have been changed since
        return field
    return times.with_bounds(field, dataset)


def find_field(path: Path, quantity: str) -> xr.DataArray | None:
    """A grid that a file holds under a name that leaves no doubt of its quantity, if it does."""
    return next(iter(selection.best_named(_grids(open_datasets(expand(path)[0])), quantity)), None)


def open_field(
    paths: str | Path | Sequence[str | Path],
    quantity: str | None = "temperature",
    *,
    variable: str | None = None,
    units: str | None = None,
    crs: str | None = None,
    start: str | None = None,
    step: str | None = None,
    select: str | None = None,
    missing: str | float | None = None,
) -> xr.DataArray:
    """A gridded variable of NetCDF, Zarr, GRIB or GeoTIFF files. Values are read when needed.

    A temperature carries its file's land mask, if there is one, as the coordinate `land_fraction`.

    Args:
        paths: a file, a pattern, or several files that make one series in time.
        quantity: temperature, precipitation, height, land or humidity, which is found by its CF
            name or a usual one; None for a file's only grid.
        variable: its name in the file, where that is not enough.
        units: in place of the file's own.
        crs: such as "EPSG:27700", in place of the file's own.
        start: the date of the first map, where the file has none.
        step: such as "1D" or "1month": how long each value covers, and how far apart undated
            maps are.
        select: one member, level or forecast run, such as "number=3" or "run=latest".
        missing: the code for missing cells, where the file does not mark them.

    Raises:
        InputError: with the missing fact, and the argument that supplies it.
    """
    code = None if missing is None else str(missing)
    file = GridFile(tuple(expand(paths)), variable, units, crs, start, step, select, code)
    return open_grid(file, quantity, "field")
