"""Calibration as sums that add across cases. Members are (member, cell), the truth (cell,)."""

import operator

import numpy as np
import xarray as xr

from finefield.diagnostics.skill import expected_squared_error

SPREAD_EDGES = np.geomspace(1e-3, 30, 1500)  # K; narrow enough to merge into equal counts later
SPREAD_SKILL_BINS = 30


def _labelled(members: np.ndarray, truth: np.ndarray) -> tuple[xr.DataArray, xr.DataArray]:
    return xr.DataArray(members, dims=("member", "cell")), xr.DataArray(truth, dims="cell")


def spread_sums(members: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(3, bin): by spread, the count and the sums of expected and actual squared errors."""
    expected, actual = expected_squared_error(members), (members.mean(axis=0) - truth) ** 2
    bins = np.searchsorted(SPREAD_EDGES, np.sqrt(expected))
    return np.stack([np.bincount(bins, w, len(SPREAD_EDGES) + 1) for w in (None, expected, actual)])


def spread_skill(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The spread, and the RMSE of the members' mean, in bins of equal count."""
    middle = (np.cumsum(sums[0]) - sums[0] / 2) / sums[0].sum()
    bins = np.minimum(middle * SPREAD_SKILL_BINS, SPREAD_SKILL_BINS - 1).astype(int)
    count, expected, actual = (np.bincount(bins, row) for row in sums)
    filled = count > 0
    return np.sqrt(expected[filled] / count[filled]), np.sqrt(actual[filled] / count[filled])


def rank_counts(members: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(member + 1,): how often the truth has each rank among the members."""
    from scores.plotdata import rank_histogram  # `scores` takes seconds to import

    return rank_histogram(*_labelled(members, truth), "member").values * len(truth)


def brier_score(members: np.ndarray, truth: np.ndarray, threshold: float) -> float:
    """Fair for a finite ensemble; the event is a value above the threshold."""
    from scores.probability import brier_score_for_ensemble

    score = brier_score_for_ensemble(
        *_labelled(members, truth), "member", threshold, event_threshold_operator=operator.gt
    )
    return score.item()


def reliability_sums(members: np.ndarray, truth: np.ndarray, threshold: float) -> np.ndarray:
    """(2, member + 1): by the members above the threshold, the cells and the true events."""
    above = (members > threshold).sum(axis=0)
    return np.stack([np.bincount(above, w, len(members) + 1) for w in (None, truth > threshold)])


def reliability(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each share of members that occurred, and how often the event then did."""
    cells, events = sums
    seen = cells > 0
    return np.linspace(0, 1, len(cells))[seen], events[seen] / cells[seen]
