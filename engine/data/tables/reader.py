"""The steps from a station file to observations."""

from pathlib import Path

import pandas as pd

from finefield.data.tables import places as placing
from finefield.data.tables import shapes, values
from finefield.data.tables.cells import distinct
from finefield.data.tables.headings import patterns
from finefield.data.tables.hints import Hints
from finefield.data.tables.sheet import Sheet, Upload, listed, read_sheet
from finefield.data.tables.times import read_times, time_cells
from finefield.errors import InputError
from finefield.variables import TEMPERATURE, Variable

COLUMNS = ("lon", "lat", "value", "time", "elevation", "error", "name")


def _sheets(
    source: Path | Upload, places: Path | Upload | None, variable: Variable, hints: Hints
) -> tuple[Sheet, Sheet | None]:
    usual = patterns(variable)
    usual["key"] = usual["name"]
    named = {**hints.columns, **({"value": hints.value} if hints.value else {})}
    if unknown := set(named) - set(usual):
        raise InputError(f"--station-columns takes {listed(usual)}; not {listed(unknown)}.")
    sheet = read_sheet(source, usual, named)
    sheet, second = (
        (sheet, read_sheet(places, usual, named)) if places else shapes.split_off_places(sheet)
    )
    for role, heading in named.items():
        if (
            heading
            and role != "value"
            and not any(s and s.called(heading) for s in (sheet, second))
        ):
            raise InputError(
                f"--station-columns {role}={heading}: {sheet.label} has only "
                f"{listed(sheet.headings)}."
            )
    return shapes.lengthened(sheet, second), second


def _located(sheet: Sheet, places: Sheet | None, hints: Hints, notes: list[str]) -> pd.DataFrame:
    names = placing.name_choices(sheet, places)
    own = placing.coordinates(sheet, hints)
    if hints.at is not None and (places or own is not None):
        raise InputError(f"The stations of {sheet.label} have places. Leave --station-at out.")
    if places:
        return placing.look_up(names, places, sheet.label, hints, notes)
    table = placing.lone_station(sheet, names, hints) if own is None else own
    return table.assign(name=distinct(names[0])) if names else table


def read_stations(
    source: Path | Upload,
    hints: Hints | str | None = None,
    *,
    variable: Variable = TEMPERATURE,
    places: Path | Upload | None = None,
) -> pd.DataFrame:
    """Columns lon, lat and value, and those of time, elevation, error and name that are given.

    Values and errors are in the variable's units, times in UTC and elevations in metres. `hints`
    may be just the units. A row without a usable reading stays, with NaN, so that it can be
    reported. `attrs["notes"]` has sentences on what was set aside. If `attrs["unzoned"]`, the times
    are as the file has them, in no known zone.
    """
    hints = hints if isinstance(hints, Hints) else Hints(hints)
    sheet, second = _sheets(source, places, variable, hints)
    label, readings = sheet.label, sheet.find("value")
    if readings is None:
        raise InputError(
            f"{label} has no {hints.value or variable.name} among {listed(sheet.headings)}. Name "
            "the column with --station-value, or if each is a station, pass --station-places."
        )
    heading = str(readings.name)
    units = values.find_units(sheet, heading, variable, hints)
    notes: list[str] = []
    attrs = {"notes": notes, "unzoned": False}
    table = _located(sheet, second, hints, notes).reset_index(drop=True)
    table["value"] = values.read_values(readings, units, variable, label, hints)
    if (stamps := time_cells(sheet)) is not None:
        table["time"] = read_times(stamps, label, hints, attrs).to_numpy()
    if (errors := sheet.find("error")) is not None:
        table["error"] = values.read_errors(errors, units, variable, label, hints)
    for reason, rows in {
        "failed a quality check": values.failed_checks(sheet, heading, hints),
        "are running totals of part of an hour": values.part_hours(table, heading),
    }.items():
        if count := (rows & table["value"].notna()).sum():
            notes.append(f"{label}: set aside {count:,} reading(s) that {reason}.")
            table["value"] = table["value"].mask(rows)
    table = table[[column for column in COLUMNS if column in table]]
    zone = f", times in {hints.time_zone}" if hints.time_zone else ""
    table.attrs = {**attrs, "read_as": f"{label}: {heading} in {units}{zone}."}
    return table
