"""The part of the prior's error that a record predicts, and a case that is corrected for it."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import torch
from scipy.spatial import KDTree
from torch import Tensor

from finefield.core.case import Case
from finefield.core.covariance import GridCovariance, SiteCovariance
from finefield.core.kernels import ground_scale
from finefield.core.kriging import GROUPS_AT_ONCE, nearest, neighbourhoods
from finefield.core.observations import Window
from finefield.core.stations import Sites, Stations

SAME_HEIGHT = 0.015  # km: a site this near to a station of its cell has that station's own bias
MOST_CHECKED = 200  # stations at which the kriging variance is worked out


@dataclass(frozen=True, eq=False)
class Bias:
    """The mean is kriged exactly. The variance that this removes from a term is taken to fall off
    as its squared correlation with the nearest station, times a `skill` that makes the total right
    for stations that are left out."""

    sites: SiteCovariance  # of the record's means with the wanted time's errors
    height: Tensor  # (station,), km
    weights: Tensor  # (station,)
    own: Tensor  # (station,): each thermometer's own bias
    # (term + 1,), as shares of the prior's variances; last a reading's own error:
    total: Tensor  # the lasting and the passing part together
    explained: Tensor  # by the record, at a station
    skill: float
    lasting_share: float  # of the variance that is left between stations

    @classmethod
    def of(
        cls,
        means: Stations,
        *,
        reach: Tensor,
        own: Tensor,
        total: Tensor,
        lasting: Tensor,
        explained: Tensor,
    ) -> Bias:
        """From the record's `means`.

        Args:
            reach: (term,), the factors that turn their maps into those of `sites`.
            own: (station,), the covariance of their own errors with the wanted time's.
        """
        weights = means.solver(1.0)(means.innovations[None])[0]
        fitted = means.covariance.scaled(means.fit.scales)
        variances = torch.stack([maps.square().sum(0) for _, maps in fitted.by_term()])
        checked = torch.randperm(len(means), generator=torch.Generator().manual_seed(0))
        groups = neighbourhoods(fitted.cells, fitted.aspect, checked[:MOST_CHECKED])
        first, variances = groups[:, 0], variances[:, groups[:, 0]]
        skill, near = (
            float(variances.sum() / (variances.sum() + means.fit.variance[first].sum())),
            0,
        )
        if len(means) > 1:
            near = _nearness(fitted, fitted.cells[first], fitted.cells[groups[:, 1]])
            left = means.left_out(groups)[1] - means.fit.variance[first]
            skill = min(float((variances.sum() - left.sum()) / (near * variances).sum()), 1.0)
        removed = skill * near * (explained / lasting)[:-1, None]
        open_part = (variances * (1 - removed).clamp(min=0)).sum()
        whole = (variances * ((total / lasting)[:-1, None] - removed)).sum()
        sites = means.covariance.scaled(reach)
        share = float(open_part / whole)
        return cls(
            sites, means.sites.height, weights, own * weights, total, explained, skill, share
        )

    def gains(self, cells: Tensor) -> Tensor:
        """(map, n): the factors on the prior's maps at (n, 2) cells."""
        sites, cells = self.sites, cells.cpu()
        closest = sites.cells[nearest(sites.cells, sites.aspect, cells, 1)[:, 0]]
        removed = self.skill * self.explained[:-1, None] * _nearness(sites, cells, closest)
        ranks = torch.tensor([term.rank for term in sites.terms])
        return (self.total[:-1, None] - removed).sqrt_().repeat_interleave(ranks, 0)

    def _kriged(self, sites: Sites) -> Tensor:
        """(site,): what the air has at them."""
        parts = (
            sites.amplitudes.cpu().split(GROUPS_AT_ONCE, 1),
            sites.cells.T.cpu().split(GROUPS_AT_ONCE),
        )
        wanted = (SiteCovariance(self.sites.terms, *part) for part in zip(*parts, strict=True))
        return torch.cat([self.weights @ self.sites.between(part) for part in wanted]).to(
            sites.mean
        )

    def _own(self, sites: Sites) -> tuple[Tensor, Tensor]:
        """(site,) each: a thermometer's own bias, and the factor on its own error."""
        stations = KDTree(torch.column_stack([self.sites.cells, self.height / SAME_HEIGHT]).numpy())
        places = torch.column_stack([sites.cells.T, sites.height / SAME_HEIGHT]).cpu().numpy()
        apart, station = map(torch.from_numpy, stations.query(places))
        is_same = apart < 1
        factor = (self.total[-1] - is_same * self.explained[-1]).sqrt()
        return (self.own[station] * is_same).to(sites.mean), factor.to(sites.mean)

    def applied(self, sites: Sites, cells: Sites) -> Sites:
        """`cells` are the same sites at their cells' own heights."""
        own, factor = self._own(sites)
        bias = self._kriged(sites) + own
        return replace(
            sites,
            mean=sites.mean + bias,
            shift=sites.shift + bias - self._kriged(cells),
            amplitudes=sites.amplitudes * self.gains(sites.cells.T).to(sites.mean),
            noise=sites.noise * factor,
        )

    def undone(self, sites: Sites) -> Sites:
        """With the mean and the variances that they had before, as leave-one-out scores need."""
        gains, (own, factor) = self.gains(sites.cells.T).to(sites.mean), self._own(sites)
        sites = replace(sites, amplitudes=sites.amplitudes / gains, noise=sites.noise / factor)
        return replace(sites, mean=sites.mean - self._kriged(sites) - own)


def _nearness(covariance: SiteCovariance, cells: Tensor, others: Tensor) -> Tensor:
    """(term, n): each term's squared correlation between pairs of (n, 2) cells."""
    apart = ((cells - others) * ground_scale(covariance.aspect)).norm(dim=1)
    return torch.stack([term.kernel.correlation(apart) for term in covariance.terms]).square_()


@dataclass(frozen=True, eq=False, kw_only=True)
class CorrectedCase(Case):
    """Its mean has the bias added, and its covariance is what the record leaves."""

    bias: Bias

    @classmethod
    def of(cls, case: Case, bias: Bias, persistence: float) -> CorrectedCase:
        changes = {"predicted": case.prediction, "persistence": persistence}
        corrected = cls(bias=bias, **_fields(case) | changes)
        vars(corrected)["plain"] = case  # with the work that it has done
        return corrected

    @cached_property
    def plain(self) -> Case:
        return Case(**_fields(self))

    @cached_property
    def mean(self) -> Tensor:
        sites = self.bias.sites
        sites = SiteCovariance(
            sites.terms, *(t.to(self.device) for t in (sites.amplitudes, sites.cells))
        )
        weights = self.bias.weights.to(self.device)[None]
        return self.plain.mean + self.plain.covariance.from_sites(sites)(weights)[0]

    @cached_property
    def covariance(self) -> GridCovariance:
        prior = self.plain.covariance
        cells = torch.cartesian_prod(
            *(torch.arange(axis.start, axis.stop) for axis in prior.window)
        )
        gains = self.bias.gains(cells).to(self.device).view_as(prior.amplitudes)
        return replace(prior, amplitudes=gains.mul_(prior.amplitudes))

    def sites(self, cells: Tensor, elevations: Tensor, window: Window) -> Sites:
        sites = self.plain.sites(cells, elevations, window)
        if not sites:
            return sites
        unknown = torch.full_like(sites.height, torch.nan)
        return self.bias.applied(sites, self.plain.sites(sites.cells.T, unknown, window))


def _fields(case: Case) -> dict[str, Any]:
    return {field.name: getattr(case, field.name) for field in fields(Case)}
