"""Time in any CF calendar, as seconds since 1970 in that calendar.

A field may carry two coordinates beside `time`, both in seconds: `period`, how long each value
covers, and `elapsed`, how much of that has passed at its stamp.
"""

import datetime
import re
import zoneinfo

import cftime
import numpy as np
import pandas as pd
import xarray as xr

from finefield.errors import InputError
from finefield.settings import STATISTICS

HOUR, DAY = 3600, 86400
EPOCH = "seconds since 1970-01-01"
COORDINATES = ("time", "period", "elapsed")
_GRIB_STEPS = {"accum": "sum", "avg": "mean", "max": "maximum", "min": "minimum"}


def is_time(coordinate: xr.DataArray) -> bool:
    kind = coordinate.dtype.kind
    return kind == "M" or (kind == "O" and hasattr(coordinate.values.flat[0], "calendar"))


def is_dated(field: xr.DataArray) -> bool:
    return "time" in field.coords and is_time(field["time"])


def calendar_of(field: xr.DataArray) -> str:
    return getattr(field["time"].values.flat[0], "calendar", "proleptic_gregorian")


def to_seconds(stamps: np.ndarray) -> np.ndarray:
    if stamps.dtype.kind == "M":
        return (stamps + np.timedelta64(500, "ms")).astype("datetime64[s]").astype(np.int64)
    return np.round(cftime.date2num(stamps, EPOCH, stamps.flat[0].calendar)).astype(np.int64)


def to_stamps(seconds: np.ndarray, like: xr.DataArray) -> np.ndarray:
    """In the calendar of a dated field."""
    if like["time"].dtype.kind == "M":
        return seconds.astype("datetime64[s]").astype(like["time"].dtype)
    return cftime.num2date(seconds, EPOCH, calendar_of(like))


def seconds_of(field: xr.DataArray) -> np.ndarray:
    """(step,). A time axis of plain numbers counts days, and no time at all is zero."""
    stamps = np.atleast_1d(field["time"].values if "time" in field.coords else 0)
    if is_dated(field):
        return to_seconds(stamps)
    return DAY * (stamps if stamps.dtype.kind in "iuf" else np.arange(len(stamps))).astype(np.int64)


def dates_of(field: xr.DataArray) -> list[str]:
    """Each step's stamp as text, without a midnight's 00:00; empty where there is none."""
    if "time" not in field.coords:
        return [""] * field.sizes.get("time", 1)
    stamps = np.atleast_1d(field["time"].values)
    if not is_dated(field):
        return [str(stamp) for stamp in stamps]
    texts = stamps.astype("datetime64[m]") if stamps.dtype.kind == "M" else stamps
    return [str(text)[:16].replace("T", " ").removesuffix(" 00:00") for text in texts]


def statistic_of(field: xr.DataArray) -> str:
    """What a value is over its time step, from `cell_methods`; 'point' if that does not say."""
    said = re.findall(r"time:(?: \w+:)* (\w+)", str(field.attrs.get("cell_methods", "")))
    said.append(_GRIB_STEPS.get(str(field.attrs.get("GRIB_stepType")), "point"))
    return next(word for word in said if word in STATISTICS)


def is_instant(field: xr.DataArray) -> bool:
    """Whether it says that its values are those of a moment."""
    said = "time: point" in str(field.attrs.get("cell_methods"))
    return said or field.attrs.get("GRIB_stepType") == "instant"


def step_of(field: xr.DataArray) -> int | None:
    """The shortest time from one stamp to the next."""
    gaps = np.diff(np.unique(seconds_of(field))) if is_dated(field) else np.zeros(0)
    return int(min(gaps)) if len(gaps) else None


def with_periods(field: xr.DataArray, period: int | None = None) -> xr.DataArray:
    """With `period` and `elapsed`, unless it has them, or neither `period` nor its stamps tell.

    Days and months are those of their stamps. A shorter period ends at its stamp, as in ERA5 and
    AORC, unless the stamp lies halfway, as in CMIP and CORDEX.
    """
    stated = period is not None
    if not stated and ("period" in field.coords or (period := step_of(field)) is None):
        return field
    assert period is not None
    seconds = seconds_of(field)
    periods, elapsed = np.full_like(seconds, period), seconds % DAY
    if 28 * DAY <= period <= 31 * DAY and is_dated(field):
        periods = DAY * np.atleast_1d(field["time"].dt.days_in_month.values).astype(np.int64)
        elapsed += DAY * (np.atleast_1d(field["time"].dt.day.values).astype(np.int64) - 1)
    elif period > DAY and not stated:
        return field  # most likely single days, far apart
    elif period < DAY:
        elapsed = np.where(seconds % period == period / 2, period // 2, period)
    dims = ("time",) if "time" in field.dims else ()
    attrs = {"units": "s"} | ({} if stated else {"comment": "inferred"})
    return field.assign_coords(
        period=(dims, periods if dims else periods[0], attrs),
        elapsed=(dims, elapsed if dims else elapsed[0]),
    )


def spans_of(field: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """(step,): when each period begins and ends."""
    begins = seconds_of(field) - field["elapsed"].values
    return begins, begins + field["period"].values


def days_of(field: xr.DataArray) -> np.ndarray:
    """(step,): the day that each value is of. A stamp that closes a day belongs to it."""
    seconds = seconds_of(field)
    if "period" in field.coords:
        period = field["period"].values
        seconds = seconds - period // 2 * ((field["elapsed"].values == period) & (period >= DAY))
    return seconds // DAY


def duration(text: str, name: str) -> int:
    """Seconds, from text such as 1h or 1D."""
    try:
        seconds = pd.Timedelta(str(text).replace("d", "D").replace("H", "h")).total_seconds()
    except ValueError:
        seconds = 0
    if not seconds >= 1:
        raise InputError(f"{name} must be a length of time such as 1h or 1D, not {text!r}.")
    return int(seconds)


def zone(name: str) -> datetime.tzinfo:
    """From a name such as Europe/Zurich, or an offset such as UTC-5."""
    offset = re.fullmatch(r"(?i)(?:utc|gmt)?(?:([+-])(1[0-4]|0?\d)(?::?([0-5]\d))?)?", name.strip())
    if offset:
        shift = datetime.timedelta(hours=int(offset[2] or 0), minutes=int(offset[3] or 0))
        return datetime.timezone(-shift if offset[1] == "-" else shift)
    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(
            f"The time zone {name[:40]} is unknown. Give one like Europe/Zurich or UTC-5."
        ) from None


def between(field: xr.DataArray, first: str, last: str, label: str) -> list[int]:
    """The steps from the start of `first` to the end of `last`, such as 2018-05 or 2018-05-31."""
    if not is_dated(field):
        raise InputError(f"{label} has no dates to choose from.")
    dates = dates_of(field)
    first, last = (text.replace("T", " ") for text in (first, last))
    full = [f"{date} 00:00"[:16] for date in dates]
    kept = [i for i, date in enumerate(full) if first <= date and date[: len(last)] <= last]
    if not kept:
        raise InputError(
            f"{label} runs from {min(dates)} to {max(dates)}, and has nothing from {first} to "
            f"{last}. Choose other dates."
        )
    return kept
