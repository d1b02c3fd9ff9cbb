"""Each reading's weight under a heavy-tailed likelihood.

A reading is either sound, and then Gaussian around what its neighbours predict, or it is an
outlier, which could be anything. Its weight is the chance that it is sound. Neighbours that agree
predict each other, so a cold pool that several stations see keeps its weight.
"""

import math

import torch
from torch import Tensor

from finefield.core.kriging import predict_first

# Chosen on the validation regions, and in the model's space: kelvins, for temperature.
TOLERANCE = 0.8  # widens every prediction, so that exact, dense stations do not doubt each other
OUTLIER_RANGE = 40.0  # over which outliers are spread evenly
USUAL_SHARE, SHARE_COUNT = (
    0.02,
    20,
)  # the prior share of outliers, and its worth in readings
FULL_WEIGHT = 0.9  # a chance from which a reading counts in full
LEAST_WEIGHT = 1e-4
RIVALS = 8  # of this many nearest readings, only the most surprising loses weight in a round
MOST_ROUNDS, SETTLED = 30, 0.2  # the change in a weight's logarithm at which the rounds end


def weigh(
    blocks: Tensor, groups: Tensor, innovations: Tensor, noise: Tensor, refused: Tensor
) -> tuple[Tensor, Tensor]:
    """Each reading's weight, and the variance to add to its error so that it pulls that much less.

    Args:
        blocks: (group, n, n), the covariances within the groups.
        groups: (group, n): a reading that is in doubt, then its neighbours. Others keep weight 1.
        innovations: (reading,), as are the rest.
        noise: the variances of the readings' own errors.
        refused: True for readings that have no weight whatever their neighbours say.
    """
    doubted, others = groups[:, 0], groups[:, 1:]
    weights = torch.where(refused, LEAST_WEIGHT, 1.0)
    excess = (1 / weights - 1) * OUTLIER_RANGE
    for _ in range(MOST_ROUNDS):
        predicted, variance = predict_first(blocks, innovations[others], (noise + excess)[others])
        variance += noise[doubted] + TOLERANCE**2
        surprise = (innovations[doubted] - predicted) ** 2 / variance
        outliers = USUAL_SHARE * SHARE_COUNT + (1 - weights).sum()
        share = (outliers / (SHARE_COUNT + len(weights))).clamp(USUAL_SHARE, 0.5)
        sound = (1 - share) * torch.exp(-surprise / 2) / (math.tau * variance).sqrt()
        chance = (sound / (sound + share / OUTLIER_RANGE)).where(~refused[doubted], 0)
        wanted = (chance / FULL_WEIGHT).clamp(LEAST_WEIGHT, 1)
        change = (wanted / weights[doubted]).log()

        # An outlier makes its sound neighbours look wrong too, so they wait for it to go first.
        falling = torch.zeros_like(weights)
        falling[doubted] = surprise.where(change < -SETTLED, 0)
        is_next = falling[doubted] >= falling[groups[:, : 1 + RIVALS]].amax(1)
        weights[doubted] = wanted.where(is_next | (change > 0), weights[doubted])
        excess[doubted] = variance * (1 / weights[doubted] - 1)
        if change.abs().max() < SETTLED:
            break
    return weights, excess
