"""The lie of the land around each place, at scales of kilometres that no cell size changes."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from finefield.core.regrid import fill_from_nearest

NODE_KM = 3.0  # the terrain is first averaged to about this
MEAN_KM = (3, 9, 27, 60)  # standard deviations of the Gaussian means of the height
RANGE_KM = (7, 25)  # half the sides of the squares whose lowest and highest ground count
SEA_KM = (4, 30)  # standard deviations of the Gaussian shares of sea
TRUNCATE = 2.0
REACH_KM = TRUNCATE * max(MEAN_KM)


def node_cells(cell_km: tuple[float, float]) -> tuple[int, int]:
    """How many rows and columns of cells make a node."""
    down, across = (max(1, round(NODE_KM / side)) for side in cell_km)
    return down, across


@dataclass(frozen=True, eq=False)
class Landform:
    maps: Tensor  # (10, y, x) on the nodes: mean heights, lowest and highest in km; shares of sea
    origin: tuple[int, int]  # the first node's first cell, on the whole grid
    node: tuple[int, int]  # cells per node

    @classmethod
    def of(
        cls,
        heights: np.ndarray,
        origin: tuple[int, int],
        node: tuple[int, int],
        cell_km: tuple[float, float],
    ) -> Landform:
        """`heights` are the nodes' own, in km, and missing at sea."""
        land, node_km = np.isfinite(heights), np.multiply(node, cell_km)

        def smooth(values: np.ndarray, km: float) -> np.ndarray:
            values = values.astype(np.float32)
            return ndimage.gaussian_filter(values, km / node_km, mode="constant", truncate=TRUNCATE)

        def over_land(values: np.ndarray, km: float) -> Tensor:
            total, weight = (torch.from_numpy(smooth(a, km)) for a in (values * land, land))
            return fill_from_nearest(total / weight).nan_to_num()

        maps = [over_land(np.nan_to_num(heights), km) for km in MEAN_KM]
        for km in RANGE_KM:
            side = 2 * np.round(km / node_km).astype(int) + 1
            lowest = ndimage.minimum_filter(np.nan_to_num(heights, nan=10), side)
            highest = ndimage.maximum_filter(np.nan_to_num(heights, nan=-10), side)
            maps += [over_land(lowest, km / 3), over_land(highest, km / 3)]
        everywhere = np.ones_like(land)
        maps += [torch.from_numpy(smooth(~land, km) / smooth(everywhere, km)) for km in SEA_KM]
        return cls(torch.stack(maps), origin, node)

    def at(self, rows: Tensor, columns: Tensor) -> Tensor:
        """(10, y, x) at cells of the whole grid. The arguments broadcast to (y, x)."""
        return self._sample(self.maps, rows, columns)

    def span(self, rows: Tensor, columns: Tensor) -> Tensor:
        """(y, x): the highest ground minus the lowest, in the wider of the two squares."""
        lowest, highest = self.maps[-2 - len(SEA_KM) : -len(SEA_KM)]
        return self._sample((highest - lowest)[None], rows, columns)[0]

    def _sample(self, maps: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        axes = zip((rows, columns), self.origin, self.node, self.maps.shape[1:], strict=True)
        y, x = (
            2 * (cells - first + 0.5) / (node * count) - 1 for cells, first, node, count in axes
        )
        places = torch.stack(torch.broadcast_tensors(x, y), dim=-1)[None].float()
        return functional.grid_sample(maps[None], places, "bilinear", "border", False)[0]
