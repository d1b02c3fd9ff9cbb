"""A sentence on how a gridded input was read."""

from pathlib import Path

import numpy as np
import xarray as xr

from finefield.data import fields, times
from finefield.data.selection import level_of
from finefield.data.units import is_precipitation, is_rate


def _meaning(field: xr.DataArray) -> str:
    """What each value of a canonical field is, and what it covers."""
    field, statistic = times.with_periods(field), times.statistic_of(field)
    if is_precipitation(field):
        statistic = "mean rate" if is_rate(field.attrs.get("units")) else "total"
    if "period" not in field.coords:
        length = "a period that is not stated"
    else:
        lengths = dict.fromkeys(map(times.length_text, np.unique(field["period"].values)))
        length = " or ".join(list(lengths)[:3])
    if statistic == "point":
        meaning = "values of a moment" if times.is_instant(field) else "no statistic stated"
        return f"{meaning}, at steps of {length}" if "period" in field.coords else meaning
    meaning = f"each the {statistic} over {length}"
    if "period" not in field.coords:
        return meaning
    if (field["elapsed"] == field["period"]).all():
        meaning += " up to its time"
    if fields.DIFFERENCED in field.attrs:
        meaning += ", from running totals"
    return meaning if times.is_stated(field) else f"{meaning}, judging by the times' spacing"


def describe(field: xr.DataArray, *, values: xr.DataArray | None = None) -> str:
    """Such as "t2m at 2 m in era5.grib, in K; values of a moment." Files are named without folders.

    Args:
        field: as it was opened or given.
        values: its canonical form, whose times say what each value covers.
    """
    level = field.encoding.get("level") or level_of(field).text
    sentence = str(field.name or "An array")
    if level:
        sentence += f" at {level}"
    if select := field.encoding.get("select"):
        sentence += f" ({select})"
    if source := field.encoding.get("source"):
        sentence += f" in {Path(source).name}"
    units = (field if values is None else values).attrs.get("units")
    sentence += f", in {units}" if units else ", without units"
    return f"{sentence}." if values is None else f"{sentence}; {_meaning(values)}."
