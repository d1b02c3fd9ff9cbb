"""The chance of passing a threshold, from the Gaussian posterior that the members are drawn from.

Counting eight members reads an 8% risk as zero half the time. A mean and a spread know more. Where
the spread is only the members' estimate of it, the truth follows Student's t around the mean.
"""

import numpy as np
from scipy.special import ndtr, stdtr

Level = np.ndarray | float
GAUSSIAN_SPREAD = "posterior standard deviation"  # the long name of a spread that is a closed form
ANGLES = np.linspace(-np.pi / 2, np.pi / 2, 2049)  # t is tabulated at their tangents, for speed


def chance_above(members: np.ndarray, mean: np.ndarray, threshold: Level) -> np.ndarray:
    """(member, ...) and their expectation, (...) -> probabilities. Missing cells stay missing."""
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


def gaussian_chance(
    mean: np.ndarray, deviation: np.ndarray, threshold: Level, *, below: bool
) -> np.ndarray:
    """Under a Gaussian of known mean and standard deviation. Missing cells stay missing."""
    excess = threshold - mean if below else mean - threshold
    with np.errstate(divide="ignore", invalid="ignore"):
        chance = np.where(deviation == 0, np.heaviside(excess, 0), ndtr(excess / deviation))
    return chance.astype(np.float32)


def chance_beyond(
    members: np.ndarray, mean: np.ndarray, threshold: Level, *, below: bool, is_amount: bool
) -> np.ndarray:
    """An amount is near enough Gaussian in its square root, but for being dry so often."""
    if not is_amount:
        sign = -1 if below else 1
        return chance_above(sign * members, sign * mean, sign * threshold)
    roots, wet = np.sqrt(members), np.sign(members).mean(axis=0)
    above = np.minimum(chance_above(roots, roots.mean(axis=0), np.sqrt(threshold)), wet)
    above = np.where(threshold == 0, wet, above)
    return (1 - above) * (threshold > 0) if below else above
