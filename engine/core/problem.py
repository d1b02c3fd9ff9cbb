"""A case with its stations, and the Gaussian posterior that follows from them."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from finefield.core.case import Case
from finefield.core.covariance import GridCovariance, SiteCovariance
from finefield.core.lattice import Operator
from finefield.core.noise import Noise
from finefield.core.observations import Observations
from finefield.core.stations import Sites, Stations
from finefield.core.variance import posterior_variance


@dataclass(frozen=True, eq=False)
class Problem:
    """Its stations keep the work that does not depend on λ, the method or the seed."""

    case: Case
    stations: Stations  # for a tile, those of the whole domain
    points: Sites | None = None  # places in the region at which readings are wanted
    # What was found for the whole domain, if the case is a tile of it.
    whole_density: float | None = None
    # Its "weights" are (1 + member, station): the mean's, and then each member's.
    solved: dict[str, Tensor] | None = None

    @property
    def density(self) -> float:
        """The percentage of the region's cells that are observed."""
        if self.whole_density is not None:
            return self.whole_density
        cells = self.case.conditioning.guess[self.case.region].isfinite().sum()
        return 100 * len(self.observations.within(self.case.region)) / int(cells)

    @property
    def any_wet(self) -> bool:
        return bool((self.stations.sound.values > 0).any())

    def _on_maps(self, cells: Tensor, values: Tensor, variance: Tensor) -> Observations:
        seen = Observations(cells, values, variance).within(self.case.window).merged()
        # Near its edge, a tile may lack a cell that its owner has.
        kept = seen.pick(self.case.conditioning.guess).isfinite()
        return Observations(seen.cells[kept], seen.values[kept], seen.variance[kept])

    @cached_property
    def observations(self) -> Observations:
        """One for each cell of the maps that has sound readings, brought to the cell's height."""
        sound = self.stations.sound
        values = sound.values - sound.sites.lapse * sound.sites.climb
        return self._on_maps(sound.covariance.cells, values, sound.residuals.variance)

    @cached_property
    def modelled(self) -> Observations:
        """The same in the model's space, for the papers' samplers. Their λ suits a stated error or
        the usual one, so a smaller fitted one, which would make them diverge, is not taken."""
        sound = self.stations.sound
        values = sound.modelled.values - sound.sites.shift
        least = sound.residuals.variance if sound.config.space.is_linear else sound.fit.variance
        variance = sound.fit.variance.maximum(least) + sound.fit.excess
        return self._on_maps(sound.covariance.cells, values, variance)

    def posterior(self, strength: float) -> Posterior:
        return Posterior(self, strength if strength >= 1e-12 and len(self.stations) else 0.0)


@dataclass(frozen=True, eq=False)
class Posterior:
    """With R = obs_error² / λ, where λ is its strength. At zero it is the prior."""

    problem: Problem
    strength: float

    @cached_property
    def scales(self) -> Tensor:
        return self.problem.stations.scales(self.strength)

    @cached_property
    def covariance(self) -> GridCovariance:
        """The prior's, fitted to the innovations."""
        prior = self.problem.case.covariance
        return prior.scaled(self.scales) if self.strength else prior

    def covariance_at(self, sites: Sites) -> SiteCovariance:
        return sites.covariance(self.problem.case.terms).scaled(self.scales)

    @cached_property
    def solve(self) -> Operator:
        """(H C Hᵀ + R)⁻¹, on (batch, station)."""
        return self.problem.stations.solver(self.strength)

    @cached_property
    def spread(self) -> Operator:
        """C Hᵀ, from (batch, station) to (batch, y, x)."""
        return self.spread_by(self.covariance, self.covariance_at(self.problem.stations.sites))

    def spread_by(self, maps: GridCovariance, sites: SiteCovariance) -> Operator:
        """The same for some of the terms."""
        return maps.from_sites(sites, float(self.problem.stations.noise(self.strength).min()))

    @cached_property
    def mean_weights(self) -> Tensor:
        """(1, station)."""
        innovations = self.problem.stations.innovations[None]
        if not self.strength:
            return torch.zeros_like(innovations)
        solved = self.problem.solved
        return solved["weights"][:1] if solved else self.solve(innovations)

    @cached_property
    def mean(self) -> Tensor:
        return self.update(self.problem.case.mean[None], self.mean_weights)[0]

    @cached_property
    def variance(self) -> Tensor:
        """(y, x) on the case's region, in the model's space."""
        case, stations = self.problem.case, self.problem.stations
        if not self.strength:
            return self.covariance.amplitudes[:, *case.region].square().sum(0)
        sites, noise = self.covariance_at(stations.sites), stations.noise(self.strength)
        return posterior_variance(self.covariance, sites, noise, case.placed_region)

    def update(self, fields: Tensor, weights: Tensor) -> Tensor:
        """Fields of the prior, (batch, y, x), with their weights -> fields of the posterior."""
        return fields + self.spread(weights) if self.strength else fields

    def weights(self, members: Tensor, noise: Noise) -> Tensor:
        """(member, station): (H C Hᵀ + R)⁻¹ (y + ε - H x), for members x of the prior."""
        if not self.strength:
            return members.new_zeros(len(members), len(self.problem.stations))
        if solved := self.problem.solved:
            return solved["weights"][1:][noise.members.start : noise.members.stop]
        return self.solve(self.misfit(members, noise))

    def misfit(self, members: Tensor, noise: Noise) -> Tensor:
        """(member, station): y + ε - H x. All the stations must be on the maps."""
        stations, case = self.problem.stations, self.problem.case
        cells = stations.covariance.cells
        error = noise.independent().at("stations", cells) * stations.noise(self.strength).sqrt()
        rows, columns = (cells - cells.new_tensor(case.origin)).T
        predicted = members[:, rows, columns] + self.draw_shift(stations.sites, noise)
        return stations.modelled.values + error - predicted

    @cached_property
    def _departures(self) -> dict[Sites, SiteCovariance]:
        return {}

    def departure_at(self, sites: Sites) -> SiteCovariance:
        """The sites' amplitudes minus those of their cells. Every member needs them."""
        if sites not in self._departures:
            own = self.covariance_at(sites)
            change = own.amplitudes - self.covariance.at(own.cells).amplitudes
            self._departures[sites] = SiteCovariance(own.terms, change, own.cells)
        return self._departures[sites]

    def draw_shift(self, sites: Sites, noise: Noise) -> Tensor:
        """(member, site) or (site,): how much a member of the prior at a site exceeds its cell."""
        if self.problem.case.air is None or not sites.climb.any():
            return sites.shift
        return sites.shift + self.problem.case.draw_air(self.departure_at(sites), noise)

    def draw_background(self, noise: Noise) -> Tensor:
        """(member, y, x): the prior without the air's terms, which the denoiser does not know."""
        return self.problem.case.mean + self.problem.case.draw_background(self.covariance, noise)

    def draw_air(self, noise: Noise) -> Tensor:
        return self.problem.case.draw_air(self.covariance, noise)

    def draw_prior(self, noise: Noise) -> Tensor:
        return self.draw_background(noise) + self.draw_air(noise)
