"""Spells and sums are computed for each member, and only then summarised."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np
import xarray as xr

from finefield.data.times import DAY, HOUR
from finefield.errors import InputError
from finefield.hazards.chance import chance_beyond
from finefield.hazards.spells import Spells

INTERVAL = (0.1, 0.9)
STATISTICS = ["mean", "low", "high"]


def summarise(members: np.ndarray) -> np.ndarray:
    """(member, ...) -> (STATISTICS, ...). Member k of n stands at k / (n + 1) of the way up."""
    ordered, count = np.sort(members, axis=0), len(members)
    bounds = []
    for share in INTERVAL:
        rank, part = divmod(min(max(share * (count + 1) - 1, 0), count - 1), 1)
        bounds.append((1 - part) * ordered[int(rank)] + part * ordered[int(np.ceil(rank + part))])
    return np.stack([members.mean(axis=0), *bounds])


def assess(
    steps: Iterable[tuple[np.ndarray, np.ndarray]],
    seconds: Sequence[int],
    threshold: np.ndarray | float,
    weights: Mapping[str, np.ndarray],
    *,
    below: bool = False,
    is_amount: bool = False,
) -> xr.Dataset:
    """Maps on the dimensions y and x, and each of `weights` summed over the cells affected.

    Args:
        steps: for each time, the members, (member, y, x), and their expectation, (y, x).
        seconds: the times, ascending. Durations are left out unless two lie within a day.
        threshold: one value, or a (y, x) map.
        weights: (y, x) maps such as the area or the people of each cell.
    """
    gaps = [later - earlier for earlier, later in pairwise(seconds)]
    length, sign = min(gaps, default=np.inf), -1 if below else 1
    chances, totals, spells = [], [], None
    flat = np.nan_to_num(np.array([weight.ravel() for weight in weights.values()], float))
    if (flat < 0).any():
        raise InputError("The population is negative in places. Check its value for missing cells.")
    for gap, (members, mean) in zip([None, *gaps], steps, strict=True):
        excess = sign * (members - threshold)
        chances.append(chance_beyond(members, mean, threshold, below=below, is_amount=is_amount))
        totals.append(summarise((excess > 0).reshape(len(excess), -1) @ flat.T))
        spells = spells or Spells(excess.shape)
        spells.add(excess, follows=gap is not None and gap < 1.5 * length)

    found = xr.Dataset(
        {"chance": (("time", "y", "x"), np.stack(chances))}, {"statistic": STATISTICS}
    )
    for name, total in zip(weights, np.transpose(totals, (2, 1, 0)), strict=True):
        found[name] = ("statistic", "time"), total
    if spells and length <= DAY:
        unit, name = (DAY, "days") if length == DAY else (HOUR, "hours")
        sums = {"duration": spells.steps, "longest_spell": spells.longest, "excess": spells.excess}
        for key, steps_counted in sums.items():
            found[key] = ("statistic", "y", "x"), summarise(steps_counted) * (length / unit)
        found.attrs["time_unit"] = name
    return found
