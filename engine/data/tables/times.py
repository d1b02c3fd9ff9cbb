"""Dates and times of day, in one column or several, become stamps in UTC and periods."""

import datetime
import functools
import re
import warnings

import numpy as np
import pandas as pd

from finefield.data import times
from finefield.data.tables.cells import distinct, is_blank, numbers, refuse
from finefield.data.tables.headings import TIME_UNITS, words
from finefield.data.tables.hints import Hints, hint
from finefield.data.tables.sheet import Sheet
from finefield.errors import InputError

REMEDY = "Write dates as 2011-09-30, and times as 2011-09-30 14:00."
WHOLE_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d{4}|^\d{8}|"
    r"\d\d?\W*[^\W\d]{3,}\W+\d{4}|[^\W\d]{3,}\W+\d\d?\w{0,2}\W+\d{4}|\d{4}\W[^\W\d]{3}\W\d"
)
# A month without a day, and how to write its first day.
MONTHS = {
    r"^(\d{4})[-/M](\d\d?)$": r"\1-\2-01",
    r"^(\d\d?)[-/.](\d{4})$": r"\2-\1-01",
    r"^(\d{4})\W([^\W\d]{3,9})$": r"1 \2 \1",
    r"^([^\W\d]{3,9})\W(\d{4})$": r"1 \1 \2",
}
DAY_AND_MONTH = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})"
SHORT_YEAR = r"^(\d\d?[-/.](?:\d\d?|[^\W\d]{3})[-/.])(\d\d)(?=$| )"
CLOCK = r"(?i)\d:\d\d|\dT\d|\d ?[ap]m"
OFFSET = r"(?i)(?::\d\d|T\d+|[ap]m)(?:\.\d+)? ?(?:z|utc|gmt|(?:utc|gmt)?[+-]\d\d?(?::?\d\d)?)$"
OFFSET_ITSELF = r"(?i) ?(?:z|utc|gmt|[+-]\d\d?(?::?\d\d)?)$"
LOCAL = r"\b(local|lst|lt|[cew]es?t|[ecmp][sd]t|bst|mez|mesz|(utc|gmt) \d+)\b"


def _with_centuries(text: pd.Series, label: str, order: str | None) -> pd.Series:
    """'7/1/20' -> '7/1/2020', once an order shows that the year is last. 69 is 1969, as in C."""
    if order is None:
        remedy = (
            "If the year is last, give ",
            hint("date_order"),
            ": dmy or mdy. Or write it whole.",
        )
        refuse(text, text.str.match(SHORT_YEAR), label, remedy)
    return text.str.replace(
        SHORT_YEAR, lambda date: date[1] + ("19" if date[2] >= "69" else "20") + date[2], regex=True
    )


def _year_first(text: pd.Series, label: str, order: str | None) -> pd.Series:
    """A day past the 12th anywhere in the column settles which of day and month leads."""
    leading = text.str.extract(DAY_AND_MONTH).astype(float)
    if order is None:
        day_first, month_first = (leading[[0, 1]] > 12).any()
        if day_first == month_first:
            question = "Is the day or the month first? Give ", hint("date_order"), ": dmy or mdy."
            refuse(text, leading[0].notna() & (leading[0] != leading[1]), label, question)
        order = "dmy" if day_first else "mdy"
    refuse(text, leading[int(order == "dmy")] > 12, label, ("Check ", hint("date_order"), "."))
    return text.str.replace(
        DAY_AND_MONTH, r"\3-\2-\1" if order == "dmy" else r"\3-\1-\2", regex=True
    )


def _parse(text: pd.Series, label: str, hints: Hints) -> pd.DataFrame:
    """The columns time, clock_time and unzoned, and period if the texts are months."""
    if (first_days := _first_of_months(text)) is not None:
        table = _parse(first_days, label, hints)
        return table.assign(period=pd.to_timedelta(table["time"].dt.days_in_month, "D"))
    text, given = _with_centuries(text, label, hints.date_order), ~is_blank(text)
    refuse(text, given & ~(text.str.contains(WHOLE_DATE) & (text.str.len() < 60)), label, REMEDY)
    iso = _year_first(text.where(given, ""), label, hints.date_order)
    iso = iso.str.replace(r"^(\d{4})(\d\d)(\d\d) ?(\d\d)(\d\d)?$", r"\1-\2-\3 \4:\5", regex=True)
    iso = iso.str.replace(r":$", ":00", regex=True)
    iso = iso.str.replace(r"(?i) ?(?:utc|gmt)(?=[+-])", "", regex=True)  # dateutil flips its sign
    day_end = iso.str.contains(r"[ T]24:00")
    iso = iso.str.replace(r"([ T])24:00", r"\g<1>00:00", regex=True)
    stamps = clock = _stamps(iso, text, label)
    has_offset = iso.str.contains(OFFSET)
    if has_offset.any():
        as_written = iso.mask(has_offset, iso.str.replace(OFFSET_ITSELF, "", regex=True))
        clock = _stamps(as_written, text, label)
    stamps = stamps + pd.to_timedelta(day_end.astype(int), "D")
    clock = clock + pd.to_timedelta(day_end * (times.DAY - 1), "s")  # 24:00 keeps its date
    unzoned = iso.str.contains(CLOCK) & ~has_offset
    if unzoned.any() and (zone := _zone(str(text.name), label, hints)):
        local = unzoned.to_numpy()
        stamps[local] = _to_utc(stamps[local], text[local], zone, label)
        unzoned = pd.Series(False, text.index)
    return pd.DataFrame({"time": stamps, "clock_time": clock, "unzoned": unzoned})


def _stamps(iso: pd.Series, text: pd.Series, label: str) -> pd.Series:
    stamps = pd.to_datetime(iso, format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    worded = (stamps.isna() & (iso != "")).to_numpy()
    # dateutil is slow, so a column that cannot be read is refused on its first rows.
    for part in (worded & (worded.cumsum() <= 20), worded):
        with warnings.catch_warnings(action="ignore"):
            read = pd.to_datetime(iso[part], format="mixed", utc=True, errors="coerce")
        swapped = iso[part].str.match(r"\d{4}\D(?:1[3-9]|[2-9]\d)\D")
        refuse(text[part], read.isna() | swapped, label, REMEDY)
        stamps[part] = read.dt.as_unit("us").array
    return stamps.dt.tz_localize(None)


def _zone(heading: str, label: str, hints: Hints) -> datetime.tzinfo | None:
    """The zone of times without an offset, if the hints or the heading give one."""
    local = re.search(LOCAL, words(heading))
    universal = not local and re.search(r"\b(utc|gmt|z)\b", words(heading))
    if hints.time_zone is None:
        if local:
            raise InputError(f"{label} has local times. Give their ", hint("time_zone"), ".")
        return datetime.UTC if universal else None
    zone = times.zone(hints.time_zone)
    if universal and zone.utcoffset(None) != datetime.timedelta(0):
        raise InputError(f"{heading!r} in {label} and ", hint("time_zone"), " disagree.")
    return zone


def _to_utc(stamps: pd.Series, text: pd.Series, zone: datetime.tzinfo, label: str) -> pd.Series:
    skipped = stamps.dt.tz_localize(zone, ambiguous=True, nonexistent="NaT").isna()
    remedy = "Clocks skipped that hour. For a clock without summer time, give a zone like UTC+1."
    refuse(text, skipped, label, remedy)
    return stamps.dt.tz_localize(zone, ambiguous="NaT").dt.tz_convert(None)


def _clock(text: pd.Series) -> pd.Series:
    """'7' and '0730' -> '7:00' and '07:30'."""
    text = text.mask(is_blank(text), "")
    text = text.str.replace(r"^(\d\d?)[.h]?(\d\d)$", r"\1:\2", regex=True)
    return text.str.replace(r"^(\d\d?)$", r"\1:00", regex=True)


def _whole(sheet: Sheet, role: str) -> pd.Series | None:
    """A column without the .0 that whole numbers get when they are saved as floats."""
    cells = sheet.find(role)
    return None if cells is None else distinct(cells, lambda text: text.str.removesuffix(".0"))


def _date_from_parts(sheet: Sheet) -> pd.Series | None:
    """From a year with a month and perhaps a day, or with a day of the year."""
    year, month, day = (_whole(sheet, role) for role in ("year", "month", "day"))
    if year is None:
        return day if day is not None else month
    ordinal = _whole(sheet, "day_of_year")
    if month is not None and (day is not None or ordinal is None):
        date = year + "-" + month
        return (date if day is None else date + "-" + day).rename("date")
    if ordinal is None:
        return day

    def from_ordinal(text: pd.Series) -> pd.Series:
        dates = pd.to_datetime(text, format="%Y %j", errors="coerce").dt.strftime("%Y-%m-%d")
        return dates.where(dates.str[:4] == text.str[:4], text).astype(object)

    return distinct((year + " " + ordinal).rename("date"), from_ordinal)


def _has_dates(cells: pd.Series | None) -> bool:
    return cells is not None and cells[:1000].str.contains(WHOLE_DATE).any()


def _time_cells(sheet: Sheet) -> pd.Series | None:
    """Each row's date and time of day as one text."""
    date, time = _whole(sheet, "date"), _whole(sheet, "time")
    if _has_dates(time):
        return time
    if date is None and (date := _date_from_parts(sheet)) is None:
        return sheet.find("end") if time is None and _has_dates(sheet.find("end")) else time
    if date[:1000].str.contains(CLOCK).any() and time is None:
        return date
    if time is None:
        time, minute = _whole(sheet, "hour"), _whole(sheet, "minute")
        if time is not None and minute is not None:
            time = (time + ":" + minute.str.zfill(2)).rename(time.name)
    if time is None:
        return date
    clock = distinct(time, _clock)
    # A spreadsheet gives dates a midnight of their own.
    date = distinct(date, lambda text: text.str.replace(r"[ T]0?0:00(:00)?$", "", regex=True))
    undated = distinct(date, is_blank) | ((clock == "") & (clock != "").any())
    return (date + " " + clock).mask(undated, "").rename(f"{date.name} and {time.name}")


def _first_of_months(text: pd.Series) -> pd.Series | None:
    """If every text is a month, such as 2020-01, their first days."""
    if re.search("month|^yyyymm$", words(str(text.name))):  # elsewhere 200701 could be a day
        text = text.str.replace(r"^(\d{4})(\d\d)$", r"\1-\2", regex=True)
    dates = text
    for month, first_day in MONTHS.items():
        dates = dates.str.replace(month, first_day, regex=True)
    changed = dates != text
    return dates if changed.any() and (changed | is_blank(text)).all() else None


def _periods(sheet: Sheet) -> pd.Series | None:
    """How long each reading covers, from a column such as 'Period (days)'."""
    if (cells := sheet.find("period")) is None:
        return None
    heading = words(str(cells.name))
    remedy = "Give lengths, with days, hours or minutes in the heading, or ignore the column with "
    parts = remedy, hint("columns", "period="), "."
    for unit, spellings in TIME_UNITS.items():
        if re.search(rf"\b(?:{spellings})\b", heading):
            lengths = numbers(cells, sheet.label, bounds=(0, 50_000), remedy=parts)
            return pd.to_timedelta(lengths.where(lengths > 0), unit)
    lengths = cells[cells.str.fullmatch(r"\d{1,3}")]
    if lengths.nunique() > 1 or "period" in sheet.named:
        raise InputError(f"{cells.name!r} in {sheet.label} has no units. ", *parts)
    return None


def has_hours(stamps: pd.Series) -> bool:
    return bool((stamps > stamps.dt.normalize()).any())


def _with_starts(table: pd.DataFrame, starts: np.ndarray) -> pd.DataFrame:
    """Periods that run from `starts` to the table's times. Whole days take their last date."""
    day, periods = pd.Timedelta(days=1), table["time"] - starts
    if has_hours(table["clock_time"]):
        return table.assign(period=periods)
    if (periods == pd.Timedelta(0)).any():  # the last day is included
        return table.assign(period=periods + day)
    return table.assign(
        period=periods, time=table["time"] - day, clock_time=table["clock_time"] - day
    )


def read_times(sheet: Sheet, hints: Hints) -> tuple[pd.DataFrame, str]:
    """Those of the columns time, period, clock_time and unzoned that apply, and a description.

    Times are in UTC, but a date without a time of day stays that date, and an unzoned time stays
    as it is written.
    """
    if (cells := _time_cells(sheet)) is None:
        return pd.DataFrame(), "no dates"
    parse = functools.partial(_parse, label=sheet.label, hints=hints)
    table = distinct(cells, parse).reset_index(drop=True)
    if table["time"].count() < table["clock_time"].count():
        sheet.notes.append(f"{sheet.label}: readings in the hour that clocks repeat have no time.")
    by_month = "period" in table
    ends, starts = sheet.candidates("end"), sheet.candidates("start")
    if ends and starts and sheet.headings[ends[0]] == cells.name:
        table = _with_starts(table, distinct(sheet.column(starts[0]), parse)["time"].to_numpy())
    if table["clock_time"].equals(table["time"]):
        table = table.drop(columns="clock_time")
    if not table["unzoned"].any():
        table = table.drop(columns="unzoned")
    if by_month:
        return table, "by month"
    if hints.period:
        table["period"] = pd.Timedelta(seconds=times.duration(hints.period, hint("period")))
    elif (periods := _periods(sheet)) is not None:
        table["period"] = periods.to_numpy()
    if "clock_time" in table:
        return table, f"times in {hints.time_zone or 'the zones that they state'}"
    if not has_hours(table["time"]):
        return table, "by date"
    return table, "times in no stated zone" if "unzoned" in table else "times in UTC"
