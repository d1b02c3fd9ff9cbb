"""Files as people save them become a table of observations, or of points."""

from pathlib import Path

import pandas as pd

from finefield.data.tables import gauges, shapes, values
from finefield.data.tables.cells import distinct
from finefield.data.tables.headings import POINT_ROLES, patterns, stated_statistic, words
from finefield.data.tables.hints import Hints, hint
from finefield.data.tables.places import locate, required_coordinates
from finefield.data.tables.sheet import Sheet, Upload, listed, read_sheet
from finefield.data.tables.times import read_times
from finefield.errors import InputError, Option
from finefield.variables import TEMPERATURE, Variable

__all__ = ["Hints", "Upload", "read_points", "read_stations"]

COLUMNS = (
    *("lon", "lat", "value", "time", "elevation", "error", "name"),
    *("statistic", "period", "clock_time", "unzoned"),
)
MOST_REPEATED = 0.1  # the share of readings that may be corrections of another at the same time


def _check_named(sheet: Sheet, second: Sheet | None = None) -> None:
    """Refuse roles that do not exist, and headings that neither table has."""
    for role, heading in sheet.named.items():
        if role not in sheet.patterns:
            raise InputError(hint("columns"), f" takes {listed(sheet.patterns)}; not {role}.")
        found = sheet.called(heading) or (second and second.called(heading))
        if heading and role != "value" and not found:
            cause = f": {sheet.label} has only {listed(sheet.headings)}."
            raise InputError(hint("columns", f"{role}={heading}"), cause)


def _sheets(
    source: Path | Upload, places: Path | Upload | None, variable: Variable, hints: Hints
) -> tuple[Sheet, Sheet | None]:
    """The readings as a long table, and the stations' places if those stand apart."""
    usual, named = patterns(variable), hints.headings
    usual["key"] = usual["name"]
    sheet = read_sheet(source, usual, named)
    if places:
        second: Sheet | None = read_sheet(places, usual, named)
    else:
        sheet, second = shapes.split_off_places(sheet)
    _check_named(sheet, second)
    return shapes.lengthened(shapes.with_unusual_times(sheet), second), second


def _check_repeats(table: pd.DataFrame, label: str) -> None:
    """Readings that only an unrecognised column of times tells apart must not be averaged."""
    keys = [key for key in ("lon", "lat", "elevation", "name", "time") if key in table]
    readings = table.dropna(subset=table.columns.intersection(["lon", "lat", "value", "time"]))
    repeats = readings.duplicated(keys) & ~readings.duplicated([*keys, "value"])
    timed = "time" in table
    if repeats.sum() > (MOST_REPEATED * len(readings) if timed else 0):
        cause, role = ("at one time", "time") if timed else ("and no column of dates", "date")
        raise InputError(
            f"{label} has several readings of one station {cause}. Name the column that tells "
            "them apart with ",
            hint("columns", f"{role}=HEADING"),
            ", or as the year, month, day, hour, minute or name.",
        )


def read_stations(
    source: Path | Upload,
    hints: Hints | str | None = None,
    *,
    variable: Variable = TEMPERATURE,
    places: Path | Upload | None = None,
) -> pd.DataFrame:
    """Read a table of stations, in text or Parquet, as `Downscaler.downscale` takes it.

    Args:
        source: The file.
        hints: What the file does not say, or just its units.
        variable: What the readings are of.
        places: A second file, with the stations' coordinates.

    Returns:
        The columns lon, lat and value (degC or mm), and those of time (UTC), elevation (m), error,
        name, statistic, period, clock_time and unzoned that apply. A row without a usable reading
        stays, with NaN. `attrs["read_as"]` says how the file was read, and `attrs["notes"]` what
        was left out.
    """
    hints = hints if isinstance(hints, Hints) else Hints(hints)
    sheet, second = _sheets(source, places, variable, hints)
    label, cells = sheet.label, sheet.find("value")
    if cells is None:
        cause = f"{label} has no {hints.value or variable.name} among {listed(sheet.headings)}. "
        if_wide = ", or if each is a station, give their coordinates with ", hint("places")
        raise InputError(cause, "Name the column with ", hint("value"), *if_wide, ".")
    units = values.find_units(sheet, str(cells.name), variable, hints)
    table = locate(sheet, second, hints).reset_index(drop=True)
    table["value"] = values.read_values(sheet, cells, units, variable, hints)
    if (errors := sheet.find("error")) is not None:
        table["error"] = values.read_errors(errors, units, variable, label, hints)
    stamps, timing = read_times(sheet, hints)
    table = table.join(stamps)
    _check_repeats(table, label)

    quantity = sheet.element or str(cells.name)
    facts = [f"{quantity} in {units}"]
    if variable.accumulates:
        table = gauges.as_amounts(table, quantity, sheet, hints)
        facts.append("running totals" if hints.totals == "running" else "totals")
    elif statistic := stated_statistic(quantity):
        table["statistic"] = pd.Series(statistic, table.index, dtype="category")
        facts.append(statistic)
    table = table.filter(COLUMNS)
    read_as = f"{Path(label).name}: {', '.join([*facts, timing])}."
    table.attrs = {"notes": sheet.notes, "unzoned": "unzoned" in table, "read_as": read_as}
    return table


def read_points(source: Path | Upload, hints: Hints | None = None) -> pd.DataFrame:
    """Read a table of places, in text or Parquet, as `Downscaler.downscale` takes its `points`.

    Args:
        source: The file.
        hints: Only its `columns`, `elevation_units` and `missing` apply.

    Returns:
        The columns lon and lat, and elevation (m) and name if the file has them.
    """
    hints = hints or Hints()
    try:
        sheet = read_sheet(source, POINT_ROLES, hints.headings)
        _check_named(sheet)
        table = required_coordinates(sheet, hints)
    except InputError as error:
        parts = (p._replace(input="points") if isinstance(p, Option) else p for p in error.args)
        raise InputError(*parts) from None
    if found := sheet.candidates("name"):
        best = max(found, key=lambda i: "name" in words(sheet.headings[i]))
        table["name"] = distinct(sheet.column(best), lambda text: text.mask(text == ""))
    return table.reset_index(drop=True)
