"""The space that a model works in, and the way to and from a variable's own units.

An amount such as rain is transformed, and its dry cells are given a depth below zero. The field is
then near enough Gaussian, and whatever a member draws below zero comes back exactly dry.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from finefield.core.observations import Observations
from finefield.core.regrid import CoarseMap, blur

Map = Callable[[Tensor], Tensor]
TRANSFORMS: dict[str, tuple[Map, Map]] = {  # there, and back
    "none": (torch.positive, torch.positive),
    "sqrt": (torch.sqrt, torch.square),
    "log": (torch.log1p, torch.expm1),
}
DEPTH = 0.8  # of a dry cell far from any rain
SHORE = 2.5  # cells over which the depth grows
SHALLOWEST = 0.15  # of DEPTH: a dry cell amid rain
LEAST_SHARE = 0.5  # of a block's rain, before a member is scaled; chosen on the validation days
# A dry gauge says only that the field is below zero there. It is put at least this deep.
DRY_GAUGE, DRY_GAUGE_ERROR = -0.4, 0.15


def error_scale(modelled: Tensor) -> Tensor:
    """How an amount's errors grow with it: one at 4 mm under the square root, and half if dry."""
    return (2 + modelled.relu()) / 4


def _scale_to(grid: CoarseMap, fine: Tensor, coarse: Tensor) -> Tensor:
    """Smooth factors first, which leave next to no step at the block edges; then exact ones."""
    fine = fine * (grid.repeat(coarse) != 0)
    for _ in range(3):
        ratio = (coarse / grid.block_mean(fine)).log().nan_to_num(0, 0, 0)
        fine = fine * grid.interpolate(ratio.clamp(-1, 1)).exp()
    return fine * grid.repeat(coarse / grid.block_mean(fine)).nan_to_num(1, 1)


@dataclass(frozen=True)
class Space:
    transform: str
    is_amount: bool
    has_depth: bool

    @property
    def is_linear(self) -> bool:
        """Whether the mean of the members is the mean in this space, brought back."""
        return not self.is_amount

    def forward(self, values: Tensor) -> Tensor:
        return TRANSFORMS[self.transform][0](values.relu() if self.is_amount else values)

    def encode(self, field: Tensor) -> Tensor:
        """(y, x), on the CPU."""
        modelled = self.forward(field)
        if not self.has_depth:
            return modelled
        wet_share = blur(modelled.sign().where(field.isfinite(), torch.nan), SHORE)
        return modelled.where(modelled != 0, -DEPTH * (1 - 2 * wet_share).clamp(min=SHALLOWEST))

    def decode(self, modelled: Tensor) -> Tensor:
        if not self.is_amount:
            return TRANSFORMS[self.transform][1](modelled)
        return TRANSFORMS[self.transform][1](modelled.relu()).clamp(max=1e9)  # sda may diverge

    def observations(self, seen: Observations, prior: Tensor) -> Observations:
        """Those in the variable's units -> the same in this space. `prior` is its mean, (y, x)."""
        if not self.is_amount:
            return seen
        error = seen.variance.sqrt()
        values = self.forward(seen.values)
        error = (self.forward(seen.values + error) - self.forward(seen.values - error)) / 2
        if self.has_depth:
            wet = values > 0
            values = values.where(wet, seen.pick(prior).clamp(max=DRY_GAUGE))
            error = error.where(wet, DRY_GAUGE_ERROR)
        return Observations(seen.cells, values, error**2)

    def conserving(self, grid: CoarseMap, modelled: Tensor, coarse: Tensor) -> Tensor:
        """`decode` for one map, with the block means of `coarse`. Amounts are scaled to them."""
        field = self.decode(modelled)
        if not self.is_amount:
            return grid.conserve(field, coarse)
        # A wet block that came out far too dry is topped up on the cells that were nearest to
        # raining, or scaling would heap all its rain on the few that did.
        nearness = (4 * modelled.clamp(-10, 0)).exp()
        highest = (nearness - 0.99 * grid.repeat(grid.block_mean(nearness))).relu()
        lack = (LEAST_SHARE * coarse - grid.block_mean(field)).relu()
        filling = highest * grid.repeat(lack / grid.block_mean(highest)).nan_to_num()
        return _scale_to(grid, field + filling, coarse)
