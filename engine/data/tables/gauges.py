"""A rain gauge's readings become amounts, each over its own period."""

import re

import numpy as np
import pandas as pd

from finefield.data.tables.headings import bare, stated_period, stated_rate, words
from finefield.data.tables.hints import Hints, hint
from finefield.data.tables.places import station_numbers
from finefield.data.tables.sheet import Sheet
from finefield.data.tables.times import has_hours
from finefield.errors import InputError

SINCE_LAST_HOUR = ("p01i", "p01m", "hourlyprecipitation")  # ASOS: totals since the routine report
COUNTER_WORDS = r"cum|running|counter|since|ytd|season|today"
RESTART = 0.9  # a running total below this share of the last one has restarted; above, it jitters
# Real rain falls back after about half of its wet readings, and a running total only at a restart.
MOST_RESTARTS = 0.1
FEWEST_RISES = 3
LONGEST_STORM = 3  # rises in a row that a whole network has shown (Trentino, daily)
FEWEST_WET_IN_TABLE, FEWEST_WET_AT_STATION = 8, 48


def _readings(table: pd.DataFrame) -> pd.DataFrame:
    """The time, value and station of each usable row, in order of time."""
    readings = table[["time", "value"]].assign(station=station_numbers(table)).dropna()
    readings = readings[readings["value"] >= 0].sort_values("time", kind="stable")
    return readings.drop_duplicates(["station", "time"])


def looks_running(table: pd.DataFrame, heading: str = "") -> bool:
    """Whether the values hardly ever fall, at one station or at all of them together."""
    readings = _readings(table)
    now, before = readings["value"], readings.groupby("station")["value"].shift()
    changes = pd.DataFrame({"wet": True, "rises": now > before, "restarts": now < RESTART * before})
    counts = changes[before > 0].groupby(readings["station"]).sum()
    day_so_far = "daily" in words(heading) and _gaps(readings).median() < pd.Timedelta(hours=12)
    if day_so_far or re.search(COUNTER_WORDS, words(heading)):
        wet, _, restarts = counts.sum()
        if wet > 1 and restarts <= MOST_RESTARTS * wet:
            return True
    # A storm makes all gauges rise together for a few readings, but seldom every single one.
    if not heading or (now == 0).any() or (now < before).any():
        counts = counts[counts["wet"] > LONGEST_STORM]
    wet, rises, restarts = np.vstack([counts, counts.sum()]).T  # each station, then all of them
    enough = wet >= [FEWEST_WET_AT_STATION] * len(counts) + [FEWEST_WET_IN_TABLE]
    rising = (rises >= FEWEST_RISES) & (rises > restarts)
    return bool((enough & rising & (restarts <= MOST_RESTARTS * wet)).any())


def _gaps(readings: pd.DataFrame) -> pd.Series:
    return readings.groupby("station")["time"].diff()


def _differences(readings: pd.DataFrame) -> pd.DataFrame:
    """The value and period of each amount between two running totals."""
    totals, stations = readings["value"], readings["station"]
    restarts = totals < RESTART * totals.groupby(stations).shift()
    runs = [stations, restarts.groupby(stations).cumsum()]
    amounts = totals.groupby(runs).cummax().groupby(runs).diff().mask(restarts, totals)
    return pd.DataFrame({"value": amounts, "period": _gaps(readings)})


def as_amounts(table: pd.DataFrame, heading: str, sheet: Sheet, hints: Hints) -> pd.DataFrame:
    """The table with an amount on each row, and its `period` where that is known."""
    if "time" not in table:
        if hints.totals == "running" or (stated_rate(heading) and not hints.units):
            raise InputError(f"{sheet.label} needs times to hold rates or running totals.")
        return table
    if bare(heading) in SINCE_LAST_HOUR:
        minute = table["time"].dt.minute
        on_the_hour = ((minute >= 50) | (minute == 0)) & table["value"].notna()
        late = minute.where(on_the_hour).groupby(station_numbers(table))
        special = minute != late.transform(lambda minutes: minutes.mode().max())
        if count := (special & table["value"].notna()).sum():
            sheet.notes.append(f"{sheet.label}: left out {count:,} total(s) of part of an hour.")
        return table.assign(value=table["value"].mask(special), period=pd.Timedelta(hours=1))
    if hints.totals == "running":
        return table.assign(**_differences(_readings(table)))
    if per := stated_rate(heading):
        if "period" not in table:
            readings = _readings(table)
            usual_gap = _gaps(readings).groupby(readings["station"]).transform("median")
            table = table.assign(period=usual_gap.fillna(per).clip(upper=per))
        return table.assign(value=table["value"] * (table["period"].fillna(per) / per))
    period = stated_period(heading)  # beside plain dates, "7 h" is when the gauge was read
    if "period" not in table and period and (has_hours(table["time"]) or period.days):
        return table.assign(period=period)
    if hints.totals is None and looks_running(table, heading):
        cause = f"{heading!r} in {sheet.label} hardly ever falls, as a running total does. Give "
        running, separate = hint("totals", "running"), hint("totals", "separate")
        raise InputError(cause, running, " if it is one, or else ", separate, ".")
    return table
