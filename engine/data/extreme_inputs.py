"""Which of a user's variables and columns hold the minima, and which the maxima."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from finefield.data import daily, series, times
from finefield.data.extremes import NAMES
from finefield.data.formats import open_datasets
from finefield.data.grid_file import GridFile
from finefield.data.reading import expand, from_dataset, open_grid
from finefield.data.stations import typed_table
from finefield.data.tables import Hints, Upload, read_stations
from finefield.data.tables.headings import patterns, stated_statistic
from finefield.data.tables.sheet import read_sheet
from finefield.errors import InputError, Option
from finefield.settings import Settings
from finefield.variables import TEMPERATURE

# Of the noise of a day's minimum and maximum, by what the field represents. Measured on training
# days by `benchmarks/extremes.py DATA constants`.
CORRELATIONS = {"air": 0.25, "analysis": 0.12}


def _only(names: Iterable[str], statistic: str) -> str | None:
    """The one name of a temperature that says it is this statistic, such as tasmin or TMAX."""
    found = {name for name in names if stated_statistic(name) == statistic}
    return found.pop() if len(found) == 1 else None


def _variable_of(dataset: xr.Dataset, statistic: str) -> str | None:
    usual = TEMPERATURE.usual_names
    return _only((str(name) for name in dataset if str(name).lower() in usual), statistic)


def file_for(file: GridFile, statistic: str) -> GridFile:
    """With the variable named, if the file has one for this extreme."""
    if file.variable is not None:
        return file
    return replace(file, variable=_variable_of(open_datasets(expand(file.paths)[0])[0], statistic))


def hints_for(source: Path | Upload, hints: Hints, statistic: str) -> Hints:
    """With the column or the element named, if the table has one for this extreme."""
    if "value" in hints.headings:
        return hints
    sheet = read_sheet(source, patterns(TEMPERATURE), {})
    names = [sheet.headings[number] for number in sheet.candidates("value")]
    for number in sheet.candidates("element"):
        names += [n for n in sheet.column(number).unique() if n.lower() in TEMPERATURE.usual_names]
    return replace(hints, value=_only(names, statistic))


def readings_for(table: pd.DataFrame | None, statistic: str) -> pd.DataFrame | None:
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


def options_for(
    options: Mapping[str, Any], coarse: xr.DataArray | None, statistic: str, *, is_shared: bool
) -> dict[str, Any]:
    """The `daily`, `statistic` and `extremes_correlation` of one extreme's run.

    Args:
        options: the user's fields of `Settings` and `Preparation`.
        coarse: hours, which are reduced to this extreme, or days, which must be of it.
        is_shared: whether the user gave the same coarse field for both extremes.
    """
    for name in ("daily", "statistic"):
        if options.get(name) is not None:
            raise InputError("Each extreme has its own statistic. Leave out ", Option(name), ".")
    cuts_days = options.get("day_start") or options.get("time_zone", "UTC") != "UTC"
    if coarse is not None and daily.is_hourly(series.along_time(coarse, "The coarse field")):
        cuts_days = True
    elif coarse is not None:
        _check_days(coarse, statistic, is_shared=is_shared)
        if cuts_days:
            start = Option("day_start" if options.get("day_start") else "time_zone")
            raise InputError("The coarse field's days are already cut. Leave out ", start, ".")
    if (correlation := options.get("extremes_correlation")) is None:
        correlation = CORRELATIONS.get(options.get("represents", Settings.represents))
    reduction = statistic if cuts_days else None
    return {"daily": reduction, "statistic": statistic, "extremes_correlation": correlation}


def _check_days(coarse: xr.DataArray, statistic: str, *, is_shared: bool) -> None:
    said = times.statistic_of(coarse) if times.is_interval(coarse) else None
    said = said or stated_statistic(str(coarse.name))
    if said != statistic and (said or is_shared):
        raise InputError(
            f"The coarse field has one value a day, and it is not said to be the {statistic}. "
            f"Give hours, a variable {NAMES[statistic]}, or ",
            Option("coarse", statistic),
            ".",
        )


def arguments_for(given: dict[str, Any], statistic: str, own: Collection[str]) -> dict[str, Any]:
    """Those of `Downscaler.downscale` for one extreme. `own` names any given for it alone."""
    coarse, table = given["coarse"], given.get("observations")
    if isinstance(coarse, str | Path | list):
        file = file_for(GridFile(tuple(expand(coarse))), statistic)
        coarse = open_grid(file, TEMPERATURE.name, "coarse")
    elif isinstance(coarse, xr.Dataset):
        other = next(_variable_of(coarse, name) for name in NAMES if name != statistic)
        is_apart = other and _variable_of(coarse, statistic)
        coarse = from_dataset(
            coarse.drop_vars([other] if is_apart else []), TEMPERATURE.name, "coarse"
        )
    if isinstance(table, str | Path):
        table = read_stations(Path(table), hints_for(Path(table), Hints(), statistic))
    if "observations" not in own:
        table = readings_for(table, statistic)
    found = options_for(given, coarse, statistic, is_shared="coarse" not in own)
    return given | found | {"coarse": coarse, "observations": table}
