"""Inputs without a coarse field. An empty one stands in for it, at the times of the readings.

A timeline is a field of one cell: it holds the times, their periods and the statistic.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from finefield.data import fields, times
from finefield.data.domain import Domain
from finefield.data.grids import grid_of
from finefield.data.inputs import TERRAIN, Inputs
from finefield.data.places import EARTH_RADIUS
from finefield.data.readings import places_of
from finefield.data.station_report import Fate
from finefield.data.stations import checked_table, typed_table
from finefield.errors import InputError, Option
from finefield.settings import Preparation, Settings
from finefield.variables import Variable

FACTOR, LARGEST_KM = 12, 400  # the stand-in's cells, in the terrain's and at most
DAY, HOUR = pd.Timedelta(days=1), pd.Timedelta(hours=1)
ONE_CELL = xr.DataArray(np.zeros((1, 1), np.float32), dims=("lat", "lon"))
ON_SCHEDULE = 0.9  # the share of readings at the same minutes, for the maps to take those minutes
# How messages about the stand-in speak to a user who gave no coarse field.
WORDING = {
    "The coarse field runs": "The readings run",
    "coarse field": "result",
    "coarse value": "downscaled value",
    "coarse time": "reported time",
}


@contextmanager
def reworded() -> Iterator[None]:
    """Errors raised in the block speak of no coarse field."""
    try:
        yield
    except InputError as error:
        parts = list(error.args)
        for old, new in WORDING.items():
            parts = [part.replace(old, new) if isinstance(part, str) else part for part in parts]
        raise InputError(*parts) from None


def _series(stamps: Any) -> xr.DataArray:
    stamps = pd.DatetimeIndex(stamps).unique().sort_values().as_unit("us")
    return ONE_CELL.expand_dims(time=stamps)


def _local_days(stamps: pd.Series, how: Preparation) -> xr.DataArray:
    """The days of `how` on and next to the readings' dates."""
    dates = pd.DatetimeIndex(stamps.dt.floor("D").unique())
    days = _series(np.concatenate([dates + shift * DAY for shift in range(-2, 3)]))

    def start_of(local: pd.DatetimeIndex) -> np.ndarray:
        zoned = (local + how.day_start * HOUR).tz_localize(
            times.zone(how.time_zone), np.ones(len(local), bool), "shift_forward"
        )
        return times.to_seconds(zoned.tz_convert(None).to_numpy())

    begins, ends = start_of(days.indexes["time"]), start_of(days.indexes["time"] + DAY)
    return times.with_spans(days, begins, ends, times.seconds_of(days))


def _moments(stamps: pd.Series, step: pd.Timedelta) -> xr.DataArray:
    """The times on a regular schedule that lie nearest to the readings."""
    shares = (stamps - stamps.dt.floor(step)).value_counts(normalize=True)
    offset = shares.index[0] if shares.iloc[0] >= ON_SCHEDULE else pd.Timedelta(0)
    return _series((stamps - offset + step / 2).dt.floor(step) + offset)


def _dates(clock: pd.Series, period: pd.Timedelta) -> xr.DataArray:
    """Months if the table or its dates' spacing says so, and else days."""
    days, months = _series(clock.dt.floor("D")), _series(clock.dt.to_period("M").dt.start_time)
    if pd.isna(period):
        spacing = times.with_periods(days).coords.get("period", 0)
        period = pd.Timedelta(seconds=int(np.max(spacing)))
    if 28 * DAY <= period <= 31 * DAY:
        return times.with_periods(months, times.MONTH)
    if period > 1.5 * DAY:
        raise InputError(
            f"The readings cover {period / DAY:g} days each. Stations alone give maps of moments, "
            "days or months. For one map without a date, leave the table's times out."
        )
    return times.with_periods(days, times.DAY)


def _timeline(table: pd.DataFrame, statistic: str | None, how: Preparation) -> xr.DataArray:
    """Of months, days, shorter periods or moments, whichever the readings are of."""
    stated = table["statistic"].mode() if "statistic" in table else []
    own = stated[0] if len(stated) else None
    if "time" not in table or (table := table[table["time"].notna()]).empty:
        if how.daily or how.dates:
            wanted = Option("daily" if how.daily else "dates")
            raise InputError("The stations have no times. Leave out ", wanted, ".")
        return _of_statistic(ONE_CELL, statistic or own)
    stamps = table["time"]
    if how.daily:
        return _of_statistic(_local_days(stamps, how), how.daily)
    clock = table["clock_time"].fillna(stamps) if "clock_time" in table else stamps
    period = table["period"].median() if "period" in table else pd.NaT
    gaps = table.sort_values("time").groupby(["lon", "lat"])["time"].diff()
    cadence = gaps[gaps > pd.Timedelta(0)].median()
    length = cadence if pd.isna(period) else period
    is_short = length < 0.75 * DAY
    is_dates = (clock == clock.dt.floor("D")).all() and not is_short
    statistic = statistic or own
    step = length.ceil("5min") if length < 0.75 * HOUR else HOUR
    if is_short and own and statistic == own:
        seconds = int(max(step, length.round("h")).total_seconds())
        return _of_statistic(times.with_periods(_moments(stamps, step), seconds), own)
    if statistic != "point" and (statistic or is_dates or period >= DAY):
        days = _local_days(stamps, how) if is_short else _dates(clock, period)
        return _of_statistic(days, statistic)
    if pd.isna(cadence) and stamps.max() - stamps.min() <= HOUR:
        return _of_statistic(_series([stamps.median().round("min")]), "point")
    return _of_statistic(_moments(stamps, step), "point")


def _of_statistic(timeline: xr.DataArray, statistic: str | None) -> xr.DataArray:
    return timeline.assign_attrs(cell_methods=f"time: {statistic}") if statistic else timeline


def _meaning(timeline: xr.DataArray, how: Preparation) -> str:
    """A sentence on what each map covers."""
    statistic, dates = times.statistic_of(timeline), times.dates_of(timeline)
    if not times.is_dated(timeline):
        maps, length = "One map without a date", "a day"
    else:
        maps = f"{len(dates)} maps, {dates[0]} to {dates[-1]}"
        maps = f"One map, {dates[0]}" if len(dates) == 1 else maps
        period = float(np.median(timeline.coords.get("period", 0)))
        is_day = abs(period - times.DAY) <= times.HOUR
        length = "a day" if is_day else times.length_text(period)
    if times.is_instant(timeline):
        return f"{maps}: the values of a moment{', in UTC' if dates[0] else ''}."
    if statistic == "point":
        return f"{maps}: no statistic is stated, so taken as the mean of {length}."
    if length == "a month" and statistic != "mean":
        return f"{maps}: a month's mean of each day's {statistic}."
    if times.has_bounds(timeline):
        length += f" that starts at {how.day_start:g} h {how.time_zone}"
    return f"{maps}: the {statistic} of {length}."


def _in_halves(days: xr.DataArray) -> xr.DataArray:
    """`Preparation.daily` asks for several values a day. Two give the same days back."""
    begins, ends = times.spans_of(days)
    edges = np.stack([begins, (begins + ends) // 2, ends], axis=1)
    halves = days.isel(time=np.arange(2 * len(begins)) // 2)
    begins, ends = edges[:, :2].ravel(), edges[:, 1:].ravel()
    return times.with_spans(halves, begins, ends, ends)


def _stand_in(timeline: xr.DataArray, terrain: xr.DataArray, how: Preparation) -> xr.DataArray:
    grid = grid_of(fields.static(terrain, TERRAIN))
    west, south, east, north = grid.extent()
    km = min(FACTOR * max(*grid.cell_km(), how.resolution or 0), LARGEST_KM)
    down = np.degrees(km / EARTH_RADIUS)
    across = down / max(np.cos(np.radians((south + north) / 2)), 0.05)
    axes = {
        "lat": np.unique(np.arange(south - down, north + 2 * down, down).clip(-90, 90)),
        "lon": np.arange(west - across, min(east + 2 * across, west + 359), across),
    }
    timeline = _in_halves(timeline) if how.daily else timeline
    return timeline[..., 0, 0].expand_dims(axes, axis=[-2, -1]).assign_attrs(units="degC")


def timeline_of(inputs: Inputs) -> xr.DataArray:
    """With it, another process opens the same inputs without reading the stations."""
    cell = inputs.coarse[..., :1, :1].drop_vars(["lat", "lon"])
    return cell.copy(data=np.zeros(cell.shape, np.float32))


def inputs_at(
    timeline: xr.DataArray, how: Preparation, terrain: xr.DataArray, **grids: Any
) -> Inputs:
    """`Inputs.of`, with a timeline in place of the coarse field."""
    with reworded():
        inputs = Inputs.of(_stand_in(timeline, terrain, how), terrain, preparation=how, **grids)
    del inputs.sources["coarse"], inputs.read_as["coarse"]
    inputs.read_as["times"] = _meaning(timeline_of(inputs), how)
    return replace(inputs, has_coarse=False)


def _steps_with_readings(table: pd.DataFrame, domain: Domain) -> list[int]:
    """Of a checked table. The terrain is read at as few stations as it takes to know."""
    open_rows, steps = table[table["fate"] == Fate.USED], set[int]()
    terrain = domain.terrain.variable
    while len(open_rows):
        own = open_rows["station"] == open_rows["station"].mode()[0]
        cell = places_of(open_rows[own][:1], domain)[0][0].tolist()
        if np.isfinite(fields.raw_values(terrain[*(slice(n, n + 1) for n in cell)], TERRAIN)).all():
            steps.update(open_rows["step"][own])
        open_rows = open_rows[~own & ~open_rows["step"].isin(steps)]
    return sorted(steps)


def inputs_from_stations(
    observations: pd.DataFrame | None,
    grids: dict[str, Any],
    variable: Variable,
    how: Preparation,
    settings: Settings,
) -> Inputs:
    """For each time that has a usable reading in the region. `grids` are by role."""
    coarse = Option("coarse")
    if variable.accumulates:
        raise InputError(f"Stations alone do not map {variable.name}. Give ", coarse, " too.")
    if observations is None or not len(observations):
        raise InputError("There is nothing to downscale. Give stations, ", coarse, " or both.")
    for role in grids.keys() & {"coarse_terrain", "coarse_land"}:
        raise InputError(Option(role), " describes a coarse field. Give ", coarse, " too.")
    timeline = _timeline(typed_table(observations), settings.statistic, how)
    bare = inputs_at(timeline, how, grids["terrain"], land=grids.get("land"))
    with reworded():
        domain = Domain.of(bare, region=settings.region, stride=1)
        table = checked_table(observations, domain, settings)
    if not (steps := _steps_with_readings(table, domain)):
        fates = table["fate"].replace(Fate.USED, Fate.ON_A_MISSING_CELL)
        reasons = ", ".join(Fate(fate).reason for fate in np.unique(fates))
        raise InputError(
            f"No reading can be used ({reasons}). Check the stations' places and times; the "
            f"terrain covers {bare.grid.describe()}."
        )
    return inputs_at(timeline_of(bare.at(steps)), how, **grids)
