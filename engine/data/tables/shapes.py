"""Tables of other shapes become long ones, with one reading of one variable on each row."""

import dataclasses
import re

import numpy as np
import pandas as pd

from finefield.data.tables.cells import BLANK, distinct
from finefield.data.tables.headings import bare, words
from finefield.data.tables.hints import hint
from finefield.data.tables.places import AXES, best_link, keys
from finefield.data.tables.sheet import UNIT_WORDS, Sheet, listed
from finefield.data.tables.times import WHOLE_DATE
from finefield.errors import InputError

TIME_ROLES = ("date", "time", "year", "month", "day", "day_of_year", "hour", "minute")
MONTH_NAME = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|"
    "(?:sept?|nov|dec)(?:ember)?|oct(?:ober)?)"
)
YEAR_AND_MONTH = r"^(?:19|20)\d\d-\d\d$"
PLAINLY_A_DATE = (
    r"(?:19|20)\d\d(?:[-/.]\d\d?[-/.]\d|[01]\d[0-3]\d\b)|"
    rf"\d\d?[-/. ](?:\d\d?|{MONTH_NAME})[-/. ]\d{{4}}|{YEAR_AND_MONTH}"
)


def _name_and_units(heading: str) -> tuple[str, str]:
    """'Oslo (mm)' -> ('Oslo', 'mm'), while 'Oslo (Airport)' is all name."""
    found = re.fullmatch(r"(.*?) ?[(\[]([^(\[]*)[)\]]", heading[:200])
    if found and re.fullmatch(f"{UNIT_WORDS}|", words(found[2])):
        return found[1], words(found[2])
    return heading, ""


def _melted(sheet: Sheet, wide: list[int], role: str) -> Sheet:
    """One row per cell of the `wide` columns, whose headings become a column of `role`."""
    kept = sorted(set(sheet.rows.columns) - set(wide))
    rows = sheet.rows[kept].iloc[np.arange(len(sheet.rows)).repeat(len(wide))]
    names, units = zip(*(_name_and_units(sheet.headings[i]) for i in wide), strict=True)
    if len(stated := set(units) - {""}) > 1:
        raise InputError(f"The columns of {sheet.label} mix units: {listed(stated)}.")
    reading = "a reading" + "".join(f" ({text})" for text in stated)
    added = [np.tile(np.array(names, object), len(sheet.rows))]
    added.append(sheet.rows[wide].to_numpy().ravel())
    cells = np.column_stack([rows.to_numpy(), *added])
    return dataclasses.replace(
        sheet,
        headings=[*(sheet.headings[i] for i in kept), f"the {role}", reading],
        rows=pd.DataFrame(cells, rows.index, dtype=object),
        named={**sheet.named, role: f"the {role}", "value": reading},
    )


def _has_readings(cells: pd.Series) -> bool:
    """False for a column of remarks, which has words and no numbers."""
    texts = set(map(str.lower, cells.unique()))
    return any(re.match(r"\W*\d", text) for text in texts) or texts <= {*BLANK, "t"}


def with_unusual_times(sheet: Sheet) -> Sheet:
    """Find the columns of times that their headings alone do not show."""
    found, headings = {}, list(sheet.headings)
    if sheet.candidates("hour") and not sheet.called("max") and sheet.called("min"):
        found["minute"] = headings[sheet.called("min")[0]]
    if sheet.candidates("year") and not sheet.candidates("month") and sheet.called("DD"):
        found |= {"month": "MM", "day": "DD"}
    if sheet.called("duration days"):  # in hours, a duration may be how long it rained
        found["period"] = "duration days"
    if not any(sheet.candidates(role) for role in ("date", "year", "month", "day")):
        top = sheet.rows[:20]
        dated = [i for i in top.columns[:100] if top[i].str.lower().str.match(PLAINLY_A_DATE).all()]
        if not headings[0] and top[0].str.contains(WHOLE_DATE).any():  # as pandas saves an index
            dated = [0]
        roles = set(sheet.patterns) - {"start", "period"}
        if len(dated) == 1 and not any(dated[0] in sheet.candidates(role) for role in roles):
            headings[dated[0]] = found["date"] = headings[dated[0]] or "the index"
    return dataclasses.replace(sheet, headings=headings, named=found | dict(sheet.named))


def split_off_places(sheet: Sheet) -> tuple[Sheet, Sheet | None]:
    """A table with a column per station may have their coordinates in its first rows."""
    roles = [sheet.patterns[role] for role in (*AXES, "elevation")]
    top = sheet.rows[:5]
    top = top[[bool(re.fullmatch("|".join(roles), bare(cell))) for cell in top[0]]]
    if len(top) < len(AXES):
        return sheet, None
    cells = np.column_stack([np.array(sheet.headings, object), top.to_numpy().T])[1:]
    rows = pd.DataFrame(cells, [top.index[0]] * len(cells), dtype=object)
    places = Sheet(sheet.label, ["name", *top[0]], rows, sheet.patterns, {})
    rest = sheet.rows.drop(top.index)
    return dataclasses.replace(sheet, headings=["time", *sheet.headings[1:]], rows=rest), places


def _one_element(sheet: Sheet, elements: pd.Series, chosen: str | None) -> Sheet:
    """Tables such as GHCN's have a row for each element, and a column that says which."""
    names = distinct(elements)
    held = list(names.unique())
    usual = [name for name in held if re.fullmatch(sheet.patterns["value"], bare(name))]
    picked = [name for name in held if words(name) == words(chosen)] if chosen else usual
    if len({words(name) for name in picked}) != 1:
        raise InputError(f"{sheet.label} holds {listed(held)}. Choose with ", hint("value"), ".")
    return dataclasses.replace(sheet, rows=sheet.rows[names.isin(picked)], element=picked[0])


def lengthened(sheet: Sheet, places: Sheet | None) -> Sheet:
    """The sheet with one reading on each row."""
    chosen = sheet.named.get("value")
    if (elements := sheet.find("element")) is not None:
        if chosen and not sheet.called(chosen):
            named = {role: text for role, text in sheet.named.items() if role != "value"}
            return _one_element(dataclasses.replace(sheet, named=named), elements, chosen)
        sheet = _one_element(sheet, elements, None)
    if chosen:
        return sheet
    if places and not sheet.candidates("name"):
        times = {i for role in TIME_ROLES for i in sheet.candidates(role)}
        others = [i for i, heading in enumerate(sheet.headings) if heading and i not in times]
        texts = [_name_and_units(sheet.headings[i])[0] for i in others]
        names = pd.Series(texts, name="name", dtype=object)
        if others and best_link([names], places):
            if keys(names).duplicated().any():
                twice = names[keys(names).duplicated()]
                raise InputError(f"{sheet.label} has several columns for {listed(twice, 5)}.")
            stations = [i for i in others if _has_readings(sheet.column(i))]
            return _melted(sheet, stations or others, "name")
    role, pattern = "time", f"{WHOLE_DATE}|{YEAR_AND_MONTH}"
    if sheet.candidates("year") and not sheet.candidates("month"):
        role, pattern = "month", rf"(?i)^{MONTH_NAME}\b"
    wide = [i for i, heading in enumerate(sheet.headings) if re.search(pattern, heading[:60])]
    return _melted(sheet, wide, role) if wide and not sheet.candidates("value") else sheet
