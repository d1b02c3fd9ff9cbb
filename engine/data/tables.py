"""Station tables as people save them: one row per observation, under a header."""

import csv
import io
import re
import warnings
from pathlib import Path

import pandas as pd

from finefield.data.units import convert, temperature_unit
from finefield.errors import InputError

LARGEST_FILE = 1 << 30
HEADER_SEARCH = 50  # lines
SEPARATORS = ",;\t| "
NAMES = {
    "lon": {"lon", "long", "lng", "longitude"},
    "lat": {"lat", "latitude"},
    "value": {"value", "temperature", "temp", "tas", "tasmax", "tasmin", "tmax", "tmin", "t2m"},
    "time": {"time", "date", "datetime", "timestamp"},
    "elevation": {"elevation", "elev", "altitude", "height"},
}
REQUIRED = ("lon", "lat", "value")
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "m", "-", "--", "—", "–", "?"}
METRES = {"", "m", "metres", "meters", "masl"}


def _name_and_units(heading: str) -> tuple[str, str]:
    """'Elevation (m)' and 'elevation_m' -> ('elevation', 'm')."""
    name, _, units = re.sub(r"[\s_()\[\]]+", " ", heading.lower()).strip().partition(" ")
    return name, units


def _find_header(lines: list[str], path: Path) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines):
        for separator in SEPARATORS:
            headings = next(
                csv.reader([line.strip("\r\n ")], delimiter=separator, skipinitialspace=True), []
            )
            names = {_name_and_units(heading)[0] for heading in headings}
            if all(names & NAMES[column] for column in REQUIRED):
                return number, separator, headings
    raise InputError(f"{path} has no header with the columns lon, lat and value. Add one.")


def _refuse(cells: pd.Series, bad: pd.Series, path: Path, remedy: str) -> None:
    if bad.any():
        line = bad.idxmax()
        raise InputError(
            f"{path}, line {line}: cannot read {cells[line]!r} as {cells.name}. {remedy}"
        )


def _numbers(cells: pd.Series, path: Path) -> pd.Series:
    if cells.name == "elevation":  # only here could 1,234 or 1.234 be either number
        _refuse(
            cells, cells.str.fullmatch(r"[1-9][,.]\d{3}", na=False), path, "Write whole metres."
        )
    numbers = pd.to_numeric(cells.str.replace(",", ".").str.replace("−", "-"), errors="coerce")
    _refuse(cells, numbers.isna() & cells.notna(), path, "Write a plain number.")
    limit = {"lat": 90, "lon": 360}.get(str(cells.name), float("inf"))
    _refuse(cells, numbers.abs() > limit, path, "Write degrees, and leave totals out.")
    return numbers


def _times(cells: pd.Series, path: Path) -> pd.Series:
    """In UTC. Day and month are read both ways round, and only one way may fit the whole column."""
    text = cells.dropna().drop_duplicates()
    remedy = "Write dates as 2011-09-30."
    _refuse(cells, ~text.str.contains(r"\d{4}\D.*\d|\D\d{4}|\d{8}"), path, remedy)
    year_first = text.str.match(r"\d{4}")
    readings = []
    for day_first in (False, True):
        with warnings.catch_warnings(action="ignore"):
            parts = [
                pd.to_datetime(part, format="mixed", dayfirst=first, utc=True, errors="coerce")
                for part, first in ((text[year_first], False), (text[~year_first], day_first))
            ]
        readings.append(pd.concat(parts).reindex(text.index))
    _refuse(cells, readings[0].isna(), path, remedy)
    leading = text.str.extract(r"^(\d\d?)\W(\d\d?)\W").astype(float)
    day_first, month_first = (leading > 12).any()
    if day_first == month_first:
        _refuse(cells, readings[0] != readings[1], path, f"Is the day or the month first? {remedy}")
    stamps = readings[int(day_first)].dt.tz_localize(None).set_axis(text)
    return pd.Series(stamps.reindex(cells).to_numpy(), cells.index)


def read_stations(path: Path, units: str | None) -> pd.DataFrame:
    """Columns lon, lat, value (degC), and time and elevation (m) if the file has them."""
    if not units:
        raise InputError(f"Say what {path} is in with --station-units: degC, degF or K.")
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(
                f"{path} is over {LARGEST_FILE >> 30} GiB. Cut it to the dates needed."
            )
        text = path.read_text("utf-8-sig", errors="replace")  # only ASCII matters in these columns
        lines = [line[:10_000] for line in text.split("\n", HEADER_SEARCH)[:HEADER_SEARCH]]
        start, separator, headings = _find_header(lines, path)
        rows = pd.read_csv(
            io.StringIO(text.split("\n", start)[-1]),
            sep=separator,
            header=None,
            dtype=str,
            skipinitialspace=True,
            skip_blank_lines=False,
        )[1:]
    except (OSError, csv.Error, pd.errors.ParserError) as error:
        raise InputError(f"Cannot read {path} as a table: {str(error).strip()}") from None
    rows.index += start + 1

    columns = {}
    for column, names in NAMES.items():
        found = [i for i, heading in enumerate(headings) if _name_and_units(heading)[0] in names]
        if len(found) > 1:
            rivals = " and ".join(headings[i] for i in found)
            raise InputError(f"In {path}, both {rivals} could be the {column}. Keep one column.")
        if found:
            heading, cells = headings[found[0]], rows[found[0]].str.strip()
            stated = _name_and_units(heading)[1]
            if column == "value" and temperature_unit(stated) not in (
                None,
                temperature_unit(units),
            ):
                raise InputError(f"{heading!r} in {path} and --station-units {units} disagree.")
            if column == "elevation" and stated not in METRES:
                raise InputError(f"{path} has {heading!r}, but elevations must be in metres.")
            columns[column] = cells.mask(
                cells.str.lower().isin(MISSING) | (cells == heading.strip())
            )
    cells = pd.DataFrame(columns).dropna(how="all", subset=list(REQUIRED))
    if cells.empty:
        raise InputError(f"{path} has no rows under its header.")
    table = pd.DataFrame({c: (_times if c == "time" else _numbers)(cells[c], path) for c in cells})
    table["value"] = convert(table["value"].to_numpy(), units, "degC", label=str(path))
    return table.reset_index(drop=True)
