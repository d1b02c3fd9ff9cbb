"""Precipitation that adds up from step to step, and each step's own amount."""

import itertools
import math
import re
from collections.abc import Iterator

import numpy as np
import xarray as xr

from finefield.core.observations import Window
from finefield.data import fields, times
from finefield.data.lazy import derived, map_at, role_of
from finefield.data.times import DAY, HOUR
from finefield.data.units import convert, is_rate
from finefield.errors import InputError, Option
from finefield.variables import PRECIPITATION

# Packing lets a running total fall a little: by this many mm, and this share of itself.
DIP, DIP_SHARE = 0.5, 0.02
# Steps in which a wet map loses no rain. Real rain moves on or weakens long before the first.
SUSPICIOUS_STEPS, CERTAIN_STEPS = 7, 48
FEWEST_STEPS = 2  # where the file or the maps give another sign of running totals
HINTS = re.compile(r"(?i)accum|cumul|since|apcp|total.precip")  # in a name or a GRIB step type
STEPS_PER_READ = 24
CYCLES = {"day": DAY, "12h": 12 * HOUR, "6h": 6 * HOUR, "3h": 3 * HOUR}  # from 00 UTC


def differenced(field: xr.DataArray, label: str) -> xr.DataArray:
    """Totals of one run that begin together, each minus the one before it; others as they are.

    The small negative amounts that packing leaves are kept, so that they cancel in a day's sum.
    A first total that is longer than the step after it serves only as a baseline.
    """
    (begins, ends), runs = times.spans_of(field), times.runs_of(field)
    order = np.lexsort((ends, begins, runs))
    continues = (np.diff(begins[order]) == 0) & (np.diff(runs[order]) == 0)
    if not continues.any():
        return field
    previous = np.full(len(order), -1)
    previous[order[1:][continues]] = order[:-1][continues]
    begins = np.where(previous >= 0, ends[previous], begins)
    # GFS gives each interval twice, from its six-hour total and from the whole run's.
    steps = np.unique(np.column_stack([ends, begins, runs]), axis=0, return_index=True)[1]
    steps, lengths = steps[ends[steps] > begins[steps]], ends - begins
    length_from = dict(zip(begins[steps], lengths[steps], strict=True))
    is_longer = lengths[steps] > [length_from.get(end, np.inf) for end in ends[steps]]
    steps = steps[~is_longer | np.isin(begins[steps], ends[steps])]

    units, periods = field.attrs.get("units"), field["period"].values
    low, high = PRECIPITATION.plausible

    def total_at(step: int, window: Window) -> np.ndarray:
        # Indexing a DataArray takes far longer than reading a small map, so only errors do it.
        mm = convert(map_at(field, step, window), units, "mm", label=label, period=periods[step])
        if ((mm < low - fields.ROUNDING) | (mm > high)).any():
            return fields.read_variable(field[step, *window], PRECIPITATION, label)
        return mm

    def read(index: int, window: Window) -> np.ndarray:
        step = steps[index]
        total = total_at(step, window)
        if previous[step] < 0:
            return total
        before = total_at(previous[step], window)
        if (before - total > DIP + DIP_SHARE * before).any():
            raise InputError(
                f"{label} falls by {np.nanmax(before - total):.3g} mm at "
                f"{times.dates_of(field)[step]}, which a running total cannot. Check ",
                Option("running_total"),
                ", or give the file time bounds that say when each total starts.",
            )
        return total - before

    timeline = times.with_spans(field[steps], begins[steps], ends[steps])
    amounts = derived(read, field, timeline, field)
    amounts.attrs |= {"units": "mm", "cell_methods": "time: sum", fields.DIFFERENCED: 1}
    if left_out := len(np.setdiff1d(ends, ends[steps])):
        amounts.attrs["note"] = f"{label}: {left_out} of its times only start a running total."
    return amounts


def from_running_totals(field: xr.DataArray, restart: str, label: str) -> xr.DataArray:
    """Each step's own amount. Totals restart each 'day' at 00 UTC, every '6h', or at a 'start'."""
    if fields.DIFFERENCED in field.attrs:  # the file stated its intervals
        return field
    if not times.is_dated(field):
        raise InputError(f"{label} needs dates to hold running totals.")
    field = fields.as_series(field)
    ends = times.spans_of(field)[1] if times.has_bounds(field) else times.seconds_of(field)
    if restart != "start":
        begins = (ends - 1) // CYCLES[restart] * CYCLES[restart]
    elif times.is_forecast(field):
        begins = times.runs_of(field)
    else:
        begins = np.full_like(ends, ends.min())
    amounts = differenced(times.with_spans(field, begins, ends), label)
    if not amounts["period"].all():
        raise InputError(f"{label} needs several times to hold running totals.")
    return times.dated_by_intervals(amounts)


def _maps_in_order(field: xr.DataArray, label: str) -> Iterator[tuple[int, np.ndarray]]:
    """Each time, and its map in mm."""
    seconds = times.seconds_of(field)
    for steps in np.array_split(np.argsort(seconds), math.ceil(len(field) / STEPS_PER_READ)):
        maps = fields.read_values(field[fields.indexer(steps)], "mm", label)
        yield from zip(seconds[steps].tolist(), np.nan_to_num(maps).clip(0), strict=True)


def _restart_that_fits(falls: list[int], kept: list[int]) -> str:
    """The usual cycle at whose ends alone rain is lost, and mostly is; empty if there is none."""
    for name, cycle in CYCLES.items():
        outlasting = sum(time % cycle == 0 for time in kept)
        if all(time % cycle == 0 for time in falls) and outlasting < len(falls):
            return name
    return ""


def apparent_restart(field: xr.DataArray, label: str) -> str | None:
    """When the values restart, if they look like running totals; empty if at no usual hour.

    They do if wet maps keep all their rain, except at one point of a cycle that divides the day,
    or seldom. The files of ERA5-Land and of many forecasts hold such totals, and do not say so.
    """
    step = times.step_of(field)
    if step is None or is_rate(field.attrs.get("units")) or fields.DIFFERENCED in field.attrs:
        return None
    falls: list[int] = []  # when each step that lost rain began
    kept: list[int] = []  # and each that kept it
    cycle, rises, repeats = DAY, 0, False
    for (begin, before), (end, after) in itertools.pairwise(_maps_in_order(field, label)):
        wet, noise = before > fields.ROUNDING, DIP_SHARE * before.sum()
        if not wet.any() or (before - after).clip(0).sum() <= noise:
            if wet.any():
                kept.append(begin)
            at_midnight = step < DAY and 0 in (begin % DAY, end % DAY)
            rises += (after - before).sum() > noise + fields.ROUNDING and not at_midnight
            # Two steps' own rain is never the very same pattern.
            repeats |= len(np.unique(before[wet & (after == before)])) > 3
        else:
            midnight = math.ceil(begin / DAY) * DAY  # which a gap may hide
            falls.append(midnight if midnight < end else begin)
            cycle = math.gcd(cycle, falls[-1] - falls[0])
        if len(kept) >= CERTAIN_STEPS or (cycle <= step and len(falls) > SUSPICIOUS_STEPS):
            break
    words = f"{field.name} {field.attrs.get('long_name')} {field.attrs.get('GRIB_stepType')}"
    is_hinted = (times.is_forecast(field) or HINTS.search(words)) and step > HOUR
    is_likely = (is_hinted or repeats) and not times.has_bounds(field)
    enough_steps = FEWEST_STEPS if is_likely else SUSPICIOUS_STEPS
    if falls and cycle <= step:
        enough_steps = SUSPICIOUS_STEPS * len(falls)
    # One wet hour that stays until midnight is enough, unless bounds speak against it.
    like_era5_land = all(fall % DAY == 0 for fall in falls) and not times.has_bounds(field)
    if len(kept) < enough_steps or rises < (1 if like_era5_land else 3):
        return None
    return _restart_that_fits(falls, kept) if falls else "start"


def _lacks_its_period(field: xr.DataArray) -> bool:
    """ECMWF's totals a day or more apart may cover an hour, the day before, or their own date."""
    attrs = field.attrs
    is_ecmwf = (attrs.get("long_name"), attrs.get("units")) == ("Total precipitation", "m")
    if not times.is_dated(field) or is_rate(attrs.get("units")):
        return False
    if attrs.get("GRIB_stepType") in times.MONTHLY_MEANS:
        return True
    if times.is_stated(field) or "cell_methods" in attrs:
        return False
    step = times.step_of(field)
    is_sparse = step >= DAY if step else times.seconds_of(field)[0] % DAY == 0
    return is_sparse and (is_ecmwf or attrs.get("GRIB_stepType") == "accum")


def check_amounts(field: xr.DataArray, label: str) -> None:
    """Refuses precipitation that may not be each step's own amount."""
    role = role_of(field)
    if _lacks_its_period(field):
        raise InputError(
            f"{label} does not say what its totals cover. For ERA5-Land at 00 UTC, which holds the "
            "day before, give ",
            Option("running_total", value="day"),
            "; for a forecast, ",
            Option("running_total", value="start"),
            "; for each date's own total, ",
            Option("step", role, "1D"),
            "; for ERA5's monthly means, ",
            Option("units", role, "m/day"),
            ".",
        )
    if (restart := apparent_restart(field, label)) is not None:
        remedy = Option("running_total", value=restart) if restart else "the file time bounds"
        raise InputError(
            f"{label} keeps its rain from step to step, so it holds running totals. Give ",
            remedy,
            " to say when they restart or, if each value is its own step's amount, ",
            Option("running_total", value="no"),
            ".",
        )
