"""A file of global mean temperatures as one annual series."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from finefield.data.tables.cells import numbers
from finefield.data.tables.headings import patterns, stated_units
from finefield.data.tables.sheet import Upload, listed, read_sheet
from finefield.data.units import convert
from finefield.errors import InputError, Option
from finefield.variables import TEMPERATURE

MOST_VALUES = 10_000_000
Choices = Mapping[str, Sequence[str]]  # dimension -> the labels to join


def _select(choice: str) -> Option:
    return Option("select", "global_mean", choice)


def _from_table(path: Path | Upload, choices: Choices) -> tuple[pd.Series, str | None]:
    sheet = read_sheet(path, patterns(TEMPERATURE), {})
    years = sheet.find("year")
    skipped = ("", None if years is None else years.name)
    others = [i for i, text in enumerate(sheet.headings) if text not in skipped]
    if "column" in choices:
        others = sheet.called(choices["column"][0])
    if years is None or len(others) != 1:
        raise InputError(
            f"{sheet.label} must have a column called year and one of values, or ",
            _select("column=HEADING"),
            f". It has {listed(sheet.headings)}.",
        )
    values = sheet.column(others[0])
    index = numbers(years, sheet.label, bounds=(0, 9000), remedy="Write a year.")
    series = numbers(values, sheet.label, remedy="Write a plain number.")[index.notna()]
    return series.set_axis(index.dropna().astype(int)), stated_units(str(values.name), TEMPERATURE)


def _joined(field: xr.DataArray, dim: str, wanted: Sequence[str], path: Path) -> xr.DataArray:
    """Slices such as a historical run and its scenario, each filling what the earlier ones lack."""
    labels = [str(label) for label in field[dim].to_numpy()]
    if not wanted or set(wanted) - set(labels):
        raise InputError(
            f"{path} has a series for each {dim}: {listed(labels, 60)}. Choose with ",
            _select(f"{dim}=LABEL"),
            ", or join several as LABEL,LABEL.",
        )
    joined, *later = (field.isel({dim: labels.index(label)}, drop=True) for label in wanted)
    for part in later:
        joined = joined.fillna(part)
    return joined


def _from_netcdf(path: Path, choices: Choices) -> tuple[pd.Series, str | None]:
    try:
        dataset = xr.open_dataset(path, engine="netcdf4")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as NetCDF: {error}") from None
    with dataset:
        timed = [str(n) for n, a in dataset.data_vars.items() if "time" in a.dims]
        names = choices.get("variable") or [name for name in timed if "bnds" not in name]
        if len(names) != 1 or names[0] not in timed or not hasattr(dataset["time"], "dt"):
            raise InputError(
                f"{path} must hold one series over dated times, or ",
                _select("variable=NAME"),
                f". Its series are: {listed(timed) or 'none'}.",
            )
        field = dataset[names[0]].squeeze(drop=True)
        if field.size > MOST_VALUES or {"lat", "latitude"} & set(field.dims):
            raise InputError(f"{path} holds maps. Give their global mean, weighted by area.")
        if unknown := set(choices) - {*dataset.dims, "variable"}:
            raise InputError(f"{path} has no dimension {listed(unknown)}.")
        units = field.attrs.get("units")
        for dim in [str(dim) for dim in field.dims if dim != "time"]:
            field = _joined(field, dim, choices.get(dim, ()), path)
        return pd.Series(field.to_numpy(), dataset["time"].dt.year.to_numpy()), units


def read_global_mean(
    source: Path | Upload, units: str | None = None, choices: Choices | None = None
) -> pd.Series:
    """Annual means in degC, indexed by year. A year that lacks some of its months is left out."""
    if isinstance(source, Path) and source.suffix.lower() in (".nc", ".nc4"):
        series, stated = _from_netcdf(source, choices or {})
    else:
        series, stated = _from_table(source, choices or {})
    path = source if isinstance(source, Path) else source.name
    if not (units or stated):
        raise InputError(
            f"{path} states no units. Pass ", Option("units", "global_mean"), ": K, degC or degF."
        )
    by_year = series.dropna().groupby(level=0)
    counts = by_year.count()
    annual = by_year.mean()[counts >= 0.95 * counts.max()]  # leap years have a day more
    if annual.empty:
        raise InputError(
            f"The chosen series of {path} has no values. Check ",
            Option("select", "global_mean"),
            ".",
        )
    values = convert(np.asarray(annual), units or stated, "degC", label=str(path))
    return pd.Series(values, annual.index, dtype=float)
