"""Which of the coarse field's times each row of a table of stations belongs to."""

import numpy as np
import pandas as pd
import xarray as xr

from finefield.data import times
from finefield.data.station_report import Fate
from finefield.data.times import DAY
from finefield.errors import InputError

# The share of a period that a station's readings must cover to give its statistic.
LEAST_COVERAGE = {"sum": 0.99, "mean": 0.8, "maximum": 0.8, "minimum": 0.8}
CLEARLY = 1.5  # a cadence this many times shorter or longer than a period is another one


def _real_seconds(field: xr.DataArray, seconds: np.ndarray) -> np.ndarray:
    """The same dates in the stations' calendar. A model's 30 February matches no station."""
    if field["time"].dtype.kind == "M":
        return seconds.astype(float)
    texts = [stamp.isoformat() for stamp in times.to_stamps(seconds, field)]
    stamps = pd.to_datetime(texts, format="ISO8601", errors="coerce")
    return np.where(stamps.isna(), np.nan, times.to_seconds(stamps.to_numpy()))


def _containing(moments: np.ndarray, begins: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The step whose [begin, end) holds each moment, or -1."""
    order = np.argsort(begins)
    step = order[(np.searchsorted(begins[order], moments, "right") - 1).clip(0)]
    return np.where((begins[step] <= moments) & (moments < ends[step]), step, -1)


def _nearest(moments: np.ndarray, stamps: np.ndarray, window: float) -> np.ndarray:
    order = np.argsort(stamps)
    step = order[np.searchsorted((stamps[order][1:] + stamps[order][:-1]) / 2, moments, "right")]
    return np.where(np.abs(moments - stamps[step]) <= window, step, -1)


def _cadences(moments: np.ndarray, stations: np.ndarray) -> np.ndarray:
    """For each row, the usual time between its station's readings, or else the others'."""
    order = np.lexsort((moments, stations))
    gaps = np.diff(moments[order])
    own = (np.diff(stations[order]) == 0) & (gaps > 0)
    usual = pd.Series(gaps[own]).groupby(stations[order][1:][own]).median()
    return usual.reindex(stations, fill_value=usual.median()).to_numpy()


def schedule(
    table: pd.DataFrame,
    coarse: xr.DataArray,
    statistic: str | None,
    window: float,
    unzoned: bool = False,
) -> pd.DataFrame:
    """For each row: its `step`, its `fate`, and whether it is a `part` of its step's statistic.

    `table` has the columns time, value and station (a number). `window` is in seconds. `statistic`
    is None if nothing says what the coarse values are. `unzoned` times serve only by their dates.
    """
    stamps = table["time"].to_numpy()
    moments = np.where(np.isnat(stamps), np.nan, times.to_seconds(stamps))
    known = moments[np.isfinite(moments)]
    plain_dates = len(known) > 0 and not (known % DAY).any()
    may_be_daily = "period" in coarse.coords or not (times.seconds_of(coarse) % DAY).any()
    if "period" not in coarse.coords:  # a lone field, or days far apart
        coarse = times.with_periods(coarse, DAY)
    period, stations = float(np.median(coarse["period"].values)), table["station"].to_numpy()
    now = _real_seconds(coarse, times.seconds_of(coarse))
    begins = now - coarse["elapsed"].values
    ends = begins + coarse["period"].values
    if plain_dates and period < DAY / CLEARLY and len(now) > 1:
        raise InputError(
            "The stations have dates without hours, and the coarse field has several times a "
            "day. Reduce it to days with --daily, or choose one time with --dates."
        )

    cadence = _cadences(moments, stations)
    if statistic is None and may_be_daily and period >= DAY and (cadence * CLEARLY < DAY).any():
        raise InputError(
            "The stations have several readings a day, and the coarse field does not say what "
            "its values are. Give --statistic mean, maximum, minimum or point."
        )
    statistic = statistic or "point"
    part = (cadence * CLEARLY < period) & (statistic != "point")
    is_whole_day = period > DAY / CLEARLY and (plain_dates or statistic != "point")
    if unzoned and not plain_dates and (part.any() or not is_whole_day):
        raise InputError(
            "The stations' times name no zone, and their hours matter here. Give one, such as UTC "
            "or Europe/Zurich, with --station-time-zone."
        )
    if not is_whole_day:
        step = _nearest(moments, now, window)
    elif period > DAY * CLEARLY:
        step = _containing(moments, begins, ends)
    else:
        days = _real_seconds(coarse, times.days_of(coarse) * DAY)
        step = _containing(moments, days, days + DAY)
    # A gauge's stamp ends the time that it collected over, unless it is a plain date.
    lag = 0.5 if statistic == "sum" and not plain_dates else 0
    step = np.where(part, _containing(moments - lag, begins, ends), step)

    present = np.isfinite(table["value"].to_numpy())
    visit = np.where((step >= 0) & present, stations * len(now) + step, -1)
    fate = np.where(step < 0, Fate.AT_ANOTHER_TIME, Fate.USED)
    if part.any():
        readings = pd.Series(moments).groupby(visit).transform("nunique").to_numpy()
        sparse = readings * cadence < LEAST_COVERAGE[statistic] * (ends - begins)[step]
        fate[part & (visit >= 0) & sparse] = Fate.TOO_FEW_READINGS
    if statistic == "sum" and period < DAY / CLEARLY:
        fate[(visit >= 0) & (cadence > CLEARLY * period)] = Fate.TOO_FEW_READINGS
    if not is_whole_day:
        apart = pd.Series(np.abs(moments - now[step]))
        further = (apart > apart.groupby(visit).transform("min")).to_numpy()
        fate[further & ~part & (visit >= 0)] = Fate.AT_ANOTHER_TIME
    fate[np.isnan(moments)] = Fate.INCOMPLETE
    return pd.DataFrame({"step": step, "fate": fate.astype(np.int8), "part": part}, table.index)
