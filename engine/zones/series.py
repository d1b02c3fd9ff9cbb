"""The variables of a result, under the names that xclim knows them by."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import xarray as xr

from finefield.data import extremes, fields, times
from finefield.data.grids import grid_of
from finefield.data.places import Grid
from finefield.data.stored import open_result
from finefield.errors import InputError, Option
from finefield.hazards.results import check_converged, variable_of
from finefield.variables import Variable

NAMES = {"mean": "tas", **extremes.NAMES, "sum": "pr"}  # by statistic
Result = xr.Dataset | str | Path


def name_of(variable: Variable, statistic: str) -> str:
    return NAMES.get("sum" if variable.accumulates else statistic, variable.name)


@dataclass(frozen=True, eq=False)
class Series:
    """One variable of a result, unread."""

    result: xr.Dataset
    variable: Variable

    @cached_property
    def mean(self) -> xr.DataArray:
        """Canonical, with a time axis and its periods."""
        mean = times.with_bounds(self.result["posterior_mean"], self.result)
        return fields.as_series(times.with_periods(fields.canonical(mean, "The result")))

    @cached_property
    def grid(self) -> Grid:
        return grid_of(self.mean)

    @property
    def members(self) -> int:
        return self.result.sizes["member"]

    def read(self, member: int | None, cells: np.ndarray, steps: slice) -> np.ndarray:
        """(step, cell) of a member, or of the posterior mean."""
        field = self.mean
        if member is not None:
            field = fields.canonical(self.result["ensemble"].isel(member=member), "The result")
        values = fields.raw_values(field[steps] if field.ndim == 3 else field, "The result")
        return values.reshape(-1, field.shape[-2] * field.shape[-1])[:, cells]


def series_of(result: Result, statistic: str | None = None) -> dict[str, Series]:
    """By name. `statistic` stands in where the result does not say what its values are."""
    dataset = result if isinstance(result, xr.Dataset) else open_result(result)
    parts, named = [dataset], {}
    if extremes.is_pair(dataset):
        parts = [extremes.one_extreme(dataset, name) for name in extremes.NAMES]
    for part in parts:
        check_converged(part)
        series = Series(part, variable_of(part))
        own = times.statistic_of(series.mean)
        if statistic and own not in ("point", statistic):
            raise InputError(f"Each value is a {own}. Leave out ", Option("statistic"), ".")
        named[name_of(series.variable, statistic or own)] = series
    return named
