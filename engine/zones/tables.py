"""A result's means or indices over zones, as a tidy table."""

import csv
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from finefield.data import blocks
from finefield.data.tables.sheet import listed
from finefield.data.writing import FORMULA
from finefield.errors import InputError, Option
from finefield.files import check_writable, replacing
from finefield.progress import Progress, no_progress
from finefield.variables import Variable
from finefield.zones.indices import Indices
from finefield.zones.reading import Zones, read_zones
from finefield.zones.series import Result, Series, series_of
from finefield.zones.summary import summarise
from finefield.zones.weights import Weights

MOST_VALUES = 200_000_000  # zones x times x members
MOSTLY = 0.5  # a zone with a smaller coverage is named in a note
DECIMALS = {"mean": 3, "spread": 3, "low": 3, "high": 3, "level": 3, "area_km2": 4, "coverage": 3}


def check_size(zones: Zones, steps: int, members: int) -> None:
    if (size := len(zones.names) * steps * members) > MOST_VALUES:
        raise InputError(
            f"Zones times dates times members make {size:,} values, and the limit is "
            f"{MOST_VALUES:,}. Choose fewer zones, or a shorter period."
        )


def _stamps(values: np.ndarray) -> np.ndarray:
    """A model's 30 February is no timestamp, so its calendar's dates are text."""
    return values.astype(str) if values.dtype == object else values


def _rows(
    zones: Zones,
    labels: pd.DataFrame,
    members: np.ndarray,
    centre: np.ndarray | None,
    units: str,
) -> pd.DataFrame:
    """`members` is (member, 2, row of `labels`, zone), of `Weights.means`."""
    summary, area = summarise(members[:, 0], centre), members[:, 1].mean(axis=0)
    coverage = area / np.where(zones.areas > 0, zones.areas, np.inf)
    numbers = {name: getattr(summary, name) for name in ("mean", "spread", "low", "high")}
    rows = pd.DataFrame({"zone": zones.names}).merge(labels, how="cross")
    rows = rows.assign(**{name: values.T.ravel() for name, values in numbers.items()})
    rows = rows.assign(level=summary.level, units=units)
    return rows.assign(area_km2=area.T.ravel(), coverage=coverage.clip(max=1).T.ravel())


def rows_of_means(
    zones: Zones, name: str, variable: Variable, timeline: xr.DataArray, means: np.ndarray
) -> pd.DataFrame:
    """`means` is (1 + member, 2, time, zone): of the posterior mean, and then of each member."""
    labels = pd.DataFrame({"quantity": [name] * means.shape[2]})
    if "time" in timeline.coords:
        labels["time"] = _stamps(np.atleast_1d(timeline["time"].values))
    is_gaussian = not variable.accumulates
    return _rows(zones, labels, means[1:], means[0, 0] if is_gaussian else None, variable.units)


def joined(parts: Sequence[pd.DataFrame], notes: Sequence[str] = ()) -> pd.DataFrame:
    """One table, whose attribute `notes` names the zones that have few values or none."""
    table, notes = pd.concat(parts, ignore_index=True), list(notes)
    coverage = table.groupby("zone", sort=False)["coverage"].max()
    for found, what in (
        (coverage == 0, "lie off the grid or on missing cells, and have no values"),
        (coverage.between(0, MOSTLY, "neither"), "have values on under half of their area"),
    ):
        if found.any():
            names = "".join(filter(str.isprintable, listed(coverage.index[found], 10)))
            notes.append(f"{found.sum():,} zone(s) {what}: {names}.")
    table.attrs["notes"] = notes
    return table


def _means(series: Series, weights: Weights, member: int | None) -> np.ndarray:
    steps = blocks.slices(len(series.mean), series.mean[0].size)
    parts = [weights.means(series.read(member, weights.cells, some)) for some in steps]
    return np.concatenate(parts, axis=1)


def _index_means(indices: Indices, weights: Weights, member: int) -> np.ndarray:
    """(index, 2, period, zone)."""
    return np.stack([weights.means(maps) for maps in indices.of_member(member, weights.cells)])


def zone_table(
    result: Result,
    zones: Zones | str | Path,
    indices: str | Sequence[str] = (),
    *,
    freq: str | None = None,
    statistic: str | None = None,
    work: Path | None = None,
    progress: Progress = no_progress,
) -> pd.DataFrame:
    """A result's mean over each zone at each time, or the means of indices, with intervals.

    Means are weighted by the area that a zone has in each cell. An index is computed in each cell
    of each member first. The columns are zone, quantity, time, mean, spread, low, high, level (the
    chance that the truth lies from low to high), units, area_km2 and coverage (the area that has
    values, and its share of the zone's). Indices add until and description.

    Args:
        result: of `downscale`, or its path.
        zones: a file of polygons, or what `read_zones` returns.
        indices: names in `xclim.atmos`, perhaps with settings: "frost_days:thresh=-2degC".
        freq: the indices' periods, such as "YS", "QS-DEC" or "MS". By default a result of up to a
            year is one period, and a longer one has calendar years.
        statistic: "mean", "minimum" or "maximum", if the result does not say what its days are.
        work: a folder from which the same call resumes. Other arguments need another folder.
    """
    named = series_of(result, statistic)
    zones = zones if isinstance(zones, Zones) else read_zones(zones)
    first = next(iter(named.values()))
    if freq is not None and not indices:
        raise InputError(Option("freq"), " sets the periods of indices. Name one, such as tg_mean.")
    chosen = Indices.of(named, indices, freq) if indices else None
    check_size(zones, len(chosen.periods if chosen else first.mean), first.members)
    weights, parts = Weights.of(zones, first.grid), []
    if chosen is None:
        for done, (name, series) in enumerate(named.items()):
            means = []
            for member in (None, *range(series.members)):
                compute = functools.partial(_means, series, weights, member)
                means.append(blocks.remembered(work, f"{name}-{member}", compute))
                progress((done + len(means) / (1 + series.members)) / len(named))
            parts.append(rows_of_means(zones, name, series.variable, series.mean, np.stack(means)))
        return joined(parts)

    attributes, members = chosen.attributes, []
    for member in range(first.members):
        compute = functools.partial(_index_means, chosen, weights, member)
        members.append(blocks.remembered(work, str(member), compute))
        progress(len(members) / first.members)
    starts, ends = _stamps(chosen.periods).T
    for index, attrs, own in zip(chosen.chosen, attributes, np.stack(members, 1), strict=True):
        labels = pd.DataFrame({"quantity": index.text, "time": starts, "until": ends})
        rows = _rows(zones, labels, own, None, attrs.get("units", ""))
        parts.append(rows.assign(description=attrs.get("long_name", "")))
    return joined(parts, chosen.notes)


def as_csv(table: pd.DataFrame) -> bytes:
    """For spreadsheets, which misread accents without a byte order mark, and evaluate formulas."""
    safe = table.assign(zone=table["zone"].str.replace(FORMULA, "'", regex=True))
    text = safe.round(DECIMALS).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)
    return text.encode("utf-8-sig")


def check_table_path(path: Path, *, overwrite: bool) -> None:
    check_writable(path, overwrite=overwrite)
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{path} must end in .csv or .parquet.")


def write_table(table: pd.DataFrame, path: Path, *, overwrite: bool = False) -> None:
    """As CSV or Parquet, by the name's ending. The file appears whole or not at all."""
    with replacing(path) as draft:
        if path.suffix.lower() == ".csv":
            draft.write_bytes(as_csv(table))
        else:
            table.to_parquet(draft, index=False)
        check_table_path(path, overwrite=overwrite)
