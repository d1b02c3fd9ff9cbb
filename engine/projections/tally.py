"""Sums that take one time after another, so that memory does not grow with the dates."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from finefield.files import replacing

BINS = 1 << 16
FIELDS = ("native", "interpolated", "downscaled")


class Step(NamedTuple):
    """One time on the fine grid. `native` has each coarse value on all of its fine cells."""

    date: str
    native: np.ndarray  # (y, x)
    interpolated: np.ndarray  # (y, x)
    members: np.ndarray  # (member, y, x)
    mean: np.ndarray  # (y, x): the closed form where there is one, or else the members' mean

    def fields(self) -> np.ndarray:
        """(field, y, x), in the order of `FIELDS`. A cell missing in one is missing in all."""
        stack = np.stack([self.native, self.interpolated, self.mean], dtype=float)
        return np.where(np.isfinite(stack).all(0), stack, np.nan)


def domain_mean(maps: np.ndarray, area: np.ndarray) -> np.ndarray:
    """(..., y, x) -> (...), over the cells that have a value."""
    return np.nansum(maps * area, (-2, -1)) / (np.isfinite(maps) * area).sum((-2, -1))


def _root(values: np.ndarray) -> np.ndarray:
    return np.copysign(np.sqrt(np.abs(values)), values)


class Histogram:
    """Bins are even in the square root, so both drizzle and cloudbursts are resolved."""

    def __init__(self, limits: tuple[float, float]) -> None:
        self.low, high = _root(np.array(limits))
        self.width = (high - self.low) / BINS
        self.weights = np.zeros(BINS)

    def add(self, values: np.ndarray, weights: np.ndarray | float = 1.0) -> None:
        known = np.isfinite(values)
        bins = ((_root(values[known]) - self.low) / self.width).clip(0, BINS - 1).astype(int)
        self.weights += np.bincount(bins, np.broadcast_to(weights, values.shape)[known], BINS)

    def _values(self, bins: np.ndarray) -> np.ndarray:
        """Lower edges, so that a dry cell stays exactly 0."""
        roots = self.low + self.width * bins
        return roots * np.abs(roots)

    def percentiles(self, percents: np.ndarray) -> np.ndarray:
        below = self.weights.cumsum()
        return self._values(np.searchsorted(below, np.asarray(percents) / 100 * below[-1]))

    def shares(self, edges: np.ndarray) -> np.ndarray:
        """The share of the weight between each two edges."""
        counted, _ = np.histogram(self._values(np.arange(BINS)), edges, weights=self.weights)
        return counted / self.weights.sum()


class Tally:
    """What the diagnostics need of one period."""

    def __init__(self, area: np.ndarray, limits: tuple[float, float]) -> None:
        self.area, self.steps = area, 0
        self._sums, self._counts = np.zeros((len(FIELDS), *area.shape)), np.zeros(area.shape, int)
        self._variances = np.zeros(area.shape)  # of the members' mean
        self.values = {"native": Histogram(limits), "downscaled": Histogram(limits)}
        self.spread = Histogram((0, limits[1] - limits[0]))  # of each time, over the domain
        self.highest: Step | None = None  # the time with the highest native domain mean
        self.highest_mean = -np.inf

    def add(self, step: Step) -> None:
        fields = step.fields()
        present = np.isfinite(fields[0])
        self.steps += 1
        self._sums += np.nan_to_num(fields)
        self._counts += present
        self.values["native"].add(fields[0], self.area)
        self.values["downscaled"].add(step.members, self.area * present)
        if len(step.members) > 1:
            variance = step.members.var(0, ddof=1)
            self._variances += np.nan_to_num(variance) / len(step.members)
            self.spread.add(domain_mean(variance[None], self.area) ** 0.5)
        if (mean := float(domain_mean(fields[0], self.area))) > self.highest_mean:
            self.highest, self.highest_mean = step, mean

    @property
    def _totals(self) -> dict[str, np.ndarray]:
        histograms = self.values | {"spread": self.spread}
        weights = {f"{name}_weights": each.weights for name, each in histograms.items()}
        return {"sums": self._sums, "variances": self._variances, "counts": self._counts, **weights}

    def absorb(self, other: Tally) -> None:
        """Adds another coarse member's times."""
        for name, total in self._totals.items():
            total += other._totals[name]
        self.steps += other.steps
        if other.highest_mean > self.highest_mean:
            self.highest, self.highest_mean = other.highest, other.highest_mean

    def save(self, path: Path) -> None:
        assert self.highest
        numbers: dict[str, Any] = {"steps": self.steps, "highest_mean": self.highest_mean}
        with replacing(path) as draft:
            np.savez(draft, allow_pickle=False, **numbers, **self._totals, **self.highest._asdict())

    def load(self, path: Path) -> None:
        with np.load(path) as saved:
            for name, total in self._totals.items():
                total[...] = saved[name]
            self.steps, self.highest_mean = int(saved["steps"]), float(saved["highest_mean"])
            self.highest = Step(str(saved["date"]), *(saved[name] for name in Step._fields[1:]))

    @property
    def means(self) -> np.ndarray:
        """(field, y, x): the mean over the period's times."""
        return self._sums / np.where(self._counts, self._counts, np.nan)

    @property
    def sampling_variance(self) -> np.ndarray:
        """(y, x): of the period's mean, if that is the members' own."""
        return self._variances / np.where(self._counts, self._counts, np.nan) ** 2

    @property
    def nbytes(self) -> int:
        kept = sum(maps.nbytes for maps in self.highest[1:]) if self.highest else 0
        return kept + sum(total.nbytes for total in self._totals.values())
