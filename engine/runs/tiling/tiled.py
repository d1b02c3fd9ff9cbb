"""A tile's case, problem and posterior, with what was solved for the whole domain put in."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from finefield.core.case import Case
from finefield.core.covariance import Covariance
from finefield.core.networks.background import Prediction
from finefield.core.noise import Noise
from finefield.core.observations import Observations
from finefield.core.problem import Posterior, Problem, trust
from finefield.runs.tiling.lattice import spread
from finefield.runs.tiling.layout import inside


@dataclass(frozen=True, eq=False, kw_only=True)
class TileCase(Case):
    predicted: Prediction | None  # if the background network ran in an earlier pass

    @cached_property
    def prediction(self) -> Prediction:
        return self.predicted or super().prediction


@dataclass(frozen=True)
class Fit:
    """What a whole domain's stations say. Tensors are on the CPU."""

    places: Tensor  # (station, 2): rows and columns of the output grid
    values: Tensor  # (station,)
    variance: Tensor
    residuals: Tensor  # from the first guess
    density: float
    scales: Tensor | None = None
    drift: list[float] | None = None  # the parameters of `drift-kriging`

    def on(self, case: Case) -> Observations:
        """All of them, counted from the corner of a case's maps; most lie outside."""
        parts = self.places - torch.tensor(case.origin), self.values, self.variance
        return Observations(*(part.to(case.device) for part in parts))


@dataclass(frozen=True)
class Weights:
    """(H C Hᵀ + R)⁻¹ times the misfits, and the covariance's maps at the stations."""

    weights: Tensor  # (1 + member, station): the mean's come first
    amplitudes: Tensor  # (term, station)
    nugget: Tensor  # (station,)

    def increments(self, covariance: Covariance, cells: Tensor) -> Tensor:
        """C Hᵀ times the weights, (1 + member, y, x), on the maps of `covariance`."""
        weights, cells, shape = self.weights, cells.cpu(), covariance.nugget.shape
        here = inside(cells, (slice(0, shape[0]), slice(0, shape[1])))
        total = torch.zeros(len(weights), *shape)
        total[:, *cells[here].T] = (weights * self.nugget**2)[:, here]
        terms = covariance.amplitudes.cpu(), covariance.kernels, self.amplitudes
        for phi, kernel, theirs in zip(*terms, strict=True):
            total.addcmul_(phi, spread(kernel, cells, weights * theirs, shape, covariance.aspect))
        return total.to(covariance.nugget)


@dataclass(frozen=True, eq=False)
class TilePosterior(Posterior):
    problem: "TileProblem"
    weights: Weights

    @cached_property
    def _increments(self) -> Tensor:
        cells = self.problem.fit.on(self.problem.case).cells
        return self.weights.increments(self.covariance, cells)

    @cached_property
    def mean(self) -> Tensor:
        return self.problem.case.mean + self._increments[0]

    def update(self, members: Tensor, noise: Noise) -> Tensor:
        return members + self._increments[1:][noise.members.start : noise.members.stop]


@dataclass(frozen=True, eq=False)
class TileProblem(Problem):
    """Its own observations are those on its maps. Until it has weights it updates nothing."""

    fit: Fit
    weights: Weights | None

    @classmethod
    def of(cls, case: Case, fit: Fit, weights: Weights | None = None) -> "TileProblem":
        height, width = case.bilinear.shape
        seen = fit.on(case).within((slice(0, height), slice(0, width)))
        # Near its edge, a tile may lack a cell that its owner has.
        kept = seen.pick(case.conditioning.guess).isfinite()
        seen = Observations(seen.cells[kept], seen.values[kept], seen.variance[kept])
        return cls(case, seen, fit, weights)

    @property
    def density(self) -> float:
        return self.fit.density

    @property
    def any_wet(self) -> bool:
        return bool((self.fit.values > 0).any())

    def posterior(self, strength: float) -> Posterior:
        if strength < 1e-12 or self.fit.scales is None:
            return Posterior(self, 0.0, self.case.covariance, None)
        scales = self.fit.scales.to(self.case.device) ** trust(strength)
        known = self, strength, self.case.covariance.scaled(scales), None
        return Posterior(*known) if self.weights is None else TilePosterior(*known, self.weights)
