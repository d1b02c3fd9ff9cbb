"""Days from hours."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import xarray as xr

from finefield.core.observations import Window
from finefield.data import fields, times
from finefield.data.lazy import derived, map_at
from finefield.data.times import DAY, HOUR
from finefield.data.units import is_rate
from finefield.errors import InputError
from finefield.variables import Variable

REDUCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "mean": np.mean,
    "maximum": np.max,
    "minimum": np.min,
    "sum": np.sum,
}
FEWEST_RISES = 8  # hours in a row without a fall anywhere, which real rain never gives
PROBED_STEPS = 72


def _local(seconds: np.ndarray, field: xr.DataArray, time_zone: str, label: str) -> np.ndarray:
    zone = times.zone(time_zone)
    if (offset := zone.utcoffset(None)) is not None:
        return seconds + int(offset.total_seconds())
    if times.calendar_of(field) not in ("standard", "proleptic_gregorian"):
        raise InputError(f"{label} is in a model's calendar. Give a time zone like UTC-5.")
    local = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(zone).tz_localize(None)
    return times.to_seconds(local.to_numpy())


def is_hourly(field: xr.DataArray) -> bool:
    """Whether it has several values a day."""
    return (times.step_of(field) or DAY) < DAY


def to_daily(
    field: xr.DataArray,
    variable: Variable,
    statistic: str,
    label: str,
    *,
    time_zone: str = "UTC",
    day_start: float = 0.0,
) -> xr.DataArray:
    """The whole days of a canonical field, lazily. A cell that lacks any hour lacks the day."""
    if not is_hourly(field):
        raise InputError(f"{label} has no more than one value a day. Leave out --daily.")
    if (statistic == "sum") != variable.accumulates:
        choices = "sum" if variable.accumulates else "mean, maximum or minimum"
        raise InputError(f"A day's {variable.name} is its {choices}, not its {statistic}.")
    field = times.with_periods(field)
    step, seconds = times.step_of(field), times.seconds_of(field)
    assert step is not None
    if variable.accumulates or times.statistic_of(field) != "point":
        seconds = times.spans_of(field)[0]
    if variable.accumulates and not is_rate(field.attrs.get("units")):
        # ERA5 taken every third hour holds a third of the rain, and looks like any other file.
        if step > HOUR and "comment" in field["period"].attrs:
            raise InputError(f"Say how long each total of {label} covers, with --step.")
        if (field["period"].values != step).any():
            raise InputError(f"{label} leaves out hours, so it has no daily sums. Fetch them all.")

    def day_of(moments: np.ndarray) -> np.ndarray:
        return (_local(moments, field, time_zone, label) - round(day_start * HOUR)) // DAY

    moments, order = np.unique(seconds, return_index=True)
    days, first, count = np.unique(day_of(moments), return_index=True, return_counts=True)
    begins, ends = moments[first], moments[first + count - 1] + step
    whole = (day_of(begins - step) < days) & (day_of(ends) > days) & (ends - begins == count * step)
    if not whole.any():
        raise InputError(f"{label} holds no whole day that starts at {day_start:g} h {time_zone}.")
    first, count, days, begins, ends = (a[whole] for a in (first, count, days, begins, ends))

    def read(day: int, window: Window) -> np.ndarray:
        hours = field[order[first[day] : first[day] + count[day]], *window]
        return REDUCTIONS[statistic](fields.read_variable(hours, variable, label), axis=0)

    coords = {
        "time": times.to_stamps(days * DAY, field),
        "period": ("time", ends - begins, {"units": "s"}),
        "elapsed": ("time", days * DAY - begins),
    }
    daily = derived(read, field, xr.DataArray(days, coords, "time"), field)
    daily.attrs = {"units": variable.units, "cell_methods": f"time: {statistic}"}
    if not whole.all():
        daily.attrs["note"] = (
            f"{label}: left out {(~whole).sum()} of {len(whole)} days as incomplete."
        )
    return daily


def _restarts(field: xr.DataArray, since: str) -> np.ndarray:
    """(step,): whether a running total starts from zero in each step."""
    return (times.spans_of(field)[0] % DAY == 0) & (since == "day")


def from_running_totals(field: xr.DataArray, since: str, label: str) -> xr.DataArray:
    """Each step's own amount, from totals since 00 UTC ('day') or since a forecast's 'start'."""
    seconds = times.seconds_of(field)
    if times.step_of(field) is None or (np.diff(seconds) <= 0).any():
        raise InputError(f"{label} needs several times, in order, to hold running totals.")
    gaps = np.diff(seconds, prepend=2 * seconds[0] - seconds[1])
    field = field.assign_coords(period=("time", gaps, {"units": "s"}), elapsed=("time", gaps))
    restarts = _restarts(field, since)
    known = restarts | (np.arange(len(gaps)) > 0)
    if since == "day":
        known &= (seconds - gaps) // DAY == (seconds - 1) // DAY
    steps = np.flatnonzero(known)

    def read(index: int, window: Window) -> np.ndarray:
        step = steps[index]
        before = 0 if restarts[step] else map_at(field, step - 1, window)
        return map_at(field, step, window) - before

    return derived(read, field, field[steps], field)


def check_not_running(field: xr.DataArray, variable: Variable, label: str) -> None:
    """ERA5-Land and forecasts hold running totals, and nothing in their files says so."""
    if not is_hourly(field) or is_rate(field.attrs.get("units")):
        return
    field = times.with_periods(field)[:PROBED_STEPS]
    middle = [slice(max(0, n // 2 - 32), n // 2 + 32) for n in field.shape[1:]]
    changes = np.diff(fields.read_values(field[:, *middle], variable.units, label), axis=0)
    changes = changes[~_restarts(field, "day")[1:]]
    rises = (changes > fields.ROUNDING).any((1, 2)).sum()
    if rises >= FEWEST_RISES and not (changes < -fields.ROUNDING).any():
        raise InputError(
            f"{label} never falls from one step to the next, so it holds running totals. Pass "
            "--running-total day if they restart at 00 UTC, as in ERA5-Land, or else start."
        )
