"""Dates and times of day, in one column or several, become stamps in UTC."""

import datetime
import re
import warnings

import pandas as pd

from finefield.data import times
from finefield.data.tables.cells import distinct, is_blank, refuse
from finefield.data.tables.headings import words
from finefield.data.tables.hints import Hints
from finefield.data.tables.sheet import Sheet
from finefield.errors import InputError

REMEDY = "Write dates as 2011-09-30, and times as 2011-09-30 14:00."
WHOLE_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d{4}|^\d{8}|"
    r"\d\d?\W*[^\W\d]{3,}\W+\d{4}|[^\W\d]{3,}\W+\d\d?\w{0,2}\W+\d{4}|\d{4}\W[^\W\d]{3}\W\d"
)
DAY_AND_MONTH = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})"
CLOCK = r"(?i)\d:\d\d|\dT\d|\d ?[ap]m"
OFFSET = r"(?i)(?::\d\d|T\d+|[ap]m)(?:\.\d+)? ?(?:z|utc|gmt|(?:utc|gmt)?[+-]\d\d?(?::?\d\d)?)$"
LOCAL = r"\b(local|lst|lt|[cew]es?t|[ecmp][sd]t|bst|mez|mesz|(utc|gmt) \d+)\b"


def _year_first(text: pd.Series, label: str, order: str | None) -> pd.Series:
    """A day past the 12th anywhere in the column settles which of day and month leads."""
    leading = text.str.extract(DAY_AND_MONTH).astype(float)
    if order is None:
        day_first, month_first = (leading[[0, 1]] > 12).any()
        if day_first == month_first:
            question = "Is the day or the month first? Pass --station-date-order dmy or mdy."
            refuse(text, leading[0].notna() & (leading[0] != leading[1]), label, question)
        order = "dmy" if day_first else "mdy"
    refuse(text, leading[int(order == "dmy")] > 12, label, "Check --station-date-order.")
    return text.str.replace(
        DAY_AND_MONTH, r"\3-\2-\1" if order == "dmy" else r"\3-\1-\2", regex=True
    )


def _parse(text: pd.Series, label: str, hints: Hints, attrs: dict) -> pd.Series:
    given = ~is_blank(text)
    refuse(text, given & ~(text.str.contains(WHOLE_DATE) & (text.str.len() < 60)), label, REMEDY)
    iso = _year_first(text.where(given, ""), label, hints.date_order)
    iso = iso.str.replace(r"^(\d{4})(\d\d)(\d\d) ?(\d\d)(\d\d)?$", r"\1-\2-\3 \4:\5", regex=True)
    iso = iso.str.replace(r":$", ":00", regex=True)
    iso = iso.str.replace(r"(?i) ?(?:utc|gmt)(?=[+-])", "", regex=True)  # dateutil flips its sign
    day_end = iso.str.contains(r"[ T]24:00")
    iso = iso.str.replace(r"([ T])24:00", r"\g<1>00:00", regex=True)
    stamps = pd.to_datetime(iso, format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    worded = (stamps.isna() & given).to_numpy()
    # dateutil is slow, so a column that cannot be read is refused on its first rows.
    for part in (worded & (worded.cumsum() <= 20), worded):
        with warnings.catch_warnings(action="ignore"):
            read = pd.to_datetime(iso[part], format="mixed", utc=True, errors="coerce")
        swapped = iso[part].str.match(r"\d{4}\D(?:1[3-9]|[2-9]\d)\D")
        refuse(text[part], read.isna() | swapped, label, REMEDY)
        stamps[part] = read.dt.as_unit("us").array
    stamps = stamps.dt.tz_localize(None) + pd.to_timedelta(day_end.astype(int), "D")
    on_the_wall = (iso.str.contains(CLOCK) & ~iso.str.contains(OFFSET)).to_numpy()
    if on_the_wall.any():
        stamps[on_the_wall] = _to_utc(stamps[on_the_wall], text[on_the_wall], label, hints, attrs)
    return stamps


def _to_utc(stamps: pd.Series, text: pd.Series, label: str, hints: Hints, attrs: dict) -> pd.Series:
    heading = words(str(text.name))
    local = re.search(LOCAL, heading)
    universal = not local and re.search(r"\b(utc|gmt|z)\b", heading)
    if hints.time_zone is None:
        if local:
            raise InputError(f"{label} has local times. Give their zone with --station-time-zone.")
        attrs["unzoned"] = not universal
        return stamps
    zone = times.zone(hints.time_zone)
    if universal and zone.utcoffset(None) != datetime.timedelta(0):
        raise InputError(f"{text.name!r} in {label} and --station-time-zone disagree.")
    skipped = stamps.dt.tz_localize(zone, ambiguous=True, nonexistent="NaT").isna()
    remedy = "Clocks skipped that hour. For a clock without summer time, give a zone like UTC+1."
    refuse(text, skipped, label, remedy)
    stamps = stamps.dt.tz_localize(zone, ambiguous="NaT").dt.tz_convert(None)
    if stamps.isna().any():
        attrs["notes"].append(f"{label}: readings in the hour that clocks repeated have no time.")
    return stamps


def read_times(cells: pd.Series, label: str, hints: Hints, attrs: dict) -> pd.Series:
    """Stamps in UTC. A date without a time of day stays that date, in any zone.

    Times whose zone nothing gives stay as they are written, and set `attrs["unzoned"]`.
    """
    return distinct(cells, lambda text: _parse(text, label, hints, attrs))


def _clock(text: pd.Series) -> pd.Series:
    """'7' and '0730' -> '7:00' and '07:30'."""
    text = text.mask(is_blank(text), "")
    text = text.str.replace(r"^(\d\d?)[.h]?(\d\d)$", r"\1:\2", regex=True)
    return text.str.replace(r"^(\d\d?)$", r"\1:00", regex=True)


def time_cells(sheet: Sheet) -> pd.Series | None:
    """Each row's date and time of day as one text."""
    date, time = sheet.find("date"), sheet.find("time")
    if time is not None and time[:1000].str.contains(WHOLE_DATE).any():
        return time
    if date is None:
        year, month, day = (sheet.find(role) for role in ("year", "month", "day"))
        if year is None or month is None or day is None:
            return next((part for part in (time, day, month) if part is not None), None)
        date = (distinct(year) + "-" + distinct(month) + "-" + distinct(day)).rename("date")
    if date[:1000].str.contains(CLOCK).any() and time is None:
        return date
    if time is None:
        time, minute = sheet.find("hour"), sheet.find("minute")
        if time is not None and minute is not None:
            time = (distinct(time) + ":" + distinct(minute).str.zfill(2)).rename(time.name)
    if time is None:
        return date
    clock = distinct(time, _clock)
    # A spreadsheet gives dates a midnight of their own.
    date = distinct(date, lambda text: text.str.replace(r"[ T]0?0:00(:00)?$", "", regex=True))
    undated = distinct(date, is_blank) | ((clock == "") & (clock != "").any())
    return (date + " " + clock).mask(undated, "").rename(f"{date.name} and {time.name}")
