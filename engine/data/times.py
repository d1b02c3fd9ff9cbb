"""Time in any CF calendar, as seconds since 1970 in that calendar.

A field may carry two coordinates beside `time`, both in seconds: `period`, how long each value
covers, and `elapsed`, how much of that has passed at its stamp. A forecast also carries the
time of each value's run.
"""

import datetime
import re
import zoneinfo
from collections.abc import Hashable

import cftime
import numpy as np
import pandas as pd
import xarray as xr

from finefield.data.units import is_precipitation, scale_between
from finefield.errors import InputError, Option
from finefield.settings import STATISTICS

HOUR, DAY = 3600, 86400
MONTH = 2_629_746  # the mean one. As a stated period it stands for the calendar's own months.
SHORTEST_DAY = 23 * HOUR  # when the clocks go forward
EPOCH = "seconds since 1970-01-01"
RUN = "forecast_reference_time"
RUN_NAMES = (RUN, "init_time", "reftime", "time")
COORDINATES = ("time", "period", "elapsed", RUN)
MONTHLY_MEANS = ("avgad", "avgas", "avgfc", "avgid", "avgua")  # ECMWF's step types
LEAD_TIMES = ("step", "lead_time", "leadtime", "forecast_period", "prediction_timedelta")
_GRIB_STEPS = {"accum": "sum", "avg": "mean", "max": "maximum", "min": "minimum"}
_GRIB_STEPS |= dict.fromkeys(MONTHLY_MEANS, "mean")


def is_time(coordinate: xr.DataArray) -> bool:
    if coordinate.dtype.kind == "O" and coordinate.size:
        return hasattr(coordinate.variable[(0,) * coordinate.ndim].values.item(), "calendar")
    return coordinate.dtype.kind == "M"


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


def texts_of(seconds: np.ndarray, like: xr.DataArray) -> np.ndarray:
    """Such as 2018-05-31 00:00, in the calendar of a dated field."""
    return np.array([str(stamp)[:16].replace("T", " ") for stamp in to_stamps(seconds, like)])


def dates_of(field: xr.DataArray) -> list[str]:
    """Each step's stamp as text, without a midnight's 00:00; empty where there is none."""
    if "time" not in field.coords:
        return [""] * field.sizes.get("time", 1)
    stamps = texts_of(seconds_of(field), field) if is_dated(field) else field["time"].values.flat
    return [str(stamp).removesuffix(" 00:00") for stamp in stamps]


def statistic_of(field: xr.DataArray) -> str:
    """What a value is over its time step, from `cell_methods`; 'point' if that does not say."""
    said = re.findall(r"time:(?: \w+:)* (\w+)", str(field.attrs.get("cell_methods", "")))
    said.append(_GRIB_STEPS.get(str(field.attrs.get("GRIB_stepType")), "point"))
    return next(word for word in said if word in STATISTICS)


def is_instant(field: xr.DataArray) -> bool:
    """Whether it says that its values are those of a moment."""
    said = "time: point" in str(field.attrs.get("cell_methods"))
    return said or field.attrs.get("GRIB_stepType") == "instant"


def is_interval(field: xr.DataArray) -> bool:
    """Whether its values are totals, means or extremes over some time."""
    return is_precipitation(field) or statistic_of(field) != "point"


def step_of(field: xr.DataArray) -> int | None:
    """The shortest time from one stamp to the next."""
    gaps = np.diff(np.unique(seconds_of(field))) if is_dated(field) else np.zeros(0)
    return int(min(gaps)) if len(gaps) else None


def runs_of(field: xr.DataArray) -> np.ndarray:
    """(step,): when each value's forecast started; zeros if the field does not say."""
    if RUN not in field.coords:
        return np.zeros_like(seconds_of(field))
    return to_seconds(np.atleast_1d(field[RUN].values))


def is_forecast(field: xr.DataArray) -> bool:
    return RUN in field.coords and bool((runs_of(field) < seconds_of(field)).any())


def _numbers_as_dates(numbers: np.ndarray) -> np.ndarray | None:
    """From 202007, 20200701 or CDO's 20200701.5; None if they are no such dates."""
    days, fractions = np.divmod(np.nan_to_num(numbers.ravel()), 1)
    days = np.where((days > 180_000) & (days < 230_100), 100 * days + 1, days).astype(np.int64)
    dates = pd.to_datetime(days.astype(str), format="%Y%m%d", errors="coerce")
    if dates.isna().any() or days.min() < 10_000_000:
        return None
    hours = pd.to_timedelta(fractions, "D").round("min")
    return (dates + hours).to_numpy().reshape(numbers.shape)


def with_valid_times(field: xr.DataArray) -> xr.DataArray:
    """With the dates that numbers such as 20200101, or runs and their lead times, stand for."""
    if "valid_time" in field.coords:
        return field
    for name in {"date", "time"} & set(field.coords):
        stamps = field[name]
        is_numeric = stamps.dtype.kind in "iuf" and "since" not in str(stamps.attrs.get("units"))
        if is_numeric and (dates := _numbers_as_dates(stamps.values)) is not None:
            return field.assign_coords({name: (stamps.dims, dates)})
    lead = next((field[name] for name in LEAD_TIMES if name in field.coords), None)
    start = next((field[name] for name in RUN_NAMES if name in field.coords), None)
    if lead is None or start is None or start.dtype.kind != "M":
        return field
    if lead.dtype.kind != "m" and (seconds := scale_between(str(lead.attrs.get("units")), "s")):
        lead = lead * pd.Timedelta(seconds=seconds).to_timedelta64()
    # Beside a plain time, a lead time may only say how old the forecast for that time is.
    is_run = start.name != "time" or start.attrs.get("standard_name") == RUN
    if lead.dtype.kind != "m" or (not is_run and set(lead.dims) <= set(start.dims)):
        return field
    return field.assign_coords(valid_time=start.variable + lead.variable)


def intervals(
    dims: tuple[Hashable, ...], period: np.ndarray, elapsed: np.ndarray, origin: str = "bounds"
) -> dict[str, tuple]:
    """The two coordinates, from `bounds`, a `result`'s, a `stated length` or the `spacing`."""
    return {"period": (dims, period, {"units": "s", "origin": origin}), "elapsed": (dims, elapsed)}


def with_bounds(field: xr.DataArray, dataset: xr.Dataset) -> xr.DataArray:
    """A DataArray cannot hold the bounds of its times, so those of `dataset` become its periods."""
    for stamps in field.coords.values():
        linked = stamps.encoding.get("bounds"), stamps.attrs.get("bounds")
        usual = f"{stamps.name}_bnds", f"{stamps.name}_bounds"
        names = [n for n in (*linked, *usual) if n in dataset.variables]
        if names and is_time(stamps) and is_time(dataset[names[0]]):
            bounds = to_seconds(dataset[names[0]].transpose(*stamps.dims, ...).values)
            period = (np.ptp(bounds, axis=-1) + 1) // 60 * 60  # some intervals end at 23:59:59
            if period.any():
                elapsed = to_seconds(stamps.values) - bounds.min(-1)
                origin = "result" if "finefield_format" in dataset.attrs else "bounds"
                return field.assign_coords(intervals(stamps.dims, period, elapsed, origin))
    return field


def has_bounds(field: xr.DataArray) -> bool:
    """Whether its file says where each value's interval begins and ends."""
    return "period" in field.coords and field["period"].attrs.get("origin") in ("bounds", "result")


def is_stated(field: xr.DataArray) -> bool:
    """Whether its file or the user says how long each value covers."""
    return "period" in field.coords and field["period"].attrs.get("origin") != "spacing"


def on_month_marks(field: xr.DataArray) -> bool:
    """Whether all stamps are on the first, in the middle, or on the last day of their months."""
    day, last = field["time"].dt.day.values, field["time"].dt.days_in_month.values
    return bool(np.all(day == 1) or np.all((day >= 14) & (day <= 17)) or np.all(day == last))


def _may_be_months(field: xr.DataArray) -> bool:
    """Whether it has three or more values, and no sign that they are of moments or days.

    Averages often keep the attributes of their hours or days, so those alone are no sign. For
    precipitation they raise a doubt, as a mistake would multiply a rate by thirty.
    """
    words = f"{field.attrs.get('long_name')} {field.attrs.get('frequency')}".lower()
    is_daily = is_precipitation(field) and re.search(r"daily|\bday\b", words) and "mon" not in words
    is_moment = is_instant(field) and (seconds_of(field) % DAY).any()
    return len(field) >= 3 and not is_daily and not is_moment


def with_periods(field: xr.DataArray, period: int | None = None) -> xr.DataArray:
    """With `period` and `elapsed`: of the stated length, or else as it has them or its stamps tell.

    Days and months are those of their stamps. A shorter period ends at its stamp, as in ERA5 and
    AORC, unless the stamp lies halfway, as in CMIP and CORDEX. Stamps over a day apart tell only
    if three or more mark months; others may be single days.
    """
    stated, length = period is not None, period or step_of(field)
    if length is None or (not stated and "period" in field.coords):
        return field
    seconds = seconds_of(field)
    periods, elapsed = np.full_like(seconds, length), seconds % DAY
    is_month = 28 * DAY <= length <= 31 * DAY and is_dated(field)
    if is_month and length != MONTH:
        is_month = on_month_marks(field) and (stated or _may_be_months(field))
    if is_month:
        periods = DAY * field["time"].dt.days_in_month.values.astype(np.int64)
        elapsed += DAY * (field["time"].dt.day.values.astype(np.int64) - 1)
    elif length > DAY and not stated:
        return field
    elif length < DAY:
        elapsed = np.where(seconds % length == length / 2, length // 2, length)
    dims, steps = (("time",), slice(None)) if "time" in field.dims else ((), 0)
    origin = "stated length" if stated else "spacing"
    return field.assign_coords(intervals(dims, periods[steps], elapsed[steps], origin))


def with_spans(
    field: xr.DataArray, begins: np.ndarray, ends: np.ndarray, stamps: np.ndarray | None = None
) -> xr.DataArray:
    """A dated field with these intervals, and by default stamped at their ends."""
    time, stamps = field["time"], ends if stamps is None else stamps
    begins, ends, stamps = (seconds.reshape(time.shape) for seconds in (begins, ends, stamps))
    field = field.assign_coords(time=(time.dims, to_stamps(stamps, field)))
    return field.assign_coords(intervals(time.dims, ends - begins, stamps - begins))


def dated_by_intervals(field: xr.DataArray) -> xr.DataArray:
    """With days and months that are stamped at an edge moved to the dates that they cover.

    A day that lies on two dates takes the one that holds its middle. A result's dates stand.
    """
    if not has_bounds(field) or not is_dated(field) or field["period"].origin == "result":
        return field
    (begins, ends), seconds = spans_of(field), seconds_of(field)
    if min((ends - begins).min(), step_of(field) or DAY) < SHORTEST_DAY:
        return field
    if (seconds == ends).all():
        middles = (begins + ends) // 2
    elif (seconds == begins).all():
        middles = (begins + ends - 1) // 2  # a day from noon to noon keeps its stamp's date
    else:
        return field
    moved = np.where(ends - begins < 2 * DAY, np.maximum(begins, middles // DAY * DAY), begins)
    return field if (moved == seconds).all() else with_spans(field, begins, ends, moved)


def spans_of(field: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """(step,): when each period begins and ends."""
    begins = seconds_of(field) - field["elapsed"].values
    return begins, begins + field["period"].values


def days_of(field: xr.DataArray) -> np.ndarray:
    """(step,): the day of each stamp. A daily value's stamp lies on the day that it covers."""
    return seconds_of(field) // DAY


def duration(text: str, option: Option | str) -> int:
    """Seconds, from text such as 1h, 1D or 1month."""
    if re.fullmatch(r"1? ?(M|MS|(?i:mon|month|monthly))", str(text)):
        return MONTH
    try:
        seconds = pd.Timedelta(re.sub(r"(?<=\d)d$", "D", str(text).lower())).total_seconds()
    except ValueError:
        seconds = 0
    if not seconds >= 1:
        raise InputError(option, f" must be a length of time such as 1h or 1D, not {text!r}.")
    return int(seconds)


def length_text(seconds: float) -> str:
    if 28 * DAY <= seconds <= 31 * DAY:
        return "a month"
    return f"{seconds / DAY:g} days" if seconds > 2 * DAY else f"{seconds / HOUR:.3g} h"


def zone(name: str) -> datetime.tzinfo:
    """From a name such as Europe/Zurich, or an offset such as UTC-5."""
    offset = re.fullmatch(r"(?i)(?:utc|gmt)?(?:([+-])(1[0-4]|0?\d)(?::?([0-5]\d))?)?", name.strip())
    if offset:
        shift = datetime.timedelta(hours=int(offset[2] or 0), minutes=int(offset[3] or 0))
        return datetime.timezone(-shift if offset[1] == "-" else shift)
    try:
        return zoneinfo.ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise InputError(
            f"The time zone {name[:40]} is unknown. Give one like Europe/Zurich or UTC-5."
        ) from None


def between(field: xr.DataArray, first: str, last: str, label: str) -> list[int]:
    """The steps from the start of `first` to the end of `last`, such as 2018-05 or 2018-05-31.

    A date takes the values that cover it, so totals and other statistics of the hour that ends at
    midnight belong to the day before. A time of day takes them by their stamps.
    """
    if not is_dated(field):
        raise InputError(f"{label} has no dates to choose from.")
    earliest = latest = stamps = seconds_of(field)
    if "period" in field.coords:
        begins, ends = spans_of(field)
        if (ends - begins).min() >= 2 * DAY:
            earliest, latest = begins, ends - 1
        elif is_interval(field):
            earliest = latest = np.where(stamps == ends, stamps - 1, stamps)
    first, last = (text.replace("T", " ") for text in (first, last))
    from_first = texts_of(stamps if " " in first else latest, field) >= first
    starts = texts_of(stamps if " " in last else earliest, field)
    kept = [i for i, start in enumerate(starts) if from_first[i] and start[: len(last)] <= last]
    if not kept:
        dates = dates_of(field)
        problem = f"{label} runs from {min(dates)} to {max(dates)}, and has nothing from {first}"
        raise InputError(f"{problem} to {last}. Choose other ", Option("dates"), ".")
    return kept


def check_same_length(field: xr.DataArray, coarse: xr.DataArray, label: str) -> None:
    """A month cannot stand for a day, nor a day's total for an hour's."""
    # Steps under a day that are not stated may be samples of longer periods.
    lengths = [
        float(np.median(series["period"].values))
        for series in (field, coarse)
        if is_stated(series) or ("period" in series.coords and series["period"].min() >= DAY)
    ]
    if len(lengths) == 2 and max(lengths) > 1.5 * min(lengths):
        theirs, ours = map(length_text, lengths)
        problem = f"{label} has values that cover {theirs}, and the coarse field's cover {ours}."
        raise InputError(f"{problem} Give both over the same period.")
