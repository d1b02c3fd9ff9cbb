"""Solving with the stations' covariance, H C Hᵀ + R: all of it, or one neighbourhood at a time."""

from functools import cached_property

import torch
from scipy.spatial import KDTree
from torch import Tensor

from finefield.core.covariance import SiteCovariance
from finefield.core.kernels import ground_scale
from finefield.core.lattice import Operator
from finefield.core.vecchia import Groups, whitening

MOST_DENSE_STATIONS = 1500  # beyond, conjugate gradients are quicker than a Cholesky factor
TOLERANCE = 1e-3  # of the misfit, whitened: far below the posterior's own spread
MOST_ITERATIONS = 200
SMALLEST_VARIANCE = 1e-5  # keeps the system solvable at any λ
NEIGHBOURS = 32  # that a place is predicted from, where each needs a system of its own
GROUPS_AT_ONCE = 1024  # whose blocks stay in the CPU's cache


def conjugate_gradients(multiply: Operator, precondition: Operator, right: Tensor) -> Tensor:
    """Solve for each row of (batch, n). A row stops changing once it has converged."""
    solution, residual = torch.zeros_like(right), right.clone()
    direction = precondition(residual)
    energy = (residual * direction).sum(1, keepdim=True)
    goal = TOLERANCE**2 * energy
    for _ in range(MOST_ITERATIONS):
        if not (active := energy > goal).any():
            break
        product = multiply(direction)
        step = (energy / (direction * product).sum(1, keepdim=True)).where(active, 0)
        solution += step * direction
        residual -= step * product
        preconditioned = precondition(residual)
        previous, energy = energy, (residual * preconditioned).sum(1, keepdim=True)
        direction = preconditioned + (energy / previous).where(active, 0) * direction
    return solution


def cholesky(matrix: Tensor, noise: Tensor) -> Tensor:
    """Of (..., n, n) plus a diagonal, in double precision."""
    matrix = matrix.double()
    # The entries were rounded to single precision.
    matrix.diagonal(dim1=-2, dim2=-1).mul_(1 + 1e-5).add_(noise.clamp(min=SMALLEST_VARIANCE))
    return torch.linalg.cholesky(matrix)


def blocks_of(covariance: SiteCovariance, groups: Tensor) -> Tensor:
    """(group, n) sites -> (group, n, n)."""
    if len(covariance.cells) ** 2 < groups.numel() * groups.shape[1]:  # they share most pairs
        return covariance.between(covariance)[groups[:, :, None], groups[:, None]]
    return torch.cat([covariance.among(part) for part in groups.split(GROUPS_AT_ONCE)])


def nearest(cells: Tensor, aspect: float, targets: Tensor, count: int = NEIGHBOURS) -> Tensor:
    """(target, count or fewer): the indices of the `cells` nearest to each of the target cells."""
    stations, wanted = (
        (places.cpu() * ground_scale(aspect)).numpy() for places in (cells, targets)
    )
    ranks = list(range(1, min(count, len(cells)) + 1))
    return torch.from_numpy(KDTree(stations).query(wanted, ranks)[1]).to(cells.device)


def neighbourhoods(cells: Tensor, aspect: float, chosen: Tensor) -> Tensor:
    """(chosen, n): each chosen index, then those of its nearest other cells."""
    found = nearest(cells, aspect, cells[chosen], NEIGHBOURS + 1)
    # Among sites in one cell, a site need not be its own first match.
    own_last = (found == chosen[:, None]).int().argsort(dim=1, stable=True)
    return torch.cat([chosen[:, None], found.gather(1, own_last[:, :-1])], dim=1)


def predict_first(blocks: Tensor, values: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and variance of each group's first site, given the rest.

    `blocks` are (group, n, n). `values` and `noise` are the rest's, (group, n - 1).
    """
    right = torch.stack([blocks[:, 1:, 0], values], dim=-1).double()
    factor = cholesky(blocks[:, 1:, 1:], noise)
    shared, whitened = torch.linalg.solve_triangular(factor, right, upper=False).unbind(-1)
    variance = (blocks[:, 0, 0] - shared.square().sum(1)).clamp(min=0)
    return (shared * whitened).sum(1).float(), variance.float()


class Kriging:
    """The covariance among all stations. It keeps the work that does not depend on R."""

    def __init__(self, covariance: SiteCovariance, groups: Groups) -> None:
        self.covariance, self.groups = covariance, groups

    def solver(self, noise: Tensor) -> Operator:
        """(H C Hᵀ + R)⁻¹ for R = diag(noise), on (batch, station)."""
        if len(noise) > MOST_DENSE_STATIONS:
            return self._iterative(noise.clamp(min=SMALLEST_VARIANCE))
        factor = cholesky(self._matrix, noise)
        return lambda misfit: torch.cholesky_solve(misfit.double().T, factor).T.float()

    @cached_property
    def _matrix(self) -> Tensor:
        return self.covariance.between(self.covariance)

    @cached_property
    def _blocks(self) -> Tensor:
        return self.groups.masked(blocks_of(self.covariance, self.groups.stations))

    def _iterative(self, noise: Tensor) -> Operator:
        groups = self.groups
        factor = groups.factor(self._blocks + torch.diag_embed(noise[groups.stations]))
        weights = whitening(factor).float()

        def precondition(values: Tensor) -> Tensor:
            surprise = (values[:, groups.stations] * weights).sum(-1, keepdim=True)
            parts = (surprise * weights).flatten(1)
            return torch.zeros_like(values).index_add_(1, groups.stations.flatten(), parts)

        def multiply(values: Tensor) -> Tensor:
            return self.covariance.multiply(values) + noise * values

        return lambda misfit: conjugate_gradients(multiply, precondition, misfit)
