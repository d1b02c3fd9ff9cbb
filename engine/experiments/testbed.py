"""Fine fields that serve as the truth, and the coarse fields and climatologies made from them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
import xarray as xr

from finefield.core.noise import seed_from
from finefield.core.regrid import CoarseMap
from finefield.core.synthetic import add_coarse_error, smooth_error
from finefield.data import fields, times
from finefield.data.grids import grid_of, spacing
from finefield.data.inputs import Inputs
from finefield.errors import InputError
from finefield.settings import Region, check_number
from finefield.variables import TEMPERATURE, Variable

KEPT_DATES = 4


def _block_coordinates(fine: xr.DataArray, factor: int) -> dict[Hashable, Any]:
    centres = [np.arange(0, size, factor) + (factor - 1) / 2 for size in fine.shape]
    coords: dict[Hashable, Any] = {
        dim: fine[dim].values[0] + cells * spacing(fine[dim].values)
        for dim, cells in zip(fine.dims, centres, strict=True)
    }
    if "crs" in fine.coords:
        coords["crs"] = fine["crs"].variable
    elif "lat" not in fine.dims:
        lon, lat = grid_of(fine).lonlat_at(centres[0][:, None], centres[1])
        coords |= {"lon": (fine.dims, lon), "lat": (fine.dims, lat)}
    return coords


@dataclass(frozen=True, eq=False)
class Testbed:
    """Truths are keyed by (series, date), and read only when they are asked for."""

    __test__ = False  # for pytest, which collects by name
    is_real = False  # whether the coarse field is a real one

    truths: dict[tuple[str, str], xr.DataArray]
    terrain: xr.DataArray
    factor: int = 16
    coarse_error: float = 0.8
    usual: xr.DataArray | Literal["other-days"] | None = None  # the climatology
    variable: Variable = TEMPERATURE
    _inputs: dict[int, Inputs] = field(default_factory=dict, init=False)
    _coarse: dict[int, xr.DataArray] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        check_number("factor", self.factor, 2, 256, whole=True)
        check_number("coarse_error", self.coarse_error, 0, 10)

    def __repr__(self) -> str:
        rows, columns = self.terrain.shape
        truths = f"{len(self.truths)} fields of {self.variable.name}"
        return f"<Testbed: {truths}, {rows} x {columns} cells>"

    @classmethod
    def of(
        cls,
        series: Mapping[str, xr.DataArray],
        terrain: xr.DataArray,
        *,
        factor: int = 16,
        coarse_error: float = 0.8,
        climatology: xr.DataArray | Literal["other-days"] | None = None,
        variable: Variable = TEMPERATURE,
    ) -> Testbed:
        terrain = fields.static(terrain, "The terrain")
        terrain = terrain.copy(data=fields.raw_values(terrain, "The terrain"))
        truths = {}
        for name, array in series.items():
            array = fields.on_grid_of(fields.canonical(array, name), terrain, name)
            for truth in array if "time" in array.dims else [array]:
                truths[name, fields.date_of(truth)] = truth
        return cls(truths, terrain, factor, coarse_error, climatology, variable)

    @property
    def keys(self) -> list[tuple[str, str]]:
        return list(self.truths)

    def truth(self, index: int) -> xr.DataArray:
        """In the variable's units; missing where the terrain is."""
        key = self.keys[index]
        values = fields.read_variable(self.truths[key], self.variable, " ".join(key))
        truth = self.truths[key].copy(data=np.where(self.terrain.isnull(), np.nan, values))
        return truth.assign_attrs(units=self.variable.units)

    def coarse(self, index: int) -> xr.DataArray:
        """Block means over the whole grid, with a smooth error seeded by the date and statistic."""
        if index not in self._coarse:
            truth = self.truth(index)
            rng = np.random.default_rng(seed_from(fields.date_of(truth), times.statistic_of(truth)))
            error = self.coarse_error * smooth_error(truth.shape, rng)
            wrong = add_coarse_error(truth.values, error, self.variable, rng)
            grid = CoarseMap.of_blocks(truth.shape, (self.factor, self.factor))
            coords = _block_coordinates(truth, self.factor)
            means = grid.block_mean(torch.from_numpy(wrong)).numpy()
            coarse = xr.DataArray(means, coords, truth.dims, name="coarse", attrs=truth.attrs)
            stamp = {n: truth[n].variable for n in times.COORDINATES if n in truth.coords}
            self._coarse[index] = coarse.assign_coords(stamp)
        return self._coarse[index]

    def climatology(self, index: int) -> xr.DataArray | None:
        if not isinstance(self.usual, str):
            return self.usual
        series = self.keys[index][0]
        others = [i for i, key in enumerate(self.keys) if key[0] == series and i != index]
        if not others:
            raise InputError(f"{series} has one day only, so the other days give no climatology.")
        mean = sum(self.truth(i).values for i in others) / len(others)
        return xr.DataArray(
            mean, self.terrain.coords, self.terrain.dims, attrs={"units": self.variable.units}
        )

    def inputs(self, index: int) -> Inputs:
        """One date with its truth and climatology. The last few that were asked for are kept."""
        if (inputs := self._inputs.get(index)) is None:
            inputs = Inputs.of(
                self.coarse(index),
                self.terrain,
                variable=self.variable,
                climatology=self.climatology(index),
                truth=self.truth(index),
            )
            for old in list(self._inputs)[:-KEPT_DATES]:
                self._inputs.pop(old, None)
            self._inputs[index] = inputs
        return inputs

    def arrays(self, index: int) -> list[xr.DataArray | None]:
        """All that a field's inputs are made from."""
        return [self.truth(index), self.terrain, self.climatology(index)]

    def tiles(self, side: int = 256) -> dict[str, Region]:
        """Squares that cover as much of the grid as they can without overlapping."""
        grid = grid_of(self.terrain)
        height, width = (min(side, size) for size in grid.shape)
        tiles = {}
        for row in range(0, grid.shape[0] - height + 1, height):
            for column in range(0, grid.shape[1] - width + 1, width):
                lon, lat = grid.lonlat((slice(row, row + height), slice(column, column + width)))
                edges = lon[:, 0].max(), lat[0].max(), lon[:, -1].min(), lat[-1].min()
                west, south, east, north = map(float, edges)
                tiles[f"{row}-{column}"] = west, south, east, north
        return tiles


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class RealTestbed(Testbed):
    """Truths under a real coarse field. `coarse_error` is only told to the methods, not added."""

    is_real = True
    given: Inputs

    @classmethod
    def of_inputs(cls, inputs: Inputs) -> RealTestbed:
        truth, heights = inputs.truth, fields.raw_values(inputs.terrain, "The terrain")
        assert truth is not None
        maps = truth if "time" in truth.dims else [truth]
        return cls(
            {("truth", date): each for date, each in zip(inputs.dates, maps, strict=True)},
            inputs.terrain.copy(data=heights),
            usual=inputs.climatology,
            variable=inputs.variable,
            given=inputs,
        )

    def inputs(self, index: int) -> Inputs:
        return self.given.at(self.given.dates.index(self.keys[index][1]))

    def coarse(self, index: int) -> xr.DataArray:
        return self.inputs(index).coarse

    def climatology(self, index: int) -> xr.DataArray | None:
        return self.inputs(index).climatology

    def arrays(self, index: int) -> list[xr.DataArray | None]:
        inputs = self.inputs(index)
        coarse = [inputs.coarse, inputs.coarse_terrain, inputs.coarse_land]
        return [*super().arrays(index), *coarse, *inputs.covariates]
