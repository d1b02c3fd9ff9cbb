"""Where synthetic stations stand. Each layout maps heights and a count to flat cell indices."""

from collections.abc import Callable

import numpy as np
import torch

from finefield.core.regrid import blur
from finefield.core.synthetic import smooth_noise

CLUSTER_SIZE, VALLEY_WIDTH = 6.0, 5.0  # cells of blur
CLUSTERING, VALLEY_PREFERENCE = 1.5, 1.0  # log odds per standard deviation


def _highest(priority: np.ndarray, heights: np.ndarray, count: int) -> np.ndarray:
    """A larger count keeps the cells of a smaller one, so the masks are nested."""
    return np.argsort(np.where(np.isfinite(heights), -priority, np.inf), axis=None)[:count]


def scattered(heights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return _highest(rng.random(heights.shape), heights, count)


def clustered(heights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Bunched, and mostly below their surroundings, as real networks are."""
    depth = blur(torch.from_numpy(heights), VALLEY_WIDTH).numpy() - heights
    depth = np.clip(depth / (np.nanstd(depth) + 1e-6), -2, 2)
    log_odds = (
        CLUSTERING * smooth_noise(heights.shape, CLUSTER_SIZE, rng) + VALLEY_PREFERENCE * depth
    )
    return _highest(log_odds + rng.gumbel(size=heights.shape), heights, count)


def regular(heights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """A lattice with about `count` cells. Lattices are not nested."""
    if count == 0:
        return np.zeros(0, int)
    step = np.sqrt(np.isfinite(heights).sum() / count)
    axes = (np.arange(rng.random() * min(step, n), n, step).astype(int) for n in heights.shape)
    cells = np.ravel_multi_index(np.ix_(*axes), heights.shape).ravel()
    return cells[np.isfinite(heights.ravel()[cells])]


LAYOUTS: dict[str, Callable[[np.ndarray, int, np.random.Generator], np.ndarray]] = {
    "random": scattered,
    "clustered": clustered,
    "grid": regular,
}
