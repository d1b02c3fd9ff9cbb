"""Inputs without a coarse field. An empty one stands in for it, at the times of the readings."""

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
from finefield.data.station_report import Fate
from finefield.data.stations import checked_table, typed_table
from finefield.errors import InputError, Option
from finefield.settings import Preparation, Settings
from finefield.variables import TEMPERATURE, Variable

FACTOR, LARGEST_KM = 12, 400  # the stand-in's cells, in the terrain's and at most
DAY, HOUR, MONTH = pd.Timedelta(days=1), pd.Timedelta(hours=1), pd.Timedelta(days=28)
Timeline = tuple[pd.DatetimeIndex, int | None, str | None]  # stamps, their period and statistic


def _timeline(table: pd.DataFrame, statistic: str | None, daily: str | None) -> Timeline:
    """Months, days or moments, whichever the readings are of."""
    table = table[table["time"].notna()]
    stamps = table["time"]
    if daily:  # the hours around the readings, which are then reduced as any field's are
        days = pd.DatetimeIndex(stamps.dt.floor("D").unique()).to_numpy()
        hours = days[:, None] + np.arange(-48, 72) * HOUR.to_timedelta64()
        return pd.DatetimeIndex(np.unique(hours)), None, "point"
    clock = table["clock_time"].fillna(stamps) if "clock_time" in table else stamps
    gaps = table.sort_values("time").groupby(["lon", "lat"])["time"].diff()
    cadence = gaps[gaps > pd.Timedelta(0)].median()
    stated = table["statistic"].dropna().unique() if "statistic" in table else []
    if statistic is None and len(stated) == 1 and not cadence < DAY / 2:
        statistic = stated[0]
    if "period" in table and table["period"].median() >= MONTH:
        return (
            pd.DatetimeIndex(clock.dt.to_period("M").dt.start_time.unique()),
            times.MONTH,
            statistic,
        )
    is_dates = (clock == clock.dt.floor("D")).all()
    if statistic != "point" and (statistic or is_dates):
        return pd.DatetimeIndex(clock.dt.floor("D").unique()), times.DAY, statistic
    if pd.isna(cadence) and stamps.max() - stamps.min() <= HOUR:
        return pd.DatetimeIndex([stamps.median().round("min")]), None, "point"
    step = HOUR if not cadence < 0.75 * HOUR else cadence.ceil("5min")
    return pd.DatetimeIndex(stamps.dt.round(step).unique()), None, "point"


def _stand_in(
    terrain: xr.DataArray, table: pd.DataFrame, statistic: str | None, how: Preparation
) -> xr.DataArray:
    grid = grid_of(fields.static(terrain, TERRAIN))
    west, south, east, north = grid.extent()
    km = min(FACTOR * max(*grid.cell_km(), how.resolution or 0), LARGEST_KM)
    down = np.degrees(km / EARTH_RADIUS)
    across = down / max(np.cos(np.radians((south + north) / 2)), 0.05)
    coords: dict[str, Any] = {
        "lat": np.unique(np.arange(south - down, north + 2 * down, down).clip(-90, 90)),
        "lon": np.arange(west - across, min(east + 2 * across, west + 359), across),
    }
    period = None
    if "time" in table and table["time"].notna().any():
        stamps, period, statistic = _timeline(table, statistic, how.daily)
        coords = {"time": stamps.sort_values(), **coords}
    zeros = np.broadcast_to(np.float32(0), [len(axis) for axis in coords.values()])
    field = xr.DataArray(zeros, coords, list(coords), attrs={"units": TEMPERATURE.units})
    if statistic:
        field.attrs["cell_methods"] = f"time: {statistic}"
    return field if period is None else times.with_periods(field, period)


def inputs_from_stations(
    observations: pd.DataFrame | None,
    settings: Settings,
    terrain: xr.DataArray,
    *,
    variable: Variable = TEMPERATURE,
    preparation: Preparation | None = None,
    **grids: Any,
) -> Inputs:
    """`Inputs.of` without a coarse field, for each time that has a usable reading in the region."""
    if variable.accumulates or observations is None or not len(observations):
        lack = "is downscaled from" if variable.accumulates else "needs stations, or else"
        raise InputError(f"{variable.name.capitalize()} {lack} ", Option("coarse"), ".")
    for role in ("coarse_terrain", "coarse_land"):
        if grids.get(role) is not None:
            raise InputError(
                Option(role), " describes a coarse field. Give ", Option("coarse"), "."
            )
    how = preparation or Preparation()
    coarse = _stand_in(terrain, typed_table(observations), settings.statistic, how)
    inputs = Inputs.of(coarse, terrain, preparation=how, **grids)
    inputs.coarse.attrs.pop("note", None)  # on the stand-in's incomplete days
    del inputs.sources["coarse"], inputs.read_as["coarse"]
    inputs = replace(inputs, has_coarse=False)
    table = checked_table(
        observations, Domain.of(inputs, region=settings.region, stride=1), settings
    )
    steps = np.unique(table["step"][table["fate"] == Fate.USED])
    if not len(steps):
        reasons = ", ".join(Fate(fate).reason for fate in np.unique(table["fate"]))
        raise InputError(
            f"No reading can be used ({reasons}). Correct the stations, or give ",
            Option("coarse"),
            ".",
        )
    return inputs.at(steps.tolist())
