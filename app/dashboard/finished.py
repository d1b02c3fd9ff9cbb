"""A finished result of any size, read one screenful at a time."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import xarray as xr

from finefield.app.dashboard.runner import Errand, Runner
from finefield.core.observations import Window
from finefield.data import fields, times
from finefield.data.grids import grid_of
from finefield.data.places import Grid
from finefield.data.stored import open_result
from finefield.hazards.results import variable_of
from finefield.variables import Variable


@dataclass(frozen=True)
class Glimpse:
    name: str  # of a result's variable
    member: int
    day: int
    edges: tuple[int, int, int, int]  # the first and the stopping row, then column
    skip: int

    @classmethod
    def of(
        cls, name: str, member: int, day: int, window: Window, pixels: tuple[int, int]
    ) -> "Glimpse":
        """Every so many cells, on a lattice that stays put, so that panning does not shimmer."""
        rows, columns = window
        skip = math.ceil(
            max((rows.stop - rows.start) / pixels[1], (columns.stop - columns.start) / pixels[0])
        )
        edges = rows.start // skip * skip, rows.stop, columns.start // skip * skip, columns.stop
        return cls(name, member, day, edges, skip)


@dataclass(frozen=True, eq=False)
class Finished:
    name: str
    result: xr.Dataset
    runner: Runner

    @classmethod
    def of(cls, path: Path) -> "Finished":
        return cls(path.name, open_result(path), Runner())

    @property
    def variable(self) -> Variable:
        return variable_of(self.result)

    def _series(self, name: str, member: int = 0) -> xr.DataArray:
        return fields.canonical(
            self.result[name].isel(member=member, missing_dims="ignore"), self.name
        )

    @cached_property
    def grid(self) -> Grid:
        return grid_of(self._series("posterior_mean"))

    @cached_property
    def dates(self) -> list[str]:
        return times.dates_of(self._series("posterior_mean"))

    def read(self, glimpse: Glimpse, errand: Errand) -> np.ndarray:
        top, bottom, left, right = glimpse.edges
        series = self._series(glimpse.name, glimpse.member).isel(
            time=glimpse.day, missing_dims="ignore"
        )
        part = series[top : bottom : glimpse.skip, left : right : glimpse.skip]
        return self.runner.get(glimpse, lambda _: part.to_numpy(), "quick", errand)
