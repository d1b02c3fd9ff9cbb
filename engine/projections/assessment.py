"""The projection diagnostics of Winterstetter, *Climate downscaling using diffusion models*."""

import dataclasses

import numpy as np
import pandas as pd
import scipy  # it imports `stats`, which takes half a second, only when that is used

from finefield.projections.periods import Period
from finefield.projections.tally import FIELDS, Histogram, Step, Tally, domain_mean
from finefield.settings import Settings
from finefield.variables import Variable

PERCENTILES = np.array([1, 5, *range(10, 100, 10), 95, 99, 99.9])
FALSE_DISCOVERIES = 0.1  # as Wilks (2016) advises for maps, doi:10.1175/BAMS-D-15-00267.1
GIGATONNES = 1e-6  # in 1 mm of water on 1 km²


@dataclasses.dataclass(frozen=True, eq=False)
class Assessment:
    """One variable's periods, the first of which is the reference. Means are weighted by area."""

    variable: Variable
    settings: Settings
    model: str
    time_step: str  # "day", "year", ...
    lon: np.ndarray  # (y, x)
    lat: np.ndarray  # (y, x)
    area: np.ndarray  # (y, x), km²
    tallies: dict[Period, Tally]
    notes: tuple[str, ...] = ()
    is_exact: bool = False  # whether the downscaled means are closed forms, free of any seed
    # Of an ensemble: each coarse member's downscaled mean in each period, (period, y, x).
    member_means: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    @property
    def periods(self) -> list[Period]:
        return list(self.tallies)

    @property
    def is_amount(self) -> bool:
        """Whether the variable has a true zero, and so a mass and ratios."""
        return self.variable.accumulates

    @property
    def nbytes(self) -> int:
        parts: list[Tally | np.ndarray] = [*self.tallies.values(), *self.member_means.values()]
        return sum(part.nbytes for part in parts) + 3 * self.area.nbytes

    def change(self, period: Period) -> dict[str, np.ndarray]:
        """Maps of a period's mean minus the reference's."""
        _, interpolated, downscaled = (
            self.tallies[period].means - self.tallies[self.periods[0]].means
        )
        return {
            "interpolated": interpolated,
            "downscaled": downscaled,
            "difference": downscaled - interpolated,
        }

    def beyond_noise(self, period: Period) -> np.ndarray:
        """The change's difference, with zero wherever the members' sampling noise explains it."""
        difference = self.change(period)["difference"]
        if self.is_exact:
            return difference
        reference, own = (self.tallies[p].sampling_variance for p in (self.periods[0], period))
        variance = reference + own
        tested, is_real = variance > 0, np.zeros(difference.shape, bool)
        chances = 2 * scipy.special.ndtr(-abs(difference[tested]) / np.sqrt(variance[tested]))
        is_real[tested] = scipy.stats.false_discovery_control(chances) < FALSE_DISCOVERIES
        return difference * is_real

    def member_changes(self, period: Period) -> np.ndarray:
        """(coarse member, y, x): each one's downscaled change since the reference."""
        later = self.periods.index(period)
        return np.stack([means[later] - means[0] for means in self.member_means.values()])

    def member_signals(self) -> pd.DataFrame:
        """Their domain means: a row for each coarse member, and a column for each later period."""
        later = self.periods[1:]
        signals = {p.name: domain_mean(self.member_changes(p), self.area) for p in later}
        return pd.DataFrame(signals, list(self.member_means))

    def correction(self, period: Period) -> np.ndarray:
        """The map of what the model adds to the interpolation, on average."""
        _, interpolated, downscaled = self.tallies[period].means
        return downscaled - interpolated

    def domain_means(self) -> pd.DataFrame:
        """A row for each period, and a column for each of `FIELDS`."""
        means = [domain_mean(tally.means, self.area) for tally in self.tallies.values()]
        return pd.DataFrame(means, [period.name for period in self.periods], FIELDS)

    def signals(self) -> pd.DataFrame:
        """The change of the domain means since the reference."""
        means = self.domain_means()
        return (means - means.iloc[0]).iloc[1:]

    def offsets(self) -> pd.DataFrame:
        """The downscaled domain mean minus each other field's; for an amount, in percent of it."""
        means = self.domain_means()
        others = means.drop(columns="downscaled")
        offsets = others.rsub(means["downscaled"], axis=0)
        return 100 * offsets / others if self.is_amount else offsets

    def masses(self) -> pd.DataFrame:
        """An amount in mm as gigatonnes of water per time step."""
        areas = [self.area[np.isfinite(tally.means[0])].sum() for tally in self.tallies.values()]
        return self.domain_means().mul(areas, axis=0) * GIGATONNES

    def highest(self, period: Period | None = None) -> Step:
        """The hottest or the wettest time that was downscaled, in one period or in any."""
        tallies = [self.tallies[period]] if period else self.tallies.values()
        step = max(tallies, key=lambda tally: tally.highest_mean).highest
        assert step
        return step

    def highest_table(self, period: Period | None = None) -> pd.DataFrame:
        """Its mean and peak in each field, and what interpolation and then the model changed."""
        step = self.highest(period)
        fields = step.fields()
        peaks = np.nanmax(fields, (1, 2))
        rows = {
            "domain mean": domain_mean(fields, self.area),
            "highest cell": peaks,
            "highest cell of a member": [*peaks[:2], np.median(np.nanmax(step.members, (1, 2)))],
        }
        table = pd.DataFrame(rows, FIELDS).T
        effects = table.diff(axis=1)[list(FIELDS[1:])]
        return table.join(effects.set_axis(["by interpolation", "by the model"], axis=1))

    def percentiles(self, field: str = "downscaled") -> pd.DataFrame:
        """Of all cells, times and members: a row for each percentile, a column for each period."""
        columns = {
            p.name: t.values[field].percentiles(PERCENTILES) for p, t in self.tallies.items()
        }
        return pd.DataFrame(columns, PERCENTILES)

    def shifts(self, field: str = "downscaled") -> pd.DataFrame:
        percentiles = self.percentiles(field)
        return percentiles.sub(percentiles.iloc[:, 0], axis=0).iloc[:, 1:]

    def distributions(self, field: str = "downscaled", bins: int = 60) -> pd.DataFrame:
        """Each period's share of values in each bin, indexed by the bins' centres."""
        span = self._edges([tally.values["downscaled"] for tally in self.tallies.values()], bins)
        return self._binned([tally.values[field] for tally in self.tallies.values()], span)

    def spreads(self, bins: int = 20) -> pd.DataFrame:
        """The same for each time's ensemble spread. It needs two members."""
        histograms = [tally.spread for tally in self.tallies.values()]
        return self._binned(histograms, self._edges(histograms, bins))

    def spread_quartiles(self) -> pd.DataFrame:
        rows = {
            p.name: t.spread.percentiles(np.array([25, 50, 75])) for p, t in self.tallies.items()
        }
        return pd.DataFrame(rows, ["lower quartile", "median", "upper quartile"]).T

    def sampling_noise(self, period: Period) -> float:
        """The standard error of a cell of a period's mean map, due to the finite ensemble."""
        if self.is_exact:
            return 0.0
        if self.settings.members < 2:
            return np.nan
        return float(domain_mean(self.tallies[period].sampling_variance, self.area)) ** 0.5

    @staticmethod
    def _edges(histograms: list[Histogram], bins: int) -> np.ndarray:
        ends = np.array(
            [histogram.percentiles(np.array([0.01, 99.99])) for histogram in histograms]
        )
        return np.linspace(ends.min(), max(ends.max(), ends.min() + 1e-3), bins + 1)

    def _binned(self, histograms: list[Histogram], edges: np.ndarray) -> pd.DataFrame:
        shares = {p.name: h.shares(edges) for p, h in zip(self.periods, histograms, strict=True)}
        return pd.DataFrame(shares, (edges[1:] + edges[:-1]) / 2)
