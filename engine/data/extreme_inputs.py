"""Which of a user's variables and columns hold the minima, and which the maxima."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd
import xarray as xr

from finefield.data import daily, series, times
from finefield.data.extremes import NAMES
from finefield.data.formats import open_datasets
from finefield.data.grid_file import GridFile
from finefield.data.reading import expand
from finefield.data.stations import typed_table
from finefield.data.tables import Hints, Upload
from finefield.data.tables.headings import patterns, stated_statistic
from finefield.data.tables.sheet import read_sheet
from finefield.errors import InputError, Option
from finefield.settings import Preparation
from finefield.variables import TEMPERATURE


def _only(names: Iterable[str], statistic: str) -> str | None:
    """The one name of a temperature that says it is this statistic, such as tasmin or TMAX."""
    found = {name for name in names if stated_statistic(name) == statistic}
    return found.pop() if len(found) == 1 else None


def variable_of(dataset: xr.Dataset, statistic: str) -> str | None:
    usual = TEMPERATURE.usual_names
    return _only((str(name) for name in dataset if str(name).lower() in usual), statistic)


def file_for(file: GridFile, statistic: str) -> GridFile:
    """With the variable named, if the file has one for this extreme."""
    if file.variable is not None:
        return file
    return replace(file, variable=variable_of(open_datasets(expand(file.paths)[0])[0], statistic))


def hints_for(source: Path | Upload, hints: Hints, statistic: str) -> Hints:
    """With the column or the element named, if the table has one for this extreme."""
    if "value" in hints.headings:
        return hints
    sheet = read_sheet(source, patterns(TEMPERATURE), {})
    names = [sheet.headings[number] for number in sheet.candidates("value")]
    for number in sheet.candidates("element"):
        names += [n for n in sheet.column(number).unique() if n.lower() in TEMPERATURE.usual_names]
    return replace(hints, value=_only(names, statistic))


def readings_for(table: pd.DataFrame, statistic: str) -> pd.DataFrame:
    """Of a table that serves both extremes: it has a column or rows for each, or hours."""
    if not isinstance(table, pd.DataFrame):
        return table
    if "value" not in table and (column := _only(map(str, table.columns), statistic)):
        return table.assign(value=table[column], statistic=statistic)
    if "statistic" in table and (own := table["statistic"] == statistic).any():
        return table[own]
    typed = typed_table(table)
    if "time" in typed:
        days = typed.assign(day=typed["time"].dt.floor("D")).drop_duplicates(["lon", "lat", "time"])
        if days.duplicated(["lon", "lat", "day"]).any():
            return table
    if len(table):
        raise InputError(
            f"The stations have one reading a day, which does not say that it is the {statistic}. "
            "Name its column tmin or tmax, or give each extreme its own ",
            Option("stations", statistic),
            ".",
        )
    return table


def preparation_for(
    coarse: xr.DataArray | None, how: dict[str, object], statistic: str, *, is_shared: bool
) -> Preparation:
    """Hours are reduced to this extreme, and days must be of it.

    Args:
        how: the user's fields of `Preparation`.
        is_shared: whether the user gave the same `coarse` for both extremes.
    """
    if how.get("daily") is not None:
        raise InputError("Each extreme has its own statistic. Leave out ", Option("daily"), ".")
    has_days = how.get("day_start") or how.get("time_zone", "UTC") != "UTC"
    is_hourly = coarse is not None and daily.is_hourly(
        series.along_time(coarse, "The coarse field")
    )
    if coarse is not None and not is_hourly:
        said = times.statistic_of(coarse) if times.is_interval(coarse) else None
        said = said or stated_statistic(str(coarse.name))
        if said != statistic and (said or is_shared):
            raise InputError(
                f"The coarse field has one value a day, and it is not said to be the {statistic}. "
                f"Give hours, a variable {NAMES[statistic]}, or ",
                Option("coarse", statistic),
                ".",
            )
        if has_days:
            raise InputError(
                "The coarse field's days are already cut. Leave out ", Option("day_start"), "."
            )
    return Preparation(**how | {"daily": statistic if is_hourly or has_days else None})  # type: ignore[arg-type]
