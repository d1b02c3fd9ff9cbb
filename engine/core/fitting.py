"""Fitting a covariance's parameters to one case's innovations, by penalised maximum likelihood."""

from collections.abc import Callable

import torch
from torch import Tensor

from finefield.core.vecchia import Groups, whitening

MOST_GROUPS = 2000  # enough to pin a dozen parameters; their neighbours come from all stations
MOST_ITERATIONS = 12
LONGEST_STEP = 1.5
CONVERGED = 0.25  # a step that gains less log likelihood than this is the last

# Parameters -> the groups' masked covariances (group, n, n), and a function from (group, n)
# weights w to each parameter's ∂C/∂θ w, (parameter, group, n).
Family = Callable[[Tensor], tuple[Tensor, Callable[[Tensor], Tensor]]]


def maximise_likelihood(
    family: Family, groups: Groups, innovations: Tensor, noise: Tensor, prior: Tensor
) -> Tensor:
    """The most likely parameters under N(0, prior), by Fisher scoring on Vecchia's likelihood."""
    values = (innovations[groups.stations] * groups.present).double()[..., None]
    noise_blocks = torch.diag_embed(noise[groups.stations])
    precision = torch.linalg.inv(prior.to(values))
    theta = torch.zeros_like(precision[0])
    for _ in range(MOST_ITERATIONS):
        blocks, slopes_along = family(theta.float())
        factor = groups.factor(blocks + noise_blocks)
        weights = whitening(factor)
        whitened = torch.linalg.solve_triangular(factor, values, upper=False)
        surprise = whitened[:, -1, 0].clone()
        whitened[:, -1] = 0
        from_neighbours = torch.linalg.solve_triangular(factor.mT, whitened, upper=True)[..., 0]
        slopes = slopes_along(weights.float()).double()
        # How each parameter moves a station's log variance, and its standardised prediction.
        of_variance, of_mean = (slopes * weights).sum(-1), (slopes * from_neighbours).sum(-1)
        gradient = of_variance @ (surprise**2 - 1) / 2 + of_mean @ surprise - precision @ theta
        curvature = of_variance @ of_variance.T / 2 + of_mean @ of_mean.T + precision
        step = torch.linalg.solve(curvature, gradient)
        theta += step * (LONGEST_STEP / step.abs().max()).clamp(max=1)
        if gradient @ step / 2 < CONVERGED:
            break
    return theta.float()


def fit_scales(
    terms: Tensor, groups: Groups, innovations: Tensor, noise: Tensor, prior: Tensor
) -> Tensor:
    """A factor on the standard deviation of each of the (term, group, n, n) covariances.

    `noise` is a variance that stays as it is. `prior` is the covariance of the logarithms of the
    factors' squares.
    """

    def family(theta: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        variances = theta.exp()

        def slopes(weights: Tensor) -> Tensor:
            """Term by term, as the products of all would not fit the CPU's cache."""
            products = torch.stack([(weights[:, None] @ term)[:, 0] for term in terms])
            return products * groups.present * variances[:, None, None]

        return groups.masked(torch.tensordot(variances, terms, dims=1)), slopes

    return (maximise_likelihood(family, groups, innovations, noise, prior) / 2).exp()
