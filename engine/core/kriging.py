"""The Kalman update C Hᵀ (H C Hᵀ + R)⁻¹ d, where H picks the stations' cells."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from finefield.core.covariance import Covariance
from finefield.core.vecchia import Groups, find_groups, whitening

MOST_DENSE_STATIONS = 1500  # beyond, conjugate gradients are quicker than a Cholesky factor
TOLERANCE = 1e-3  # of the misfit, whitened: far below the posterior's own spread
MOST_ITERATIONS = 200
SMALLEST_VARIANCE = 1e-5  # keeps the system solvable at any λ

Operator = Callable[[Tensor], Tensor]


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


class Kriging:
    """A covariance and the cells observed. It keeps the work that does not depend on R."""

    def __init__(self, covariance: Covariance, cells: Tensor, groups: Groups | None = None) -> None:
        self.covariance, self.cells, self._known_groups = covariance, cells, groups

    def gain(self, noise: Tensor) -> Operator:
        """For R = diag(noise): a function from misfits, (batch, station), to (batch, y, x)."""
        solve = self.solver(noise)
        return lambda misfit: self._spread(solve(misfit))

    def solver(self, noise: Tensor) -> Operator:
        """(H C Hᵀ + R)⁻¹, on (batch, station)."""
        noise = noise.clamp(min=SMALLEST_VARIANCE)
        dense = len(self.cells) <= MOST_DENSE_STATIONS
        return self._cholesky(noise) if dense else self._iterative(noise)

    def _spread(self, weights: Tensor) -> Tensor:
        fields = weights.new_zeros(len(weights), *self.covariance.nugget.shape)
        fields[:, *self.cells.T] = weights
        return self.covariance.multiply(fields)

    @cached_property
    def _matrix(self) -> Tensor:
        return self.covariance.among(self.cells)

    @cached_property
    def _blocks(self) -> tuple[Groups, Tensor]:
        groups = self._known_groups or find_groups(self.cells, self.covariance.aspect)
        parts = self.cells[groups.stations].split(1024)  # each part stays in the CPU's cache
        return groups, groups.masked(torch.cat([self.covariance.among(part) for part in parts]))

    def _cholesky(self, noise: Tensor) -> Operator:
        matrix = self._matrix.double()
        matrix.diagonal().mul_(1 + 1e-5).add_(noise)  # the entries were rounded to single precision
        factor = torch.linalg.cholesky(matrix)
        return lambda misfit: torch.cholesky_solve(misfit.double().T, factor).T.float()

    def _iterative(self, noise: Tensor) -> Operator:
        groups, blocks = self._blocks
        factor = groups.factor(blocks + torch.diag_embed(noise[groups.stations]))
        weights = whitening(factor).float()

        def precondition(values: Tensor) -> Tensor:
            surprise = (values[:, groups.stations] * weights).sum(-1, keepdim=True)
            parts = (surprise * weights).flatten(1)
            return torch.zeros_like(values).index_add_(1, groups.stations.flatten(), parts)

        def multiply(values: Tensor) -> Tensor:
            return self._spread(values)[:, *self.cells.T] + noise * values

        return lambda misfit: conjugate_gradients(multiply, precondition, misfit)
