"""What became of each row of a table of stations, and why."""

import enum

import numpy as np
import pandas as pd

MOST_LISTED = 20


class Fate(enum.IntEnum):
    """Results store these codes, so a new one goes last."""

    USED = 0
    OUTLIER = 1
    IMPLAUSIBLE_VALUE = 2
    INCOMPLETE = 3
    TOO_FEW_READINGS = 4
    ON_A_MISSING_CELL = 5
    OUTSIDE_THE_REGION = 6
    AT_ANOTHER_TIME = 7
    OVER_ANOTHER_PERIOD = 8

    @property
    def reason(self) -> str:
        return self.name.lower().replace("_", " ")


def describe_fates(fates: np.ndarray) -> str:
    counts = np.bincount(fates, minlength=len(Fate))
    reasons = [f"{counts[fate]} {fate.reason}" for fate in Fate if fate and counts[fate]]
    used = f"Used {counts[Fate.USED]} of {len(fates)} observations"
    return f"{used}; not used: {', '.join(reasons)}." if reasons else f"{used}."


def unused_rows(table: pd.DataFrame, fates: np.ndarray) -> pd.DataFrame:
    """A checked table's first row for each station and reason, with its fate and count of rows.

    Rows at other times count against a station only if it has no others.
    """
    stations = table["station"].to_numpy()
    current = np.isin(stations, stations[fates != Fate.AT_ANOTHER_TIME])
    rows = np.flatnonzero((fates != Fate.USED) & ((fates != Fate.AT_ANOTHER_TIME) | ~current))
    keys = fates[rows].astype(np.int64) * len(table) + stations[rows]
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    return table.iloc[rows[first]].assign(fate=fates[rows[first]], rows=counts)


def names_of(table: pd.DataFrame) -> list[str]:
    """A station without a name has its place."""
    places = [f"{lon:.4f} E {lat:.4f} N" for lon, lat in table[["lon", "lat"]].to_numpy()]
    names = table["name"] if "name" in table else [None] * len(table)
    return [p if pd.isna(n) else str(n) for n, p in zip(names, places, strict=True)]


def unused_stations(table: pd.DataFrame, fates: np.ndarray) -> pd.DataFrame:
    """Columns name, reason and rows, for a checked table."""
    listed = unused_rows(table, fates)
    reasons = [Fate(fate).reason for fate in listed["fate"]]
    return pd.DataFrame(
        {"name": names_of(listed), "reason": reasons, "rows": listed["rows"].to_numpy()}
    )


def describe_unused(unused: pd.DataFrame) -> list[str]:
    lines = []
    for name, reason, rows in unused[:MOST_LISTED].itertuples(index=False):
        printable = "".join(filter(str.isprintable, name))
        lines.append(f"  {printable}: {reason}" + (f" ({rows} rows)" if rows > 1 else ""))
    if len(lines) < len(unused):
        lines.append(f"  and {len(unused) - len(lines)} more, in the result's unused_station.")
    return lines
