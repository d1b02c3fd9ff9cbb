"""The space that a model works in, and the way to and from a variable's own units.

An amount such as rain is transformed, and its dry cells are given a depth below zero. The field is
then near enough Gaussian, and whatever a member draws below zero comes back exactly dry.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.special import ndtr

from finefield.core.observations import Observations
from finefield.core.regrid import CoarseMap, blur, masked_like


class Transform(NamedTuple):
    forward: Callable[[Tensor], Tensor]
    inverse: Callable[[Tensor], Tensor]
    # The expectation of inverse(max(x, 0)), from the mean and the deviation of a Gaussian x.
    expectation: Callable[[Tensor, Tensor], Tensor]


def _expected_value(mean: Tensor, deviation: Tensor) -> Tensor:
    z = mean / deviation
    return mean * ndtr(z) + deviation * (-(z**2) / 2).exp() / math.sqrt(math.tau)


def _expected_square(mean: Tensor, deviation: Tensor) -> Tensor:
    return mean * _expected_value(mean, deviation) + deviation**2 * ndtr(mean / deviation)


def _expected_expm1(mean: Tensor, deviation: Tensor) -> Tensor:
    z = mean / deviation
    return (mean + deviation**2 / 2).exp() * ndtr(z + deviation) - ndtr(z)


TRANSFORMS = {
    "none": Transform(torch.positive, torch.positive, _expected_value),
    "sqrt": Transform(torch.sqrt, torch.square, _expected_square),
    "log": Transform(torch.log1p, torch.expm1, _expected_expm1),
}
DEPTH = 0.8  # of a dry cell far from any rain
DEPTH_REACH = 2.5  # cells over which the depth grows
SHALLOWEST = 0.15  # of DEPTH: a dry cell amid rain
LEAST_SHARE = 0.5  # of a block's rain, before a member is scaled; chosen on the validation days
# A dry gauge says only that the field is below zero there. It is put at least this deep.
DRY_GAUGE, DRY_GAUGE_ERROR = -0.4, 0.15
# A gauge's square root strays from its surroundings' by this many √mm, plus this share of itself.
# Measured between Alpine gauges by benchmarks/gauge_error.py, for totals from 0.25 mm up.
GAUGE_ERROR, GAUGE_ERROR_GROWTH, LEAST_ROOT = 0.38, 0.04, 0.5
FADE_IN = 0.2  # in the model's space: members' rain fades in as the first guess rises to this
DEEPEST, BISECTIONS = 4.0, 16  # the lowest prior mean, in deviations, and the rounds to find it


def error_scale(modelled: Tensor) -> Tensor:
    """How an amount's errors grow with it: one at 4 mm under the square root, and half if dry."""
    return (2 + modelled.relu()) / 4


@dataclass(frozen=True)
class Space:
    transform: str
    is_amount: bool  # never negative, and often exactly zero
    has_depth: bool  # whether dry cells lie below zero

    @property
    def is_linear(self) -> bool:
        """Whether decoding the mean gives the mean of the decoded members."""
        return not self.is_amount

    def forward(self, values: Tensor) -> Tensor:
        return TRANSFORMS[self.transform].forward(values.relu() if self.is_amount else values)

    def encode(self, field: Tensor) -> Tensor:
        """`forward`, with a depth for each dry cell. The field is (y, x)."""
        modelled = self.forward(field)
        if not self.has_depth:
            return modelled
        wet_share = blur(masked_like(modelled.sign(), field), DEPTH_REACH)
        return modelled.where(modelled != 0, -DEPTH * (1 - 2 * wet_share).clamp(min=SHALLOWEST))

    def decode(self, modelled: Tensor) -> Tensor:
        if not self.is_amount:
            return TRANSFORMS[self.transform].inverse(modelled)
        return TRANSFORMS[self.transform].inverse(modelled.relu()).clamp(max=1e9)  # sda may diverge

    def usual_error(self, values: Tensor, otherwise: Tensor) -> Tensor:
        """Of readings whose error is not stated, in their units: a gauge's grows with its total."""
        if not self.is_amount:
            return otherwise
        root = values.relu().sqrt().clamp(min=LEAST_ROOT)
        return 2 * root * (GAUGE_ERROR + GAUGE_ERROR_GROWTH * root)

    def observations(self, seen: Observations, prior: Tensor) -> Observations:
        """Transform observations and their errors into this space. `prior` is the mean at each."""
        if not self.is_amount:
            return seen
        error = seen.variance.sqrt()
        values = self.forward(seen.values)
        error = (self.forward(seen.values + error) - self.forward(seen.values - error)) / 2
        if self.has_depth:
            wet = values > 0
            values = values.where(wet, prior.clamp(max=DRY_GAUGE))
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
        return grid.scale_to(field + filling, coarse)

    def fade_in(self, guess: Tensor) -> Tensor:
        """The factor on members in this space: 0 where the first guess is dry, and 1 in rain."""
        return (self.forward(guess) / FADE_IN).clamp(max=1).nan_to_num()

    def unbiased(self, grid: CoarseMap, mean: Tensor, deviation: Tensor, guess: Tensor) -> Tensor:
        """Shift a Gaussian prior's mean so that its expected amount has the block means of `guess`.

        The network pulls every amount toward its training climate. Its expected amounts are scaled
        block by block, and each cell then gets the mean that gives its scaled amount.
        All maps are (y, x).
        """
        expectation, fade = TRANSFORMS[self.transform].expectation, self.fade_in(guess)
        wet, deviation = fade > 0, fade * deviation
        expected = expectation(fade * mean, deviation).relu().where(wet, guess)
        wanted = grid.scale_to(expected, grid.block_mean(guess))[wet]
        deviation = deviation[wet]
        low, high = -DEEPEST * deviation, self.forward(wanted)
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            is_low = expectation(middle, deviation) < wanted
            low, high = middle.where(is_low, low), high.where(is_low, middle)
        return mean.masked_scatter(wet, (low + high) / 2 / fade[wet])
