"""A rain gauge's readings become amounts, each over its own period."""

import re

import numpy as np
import pandas as pd

from finefield.data.tables.headings import bare, stated_period, words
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
FEWEST_WET_IN_TABLE, FEWEST_WET_AT_STATION = 8, 48


def _check_not_running(readings: pd.DataFrame, heading: str, label: str) -> None:
    now, before = readings["value"], readings.groupby("station")["value"].shift()
    changes = pd.DataFrame({"wet": True, "rises": now > before, "restarts": now < RESTART * before})
    counts = changes[before > 0].groupby(readings["station"]).sum()
    wet, rises, restarts = np.vstack([counts, counts.sum()]).T  # each station, then all of them
    fewest = [FEWEST_WET_AT_STATION] * len(counts) + [FEWEST_WET_IN_TABLE]
    suspect = (wet >= fewest) & (rises >= FEWEST_RISES) & (rises > restarts)
    if re.search(COUNTER_WORDS, words(heading)):
        suspect[-1] = wet[-1] > 1
    if (suspect & (restarts <= MOST_RESTARTS * wet)).any():
        cause = f"{heading!r} in {label} hardly ever falls, as a running total does. Give "
        running, separate = hint("totals", "running"), hint("totals", "separate")
        raise InputError(cause, running, " if it is one, or else ", separate, ".")


def _differences(readings: pd.DataFrame) -> pd.DataFrame:
    """The value and period of each amount between two running totals."""
    totals, stations = readings["value"], readings["station"]
    restarts = totals < RESTART * totals.groupby(stations).shift()
    runs = [stations, restarts.groupby(stations).cumsum()]
    amounts = totals.groupby(runs).cummax().groupby(runs).diff().mask(restarts, totals)
    return pd.DataFrame({"value": amounts, "period": readings["time"].groupby(stations).diff()})


def as_amounts(table: pd.DataFrame, heading: str, sheet: Sheet, hints: Hints) -> pd.DataFrame:
    """The table with an amount on each row, and its `period` where that is known."""
    if "time" not in table:
        if hints.totals == "running":
            raise InputError(f"{sheet.label} needs times to hold running totals.")
        return table
    stations = station_numbers(table)
    if bare(heading) in SINCE_LAST_HOUR:
        minute = table["time"].dt.minute
        late = minute.where(minute >= 50).groupby(stations)
        special = minute != late.transform(lambda minutes: minutes.mode().max())
        if count := (special & table["value"].notna()).sum():
            sheet.notes.append(f"{sheet.label}: left out {count:,} total(s) of part of an hour.")
        return table.assign(value=table["value"].mask(special), period=pd.Timedelta(hours=1))
    readings = table[["time", "value"]].assign(station=stations).dropna()
    readings = readings[readings["value"] >= 0].sort_values("time", kind="stable")
    readings = readings.drop_duplicates(["station", "time"])
    if hints.totals == "running":
        return table.assign(**_differences(readings))
    period = stated_period(heading)  # beside plain dates, "7 h" is when the gauge was read
    if "period" not in table and period and (has_hours(readings["time"]) or period.days):
        return table.assign(period=period)
    if hints.totals is None:
        _check_not_running(readings, heading, sheet.label)
    return table
