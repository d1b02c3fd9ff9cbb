"""Scores of an estimate against the truth. Members are (member, cell); the rest is (cell,)."""

import numpy as np
from scipy.special import ndtr

from finefield.methods import Estimate

HOTTEST = 0.05


def rmse(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(errors, dtype=float)))) if errors.size else np.nan


def fair_crps_by_cell(members: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """E|X - y| - E|X - X'| / 2, unbiased for a finite ensemble. One member gives its MAE.

    Sorting makes it quick enough for the dashboard; the tests hold it to `scores`.
    """
    count, errors = len(members), np.sort(members - truth, axis=0)
    ranks = (2 * np.arange(count) - count + 1) / max(count * (count - 1), 1)
    return np.abs(errors).mean(axis=0) - ranks.astype(errors.dtype) @ errors


def fair_crps(members: np.ndarray, truth: np.ndarray) -> float:
    return float(fair_crps_by_cell(members, truth).mean(dtype=float))


def gaussian_crps(errors: np.ndarray, deviations: np.ndarray) -> float:
    """What `fair_crps` tends to for Gaussian members, from the errors of their mean."""
    z = errors / deviations
    density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return float(np.mean(deviations * (z * (2 * ndtr(z) - 1) + 2 * density - np.pi**-0.5)))


def expected_squared_error(members: np.ndarray) -> np.ndarray:
    """What a calibrated ensemble expects of its own mean, with the finite-ensemble correction."""
    return members.var(axis=0, ddof=1) * (1 + 1 / len(members))


def fair_rmse(members: np.ndarray, truth: np.ndarray, error: np.ndarray) -> float:
    """The RMSE of a mean whose `error` is given, as it would be with endless members.

    A mean of n members carries their variance over n as noise, and a closed form carries none.
    """
    count = len(members)
    if count == 1 or not np.allclose(members.mean(axis=0) - truth, error, atol=1e-3):
        return rmse(error)
    noise = members.var(axis=0, ddof=1).mean(dtype=float) / count
    return float(np.sqrt(max(rmse(error) ** 2 - noise, 0)))


def hidden_cells(
    estimate: Estimate, truth: np.ndarray, observed: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The members, the truth and the mean's error, at the cells with values but no station."""
    error = estimate.mean.numpy() - truth
    hidden = np.isfinite(error) & ~observed
    return estimate.members.numpy()[:, hidden], truth[hidden], error[hidden]


def summarise(estimate: Estimate, truth: np.ndarray, observed: np.ndarray) -> dict[str, float]:
    """Scores over the hidden cells of (y, x) maps, and the misfit at the observed ones."""
    members, values, error = hidden_cells(estimate, truth, observed)
    hottest = values >= np.quantile(values, 1 - HOTTEST)
    is_ensemble = len(members) > 1
    return {
        "rmse": rmse(error),
        "fair_rmse": fair_rmse(members, values, error),
        "mae": float(np.abs(error).mean()),
        "bias": float(error.mean()),
        "crps": fair_crps(members, values),
        "spread": float(expected_squared_error(members).mean() ** 0.5) if is_ensemble else np.nan,
        "skill": rmse(members.mean(axis=0) - values) if is_ensemble else np.nan,
        "hot_rmse": rmse(error[hottest]),
        "hot_crps": fair_crps(members[:, hottest], values[hottest]),
        "misfit": rmse(estimate.mean.numpy()[observed] - truth[observed]),
        "diverged": float(estimate.diverged),
        "worse_than_prior": float(estimate.worse_than_prior),
    }
