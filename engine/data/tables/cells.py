"""From cells of text to numbers. Each distinct text is read once, however often it stands."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd

from finefield.errors import InputError

BLANK = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "m", "-", "--", "—", "–", "?")
# Not 999 or -99: in tenths, both are real readings.
MISSING_CODES = (
    *(-99999, -32768, -32767, -9999.9, -9999, -999.9, -999, -99.9),
    *(99.99, 999.9, 9999, 9999.9, 99999),
)


def distinct(
    cells: pd.Series, parse: Callable[[pd.Series], pd.Series] = lambda text: text
) -> pd.Series:
    """`parse` of each cell, given each trimmed text once, under the first line that has it."""
    codes, texts = pd.factorize(cells.to_numpy(object), use_na_sentinel=False)
    first = np.empty(len(texts), int)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    trimmed = pd.Series(texts, cells.index[first], dtype=object, name=cells.name).str.strip()
    return parse(trimmed).iloc[codes].set_axis(cells.index).rename(cells.name)


def is_blank(text: pd.Series) -> pd.Series:
    return text.str.lower().isin(BLANK)


def refuse(text: pd.Series, bad: pd.Series, label: str, remedy: str) -> None:
    if bad.any():
        at = int(bad.to_numpy().argmax())
        cell, heading = text.iloc[at][:40], str(text.name)[:40]
        raise InputError(
            f"{label}, line {text.index[at]}: cannot read {cell!r} as {heading}. {remedy}"
        )


def _plain(text: pd.Series) -> pd.Series:
    """'−1 234,5' -> '-1234.5'. Marks between thousands go only where they cannot be decimal."""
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
    remedy: str = "Write a plain number, or give the code for no reading with --station-missing.",
) -> pd.Series:
    """Floats. `zero` has words that mean 0, and `thousands` the marks that may group digits."""
    codes = pd.to_numeric(_plain(pd.Series(list(missing), dtype=object)), errors="coerce")

    def parse(text: pd.Series) -> pd.Series:
        values = pd.to_numeric(text, errors="coerce").astype(float)
        unusual = values.isna().to_numpy()
        values[unusual] = pd.to_numeric(_plain(text[unusual]), errors="coerce").to_numpy(float)
        values = values.mask(text.str.lower().isin(zero), 0.0)
        absent = (
            is_blank(text) | text.isin(missing) | values.isin([*MISSING_CODES, *codes.dropna()])
        )
        refuse(text, ~absent & ~(values.between(*bounds) & np.isfinite(values)), label, remedy)
        for mark in thousands:
            unclear = text.str.fullmatch(rf"-?[1-9][{mark}]\d{{3}}") & ~absent
            if not (text.str.contains(mark, regex=False) & ~unclear & ~absent).any():
                refuse(text, unclear, label, "Is that mark decimal? Write the number without it.")
        return values.mask(absent)

    return distinct(cells, parse)
