"""The usual field for each coarse time: as given, from a table of months, or from an archive."""

import functools
from collections.abc import Callable

import numpy as np
import xarray as xr

from finefield.core.observations import Window
from finefield.data import fields, times
from finefield.data.daily import is_hourly
from finefield.data.lazy import derived, map_at, retimed
from finefield.data.resampling import onto, variable_onto
from finefield.data.units import is_precipitation
from finefield.errors import InputError, Option
from finefield.variables import PRECIPITATION, TEMPERATURE, Variable

FORMAT_VERSION = 1  # of a table of months
LABEL = "The climatology"
NEAR_DAYS = 2  # a date's own weather lingers this long, so those days are left out
REACH = (1, 3)  # months and hours: how far off a mean may be, and still stand in for a missing one
YEAR_LENGTHS = (360, 365, 366)
WHOLE = slice(None), slice(None)
Usual = tuple[xr.DataArray, xr.DataArray | None]  # the mean and the standard deviation
Place = Callable[[xr.DataArray], xr.DataArray]  # puts a map on the output grid


def _slots(field: xr.DataArray, hourly: bool, label: str) -> np.ndarray:
    """(step, 2): the month, and the hour if it counts."""
    if not times.is_dated(field):
        raise InputError(f"{label} needs dates, to match the climatology month by month.")
    stamps = field["time"].dt
    return np.column_stack([stamps.month.values, stamps.hour.values * hourly])


def _nearest(slots: np.ndarray, slot: np.ndarray) -> int | None:
    """Of those within reach, the nearest in the day's cycle, and among those in the year's."""
    cycle = np.array([12, 24])
    apart = np.abs((slots - slot + cycle // 2) % cycle - cycle // 2)
    near = np.flatnonzero((apart <= REACH).all(1))
    return int(near[(apart[near] @ [1, 12]).argmin()]) if len(near) else None


def _sums(archive: xr.DataArray, variable: Variable, steps: np.ndarray, cut: Window) -> np.ndarray:
    """(3, y, x): how many values there are, their total, and that of their squares."""
    sums = np.zeros((3, *archive.variable[0, *cut].shape))
    for step in steps:
        values = fields.read_variable(archive[step, *cut], variable, "The archive")
        present = np.nan_to_num(values.astype(float))
        sums += np.isfinite(values), present, present**2
    return sums


def _moments(sums: np.ndarray) -> np.ndarray:
    """(2, y, x): the mean and the standard deviation."""
    mean, square = sums[1:] / np.where(sums[0] > 0, sums[0], np.nan)
    return np.stack([mean, np.sqrt((square - mean**2).clip(0))])


class Climatology:
    """For each time of `target`, an archive's fields of that month and hour, but for the near days.

    Both are canonical and dated. With `whole_maps`, each month's sums are held for the whole grid,
    which suits windows that never repeat.
    """

    def __init__(
        self,
        archive: xr.DataArray,
        variable: Variable,
        target: xr.DataArray,
        *,
        whole_maps: bool = False,
    ) -> None:
        self.archive, self.variable, self.target = archive, variable, target
        self.whole_maps, hourly = whole_maps, is_hourly(archive)
        self.slots = _slots(archive, hourly, "The archive")
        self.wanted = _slots(target, hourly, "The coarse field")
        self.days, self.wanted_days = times.days_of(archive), times.days_of(target)
        self.same_calendar = archive["time"].dtype.kind == target["time"].dtype.kind
        self._slot_sums = functools.lru_cache(None if whole_maps else 24)(self._read_slot)

    def _read_slot(self, month: int, hour: int, *edges: int) -> np.ndarray:
        steps = np.flatnonzero((self.slots == (month, hour)).all(1))
        window = (slice(*edges[:2]), slice(*edges[2:])) if edges else WHOLE
        return _sums(self.archive, self.variable, steps, window)

    def _is_near(self, step: int) -> np.ndarray:
        return (np.abs(self.days - self.wanted_days[step]) <= NEAR_DAYS) & self.same_calendar

    def _slot(self, step: int) -> np.ndarray | None:
        slots = self.slots[~self._is_near(step)]
        index = _nearest(slots, self.wanted[step])
        return None if index is None else slots[index]

    def covers(self, step: int) -> bool:
        return self._slot(step) is not None

    def at(self, step: int, window: Window) -> np.ndarray:
        """(2, y, x): the mean and the standard deviation."""
        if (slot := self._slot(step)) is None:
            raise InputError(
                f"The archive has no day over {NEAR_DAYS} days from "
                f"{times.dates_of(self.target)[step]} in that month or the next to it, at about "
                "that hour. Add some, or leave out ",
                Option("archive"),
                ".",
            )
        if self.whole_maps:
            sums = self._slot_sums(*slot.tolist())[:, *window]
        else:
            edges = (int(edge) for axis in window for edge in (axis.start, axis.stop))
            sums = self._slot_sums(*slot.tolist(), *edges)
        left_out = np.flatnonzero(self._is_near(step) & (self.slots == slot).all(1))
        return _moments(sums - _sums(self.archive, self.variable, left_out, window))


def build_climatology(archive: xr.DataArray, variable: Variable) -> xr.DataArray:
    """Means by (month, [hour], y, x), with standard deviations as the coordinate `deviation`."""
    archive = fields.as_series(fields.canonical(archive, "The archive"))
    hourly = is_hourly(archive)
    slots = _slots(archive, hourly, "The archive")
    months, hours = (np.unique(axis) for axis in slots.T)
    table = np.empty((2, len(months), len(hours), *archive.shape[1:]), np.float32)
    for i, j in np.ndindex(len(months), len(hours)):
        steps = np.flatnonzero((slots == (months[i], hours[j])).all(1))
        table[:, i, j] = _moments(_sums(archive, variable, steps, WHOLE))
    ground = archive[0].drop_vars(times.COORDINATES, errors="ignore")
    dims = ("month", "hour", *ground.dims)
    coords = {**ground.coords, "month": months, "hour": hours, "deviation": (dims, table[1])}
    attrs = {"units": variable.units, "finefield_climatology_format": np.int32(FORMAT_VERSION)}
    means = xr.DataArray(table[0], coords, dims, "climatology", attrs)
    return means if hourly else means.isel(hour=0, drop=True)


def from_archive(
    archive: xr.DataArray, coarse: xr.DataArray, terrain: xr.DataArray, variable: Variable
) -> Usual:
    archive = variable_onto(fields.as_series(archive), terrain, variable, "The archive")
    if variable.accumulates:
        times.check_same_length(archive, coarse, "The archive")
    usual = Climatology(archive, variable, coarse)
    like = archive.copy(deep=False).assign_attrs(units=variable.units)
    mean = derived(lambda step, window: usual.at(step, window)[0], terrain, coarse, like)
    like = like.assign_attrs(units=variable.difference_units)
    return mean, derived(lambda step, window: usual.at(step, window)[1], terrain, coarse, like)


def _from_table(
    table: xr.DataArray, coarse: xr.DataArray, terrain: xr.DataArray, place: Place
) -> xr.DataArray:
    hourly = "hour" in table.dims
    hours = table["hour"].values if hourly else [0]
    months = table["month"].values if "month" in table.coords else table["month"].values + 1
    slots = np.array([(month, hour) for month in months for hour in hours])
    wanted = _slots(coarse, hourly, "The coarse field")

    @functools.cache
    def placed(index: int) -> xr.DataArray:
        cell = dict(zip(("month", "hour"), divmod(index, len(hours)), strict=True))
        return place(table.isel(cell, drop=True, missing_dims="ignore"))

    def read(step: int, window: Window) -> np.ndarray:
        if (index := _nearest(slots, wanted[step])) is None:
            raise InputError(
                f"{LABEL} has no map for the month and hour of {times.dates_of(coarse)[step]}, "
                "nor for one next to them. Add it, or leave out ",
                Option("climatology"),
                ".",
            )
        return map_at(placed(index), 0, window)

    return derived(read, terrain, coarse, table)


def _as_table(field: xr.DataArray, coarse: xr.DataArray) -> xr.DataArray:
    """Twelve maps are the months, unless their dates say otherwise."""
    if field.sizes.get("time") != 12:
        return field
    if not times.is_dated(field) and coarse.sizes.get("time") == 12:
        raise InputError(f"{LABEL} has 12 undated maps. Give it dates, or a `month` dimension.")
    months = field["time"].dt.month.values if times.is_dated(field) else np.arange(1, 13)
    if len(set(months)) < 12:
        return field
    field = field.drop_vars(times.COORDINATES, errors="ignore")
    return field.rename(time="month").assign_coords(month=months)


def _steps_by_date(climatology: xr.DataArray, coarse: xr.DataArray) -> list[int]:
    """For each coarse time, the map of that time or date, or else of that time of any year."""
    theirs, ours = (times.texts_of(times.seconds_of(f), f) for f in (climatology, coarse))
    # Parts of "2018-05-31 12:00", from the most exact to the least.
    for part in (slice(0, 16), slice(0, 10), slice(5, 16), slice(5, 10)):
        steps = {text[part]: step for step, text in enumerate(theirs)}
        if len(steps) < len(theirs):
            continue
        if "02-28" in steps:
            steps.setdefault("02-29", steps["02-28"])
        if all(text[part] in steps for text in ours):
            return [steps[text[part]] for text in ours]
    raise InputError(
        f"{LABEL}, {min(theirs)} to {max(theirs)}, lacks some of the coarse field's dates, "
        f"{min(ours)} to {max(ours)}. Give it a map for each, or give it as the archive."
    )


def from_given(climatology: xr.DataArray, coarse: xr.DataArray, terrain: xr.DataArray) -> Usual:
    """One map, one for each coarse time, month or day of the year, or `build_climatology`'s."""
    variable = PRECIPITATION if is_precipitation(climatology) else TEMPERATURE
    place = functools.partial(variable_onto, terrain=terrain, variable=variable, label=LABEL)
    if "month" not in climatology.dims:
        climatology = _as_table(fields.canonical(climatology, LABEL), coarse)
    if "month" in climatology.dims:
        mean = _from_table(climatology, coarse, terrain, place)
        if "deviation" not in climatology.coords:
            return mean, None
        spread = climatology["deviation"].reset_coords("deviation", drop=True)
        place = functools.partial(onto, terrain=terrain, label=LABEL)
        return mean, _from_table(spread, coarse, terrain, place)
    count = climatology.sizes.get("time", 1)
    is_dated = times.is_dated(climatology) and times.is_dated(coarse)
    if count not in (1, coarse.sizes.get("time", 1)) and not (is_dated and count in YEAR_LENGTHS):
        raise InputError(
            f"{LABEL} must be one map, twelve months, the days of a year, or one map for each of "
            "the coarse times. Give a longer series as the archive."
        )
    placed = place(climatology)
    if count == 1 or not is_dated:
        return placed, None
    return retimed(placed, _steps_by_date(climatology, coarse), coarse), None
