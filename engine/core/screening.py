"""The check for gross errors: each reading against the first guess and the other stations."""

import numpy as np
from scipy.spatial import KDTree

NEIGHBOURS = 8
DEVIATIONS = 8.0  # true residuals have long tails, in valleys on winter nights above all
UNVOUCHABLE = 2.5  # times the least gross error: neighbours that agree out here are wrong together
FEWEST_FOR_A_SCALE = 12
LOWER_QUARTILE = 0.3186  # of the absolute value of a standard normal


def gross_errors(
    places: np.ndarray, residuals: np.ndarray, deviations: np.ndarray, least: float
) -> np.ndarray:
    """Whether each reading is far from both the first guess and its neighbours' median.

    Args:
        places: (reading, 2), in even units.
        residuals: the readings less the first guess.
        deviations: how large each residual is expected to be. A day on which most are larger
            widens the limits to match.
        least: no reading nearer than this is set aside.
    """
    count = min(NEIGHBOURS, len(places) - 1)
    surprises = residuals
    if count > 0:
        found = KDTree(places).query(places, count + 1)[1]
        # Among readings at one place, a reading need not be its own first match.
        own_last = np.argsort(found == np.arange(len(places))[:, None], axis=1, kind="stable")
        others = np.take_along_axis(found, own_last[:, :count], axis=1)
        surprises = residuals - np.median(residuals[others], axis=1)
    scale = 1.0
    if len(places) >= FEWEST_FOR_A_SCALE:
        scale = max(1.0, np.quantile(np.abs(surprises) / deviations, 0.25) / LOWER_QUARTILE)
    limits = np.maximum(least, DEVIATIONS * scale * deviations)
    far = np.abs(residuals) > limits
    return far & ((np.abs(surprises) > limits) | (np.abs(residuals) > UNVOUCHABLE * least))
