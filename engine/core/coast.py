"""A coarse cell on a coast mixes land and sea, and the output is for the land."""

import math

from torch import Tensor

from finefield.core.regrid import blur

LAND = 0.5  # the share from which a coarse model treats a cell as land, as ECMWF's does
REACH = 1.0  # coarse cells; the weights of land cells end at three times this
STANDARD_LAPSE = -6.5e-3  # K/m; land is also higher than sea, which has its own correction
# How much of the gap to the land nearby a cell's own land makes up, and the standard deviation of
# that. Both are from benchmarks/coast.py.
SHARE_OF_GAP, SHARE_DEVIATION = 0.34, 0.2


def gap_to_land(coarse: Tensor, share: Tensor, wanted: Tensor, heights: Tensor | None) -> Tensor:
    """How much warmer the land cells nearby are, for each cell that is mostly sea.

    All are on the coarse grid. `share` is the coarse model's share of land, and `wanted` that among
    the output's cells. Nothing is extrapolated: a line through the shares overshoots, as a cell of
    ERA5 that is half land is already as warm as those inland.
    """
    level = coarse if heights is None else coarse - STANDARD_LAPSE * heights
    gap = blur(level.where(share >= LAND, math.nan), REACH) - level
    return (gap * ((wanted - share) / (1 - share)).clamp(min=0)).where(share < LAND, 0).nan_to_num()
