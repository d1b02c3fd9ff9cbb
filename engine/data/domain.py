"""A job's region of the output grid, of any size: all that is known without reading a map."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import cachetools
import numpy as np
import torch
import xarray as xr

from finefield.core.case import widen
from finefield.core.landform import REACH_KM, Landform, node_cells
from finefield.core.observations import Window
from finefield.data import fields, times
from finefield.data.grids import grid_of
from finefield.data.inputs import Inputs
from finefield.data.places import STRIP, Grid, strips
from finefield.data.resampling import centred, checked, coarsen, strides
from finefield.errors import InputError
from finefield.settings import Cells, Region, Settings

HALO = 24  # cells around the region whose terrain and stations count
COARSE_HALO = 3  # further coarse cells, for the lapse rate and the interpolation
LARGEST_COARSE = 700  # km, beyond any climate model's cells
KEPT_SAMPLES = 5  # the terrain, and the climatology and its spread on two dates
BLOCK_SAMPLES = 32  # along a coarse cell's side: the fewest that its mean is taken from
MOST_SAMPLED = 1 << 20  # cells that a covariate's range is taken from


def shape_of(window: Window) -> tuple[int, int]:
    rows, columns = window
    return rows.stop - rows.start, columns.stop - columns.start


def uncovered(coarse: Grid, fine: Grid) -> InputError:
    return InputError(
        f"The coarse field does not cover the region: it spans {coarse.describe()}, and the "
        f"terrain {fine.describe()}."
    )


def _factor(coarse: Grid, fine: Grid, window: Window) -> tuple[float, float]:
    """Fine cells per coarse cell, along the fine grid's axes."""
    down, across = 1 / np.linalg.norm(strides(coarse, fine, window), axis=1)
    if not np.isfinite([down, across]).all():
        raise uncovered(coarse, fine)
    if min(down, across) < 0.99:
        raise InputError("The coarse cells are smaller than the terrain's; they must be larger.")
    if (side := float(down * fine.cell_km(window)[0])) > LARGEST_COARSE:
        raise InputError(
            f"The coarse cells are {side:,.0f} km high, too far apart to show a lapse rate. "
            f"The limit is {LARGEST_COARSE} km."
        )
    return round(float(down), 3), round(float(across), 3)


def _reach(factor: tuple[float, float]) -> float:
    """A coarse cell's side in fine cells, capped so that halos stay small."""
    return min(max(factor), 256)


@dataclass(frozen=True, eq=False)
class Domain:
    """Three nested windows of the output grid: the region, the maps, and their surroundings."""

    inputs: Inputs
    box: Region | Cells | None  # as it was asked for
    region: Window
    maps: Window  # with a halo
    surroundings: Window
    coarse: xr.DataArray
    factor: tuple[float, float]
    cell_km: tuple[float, float]

    @classmethod
    def of(cls, inputs: Inputs, *, region: Region | Cells | None, stride: int) -> Domain:
        fine = inputs.grid
        window = fine.cells_in(region)
        coarse = centred(inputs.coarse, fine.lonlat_at(*fine.middle(window))[0].item())
        factor = _factor(grid_of(coarse), fine, window)
        maps = widen(window, max(HALO, round(_reach(factor))), stride, fine.shape)
        around = widen(maps, round(COARSE_HALO * max(factor)), 1, fine.shape)
        return Domain(inputs, region, window, maps, around, coarse, factor, fine.cell_km(maps))

    @property
    def terrain(self) -> xr.DataArray:
        return self.inputs.terrain

    @property
    def fine(self) -> Grid:
        return self.inputs.grid

    @property
    def steps(self) -> int:
        return self.coarse.sizes.get("time", 1)

    @property
    def cells(self) -> int:
        return math.prod(shape_of(self.region))

    @property
    def reach(self) -> float:
        """A coarse cell's side, in fine cells, as halos count it."""
        return _reach(self.factor)

    @property
    def skips(self) -> list[int]:
        """Block means are taken from every so many rows and columns: all, at a small factor."""
        axes = zip(self.factor, shape_of(self.surroundings), strict=True)
        return [max(1, int(min(factor, side / 4) / BLOCK_SAMPLES)) for factor, side in axes]

    @cached_property
    def sample_lines(self) -> list[np.ndarray]:
        """Those rows and columns of the surroundings."""
        return [
            np.arange(axis.start + (skip // 2 - axis.start) % skip, axis.stop, skip)
            for axis, skip in zip(self.surroundings, self.skips, strict=True)
        ]

    @cached_property
    def _samples(self) -> cachetools.LRUCache[Hashable, np.ndarray]:
        return cachetools.LRUCache(KEPT_SAMPLES)

    def sampled(self, key: Hashable, read: Callable[[Window], np.ndarray]) -> np.ndarray:
        """A map at the `sample_lines`. It is read once for all tiles, and kept under `key`."""
        if (sample := self._samples.get(key)) is None:
            (rows, columns), (down, across), parts = self.sample_lines, self.skips, []
            band = slice(columns[0], columns[-1] + 1)
            for strip in strips(rows, np.arange(down * (band.stop - band.start))):
                parts.append(read((slice(strip[0], strip[-1] + 1), band))[::down, ::across].copy())
            sample = self._samples[key] = np.concatenate(parts)
        return sample

    def within(self, window: Window) -> np.ndarray:
        """(y, x): the cells whose centres lie in the box; on a projected grid, not all."""
        if self.box is None:
            return np.ones(shape_of(window), bool)
        return self.fine.within(self.box, *self.fine.cells(window))

    def statistic(self, settings: Settings) -> str:
        if self.inputs.variable.accumulates:
            return "sum"
        return settings.statistic or times.statistic_of(self.coarse)

    @cached_property
    def landform(self) -> Landform:
        """Of the surroundings, and as far beyond them as it looks."""
        sizes = zip(node_cells(self.cell_km), self.fine.shape, strict=True)
        down, across = (min(cells, size) for cells, size in sizes)
        nodes = coarsen(checked(self.terrain, fields.read_heights, "The terrain"), (down, across))
        axes = zip(self.surroundings, self.cell_km, (down, across), strict=True)
        rows, columns = (
            slice(
                max(0, int(a.start - REACH_KM / km) // node),
                int(a.stop + REACH_KM / km) // node + 1,
            )
            for a, km, node in axes
        )
        heights = fields.read_values(nodes[rows, columns], "m", "The terrain") / 1000
        origin = rows.start * down, columns.start * across
        return Landform.of(heights, origin, (down, across), self.cell_km)

    @cached_property
    def landform_on(self) -> Callable[[torch.device], Landform]:
        """The same on a device, where it is copied once."""
        landform = self.landform
        return cache(lambda device: replace(landform, maps=landform.maps.to(device)))

    def moment(self, settings: Settings) -> str:
        """The statistic as the station network knows it: of a day or more, or else a moment."""
        statistic, coarse = self.statistic(settings), self.coarse
        if "period" in coarse.coords and coarse["period"].max() < times.SHORTEST_DAY:
            return "point"
        is_stated = settings.statistic or times.is_instant(coarse)
        is_unknown_day = not is_stated and not (times.seconds_of(coarse) % times.DAY).any()
        return "mean" if statistic == "point" and is_unknown_day else statistic

    def _sample(self, raster: xr.DataArray) -> np.ndarray:
        """Evenly spaced cells of the maps; in a domain of one piece, all of them."""
        (rows, columns), (height, width) = self.maps, shape_of(self.maps)
        skip = math.ceil(math.sqrt(height * width / MOST_SAMPLED))
        count = skip * math.ceil(STRIP / (skip * width))
        bands = (
            raster[start : min(start + count, rows.stop), columns]
            for start in range(rows.start, rows.stop, count)
        )
        parts = [fields.raw_values(s, str(raster.name))[::skip, ::skip].copy() for s in bands]
        return np.concatenate(parts, dtype=np.float32)

    @cached_property
    def covariate_ranges(self) -> list[tuple[float, float]]:
        """Each raster's median on land, and how far from it an unusual value lies."""
        ranges = []
        land = np.isfinite(self._sample(self.terrain)) if self.inputs.covariates else None
        for raster in self.inputs.covariates:
            values = self._sample(raster)[land]
            if not len(values := values[np.isfinite(values)]):
                raise InputError(f"The covariate {raster.name} has no values in the region.")
            unusual = np.abs(values - (median := np.median(values)))
            scale = np.quantile(unusual[unusual > 0], 0.99) if unusual.any() else 1
            ranges.append((float(median), float(scale)))
        return ranges
