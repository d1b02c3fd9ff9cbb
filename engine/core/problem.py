"""A case with its observations, and the Gaussian posterior that follows from them."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from finefield.core.case import Case
from finefield.core.covariance import Covariance
from finefield.core.fitting import fit_scales
from finefield.core.kriging import Kriging, Operator
from finefield.core.networks.background import ERROR_TERMS
from finefield.core.noise import Noise
from finefield.core.observations import Observations
from finefield.core.vecchia import Groups, find_groups

# How far a day's log variances stray from the network's, as standard deviations; chosen on the
# validation days. The network's terms share one part, and the coarse error's terms another.
SHARED_STRAY, OWN_STRAY = 0.4, 0.4
ADDED_STRAY = 1.5  # for the terms of the correction, the coast and users' rasters
STATED_ERROR_STRAY, UNKNOWN_ERROR_STRAY = 0.3, 1.5
FULL_TRUST = 0.1  # below this λ the fit fades out too, so that λ → 0 gives the prior


def trust(strength: float) -> float:
    return min(strength / FULL_TRUST, 1.0)


@dataclass(frozen=True, eq=False)
class Posterior:
    """With R = obs_error² / λ. Without a gain it is the prior."""

    problem: "Problem"
    strength: float
    covariance: Covariance  # the prior's, fitted to the innovations
    gain: Operator | None

    @cached_property
    def mean(self) -> Tensor:
        prior = self.problem.case.mean
        if self.gain is None:
            return prior
        return prior + self.gain(self.problem.modelled.misfit(prior)[None])[0]

    def update(self, members: Tensor, noise: Noise) -> Tensor:
        """Members of the prior -> members of the posterior: x + K (y + ε - H x)."""
        if self.gain is None:
            return members
        return members + self.gain(self.misfit(members, noise))

    def misfit(self, members: Tensor, noise: Noise) -> Tensor:
        """(member, station): y + ε - H x."""
        observations = self.problem.modelled
        white = noise.independent().field("stations", self.problem.case.origin, members.shape[1:])
        error = observations.pick(white) * (observations.variance / self.strength).sqrt()
        return observations.misfit(members) + error

    def draw_prior(self, noise: Noise) -> Tensor:
        return self.problem.case.mean + self.problem.case.draw(self.covariance, noise)


@dataclass(frozen=True, eq=False)
class Problem:
    """It keeps the work that does not depend on λ, the method or the seed."""

    case: Case
    observations: Observations

    @property
    def density(self) -> float:
        """The percentage of the region's cells that are observed."""
        cells = self.case.conditioning.guess[self.case.region].isfinite().sum()
        return 100 * len(self.observations.within(self.case.region)) / int(cells)

    @property
    def any_wet(self) -> bool:
        return bool((self.observations.values > 0).any())

    @cached_property
    def modelled(self) -> Observations:
        """The observations in the model's space, as the covariance and the posterior are."""
        return self.case.model.config.space.observations(self.observations, self.case.mean)

    @cached_property
    def groups(self) -> Groups:
        return find_groups(self.case.places(self.observations.cells), self.case.aspect)

    @cached_property
    def scales(self) -> Tensor:
        """How much wider each term and the nugget must be to explain the innovations."""
        case, observations = self.case, self.modelled
        is_error = torch.zeros(len(case.covariance.kernels) + 1)
        is_error[-1 - ERROR_TERMS : -1] = 1
        error_stray = UNKNOWN_ERROR_STRAY if case.coarse_error is None else STATED_ERROR_STRAY
        shared = torch.stack([SHARED_STRAY * (1 - is_error), error_stray * is_error])
        prior = shared.T @ shared + OWN_STRAY**2 * torch.eye(len(is_error))
        prior.diagonal()[: len(case.added_terms)] = ADDED_STRAY**2
        innovations = observations.misfit(case.mean)
        return fit_scales(
            case.covariance,
            observations.cells,
            self.groups,
            innovations,
            observations.variance,
            prior,
        )

    @cached_property
    def _kriging(self) -> Kriging:
        return self._kriging_with(self.scales)

    def _kriging_with(self, scales: Tensor) -> Kriging:
        return Kriging(self.case.covariance.scaled(scales), self.observations.cells, self.groups)

    def posterior(self, strength: float) -> Posterior:
        if strength < 1e-12 or not self.observations:
            return Posterior(self, 0.0, self.case.covariance, None)
        share = trust(strength)
        kriging = self._kriging if share == 1 else self._kriging_with(self.scales**share)
        gain = kriging.gain(self.modelled.variance / strength)
        return Posterior(self, strength, kriging.covariance, gain)
