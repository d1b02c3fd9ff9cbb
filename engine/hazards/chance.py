"""The chance of passing a threshold, from the Gaussian posterior that the members are drawn from.

Counting eight members reads an 8% risk as zero half the time. Their mean and spread know more. As
the spread is itself an estimate, the truth follows Student's t around the mean.
"""

import numpy as np
from scipy.special import stdtr

ANGLES = np.linspace(-np.pi / 2, np.pi / 2, 2049)  # t is tabulated at their tangents, for speed


def chance_above(
    members: np.ndarray, mean: np.ndarray, threshold: np.ndarray | float, *, gaussian: bool = True
) -> np.ndarray:
    """(member, ...) and their expectation, (...) -> probabilities. Missing cells stay missing."""
    if not gaussian:  # rain has a skew, and an atom at zero
        return np.heaviside(members - threshold, 0).mean(axis=0)
    count, departures = len(members), members - mean
    variance, freedom = np.square(departures).mean(axis=0), count
    if not (np.abs(departures.mean(axis=0)) > 1e-4).any():  # the mean is the members' own average
        variance, freedom = variance * (count + 1) / max(count - 1, 1), max(count - 1, 1)
    excess = mean - threshold
    angle = np.arctan2(excess, np.sqrt(variance))
    place = np.rint(np.nan_to_num(angle / np.pi + 0.5) * (len(ANGLES) - 1)).astype(np.int32)
    table = stdtr(freedom, np.tan(ANGLES)).astype(np.float32)
    chance = np.where(variance > 0, table[place], excess > 0)
    return np.where(np.isfinite(angle), chance, np.float32("nan"))
