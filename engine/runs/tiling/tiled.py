"""A tile's case, problem and posterior, with what was solved for the whole domain put in."""

from dataclasses import dataclass, field, replace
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


def only(seen: Observations, kept: Tensor) -> Observations:
    return Observations(**{name: values[kept] for name, values in vars(seen).items()})


@dataclass(frozen=True, eq=False, kw_only=True)
class TileCase(Case):
    predicted: Prediction | None  # if the background network ran in an earlier pass
    terrain: Tensor  # (y, x): the heights of its maps, in m

    @cached_property
    def prediction(self) -> Prediction:
        return self.predicted or super().prediction


@dataclass(frozen=True)
class Fit:
    """A whole domain's observations, and what was fitted to them."""

    observations: dict[str, Tensor]  # the fields of `Observations`, with cells of the output grid
    residuals: Tensor  # (station,): from the first guess
    density: float
    scales: Tensor | None = None  # of the model's covariance
    parameters: list[float] = field(default_factory=list)  # of a baseline's

    @property
    def places(self) -> Tensor:
        return self.observations["cells"]

    def on(self, case: Case) -> Observations:
        """All of them, counted from the corner of a case's maps; most lie outside."""
        seen = Observations(**{name: v.to(case.device) for name, v in self.observations.items()})
        return replace(seen, cells=seen.cells - torch.tensor(case.origin, device=case.device))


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
    def of(cls, case: Case, fit: Fit, weights: Weights | None) -> "TileProblem":
        height, width = case.bilinear.shape
        seen = fit.on(case).within((slice(0, height), slice(0, width)))
        # Near its edge, a tile may lack a cell that its owner has.
        return cls(case, only(seen, seen.pick(case.conditioning.guess).isfinite()), fit, weights)

    @property
    def density(self) -> float:
        return self.fit.density

    @property
    def any_wet(self) -> bool:
        return bool((self.fit.observations["values"] > 0).any())

    def posterior(self, strength: float) -> Posterior:
        if strength < 1e-12 or self.fit.scales is None:
            return Posterior(self, 0.0, self.case.covariance, None)
        scales = self.fit.scales.to(self.case.device) ** trust(strength)
        known = self, strength, self.case.covariance.scaled(scales), None
        return Posterior(*known) if self.weights is None else TilePosterior(*known, self.weights)
