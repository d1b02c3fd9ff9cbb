"""The prior's past errors at stations, and what they say about another time.

Each term of the covariance is split in two. The lasting part returns at the same time of day and
season. The passing part is weather, and is forgotten within days. For a given time, each station's
errors are averaged with the weights that best predict that time, and those means are kriged.
"""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from finefield.core.bias import Bias
from finefield.core.config import ModelConfig
from finefield.core.covariance import SiteCovariance, Term
from finefield.core.fitting import fit_scales
from finefield.core.noise import LASTING_POWER
from finefield.core.stations import Sites, Stations
from finefield.core.vecchia import Groups, find_groups

YEAR = 365.2425  # days
# Measured by `benchmarks/record.py DATA constants`, on training tables.
LASTING_SHARE = 0.35  # of a term's variance, before the record's own is fitted
PASSING_CORRELATION = 0.35  # of the rest, from one day to the next
# The lasting part's correlation half a day or half a year later, and the width of its peak as a
# share of that cycle.
DAILY, YEARLY = (0.15, 0.17), (0.5, 0.17)
MOST_TIMES = 128  # the most alike, from which a time's mean error is taken
FITTED_GROUPS, FITTED_TIMES = 1500, 30  # at most, that the passing part's sizes are fitted to
STRAY = 1.0, 0.7  # of their log variances from the prior's: all together, and each alone
PRIOR_DAYS = 4  # what the prior's sizes are worth against a record's
CLIPPED = 6.0  # median absolute deviations, beyond which a single reading counts no further


def _cyclic(apart: np.ndarray, floor: float, width: float) -> np.ndarray:
    """A periodic Gaussian correlation, at a distance in cycles."""
    return floor + (1 - floor) * np.exp(-0.5 * (np.sin(np.pi * apart) / (np.pi * width)) ** 2)


def correlations(days: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(2, day, other): of the lasting and the passing part, between times in days since 1970."""
    apart = np.abs(days[:, None] - others)
    lasting = _cyclic(apart, *DAILY) * _cyclic(apart / YEAR, *YEARLY)
    return np.stack([lasting, PASSING_CORRELATION**apart])


class Summary(NamedTuple):
    """A record's weighted mean over times, at the stations that have one."""

    stations: np.ndarray  # (station,): their indices in the record
    errors: Tensor  # (station,)
    amplitudes: Tensor  # (map + 1, station)
    gaps: Tensor  # (station,): the share of the passing variance that missing times add
    # (2,), for the lasting and the passing part at unit variance:
    variance: Tensor  # of the mean
    covariance: Tensor  # of the mean with the wanted time


@dataclass(frozen=True, eq=False)
class ErrorRecord:
    """It holds nothing fitted, so leaving a station out leaves no trace of it."""

    places: pd.DataFrame  # each station's name, lon, lat, elevation (m), row and column
    days: np.ndarray  # (time,), since 1970
    errors: np.ndarray  # (time, station): readings minus the prior mean; NaN for none
    period: np.ndarray  # (time,): its index into `amplitudes`, by month and time of day
    amplitudes: np.ndarray  # (period, map + 1, station): the prior's; last a reading's own error
    has_coarse: bool
    _passing: dict[tuple[Term, ...], Tensor] = field(default_factory=dict, init=False)
    _persistence: dict[tuple[Term, ...], float] = field(default_factory=dict, init=False)

    def of_stations(self, kept: np.ndarray) -> ErrorRecord:
        """`kept` has a boolean for each station."""
        arrays = {"errors": self.errors[:, kept], "amplitudes": self.amplitudes[..., kept]}
        return replace(self, places=self.places[kept], **arrays)  # type: ignore[arg-type]

    @cached_property
    def _has_errors(self) -> np.ndarray:
        """(time,)."""
        return np.isfinite(self.errors).any(1)

    def _weights(self, day: float) -> tuple[np.ndarray, np.ndarray]:
        """The times that best predict `day`, and their weights. Its own readings are left out, as
        they are assimilated."""
        shares = np.array([LASTING_SHARE, 1 - LASTING_SHARE])
        times = np.flatnonzero((self.days != day) & self._has_errors)
        alike = shares @ correlations(self.days[times], np.array([day]))[..., 0]
        best = np.argsort(-alike, kind="stable")[:MOST_TIMES]
        days = self.days[times[best]]
        among = np.tensordot(shares, correlations(days, days), 1) + 0.01 * np.eye(len(days))
        weights = np.linalg.solve(among, alike[best])
        return times[best][weights > 0], weights[weights > 0] / weights[weights > 0].sum()

    def summary(self, day: float) -> Summary | None:
        """None if the record has no other time."""
        times, weights = self._weights(day)
        if not len(times):
            return None
        stations = np.flatnonzero(np.isfinite(self.errors[times]).any(0))
        errors = self.errors[times][:, stations].astype(float)
        own = weights[:, None] * np.isfinite(errors)
        own /= own.sum(0)
        # What all stations share at a time is set apart, so that gaps do not pass for a bias.
        level = np.nanmedian(errors, 1, keepdims=True) * (not self.has_coarse)
        usual = np.nanmedian(errors - level, 0)
        shared = np.nanmedian(errors - level - usual, 1)
        usual = np.nanmedian(errors - level - shared[:, None], 0)
        rest = errors - level - usual - shared[:, None]
        limit = max(CLIPPED * np.nanmedian(np.abs(rest)), 1.0)
        means = usual + weights @ shared + np.nansum(own * rest.clip(-limit, limit), 0)
        by_period = pd.DataFrame(own).groupby(self.period[times]).sum()
        amplitudes = np.nan_to_num(self.amplitudes[by_period.index][..., stations])
        days = self.days[times]
        found = (
            means,
            np.einsum("ps,pms->ms", by_period.to_numpy(), amplitudes),
            (np.square(own).sum(0) - np.square(weights).sum()).clip(0),
            correlations(days, days) @ weights @ weights,
            correlations(days, np.array([day]))[..., 0] @ weights,
        )
        return Summary(stations, *(torch.tensor(values).float() for values in found))

    def _cells(self, stations: np.ndarray) -> Tensor:
        return torch.tensor(self.places[["row", "column"]].to_numpy(np.int64)[stations])

    def _anomalies(self, time: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The stations of a time that have other times too, their errors minus the mean of those,
        and the variance of that for a passing part of unit variance."""
        if (summary := self.summary(self.days[time])) is None:
            return np.zeros(0, int), np.zeros(0), np.zeros(0)
        anomalies = self.errors[time, summary.stations] - summary.errors.numpy()
        known = np.isfinite(anomalies)
        if not known.any():
            return np.zeros(0, int), np.zeros(0), np.zeros(0)
        middle = np.median(anomalies[known])
        limit = max(CLIPPED * np.median(np.abs(anomalies[known] - middle)), 1.0)
        anomalies = (anomalies - middle).clip(-limit, limit) + middle * self.has_coarse
        variance = (1 + summary.variance[1] - 2 * summary.covariance[1] + summary.gaps).numpy()
        return summary.stations[known], anomalies[known], variance[known]

    def _fit_passing(self, terms: tuple[Term, ...]) -> Tensor:
        """(term + 1,): the passing part's variances, as shares of the prior's, over all times."""
        count = min(len(self.days), FITTED_TIMES)
        blocks, groups, values, first = [], [], [], 0
        for time in np.random.default_rng(0).permutation(len(self.days))[:count]:
            stations, anomalies, variance = self._anomalies(time)
            if not len(stations):
                continue
            maps = self.amplitudes[self.period[time]][:, stations]
            maps = torch.tensor(maps * np.sqrt(variance * (1 - LASTING_SHARE))).float()
            covariance = SiteCovariance(terms, maps[:-1], self._cells(stations))
            near = find_groups(covariance.cells, covariance.aspect).first(FITTED_GROUPS // count)
            own = torch.diag_embed(maps[-1][near.stations] ** 2)
            blocks.append(torch.stack([*covariance.terms_among(near.stations), own]))
            groups.append((near.stations + first, near.present))
            values.append(torch.tensor(anomalies).float())
            first += len(stations)
        if not values:
            return torch.full((len(terms) + 1,), 1 - LASTING_SHARE)
        pooled = Groups(*map(torch.cat, zip(*groups, strict=True)))
        prior = STRAY[0] ** 2 + STRAY[1] ** 2 * torch.eye(len(terms) + 1)
        noise = torch.full((first,), 1e-4)
        scales = fit_scales(torch.cat(blocks, 1), pooled, torch.cat(values), noise, prior)
        # A few days may all be calm, however many stations agree on it.
        days = len(np.unique(self.days // 1))
        return (1 - LASTING_SHARE) * scales ** (2 * days / (days + PRIOR_DAYS))

    def _means(
        self, config: ModelConfig, terms: tuple[Term, ...], summary: Summary, shares: Tensor
    ) -> Stations:
        """The stations' means as readings of a field of their own, so that its covariance is
        fitted, and its outliers are found, as any date's are. `shares` are (2, term + 1)."""
        maps, variance = summary.amplitudes, summary.variance @ shares
        prior = SiteCovariance(terms, maps[:-1], self._cells(summary.stations))
        local = torch.tensor([not term.kernel.is_uniform for term in terms])
        weather = prior.scaled((shares[1, :-1] * local).sqrt()).amplitudes.square().sum(0)
        weather += shares[1, -1] * maps[-1] ** 2
        values = summary.errors
        heights = self.places["elevation"].to_numpy(np.float32)[summary.stations] / 1000
        sites = replace(
            Sites(**{name.name: torch.zeros_like(values) for name in fields(Sites)}),
            cells=prior.cells.T,
            height=torch.tensor(heights),
            amplitudes=prior.scaled(variance[:-1].sqrt()).amplitudes,
            noise=(variance[-1] * maps[-1] ** 2 + summary.gaps * weather).sqrt(),
        )
        return Stations(config, terms, sites, values, torch.full_like(values, torch.nan))

    def bias(self, config: ModelConfig, terms: tuple[Term, ...], day: float) -> Bias | None:
        """What the record says of a time. None if it holds no other time."""
        if (summary := self.summary(day)) is None:
            return None
        if terms not in self._passing:
            self._passing[terms] = self._fit_passing(terms)
        # What the model expects and the weather does not bring is likely to last.
        passing = self._passing[terms]
        shares = torch.stack([(1 - passing).clamp(min=LASTING_SHARE), passing])
        means = self._means(config, terms, summary, shares)
        fitted = torch.cat([means.fit.scales, means.fit.noise_scale[None]]) ** 2
        parts = torch.stack([fitted * shares[0], passing])
        covariance = summary.covariance @ parts
        total, slope = parts.sum(0), covariance / (summary.variance @ parts)
        if not self.has_coarse:  # each time's level is then as unknown as ever
            is_level = torch.tensor([*(term.kernel.is_uniform for term in terms), False])
            total, slope = total.where(~is_level, 1), slope.where(~is_level, 0)
        before = summary.variance @ shares  # the means' variances, as `means` has them unfitted
        return Bias.of(
            means,
            reach=(slope * fitted * before.sqrt())[:-1],
            own=(slope * fitted * before)[-1] * summary.amplitudes[-1] ** 2,
            total=total,
            lasting=parts[0],
            explained=slope * covariance,
        )

    def persistence(self, config: ModelConfig, terms: tuple[Term, ...]) -> float | None:
        """Of members from day to day, so that their lasting part is what the record leaves open.

        It is one number for all times, or members would not be coherent.
        """
        if terms not in self._persistence:
            if (bias := self.bias(config, terms, self.days[-1] + 7)) is None:
                return None
            share = bias.lasting_share
            self._persistence[terms] = min(share ** (1 / LASTING_POWER), 0.99)
        return self._persistence[terms]
