"""The usual field for each coarse time: as given, from a table of months, or from an archive."""

import functools
from dataclasses import dataclass

import numpy as np
import xarray as xr

from finefield.core.observations import Window
from finefield.data import fields, times
from finefield.data.daily import is_hourly
from finefield.data.lazy import derived, map_at
from finefield.data.resampling import onto
from finefield.errors import InputError
from finefield.variables import Variable

FORMAT_VERSION = 1  # of a table of months
LABEL = "The climatology"
NEAR_DAYS = 2  # a date's own weather lingers this long, so those days are left out, as in training
Usual = tuple[xr.DataArray, xr.DataArray | None]  # the mean and the standard deviation


def _slots(field: xr.DataArray, hourly: bool, label: str) -> np.ndarray:
    """(step, 2): the month, and the hour if it counts."""
    if not times.is_dated(field):
        raise InputError(f"{label} needs dates, to match the climatology month by month.")
    stamps = field["time"].dt
    return np.column_stack([stamps.month.values, stamps.hour.values * hourly])


def _nearest(slots: np.ndarray, slot: np.ndarray) -> int:
    """The nearest in the day's cycle, and among those in the year's."""
    cycle = np.array([12, 24])
    apart = np.abs((slots - slot + cycle // 2) % cycle - cycle // 2)
    return int((apart @ [1, 12]).argmin())


@dataclass(frozen=True, eq=False)
class _Archive:
    field: xr.DataArray
    variable: Variable

    def sums(self, steps: np.ndarray, window: Window) -> np.ndarray:
        """(3, y, x): how many values there are, their total, and that of their squares."""
        sums = np.zeros((3, *self.field.variable[0, *window].shape))
        for step in steps:
            values = fields.read_variable(self.field[step, *window], self.variable, "The archive")
            present = np.nan_to_num(values.astype(float))
            sums += np.isfinite(values), present, present**2
        return sums


def _moments(sums: np.ndarray) -> np.ndarray:
    """(2, y, x): the mean and the standard deviation."""
    mean, square = sums[1:] / np.where(sums[0] > 0, sums[0], np.nan)
    return np.stack([mean, np.sqrt((square - mean**2).clip(0))])


def _dated_series(archive: xr.DataArray) -> xr.DataArray:
    archive = fields.canonical(archive, "The archive")
    if "time" not in archive.dims or not times.is_dated(archive):
        raise InputError("The archive needs a time axis with dates.")
    return archive


def build_climatology(archive: xr.DataArray, variable: Variable) -> xr.DataArray:
    """Means by (month, [hour], y, x), with standard deviations as the coordinate `deviation`."""
    archive = _dated_series(archive)
    hourly = is_hourly(archive)
    slots, source = _slots(archive, hourly, "The archive"), _Archive(archive, variable)
    months, hours = (np.unique(axis) for axis in slots.T)
    table = np.empty((2, len(months), len(hours), *archive.shape[1:]), np.float32)
    for i, j in np.ndindex(len(months), len(hours)):
        steps = np.flatnonzero((slots == (months[i], hours[j])).all(1))
        table[:, i, j] = _moments(source.sums(steps, (slice(None), slice(None))))
    ground = archive[0].drop_vars(times.COORDINATES, errors="ignore")
    dims = ("month", "hour", *ground.dims)
    coords = {**ground.coords, "month": months, "hour": hours, "deviation": (dims, table[1])}
    attrs = {"units": variable.units, "finefield_climatology_format": np.int32(FORMAT_VERSION)}
    means = xr.DataArray(table[0], coords, dims, "climatology", attrs)
    return means if hourly else means.isel(hour=0, drop=True)


def from_archive(
    archive: xr.DataArray, coarse: xr.DataArray, terrain: xr.DataArray, variable: Variable
) -> Usual:
    """For each coarse time, the archive's fields of that month and hour, but for the near days."""
    archive = onto(_dated_series(archive), terrain, "The archive")
    hourly, source = is_hourly(archive), _Archive(archive, variable)
    slots, wanted = (
        _slots(archive, hourly, "The archive"),
        _slots(coarse, hourly, "The coarse field"),
    )
    theirs, ours = times.days_of(archive), times.days_of(coarse)
    same_calendar = archive["time"].dtype.kind == coarse["time"].dtype.kind

    @functools.lru_cache(maxsize=24)
    def whole(month: int, hour: int, *edges: int) -> np.ndarray:
        steps = np.flatnonzero((slots == (month, hour)).all(1))
        return source.sums(steps, (slice(*edges[:2]), slice(*edges[2:])))

    def moments(step: int, window: Window) -> np.ndarray:
        close = (np.abs(theirs - ours[step]) <= NEAR_DAYS) & same_calendar
        if close.all():
            date = times.dates_of(coarse)[step]
            raise InputError(f"The archive has no day over {NEAR_DAYS} days from {date}. Add some.")
        slot = slots[~close][_nearest(slots[~close], wanted[step])]
        edges = (int(edge) for axis in window for edge in (axis.start, axis.stop))
        left_out = np.flatnonzero(close & (slots == slot).all(1))
        return _moments(whole(*slot.tolist(), *edges) - source.sums(left_out, window))

    like = archive.copy(deep=False).assign_attrs(units=variable.units)
    mean = derived(lambda step, window: moments(step, window)[0], terrain, coarse, like)
    like = like.assign_attrs(units=variable.difference_units)
    return mean, derived(lambda step, window: moments(step, window)[1], terrain, coarse, like)


def _from_table(table: xr.DataArray, coarse: xr.DataArray, terrain: xr.DataArray) -> xr.DataArray:
    hourly = "hour" in table.dims
    hours = table["hour"].values if hourly else [0]
    slots = np.array([(month, hour) for month in table["month"].values for hour in hours])
    wanted = _slots(coarse, hourly, "The coarse field")

    @functools.cache
    def placed(index: int) -> xr.DataArray:
        cell = dict(zip(("month", "hour"), divmod(index, len(hours)), strict=True))
        return onto(table.isel(cell, drop=True, missing_dims="ignore"), terrain, LABEL)

    def read(step: int, window: Window) -> np.ndarray:
        return map_at(placed(_nearest(slots, wanted[step])), 0, window)

    return derived(read, terrain, coarse, table)


def _as_table(field: xr.DataArray, coarse: xr.DataArray) -> xr.DataArray:
    """Twelve maps are the months, unless they are one for each coarse time."""
    if field.sizes.get("time") != 12:
        return field
    if times.is_dated(field):
        months = field["time"].dt.month.values
    elif coarse.sizes.get("time") == 12:
        raise InputError(f"{LABEL} has 12 undated maps. Give it dates, or a `month` dimension.")
    else:
        months = np.arange(1, 13)
    if len(set(months)) < 12 or times.dates_of(field) == times.dates_of(coarse):
        return field
    field = field.drop_vars(times.COORDINATES, errors="ignore")
    return field.rename(time="month").assign_coords(month=months)


def from_given(climatology: xr.DataArray, coarse: xr.DataArray, terrain: xr.DataArray) -> Usual:
    """One map, one for each coarse time, twelve months, or a table of `build_climatology`."""
    if "month" not in getattr(climatology, "dims", ()):
        climatology = _as_table(fields.canonical(climatology, LABEL), coarse)
    if "month" in climatology.dims:
        if "month" not in climatology.coords:
            climatology = climatology.assign_coords(month=climatology["month"].values + 1)
        spread = climatology.coords.get("deviation")
        mean = _from_table(climatology.drop_vars("deviation", errors="ignore"), coarse, terrain)
        if spread is None:
            return mean, None
        return mean, _from_table(spread.reset_coords("deviation", drop=True), coarse, terrain)
    if climatology.sizes.get("time", 1) not in (1, coarse.sizes.get("time", 1)):
        raise InputError(
            f"{LABEL} must be one map, twelve months, or one map for each of the coarse times. "
            "Give a longer series as the archive."
        )
    return onto(climatology, terrain, LABEL), None
