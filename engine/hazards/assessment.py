"""Areas, spells and sums beyond a threshold: counted in each member, and then summarised."""

from collections.abc import Iterable, Mapping

import numpy as np

from finefield.data.times import DAY, HOUR, SHORTEST_DAY

QUANTILES = (0.1, 0.9)
STATISTICS = ["mean", "low", "high"]


def mean_and_interval(members: np.ndarray) -> np.ndarray:
    """(member, ...) -> (STATISTICS, ...). Member k of n is the quantile k / (n + 1)."""
    ordered, count = np.sort(members, axis=0), len(members)
    ends = []
    for quantile in QUANTILES:
        rank, part = divmod(min(max(quantile * (count + 1) - 1, 0), count - 1), 1)
        ends.append((1 - part) * ordered[int(rank)] + part * ordered[int(np.ceil(rank + part))])
    return np.stack([members.mean(axis=0), *ends])


def _lengths(begins: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, str]:
    """How long each step lasts, and in what unit. There is no unit if they cannot be summed."""
    seconds = ends - begins
    if (begins[1:] < ends[:-1]).any() or seconds.min() <= 0 or seconds.max() > DAY + HOUR:
        return np.zeros(len(seconds)), ""
    if seconds.min() >= SHORTEST_DAY:  # a local day has 23 or 25 hours when the clocks change
        return np.ones(len(seconds)), "days"
    return seconds / HOUR, "hours"


def assess(
    excesses: Iterable[np.ndarray],
    intervals: tuple[np.ndarray, np.ndarray],
    weights: Mapping[str, np.ndarray],
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], str]:
    """Sums of `weights` over the cells affected, maps of sums over time, and their unit of time.

    The first are (STATISTICS, time). The maps are (STATISTICS, y, x), if there is a unit.

    Args:
        excesses: for each time, how far the members are beyond the threshold, (member, y, x).
            They are taken one at a time, so that memory does not grow with the period.
        intervals: when each time begins and ends, in seconds and ascending. A gap ends a spell.
        weights: (y, x) maps such as the area or the people of each cell.
    """
    begins, ends = intervals
    lengths, unit = _lengths(begins, ends)
    continues = [False, *(begins[1:] == ends[:-1])]
    flat = np.nan_to_num(np.array([weight.ravel() for weight in weights.values()], float))
    totals = []
    duration = spell = longest = summed = np.zeros((), np.float32)
    for excess, length, follows in zip(excesses, lengths.tolist(), continues, strict=True):
        totals.append(mean_and_interval((excess > 0).reshape(len(excess), -1) @ flat.T))
        beyond = np.heaviside(excess, 0)  # unlike a comparison, it keeps a missing value missing
        spell = beyond * (spell + length if follows else length)
        longest = np.maximum(longest, spell)
        duration = duration + beyond * length
        summed = summed + beyond * length * excess

    series = dict(zip(weights, np.transpose(totals, (2, 1, 0)), strict=True))
    sums = {"duration": duration, "longest_spell": longest, "excess": summed} if unit else {}
    return series, {name: mean_and_interval(members) for name, members in sums.items()}, unit
