"""The mean, spread and interval of a quantity that was computed in each member."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

LEVEL = 0.9
ROUNDING = 0.01  # K: more than that of a store's maps


class Summary(NamedTuple):
    mean: np.ndarray
    spread: np.ndarray
    low: np.ndarray
    high: np.ndarray
    level: float  # the chance that the truth lies from low to high


def summarise(members: np.ndarray, centre: np.ndarray | None = None) -> Summary:
    """(member, ...) -> (...). `centre` is the expected value of a quantity that is Gaussian.

    Then the truth follows Student's t around it, for any number of members. Other quantities may
    be skewed or bounded, so they get the members' own percentiles; n members can hold no more
    than (n - 1) / (n + 1) of the cases, and the level says so.
    """
    count, own_mean = len(members), members.mean(axis=0)
    mean = own_mean if centre is None else centre
    if count < 2:
        unknown = np.full_like(mean, np.nan)
        return Summary(mean, unknown, unknown, unknown, np.nan)
    spread = members.std(axis=0, ddof=1)
    if centre is None:
        level = min(LEVEL, (count - 1) / (count + 1))
        ends = [(1 - level) / 2, (1 + level) / 2]
        low, high = np.quantile(members, ends, axis=0, method="weibull")
        return Summary(mean, spread, low, high, level)
    scale, freedom = spread * (1 + 1 / count) ** 0.5, count - 1
    if (abs(own_mean - centre) > ROUNDING).any():  # a closed form, not the members' average
        scale = spread = np.sqrt(np.square(members - centre).mean(axis=0))
        freedom = count
    reach = stdtrit(freedom, (1 + LEVEL) / 2) * scale
    return Summary(mean, spread, mean - reach, mean + reach, LEVEL)
