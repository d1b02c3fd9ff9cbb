"""Readings in the variable's units, without those that failed their maker's checks."""

import re
import shlex
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from finefield.data.tables.cells import NOT_A_NUMBER, Remedy, distinct, is_blank, numbers
from finefield.data.tables.gauges import SINCE_LAST_HOUR
from finefield.data.tables.headings import bare, stated_units, words
from finefield.data.tables.hints import Hints, hint
from finefield.data.tables.sheet import Sheet, listed
from finefield.data.units import convert
from finefield.errors import InputError
from finefield.variables import Variable

TRACE = ("t", "tr", "tr.", "trace", "<0.1", "<0.2", "<0.01")
WHOLE_UNIT_CODES = ("-99", "999")  # for no reading; in tenths they are real ones
GOOD_WORDS = ("", "ok", "good", "pass", "passed", "valid", "na", "nan")
FLAG_WORDS = r"\b(?:attributes|q|qflag|flag|qc|quality(?: code)?)\b"
NEGATIVE_TRACE = -0.11  # mm; KNMI and SYNOP write a trace as one tenth below zero
WITH_FLAG = r"^\s*([+-]\d{4}|0\d{3}),(\w)\s*$"  # ISD's +0150,1 is 150 with the quality flag 1
ISD_GOOD_FLAGS = tuple("01459ACIMPRU")  # its format document calls 2, 3, 6, 7 suspect or erroneous


def _units_remedy(variable: Variable) -> Remedy:
    *others, last = map(shlex.quote, variable.station_units)
    return "Give ", hint("units"), f": {', '.join(others)} or {last}."


def _converted(values: ArrayLike, units: str, variable: Variable, label: str) -> np.ndarray:
    plain = units.replace(",", ".").replace("_", " ")
    try:
        return convert(np.asarray(values), plain, variable.units, label=label)
    except InputError:
        cause = f"{label} cannot hold {variable.name} in {units[:40]!r}. "
        raise InputError(cause, *_units_remedy(variable)) from None


def find_units(sheet: Sheet, heading: str, variable: Variable, hints: Hints) -> str:
    """From the hints, the heading or a column of units, all of which must agree."""
    said = [hints.units, stated_units(heading, variable)]
    if (column := sheet.find("units")) is not None:
        texts = distinct(column).drop_duplicates()
        said += list(texts[~is_blank(texts)][:5])
    if not (units := [text for text in said if text]):
        cause = f"{sheet.label} does not state its units, and they are never guessed. "
        raise InputError(cause, *_units_remedy(variable))
    scales = [_converted([0, 1000], text, variable, sheet.label) for text in units]
    if not np.allclose(scales, scales[0]):
        cause = f"The units given for {sheet.label} disagree: {listed(units)}. "
        raise InputError(cause, "Check its headings and ", hint("units"), ".")
    return units[0]


def _flag_column(sheet: Sheet, heading: str) -> pd.Series | None:
    """For 'TX (°C)' a column such as Q_TX or 'TX flag', or else the table's quality flags."""
    stems = [" ".join(re.sub(FLAG_WORDS, "", words(text)).split()) for text in sheet.headings]
    flags = [i for i, text in enumerate(sheet.headings) if re.search(FLAG_WORDS, words(text))]
    own = [i for i in flags if f"{words(heading)} ".startswith(f"{stems[i]} ")]
    if own and "quality" not in sheet.named and not re.search(FLAG_WORDS, words(heading)):
        return sheet.column(max(own, key=lambda i: len(stems[i])))
    return sheet.find("quality")


def _failed(flags: pd.Series, label: str, good: Sequence[str]) -> pd.Series:
    """Which quality flags are not good ones. Networks' codes differ, so none is assumed."""
    name = words(str(flags.name))
    if name.endswith("attributes"):  # GHCN's measurement, quality and source flags
        flags = flags.str.extract(r"^[^,]*,\s*([^,\s]*)", expand=False).fillna("")
    bad = ~flags.str.lower().isin([*GOOD_WORDS, *(flag.lower() for flag in good)])
    if bad.any() and not good and not re.search("(q ?flag|attributes)$", name):
        cause = f"{flags.name!r} in {label} has the flags {listed(flags.unique(), 12)}. "
        remedy = "Name the good ones with ", hint("good_flags"), ", or ignore them with "
        raise InputError(cause, *remedy, hint("columns", "quality="), ".")
    return bad


def read_values(
    sheet: Sheet, cells: pd.Series, units: str, variable: Variable, hints: Hints
) -> np.ndarray:
    """The readings in `cells`, with NaN for those that are missing or failed a quality check."""
    flags, good = None, hints.good_flags
    if cells[:100].str.match(WITH_FLAG).any():
        if "quality" not in sheet.named:
            flags = distinct(cells, lambda text: text.str.extract(WITH_FLAG)[1].fillna(""))
            good = good or ISD_GOOD_FLAGS
        cells = distinct(cells, lambda text: text.str.replace(WITH_FLAG, r"\1", regex=True))
    if flags is None:
        flags = _flag_column(sheet, str(cells.name))
    missing, trace, remedy = list(hints.missing), [], NOT_A_NUMBER
    if np.ptp(_converted([0, 1], units, variable, sheet.label)) > 0.5:
        missing += WHOLE_UNIT_CODES
    if variable.accumulates:
        trace = [*TRACE, *hints.trace]
        remedy = (*remedy, " Give one for a trace with ", hint("trace"), ".")
    if bare(str(cells.name)) in SINCE_LAST_HOUR:
        trace.append("0.0001")
    written = numbers(cells, sheet.label, missing=missing, zero=trace, thousands=",", remedy=remedy)
    values = _converted(written, units, variable, sheet.label)
    if variable.accumulates:
        values[(values < 0) & (values > NEGATIVE_TRACE)] = 0
    if flags is not None:
        failed = distinct(flags, lambda text: _failed(text, sheet.label, good)).to_numpy()
        if count := np.isfinite(values[failed]).sum():
            note = f"left out {count:,} reading(s) that failed a quality check"
            sheet.notes.append(f"{sheet.label}: {note}.")
        values[failed] = np.nan
    return values


def read_errors(
    cells: pd.Series, units: str, variable: Variable, label: str, hints: Hints
) -> np.ndarray:
    """Standard deviations, in the readings' units unless their heading has others."""
    units = stated_units(str(cells.name), variable) or units
    low, high = _converted([0, 1000], units, variable, label)
    remedy = "Write a standard deviation, or ignore it with ", hint("columns", "error="), "."
    errors = numbers(cells, label, missing=hints.missing, bounds=(0, np.inf), remedy=remedy)
    return errors.to_numpy() * round(float(high - low) / 1000, 6)
