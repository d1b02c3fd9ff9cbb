"""Days from hours."""

import numpy as np
import pandas as pd
import xarray as xr

from finefield.core.observations import Window
from finefield.data import fields, times
from finefield.data.lazy import derived, role_of
from finefield.data.times import DAY, HOUR
from finefield.data.units import is_rate
from finefield.errors import InputError, Option
from finefield.settings import Preparation
from finefield.variables import Variable


def _local(seconds: np.ndarray, field: xr.DataArray, time_zone: str, label: str) -> np.ndarray:
    zone = times.zone(time_zone)
    if (offset := zone.utcoffset(None)) is not None:
        return seconds + int(offset.total_seconds())
    if times.calendar_of(field) not in ("standard", "proleptic_gregorian"):
        offset_zone = Option("time_zone", value="UTC-5")
        raise InputError(f"{label} is in a model's calendar. Give an offset, as in ", offset_zone)
    local = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(zone).tz_localize(None)
    return times.to_seconds(local.to_numpy())


def is_hourly(field: xr.DataArray) -> bool:
    """Whether it has several values a day."""
    return (times.step_of(field) or DAY) < times.SHORTEST_DAY


def _check_reducible(field: xr.DataArray, variable: Variable, statistic: str, label: str) -> None:
    if not is_hourly(field):
        remedy = "Leave out ", Option("daily"), "."
        raise InputError(f"{label} has no more than one value a day. ", *remedy)
    if (statistic == "sum") != variable.accumulates:
        choices = "sum" if variable.accumulates else "mean, maximum or minimum"
        raise InputError(f"A day's {variable.name} is its {choices}, not its {statistic}.")
    own = times.statistic_of(field)
    if own in ("maximum", "minimum") and own != statistic:
        raise InputError(f"{label} holds each step's {own}, which gives no day's {statistic}.")
    # ERA5 taken every third hour holds a third of the rain, and looks like any other file.
    is_total = variable.accumulates and not is_rate(field.attrs.get("units"))
    if is_total and not times.is_stated(field) and (times.step_of(field) or 0) > HOUR:
        step = Option("step", role_of(field))
        raise InputError(f"Say how long each total of {label} covers, with ", step, ".")


def _intervals(field: xr.DataArray) -> tuple[np.ndarray, ...]:
    """The steps that make up the days, in order, with when each begins and ends.

    The value of a moment stands for the step that follows it. Of extremes or means that begin
    together, as GFS's do, the longest holds the others.
    """
    if times.is_interval(field):
        begins, ends = times.spans_of(times.with_periods(field))
    else:
        begins = times.seconds_of(field)
        ends = begins + (times.step_of(field) or 0)
    order = np.argsort(-ends, kind="stable")
    steps = order[np.unique(begins[order], return_index=True)[1]]
    return steps, begins[steps], ends[steps]


def to_daily(field: xr.DataArray, variable: Variable, how: Preparation, label: str) -> xr.DataArray:
    """The whole days of a canonical field, lazily. A cell that lacks any hour lacks the day.

    An interval belongs to the day that holds its middle. A total of over an hour must lie wholly
    in its day, as nothing says when in it the rain fell.
    """
    statistic = str(how.daily)
    _check_reducible(field, variable, statistic, label)
    steps, begins, ends = _intervals(field)
    lengths = ends - begins

    def day_of(moments: np.ndarray) -> np.ndarray:
        return (_local(moments, field, how.time_zone, label) - round(how.day_start * HOUR)) // DAY

    middles = (begins + ends - 1) // 2 if times.is_interval(field) else begins
    day = day_of(middles)
    opens, closes = day_of(middles - lengths) < day, day_of(middles + lengths) > day
    is_long_total = (lengths > HOUR) & variable.accumulates
    opens = np.where(is_long_total, day_of(begins - 1) < day_of(begins), opens)
    closes = np.where(is_long_total, day_of(ends) > day_of(ends - 1), closes)
    gaps_so_far = np.cumsum(np.r_[False, begins[1:] != ends[:-1]])
    days, first, count = np.unique(day, return_index=True, return_counts=True)
    last = first + count - 1
    whole = opens[first] & closes[last] & (gaps_so_far[first] == gaps_so_far[last])
    if not whole.any():
        raise InputError(
            f"{label} holds no whole day that starts at {how.day_start:g} h {how.time_zone}: it "
            f"leaves out hours, or its steps of {times.length_text(lengths.max())} do not end with "
            "the day. Fetch every hour, or change ",
            Option("day_start"),
            ".",
        )
    days, first, last = days[whole], first[whole], last[whole]

    def read(index: int, window: Window) -> np.ndarray:
        part = slice(first[index], last[index] + 1)
        values = fields.read_variable(field[steps[part], *window], variable, label, clip=False)
        if statistic == "mean":
            return np.average(values, axis=0, weights=lengths[part])
        if statistic == "sum":  # only now, so that a running total's dips cancel
            return values.sum(0).clip(0)
        return values.max(0) if statistic == "maximum" else values.min(0)

    timeline = times.with_spans(field[: len(days)], begins[first], ends[last], days * DAY)
    daily = derived(read, field, timeline.drop_vars(times.RUN, errors="ignore"), field)
    daily.attrs = {"units": variable.units, "cell_methods": f"time: {statistic}"}
    if left_out := (~whole).sum():
        daily.attrs["note"] = f"{label}: left out {left_out} of {len(whole)} days as incomplete."
    return daily
