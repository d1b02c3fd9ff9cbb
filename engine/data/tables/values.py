"""Readings in the variable's units, without those that failed their maker's checks."""

import re
import shlex

import numpy as np
import pandas as pd

from finefield.data.tables.cells import distinct, is_blank, numbers
from finefield.data.tables.gauges import SINCE_LAST_HOUR
from finefield.data.tables.headings import bare, stated_units, words
from finefield.data.tables.hints import Hints, hint
from finefield.data.tables.sheet import Sheet, listed
from finefield.data.units import convert
from finefield.errors import InputError
from finefield.variables import Variable

TRACE = ("t", "tr", "trace")
GOOD_WORDS = ("", "ok", "good", "pass", "passed", "valid")
NEGATIVE_TRACE = -0.11  # mm; KNMI and SYNOP write a trace as one tenth below zero
WITH_FLAG = r"^\s*([+-]\d{4}),(\w)\s*$"  # ISD's +0150,1 is 150 with the quality flag 1


def _choices(variable: Variable) -> str:
    *others, last = map(shlex.quote, variable.station_units)
    return f"{', '.join(others)} or {last}"


def _converted(values: np.ndarray, units: str, variable: Variable, label: str) -> np.ndarray:
    plain = units.replace(",", ".").replace("_", " ")
    try:
        return convert(values, plain, variable.units, label=label)
    except InputError:
        raise InputError(
            f"{label} cannot hold {variable.name} in {units[:40]!r}. ",
            hint("units"),
            f" takes {_choices(variable)}.",
        ) from None


def _scale(units: str, variable: Variable, label: str) -> np.ndarray:
    """What 0 and 1,000 become, which tells one unit from another."""
    return _converted(np.array([0.0, 1000.0]), units, variable, label)


def find_units(sheet: Sheet, heading: str, variable: Variable, hints: Hints) -> str:
    """From the hints, the heading or a column of units, all of which must agree."""
    said = [hints.units, stated_units(heading, variable)]
    if (column := sheet.find("units")) is not None:
        texts = distinct(column).drop_duplicates()
        said += list(texts[~is_blank(texts)][:5])
    units = [text for text in said if text]
    if not units:
        raise InputError(
            f"{sheet.label} does not state its units, and they are never guessed. Give ",
            hint("units"),
            f": {_choices(variable)}.",
        )
    scales = [_scale(text, variable, sheet.label) for text in units]
    if not np.allclose(scales, scales[0]):
        raise InputError(
            f"The units given for {sheet.label} disagree: {listed(units)}. Check its headings and ",
            hint("units"),
            ".",
        )
    return units[0]


def read_values(
    cells: pd.Series, units: str, variable: Variable, label: str, hints: Hints
) -> np.ndarray:
    trace = [*TRACE, *hints.trace] if variable.accumulates else []
    if bare(str(cells.name)) in SINCE_LAST_HOUR:
        trace.append("0.0001")
    written = numbers(cells, label, missing=hints.missing, zero=trace, thousands=",")
    values = _converted(written.to_numpy(), units, variable, label)
    if variable.accumulates:
        values[(values < 0) & (values > NEGATIVE_TRACE)] = 0
    return values


def read_errors(
    cells: pd.Series, units: str, variable: Variable, label: str, hints: Hints
) -> np.ndarray:
    """Standard deviations, in the readings' units unless their heading has others."""
    low, high = _scale(stated_units(str(cells.name), variable) or units, variable, label)
    remedy = "Write a standard deviation, or ignore it with ", hint("columns", "error="), "."
    errors = numbers(cells, label, missing=hints.missing, bounds=(0, np.inf), remedy=remedy)
    return errors.to_numpy() * round(float(high - low) / 1000, 6)


def split_flags(sheet: Sheet, readings: pd.Series) -> tuple[pd.Series, pd.Series | None]:
    """The readings, and their quality flags from the same cells or from another column."""
    heading = str(readings.name)
    if readings[:100].str.match(WITH_FLAG).any():
        flags = distinct(readings, lambda text: text.str.extract(WITH_FLAG)[1].fillna(""))
        readings = distinct(readings, lambda text: text.str.replace(WITH_FLAG, r"\1", regex=True))
        if "quality" not in sheet.named:
            return readings, flags
    own = re.escape(bare(heading)) + " (attributes|q ?flag|flag|qc|quality( code| flag)?)"
    found = [i for i, text in enumerate(sheet.headings) if re.fullmatch(own, words(text))]
    if found and "quality" not in sheet.named:
        return readings, sheet.column(found[0])
    return readings, sheet.find("quality")


def failed_checks(cells: pd.Series, label: str, hints: Hints) -> np.ndarray:
    """Rows whose quality flag is not a good one. Networks' codes differ, so none is assumed."""
    name = words(str(cells.name))

    def failed(flags: pd.Series) -> pd.Series:
        if name.endswith("attributes"):  # GHCN's measurement, quality and source flags
            flags = flags.str.extract(r"^[^,]*,\s*([^,\s]*)", expand=False).fillna("")
        good = [*GOOD_WORDS, "na", "nan", *(flag.lower() for flag in hints.good_flags)]
        bad = ~flags.str.lower().isin(good)
        if bad.any() and not hints.good_flags and not re.search("(q ?flag|attributes)$", name):
            raise InputError(
                f"{cells.name!r} in {label} has the flags {listed(flags.unique(), 12)}. ",
                *("Name the good ones with ", hint("good_flags")),
                *(", or ignore them with ", hint("columns", "quality="), "."),
            )
        return bad

    return distinct(cells, failed).to_numpy()
