"""From cells of text to numbers. A text that repeats is parsed only once."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from finefield.data.tables.hints import hint
from finefield.errors import InputError, Option

BLANK = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "m", "-", "--", "—", "–", "?")
# Not 999 or -99: in tenths, both are real readings.
MISSING_CODES = (
    *(-99999, -32768, -32767, -9999.9, -9999, -999.9, -999, -99.99, -99.9),
    *(99.99, 999.9, 9999, 9999.9, 99999),
)
Remedy = Sequence[str | Option]  # text, or the parts of an `InputError`
NOT_A_NUMBER: Remedy = ("Write a number, or give the code for none with ", hint("missing"), ".")


def distinct(cells: pd.Series, parse: Callable[[pd.Series], Any] = lambda text: text) -> Any:
    """Trim a column, and parse it into a Series or a DataFrame. Each text is parsed once."""
    codes = cells.factorize(use_na_sentinel=False)[0]
    texts = cells.drop_duplicates().astype(object).str.strip()
    return parse(texts).iloc[codes].set_axis(cells.index)


def is_blank(text: pd.Series) -> pd.Series:
    return text.str.lower().isin(BLANK)


def refuse(text: pd.Series, bad: pd.Series, label: str, remedy: Remedy) -> None:
    """Raise an error that quotes the first bad cell, if there is one."""
    if bad.any():
        at = int(bad.to_numpy().argmax())
        cell, heading = text.iloc[at][:40], str(text.name)[:40]
        raise InputError(
            f"{label}, line {text.index[at]}: cannot read {cell!r} as {heading}. ", *remedy
        )


def _plain(text: pd.Series) -> pd.Series:
    """'−1 234,5' -> '-1234.5'. A thousands mark is removed only if it cannot be a decimal one."""
    text = text.str.replace("−", "-")
    for pattern, mark in (
        (r"-?\d{1,3}([ '’\u00a0\u202f]\d{3})+([.,]\d+)?", r"[ '’\u00a0\u202f]"),
        (r"-?\d{1,3}(,\d{3})+\.\d+", ","),
        (r"-?\d{1,3}(\.\d{3})+,\d+", r"\."),
    ):
        text = text.mask(text.str.fullmatch(pattern), text.str.replace(mark, "", regex=True))
    return text.str.replace(",", ".")


def numbers(
    cells: pd.Series,
    label: str,
    *,
    missing: Collection[str] = (),
    zero: Collection[str] = (),
    bounds: tuple[float, float] = (-np.inf, np.inf),
    thousands: str = "",
    real: tuple[float, float] = (0, 0),
    remedy: Remedy = NOT_A_NUMBER,
) -> pd.Series:
    """A column as floats.

    `missing` has further codes for no value, and `zero` codes for 0. `thousands` has the marks that
    may group digits. A usual missing code that lies in the range `real` is an ordinary number.
    """
    absent_codes = [code for code in MISSING_CODES if not real[0] <= code <= real[1]]

    def matches(text: pd.Series, values: pd.Series, codes: Collection[str]) -> pd.Series:
        spelled = pd.Series([str(code).lower() for code in codes], dtype=object)
        numeric = pd.to_numeric(_plain(spelled), errors="coerce").dropna()
        return text.str.lower().isin(spelled) | values.isin(numeric)

    def parse(text: pd.Series) -> pd.Series:
        values = pd.to_numeric(text, errors="coerce").astype(float)
        unusual = values.isna().to_numpy()
        values[unusual] = pd.to_numeric(_plain(text[unusual]), errors="coerce").to_numpy(float)
        absent = matches(text, values, missing)
        values = values.mask(matches(text, values, zero), 0.0)
        absent |= is_blank(text) | values.isin(absent_codes)
        refuse(text, ~absent & ~(values.between(*bounds) & np.isfinite(values)), label, remedy)
        for mark in thousands:
            unclear = text.str.fullmatch(rf"-?[1-9][{mark}]\d{{3}}") & ~absent
            decimal = text.str.fullmatch(rf"[^,.]*[{mark}]\d*") & ~unclear & ~absent
            if not decimal.any():
                refuse(text, unclear, label, "Is that mark decimal? Write the number without it.")
        return values.mask(absent)

    return distinct(cells, parse)
