"""Coarse cells that mix land and water: their share of water, and a correction toward land."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from finefield.core.regrid import CoarseMap, blur

LAND = 0.5  # the share from which a coarse model treats a cell as land, as ECMWF's does
REACH = 1.0  # coarse cells; the weights of land cells end at three times this
STANDARD_LAPSE = -6.5e-3  # K/m; land is also higher than sea, which has its own correction
# The share of `gap_to_land` that is added to a coarse cell, and that share's standard deviation.
# Both are from benchmarks/coast.py.
SHARE_OF_GAP, SHARE_DEVIATION = 0.34, 0.2
LEVEL_WITHIN = 1e-4  # km: a cell this close in height to its four neighbours is on a lake
LOWLAND = 0.05  # km: a coarse model's cell that is lower than this is taken to hold some sea


def water_share(grid: CoarseMap, terrain: Tensor, coarse_height: Tensor) -> Tensor:
    """Each coarse cell's likely share of sea and lakes, from heights in km.

    Terrain files show water as missing, at or below sea level, or level. Beyond the terrain's
    grid, the coarse height is the only sign. Land that is mistaken for water does little harm
    to a regression, which then finds no contrast between the two.
    """
    if grid.sample:  # only there is a cell's neighbour the same in every tile
        grid, terrain = grid.cut(grid.sample), terrain[grid.sample]
    padded = functional.pad(terrain[None], (1, 1, 1, 1), "replicate")[0]
    is_level = torch.ones_like(terrain, dtype=torch.bool)
    for neighbour in (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]):
        is_level &= (neighbour - terrain).abs() < LEVEL_WITHIN
    share = grid.block_mean((terrain.isnan() | (terrain <= 0) | is_level).float())
    return share.where(share.isfinite(), (1 - coarse_height / LOWLAND).clamp(0, 1))


def gap_to_land(coarse: Tensor, share: Tensor, wanted: Tensor, heights: Tensor | None) -> Tensor:
    """How much warmer the land cells nearby are, for each cell that is mostly sea.

    All are on the coarse grid. `share` is the coarse model's share of land, and `wanted` that among
    the output's cells. Nothing is extrapolated: a line through the shares overshoots, as a cell of
    ERA5 that is half land is already as warm as those inland.
    """
    level = coarse if heights is None else coarse - STANDARD_LAPSE * heights
    gap = blur(level.where(share >= LAND, math.nan), REACH) - level
    return (gap * ((wanted - share) / (1 - share)).clamp(min=0)).where(share < LAND, 0).nan_to_num()
