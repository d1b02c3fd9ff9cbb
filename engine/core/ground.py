"""What the station network is told of the land, which no date changes."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from finefield.core.landform import Landform
from finefield.core.networks.stations import features
from finefield.core.observations import Window
from finefield.core.regrid import CoarseMap, Lines


@dataclass(frozen=True, eq=False)
class Ground:
    """At some cells of a scene, laid out in two dimensions: a map, or a row of places."""

    height: Tensor  # km; missing where the terrain is
    features: Tensor  # (feature, ...): all but those of the moment
    span: Tensor  # km from the lowest ground nearby to the highest
    lat: Tensor
    lon: Tensor
    grid: CoarseMap


@dataclass(frozen=True, eq=False)
class Land:
    """Its tensors cover a scene's maps and their surroundings."""

    landform: Landform
    lines: Lines  # the surroundings' rows and columns, on the whole grid
    sample: Lines  # of the surroundings: where block means are taken
    maps: Window  # of the surroundings
    grid: CoarseMap
    heights: Tensor  # (y, x), km
    lat: Tensor  # both broadcast to (y, x)
    lon: Tensor
    cell_km: tuple[float, float]

    def _ground(self, rows: Tensor, columns: Tensor, climb: Tensor | float = 0.0) -> Ground:
        """Above cells of the surroundings. The arguments broadcast to two dimensions."""
        height = self.heights[rows, columns] + climb
        whole = self.lines[0][rows, 0], self.lines[1][0, columns]
        inputs = features(
            height.nan_to_num(),
            torch.zeros_like(height) + climb,
            self.landform.at(*whole),
            height[None][:0],
            math.sqrt(math.prod(self.cell_km)),
        )
        lat, lon = (a.expand_as(self.heights)[rows, columns] for a in (self.lat, self.lon))
        grid = self.grid.cut((rows, columns))
        return Ground(height, inputs, self.landform.span(*whole), lat, lon, grid)

    @cached_property
    def on_maps(self) -> Ground:
        rows, columns = (
            torch.arange(axis.start, axis.stop, device=self.heights.device) for axis in self.maps
        )
        return self._ground(rows[:, None], columns[None])

    @cached_property
    def on_sample(self) -> Ground:
        return self._ground(*self.sample)

    def above(self, cells: Tensor, climb: Tensor) -> Ground:
        """(2, n): at (n, 2) cells of the whole grid, and then `climb` km above them."""
        rows, columns = (
            torch.searchsorted(line.flatten(), wanted.contiguous()).expand(2, -1)
            for line, wanted in zip(self.lines, cells.T, strict=True)
        )
        return self._ground(rows, columns, torch.stack([torch.zeros_like(climb), climb]))

    @cached_property
    def block_heights(self) -> Tensor:
        return self.grid.block_mean(self.heights)
