"""The part of the prior's error that a record predicts, and a case that is corrected for it."""

import bisect
import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import torch
from scipy.spatial import KDTree
from torch import Tensor

from finefield.core.case import Case
from finefield.core.covariance import Covariance, GridCovariance, SiteCovariance, Term
from finefield.core.kernels import Kernel, ground_scale
from finefield.core.kriging import GROUPS_AT_ONCE, nearest, neighbourhoods
from finefield.core.observations import Window
from finefield.core.stations import Sites, Stations

SAME_HEIGHT = 0.015  # km: a site this near to a station of its cell has that station's own bias
MOST_CHECKED = 200  # stations at which the kriging variance is worked out
# The kriging variance has terms of these lengths, in cells. Each gathers that of the prior's terms
# which are shorter than its limit.
GAP_LENGTHS, GAP_LIMITS = (0.0, 3.0, 12.0), (1.0, 6.0, math.inf)
OWN_REACH = 0.25  # of the stations' spacing: over this distance the variance falls to none at one


@dataclass(frozen=True, eq=False)
class Bias:
    """The mean is kriged exactly, and the prior's terms lose the variance that it explains.

    Between the stations some of that comes back, as terms of its own: a time's readings at the same
    stations must not narrow it again. The share that a term keeps explained is taken to be its
    squared correlation with the nearest station, times a `skill` that makes the total right for
    stations that are left out.
    """

    sites: SiteCovariance  # of the record's means with the wanted time's errors
    height: Tensor  # (station,), km
    weights: Tensor  # (station,)
    own: Tensor  # (station,): each thermometer's own bias
    # (term + 1,), as shares of the prior's variances; last a reading's own error:
    total: Tensor  # the lasting and the passing part together
    explained: Tensor  # by the record, at a station
    skill: float
    spacing: float  # of the stations, in cells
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
        skill = float(variances.sum() / (variances.sum() + means.fit.variance[first].sum()))
        near, spacing = torch.zeros_like(variances), 1.0
        if len(means) > 1:
            apart = _apart(fitted, fitted.cells[first], fitted.cells[groups[:, 1]])
            near, spacing = _nearness(fitted, apart), max(float(apart.median()), 1.0)
            left = means.left_out(groups)[1] - means.fit.variance[first]
            skill = float(((variances.sum() - left.sum()) / (near * variances).sum()).clamp(0, 1))
        removed = skill * near * (explained / lasting)[:-1, None]
        open_part = (variances * (1 - removed).clamp(min=0)).sum()
        whole = (variances * ((total / lasting)[:-1, None] - removed)).sum()
        stations = means.covariance.scaled(reach), means.sites.height, weights, own * weights
        return cls(*stations, total, explained, skill, spacing, float(open_part / whole))

    @cached_property
    def _first_gap(self) -> int:
        """The gaps' terms follow the air's."""
        return sum(term.source == "air" for term in self.sites.terms)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        own, aspect = self.sites.terms, self.sites.aspect
        gaps = (Term(f"gap {length}", Kernel(length, aspect)) for length in GAP_LENGTHS)
        return *own[: self._first_gap], *gaps, *own[self._first_gap :]

    @property
    def _gains(self) -> Tensor:
        return (self.total - self.explained)[:-1].sqrt()

    def _gaps(self, prior: Covariance, cells: Tensor) -> Tensor:
        """(gap, n): their maps, from the prior's (map, n) at (n, 2) cells."""
        sites, cells = self.sites, cells.cpu()
        apart = _apart(
            sites, cells, sites.cells[nearest(sites.cells, sites.aspect, cells, 1)[:, 0]]
        )
        skill = self.skill + (1 - self.skill) * torch.exp(-apart / (OWN_REACH * self.spacing))
        shares = self.explained[:-1, None] * (1 - skill * _nearness(sites, apart)).clamp(min=0)
        variances = prior.amplitudes.new_zeros(len(GAP_LENGTHS), len(cells))
        for share, (term, maps) in zip(shares.to(variances), prior.by_term(), strict=True):
            gap = bisect.bisect_left(GAP_LIMITS, term.kernel.length)
            variances[gap] += share * maps.square().sum(0)
        return variances.sqrt_()

    def amplitudes(self, prior: Tensor, of_cells: Tensor, cells: Tensor) -> Tensor:
        """(map, n), for `terms`: from the prior's at some places, and at their (n, 2) cells."""
        terms = self.sites.terms
        kept = Covariance(terms, prior).scaled(self._gains.to(prior)).amplitudes
        air = sum(term.rank for term in terms[: self._first_gap])
        return torch.cat([kept[:air], self._gaps(Covariance(terms, of_cells), cells), kept[air:]])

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
            amplitudes=self.amplitudes(sites.amplitudes, cells.amplitudes, sites.cells.T),
            noise=sites.noise * factor,
        )

    def undone(self, sites: Sites) -> Sites:
        """With the mean and the variances that they had before, as leave-one-out scores need."""
        parts = Covariance(self.terms, sites.amplitudes).by_term()
        maps = torch.cat([maps for term, maps in parts if not is_gap(term)])
        maps = Covariance(self.sites.terms, maps).scaled(1 / self._gains.to(maps)).amplitudes
        own, factor = self._own(sites)
        sites = replace(sites, amplitudes=maps, noise=sites.noise / factor)
        return replace(sites, mean=sites.mean - self._kriged(sites) - own)


def is_gap(term: Term) -> bool:
    return term.name.startswith("gap")


def _apart(covariance: Covariance, cells: Tensor, others: Tensor) -> Tensor:
    """(n,): the distances between pairs of (n, 2) cells."""
    return ((cells - others) * ground_scale(covariance.aspect)).norm(dim=1)


def _nearness(covariance: Covariance, apart: Tensor) -> Tensor:
    """(term, n): each term's squared correlation at some distances."""
    return torch.stack([term.kernel.correlation(apart) for term in covariance.terms]).square_()


@dataclass(frozen=True, eq=False, kw_only=True)
class CorrectedCase(Case):
    """Its mean has the bias added, and its covariance is what the record leaves."""

    bias: Bias

    @classmethod
    def of(cls, case: Case, bias: Bias, persistence: float) -> CorrectedCase:
        changes: dict[str, Any] = {"predicted": case.prediction, "persistence": persistence}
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
    def terms(self) -> tuple[Term, ...]:
        return self.bias.terms

    @cached_property
    def covariance(self) -> GridCovariance:
        prior = self.plain.covariance
        cells = torch.cartesian_prod(
            *(torch.arange(axis.start, axis.stop) for axis in prior.window)
        )
        flat = prior.amplitudes.flatten(1)
        maps = self.bias.amplitudes(flat, flat, cells).unflatten(1, prior.amplitudes.shape[1:])
        return GridCovariance(self.terms, maps, prior.window)

    def sites(self, cells: Tensor, elevations: Tensor, window: Window) -> Sites:
        sites = self.plain.sites(cells, elevations, window)
        if not sites:
            return replace(
                sites, amplitudes=sites.mean.new_zeros(sum(t.rank for t in self.terms), 0)
            )
        unknown = torch.full_like(sites.height, torch.nan)
        return self.bias.applied(sites, self.plain.sites(sites.cells.T, unknown, window))


def _fields(case: Case) -> dict[str, Any]:
    return {field.name: getattr(case, field.name) for field in fields(Case)}
