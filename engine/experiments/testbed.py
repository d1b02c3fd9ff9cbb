"""Fine fields that serve as the truth, and the coarse fields and climatologies made from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import torch
import xarray as xr

from finefield.data import fields
from finefield.errors import InputError
from finefield.noise import seed_from
from finefield.regrid import CoarseMap
from finefield.settings import Region, check_number
from finefield.synthetic import smooth_error


def _block_centres(axis: np.ndarray, factor: int) -> np.ndarray:
    starts = np.arange(0, len(axis), factor)
    return axis[0] + (starts + (factor - 1) / 2) * fields.spacing(axis)


@dataclass(frozen=True, eq=False)
class Testbed:
    """Truths are keyed by (series, date), and read only when they are asked for."""

    __test__ = False  # for pytest, which collects by name

    truths: dict[tuple[str, str], xr.DataArray]
    terrain: xr.DataArray
    factor: int = 16
    coarse_error: float = 0.8
    usual: xr.DataArray | Literal["other-days"] | None = None  # the climatology
    _coarse: dict[int, xr.DataArray] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        check_number("factor", self.factor, 2, 256, whole=True)
        check_number("coarse_error", self.coarse_error, 0, 10)

    @classmethod
    def of(
        cls,
        series: Mapping[str, xr.DataArray],
        terrain: xr.DataArray,
        *,
        factor: int = 16,
        coarse_error: float = 0.8,
        climatology: xr.DataArray | Literal["other-days"] | None = None,
    ) -> "Testbed":
        terrain = fields.canonical(terrain, "The terrain").load()
        truths = {}
        for name, array in series.items():
            array = fields.on_grid_of(fields.canonical(array, name), terrain, name)
            for truth in array if "time" in array.dims else [array]:
                truths[name, fields.date_of(truth)] = truth
        return cls(truths, terrain, factor, coarse_error, climatology)

    @property
    def keys(self) -> list[tuple[str, str]]:
        return list(self.truths)

    def truth(self, index: int) -> xr.DataArray:
        """In degC; missing where the terrain is."""
        key = self.keys[index]
        values = fields.read_values(self.truths[key], "degC", " ".join(key))
        truth = self.truths[key].copy(data=np.where(self.terrain.isnull(), np.nan, values))
        return truth.assign_attrs(units="degC")

    def coarse(self, index: int) -> xr.DataArray:
        """Block means over the whole grid, with a smooth error seeded by the date and statistic."""
        if index not in self._coarse:
            truth = self.truth(index)
            rng = np.random.default_rng(
                seed_from(fields.date_of(truth), fields.statistic_of(truth))
            )
            wrong = truth.values + self.coarse_error * smooth_error(truth.shape, rng)
            grid = CoarseMap.of_blocks(truth.shape, (self.factor, self.factor))
            coords = {
                axis: _block_centres(truth[axis].values, self.factor) for axis in ("lat", "lon")
            }
            means = grid.block_mean(torch.from_numpy(wrong)).numpy()
            coarse = xr.DataArray(means, coords, name="coarse", attrs=truth.attrs)
            stamp = {"time": truth["time"].variable} if "time" in truth.coords else {}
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
        return xr.DataArray(mean, self.terrain.coords, self.terrain.dims, attrs={"units": "degC"})

    def tiles(self, side: int = 256) -> dict[str, Region]:
        """Squares that cover as much of the grid as they can without overlapping."""
        lat, lon = self.terrain["lat"].values.tolist(), self.terrain["lon"].values.tolist()
        height, width = min(side, len(lat)), min(side, len(lon))
        return {
            f"{row}-{column}": (
                lon[column],
                lat[row],
                lon[column + width - 1],
                lat[row + height - 1],
            )
            for row in range(0, len(lat) - height + 1, height)
            for column in range(0, len(lon) - width + 1, width)
        }
