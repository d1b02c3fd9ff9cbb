"""A coarse cell on a coast mixes land and sea, and the output is for the land."""

import math

from torch import Tensor

from finefield.regrid import blur

WINDOW = 2.0  # coarse cells, as for the lapse rate
SHRINKAGE = 0.03**2  # where shares of land vary by 3%, the data and no contrast weigh the same
STANDARD_LAPSE = -6.5e-3  # K/m; land is also higher than sea, which has its own correction


def to_land(coarse: Tensor, share: Tensor, wanted: Tensor, heights: Tensor | None) -> Tensor:
    """What to add for each cell's share of land to be `wanted`. All are on the coarse grid.

    The contrast between land and sea is the local slope of the field on the share, both
    high-passed, so it follows the day: positive on a sunny afternoon, negative on a clear night.
    """
    level = coarse if heights is None else coarse - STANDARD_LAPSE * heights
    both = level.isfinite() & share.isfinite()
    level, known = level.where(both, math.nan), share.where(both, math.nan)
    warmth, land = level - blur(level, 1.0), known - blur(known, 1.0)
    contrast = blur(warmth * land, WINDOW) / (blur(land**2, WINDOW) + SHRINKAGE)
    return (contrast * (wanted - share).clamp(min=0)).nan_to_num()
