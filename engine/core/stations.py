"""A date's readings with the prior at their sites, and what they say about the covariance.

Nothing here needs a map, so a domain that is computed in tiles has one `Stations` like any other.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from finefield.core import outliers
from finefield.core.config import ModelConfig
from finefield.core.covariance import SiteCovariance, Source, Term
from finefield.core.fitting import MOST_GROUPS, fit_scales
from finefield.core.kriging import Kriging, blocks_of, nearest, neighbourhoods, predict_first
from finefield.core.lattice import Operator
from finefield.core.observations import Observations
from finefield.core.vecchia import Groups, find_groups
from finefield.variables import VARIABLES

# How far a day's log variances stray from the model's, as standard deviations: the part that all
# terms of a source share, and each term's own. Chosen on the validation days and regions.
STRAY: dict[Source, tuple[float, float]] = {
    "background": (0.4, 0.4),
    "coarse error": (1.5, 0.4),
    "stated coarse error": (0.3, 0.4),
    "air": (0.6, 0.5),
    "added": (0.0, 1.5),
}
# The most likely scales of real air, fitted without its outliers, are this much too narrow on the
# validation regions.
AIR_WIDENING = 1.05
OUTLIER_WEIGHT = 0.1  # below which a reading is reported as an outlier, and baselines leave it out
REFIT_CHANGE = 0.1  # in any weight, after which the covariance is fitted again
MOST_FITS = 3
MEDIAN_OF = 9  # readings, itself among them, that a reading is first compared with
USUAL_ERROR = 0.5  # of a reading, in the variable's units, where no network says better
FULL_TRUST = 0.1  # the λ below which the fit fades out


def trust(strength: float) -> float:
    return min(strength / FULL_TRUST, 1.0)


@dataclass(frozen=True, eq=False)
class Sites:
    """What a case says at places, each at its own height. The last axis counts the places."""

    number: Tensor  # its index among the places that were asked for
    cells: Tensor  # (2, site): rows and columns of the whole grid
    height: Tensor  # km
    climb: Tensor  # km above its cell
    relief: Tensor  # km above the interpolated coarse terrain
    lapse: Tensor  # K/km, of the first guess
    guess: Tensor  # the first guess, in the variable's units
    bilinear: Tensor
    covariates: Tensor  # (raster, site)
    mean: Tensor  # of the prior, in the model's space, as are the next three
    shift: Tensor  # that mean minus its cell's
    amplitudes: Tensor  # (map, site)
    noise: Tensor  # the standard deviation of what a thermometer feels and its cell does not

    def __len__(self) -> int:
        return len(self.mean)

    def take(self, index: Tensor) -> Sites:
        return Sites(**{name: values[..., index] for name, values in vars(self).items()})

    @classmethod
    def joined(cls, parts: Sequence[Sites]) -> Sites:
        return cls(**{n: torch.cat([getattr(p, n) for p in parts], -1) for n in vars(parts[0])})

    def covariance(self, terms: tuple[Term, ...]) -> SiteCovariance:
        return SiteCovariance(terms, self.amplitudes, self.cells.T)


class Fit(NamedTuple):
    scales: Tensor  # (term,): factors on the terms' standard deviations
    noise_scale: Tensor  # (): the same for the errors that were not stated
    variance: Tensor  # (station,): of each reading's own error, in the model's space
    weights: Tensor  # (station,): 1 for a sound reading, and near 0 for an outlier
    excess: Tensor  # (station,): the variance that takes that weight away


@dataclass(frozen=True, eq=False)
class Stations:
    config: ModelConfig
    terms: tuple[Term, ...]
    sites: Sites
    values: Tensor  # (station,), in the variable's units
    errors: Tensor  # (station,): their standard deviations; NaN where they are to be estimated
    check: bool = True  # whether outliers lose their weight
    level: float | None = None  # without a coarse field: what they have raised the prior by
    known_fit: Fit | None = None  # from another process

    def __len__(self) -> int:
        return len(self.values)

    def take(self, index: Tensor) -> Stations:
        """Some of them, under the fit to all."""
        scales, noise_scale, *each = self.fit
        return replace(
            self,
            sites=self.sites.take(index),
            values=self.values[index],
            errors=self.errors[index],
            known_fit=Fit(scales, noise_scale, *(values[index] for values in each)),
        )

    def levelled(self) -> Stations:
        """With the prior raised to their median, for when no coarse field says how warm it is."""
        level = float((self.values - self.sites.mean).median())
        sites = self.sites
        raised = {name: getattr(sites, name) + level for name in ("guess", "bilinear", "mean")}
        return replace(self, sites=replace(sites, **raised), level=level)

    @cached_property
    def covariance(self) -> SiteCovariance:
        """The model's, before the fit."""
        return self.sites.covariance(self.terms)

    @cached_property
    def groups(self) -> Groups:
        return find_groups(self.covariance.cells, self.covariance.aspect)

    @cached_property
    def modelled(self) -> Observations:
        """The readings in the model's space, with the stated errors or else the usual ones."""
        usual = self.config.space.usual_error(self.values, self.sites.noise)
        errors = self.errors.where(self.errors.isfinite(), usual)
        readings = Observations(self.covariance.cells, self.values, errors**2)
        return self.config.space.observations(readings, self.sites.mean)

    @cached_property
    def residuals(self) -> Observations:
        """The readings minus the first guess, in the variable's units, as baselines take them."""
        variance = self.errors.nan_to_num(USUAL_ERROR) ** 2
        return Observations(self.covariance.cells, self.values - self.sites.guess, variance)

    @cached_property
    def innovations(self) -> Tensor:
        return self.modelled.values - self.sites.mean

    @cached_property
    def _estimated(self) -> Tensor:
        """(station,): whose errors are fitted. A gauge's is too tangled with dry cells for that."""
        return self.errors.isnan() & self.config.space.is_linear

    @cached_property
    def _doubted(self) -> Tensor:
        """The neighbourhoods of the readings far from the first guess, or from their neighbours."""
        cells, aspect = self.covariance.cells, self.covariance.aspect
        residuals = self.residuals.values
        usual = residuals[nearest(cells, aspect, cells, MEDIAN_OF)].median(1).values
        far = torch.maximum(residuals.abs(), (residuals - usual).abs())
        doubted = (far > VARIABLES[self.config.variable].believed) & self.check
        return neighbourhoods(cells, aspect, doubted.nonzero()[:, 0])

    def _weighed(self, scales: Tensor, noise_scale: Tensor) -> Fit:
        variance = self.modelled.variance * torch.where(self._estimated, noise_scale**2, 1)
        if not len(groups := self._doubted):
            ones = torch.ones_like(variance)
            return Fit(scales, noise_scale, variance, ones, torch.zeros_like(ones))
        limit = VARIABLES[self.config.variable].incredible
        refused = (self.residuals.values.abs() > limit) & (self.level is None)
        blocks = blocks_of(self.covariance.scaled(scales), groups)
        weighed = outliers.weigh(blocks, groups, self.innovations, variance, refused)
        return Fit(scales, noise_scale, variance, *weighed)

    def _prior_of_scales(self) -> Tensor:
        """Over the terms, and last the estimated errors, which stray with the air's terms."""
        sources: list[Source] = [*(term.source for term in self.terms), "air"]
        shared, own = torch.tensor([STRAY[source] for source in sources]).T
        same = torch.tensor([[a == b for a in sources] for b in sources])
        return torch.outer(shared, shared) * same + torch.diag(own**2)

    @cached_property
    def fit(self) -> Fit:
        """Weights and scales in turn. Weights come first, or outliers would widen the scales."""
        if self.known_fit is not None:
            return self.known_fit
        ones = self.values.new_ones(len(self.terms) + 1)
        if not len(self):
            return Fit(ones[:-1], ones[-1], self.values, self.values, self.values)
        groups, variance = self.groups.first(MOST_GROUPS), self.modelled.variance
        estimated = torch.diag_embed((variance * self._estimated)[groups.stations])
        terms = torch.stack([*self.covariance.terms_among(groups.stations), estimated])
        fit, prior = self._weighed(ones[:-1], ones[-1]), self._prior_of_scales()
        for _ in range(MOST_FITS):
            stated = variance * ~self._estimated + fit.excess
            scales = fit_scales(terms, groups, self.innovations, stated, prior)
            noise_scale = scales[-1] if self._estimated.any() else ones[-1]
            before, fit = fit, self._weighed(scales[:-1], noise_scale)
            if (fit.weights - before.weights).abs().max() < REFIT_CHANGE:
                break
        if not any(term.source == "air" for term in self.terms):
            return fit
        noise_scale = fit.noise_scale * (AIR_WIDENING if self._estimated.any() else 1)
        variance = fit.variance.where(~self._estimated, fit.variance * AIR_WIDENING**2)
        return Fit(AIR_WIDENING * fit.scales, noise_scale, variance, fit.weights, fit.excess)

    @cached_property
    def sound(self) -> Stations:
        """Without the outliers."""
        kept = self.fit.weights >= OUTLIER_WEIGHT
        return self if kept.all() else self.take(kept)

    @cached_property
    def kriging(self) -> Kriging:
        return Kriging(self.covariance.scaled(self.fit.scales), self.groups)

    def scales(self, strength: float) -> Tensor:
        """The fitted ones. They fade to one as λ → 0, so that the posterior becomes the prior."""
        if not strength:
            return self.values.new_ones(len(self.terms))
        return self.fit.scales ** trust(strength)

    def noise(self, strength: float) -> Tensor:
        """(station,): R's diagonal. No λ gives an outlier its weight back."""
        return self.fit.variance / strength + self.fit.excess / min(strength, 1)

    def solver(self, strength: float) -> Operator:
        """(H C Hᵀ + R)⁻¹, on (batch, station)."""
        kriging = self.kriging
        if trust(strength) < 1:
            kriging = Kriging(self.covariance.scaled(self.scales(strength)), self.groups)
        return kriging.solver(self.noise(strength))

    def left_out(self, groups: Tensor, strength: float = 1.0) -> tuple[Tensor, Tensor]:
        """Each group's first reading from the rest: a mean and a variance in the model's space."""
        first, others, fit = groups[:, 0], groups[:, 1:], self.fit
        blocks = blocks_of(self.covariance.scaled(self.scales(strength)), groups)
        if not strength:
            return self.sites.mean[first], blocks[:, 0, 0] + fit.variance[first]
        noise = self.noise(strength)
        update, variance = predict_first(blocks, self.innovations[others], noise[others])
        return self.sites.mean[first] + update, variance + fit.variance[first]
