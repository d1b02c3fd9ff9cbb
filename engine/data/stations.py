"""Checking a table of stations, and giving each row its cell, its time step and its fate."""

import re

import numpy as np
import pandas as pd
import xarray as xr

from finefield.data import times
from finefield.data.domain import Domain
from finefield.data.places import SAME_CELL
from finefield.data.schedule import schedule
from finefield.data.station_heights import check_heights
from finefield.data.station_report import Fate
from finefield.data.tables.gauges import looks_running
from finefield.data.tables.places import station_numbers
from finefield.errors import InputError, Option
from finefield.settings import Settings

MOST_ROWS = 20_000_000
REQUIRED = ["lon", "lat", "value"]
REDUCTIONS = {"mean": "mean", "maximum": "max", "minimum": "min", "sum": "sum"}
OFFSET = r"(?<=:\d\d)(?:\.\d+)? ?[+-]\d\d(?::?\d\d)?$"


def _timing(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that `schedule` reads. Times without a zone are UTC, unless marked unzoned."""
    given = table["time"]
    stamps = pd.to_datetime(given, format="ISO8601", utc=True).dt.tz_localize(None)
    timing = table.filter(["clock_time", "unzoned"]).assign(time=stamps)
    if "period" in table and table["period"].dtype.kind == "m":
        timing["period"] = table["period"]
    if isinstance(given.dtype, pd.DatetimeTZDtype):
        timing["unzoned"] = False
        if not (clock := given.dt.tz_localize(None)).equals(stamps):
            timing["clock_time"] = clock
    elif given.dtype.kind != "M" and (offset := given.astype(str).str.contains(OFFSET)).any():
        clock = given[offset].astype(str).str.replace(OFFSET, "", regex=True)
        timing["clock_time"] = pd.to_datetime(clock, format="ISO8601")
    if "unzoned" not in timing:  # a choice of columns drops the column, and keeps the attribute
        timing["unzoned"] = bool(table.attrs.get("unzoned"))
    return timing


def typed_table(table: pd.DataFrame | None) -> pd.DataFrame:
    if table is None:
        table = pd.DataFrame(columns=REQUIRED)
    if not isinstance(table, pd.DataFrame) or not set(REQUIRED) <= set(table.columns):
        raise InputError("observations must be a DataFrame with the columns lon, lat and value.")
    if len(table) > MOST_ROWS:
        raise InputError(f"There are {len(table):,} observations; the limit is {MOST_ROWS:,}.")
    table = table.reset_index(drop=True)
    try:
        typed = table.reindex(columns=[*REQUIRED, "elevation", "error"]).astype(float)
        if "time" in table:
            typed = typed.assign(**_timing(table))
    except (TypeError, ValueError) as error:
        cause = str(error).splitlines()[0].partition(" You might")[0]
        raise InputError(f"The observations must be numbers and ISO dates: {cause}") from None
    if not typed["error"].dropna().between(0, np.inf, inclusive="left").all():
        raise InputError("An observation's error is a standard deviation: finite, not negative.")
    if "statistic" in table:
        typed["statistic"] = table["statistic"].where(table["statistic"].isin(list(REDUCTIONS)))
    return typed.assign(name=table["name"]) if "name" in table else typed


def cells_of(table: pd.DataFrame, domain: Domain) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest cell on the maps, (2, row), and whether it is on them at all."""
    with np.errstate(invalid="ignore"):
        found = np.stack(domain.fine.locate(table["lon"].to_numpy(), table["lat"].to_numpy()))
    start, stop = np.array([[axis.start, axis.stop] for axis in domain.maps]).T[..., None]
    cells = np.nan_to_num(found).round().clip(start, stop - 1)
    return (cells - start).astype(int), (np.abs(found - cells) <= 0.5 + SAME_CELL).all(0)


def checked_table(
    table: pd.DataFrame | None, domain: Domain, settings: Settings | None = None
) -> pd.DataFrame:
    """The table with each row's station, cell, step and fate, as far as no map decides those."""
    from_file = isinstance(table, pd.DataFrame) and "read_as" in table.attrs
    table, settings = typed_table(table), settings or Settings()
    if len(table) and (from_file or "time" in table):
        _check_real_weather(domain.inputs.free_running)
    place = table.groupby(["lon", "lat"], dropna=False, sort=False).ngroup().to_numpy()
    cells, inside = cells_of(table.drop_duplicates(["lon", "lat"]), domain)
    values, (low, high) = table["value"].to_numpy(), domain.inputs.variable.plausible
    faults = {
        Fate.INCOMPLETE: ~np.isfinite(table[REQUIRED].to_numpy()).all(axis=1),
        Fate.IMPLAUSIBLE_VALUE: (values < low) | (values > high),
        Fate.OUTSIDE_THE_REGION: ~inside[place],
    }
    fate = np.select(list(faults.values()), list(faults), Fate.USED).astype(np.int8)
    table = table.assign(
        station=station_numbers(table), row=cells[0, place], column=cells[1, place]
    )
    if not domain.inputs.variable.accumulates:
        check_heights(table[~table["station"].duplicated() & inside[place]], domain)
    elif not from_file and "time" in table and "period" not in table and looks_running(table):
        raise InputError(
            "The observations hardly ever fall, as running totals do. Give each reading's own "
            "amount. If they are amounts, add the column period, with each one's Timedelta."
        )

    statistic: str | None = domain.statistic(settings)
    if statistic == "point" and not (settings.statistic or times.is_instant(domain.coarse)):
        statistic = None
    if len(table) and "time" in table and times.is_dated(domain.coarse):
        sound = table.assign(value=np.where(fate == Fate.USED, values, np.nan))
        zone = domain.inputs.preparation.time_zone
        when = schedule(sound, domain.coarse, statistic, 60 * settings.time_window, zone)
        _check_statistic(table, statistic, when["length"] < times.DAY)
        table = table.assign(
            value=table["value"].mask(when["fate"] == Fate.OVER_ANOTHER_PERIOD),
            step=when["step"],
            part=when["part"],
            fate=np.where(when["fate"] == Fate.USED, fate, when["fate"]),
        )
        return _reduced(table, when["group"], str(statistic), domain.coarse)
    _check_statistic(table, statistic, False)
    if len(table) and domain.steps > 1 and times.is_dated(domain.coarse):
        raise InputError(
            f"The coarse field has {domain.steps} times: give the observations a time, or choose "
            "one with ",
            Option("dates"),
            ".",
        )
    dating = " Give its ", Option("start", "coarse"), "."
    if len(table) and domain.steps > 1:
        raise InputError(f"The coarse field has {domain.steps} times, and no dates.", *dating)
    if "time" in table and table["time"].nunique() > 1:
        problem = "The observations have several times, and the coarse field has no date."
        raise InputError(problem, *dating)
    return table.assign(step=0, part=False, fate=fate)


def _check_real_weather(free_running: str) -> None:
    if free_running:
        raise InputError(
            f"The coarse field is a free-running climate model's, as {free_running}. Its days "
            "are not the real ones, so readings cannot correct it date by date. Downscale a "
            "reanalysis with the stations, and adjust the model's bias against that result. If it "
            "does follow the real weather, give ",
            Option("weather", value="real"),
            ".",
        )


def _check_statistic(table: pd.DataFrame, wanted: str | None, subdaily: pd.Series | bool) -> None:
    """Readings must be of the field's statistic, though hourly means can give any."""
    if wanted is None or "statistic" not in table:
        return
    stated = table["statistic"]
    wrong = stated.notna() & (stated != wanted) & ~((stated == "mean") & subdaily)
    if wrong.any():
        theirs = stated[wrong].iloc[0]
        ours = "that of a moment" if wanted == "point" else f"a {wanted}"
        raise InputError(
            f"Each station reading is a {theirs}, and each coarse value {ours}. Choose other "
            "readings with ",
            Option("value", "stations"),
            ", or correct the coarse field's ",
            Option("daily"),
            " or ",
            Option("statistic"),
            ".",
        )


def _reduced(
    table: pd.DataFrame, groups: pd.Series, statistic: str, coarse: xr.DataArray
) -> pd.DataFrame:
    """Each part of a step takes as its value the statistic of all its station's parts.

    That is taken in each group first, so that a burst of reports counts as one hour. A month's
    "maximum" is the mean of its days' maxima, unless its cell methods end with a maximum.
    """
    parts = table.assign(group=groups)[table["part"] & (table["fate"] == Fate.USED)]
    if parts.empty:
        return table
    within = across = REDUCTIONS[statistic]
    if "period" in coarse.coords and coarse["period"].min() > 2 * times.DAY and within != "sum":
        methods = re.findall(r"time:(?: \w+:)* (\w+)", str(coarse.attrs.get("cell_methods")))
        across = within if methods[-1:] == [statistic] else "mean"
    once = parts.drop_duplicates(["station", "time"])
    in_groups = once.groupby(["station", "step", "group"])["value"].agg(within)
    in_steps = in_groups.groupby(["station", "step"]).agg(across)
    keys = pd.MultiIndex.from_frame(parts[["station", "step"]])
    table.loc[parts.index, "value"] = in_steps.reindex(keys).to_numpy()
    return table
