"""Everything that a study keeps of one run."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from finefield.diagnostics import calibration
from finefield.diagnostics.skill import hidden_cells, summarise
from finefield.diagnostics.spectra import radial_spectrum
from finefield.experiments.trial import Task
from finefield.methods import Estimate

HOT_QUANTILE = 0.9
WAVELENGTHS = np.geomspace(64, 3, 24)  # cells; spectra of any region are compared at these


def _spectrum(fields: np.ndarray, aspect: float) -> np.ndarray:
    frequency, power = radial_spectrum(fields, aspect)
    if not len(frequency):
        return np.full(len(WAVELENGTHS), np.nan)
    return np.interp(1 / WAVELENGTHS, frequency, power, left=np.nan, right=np.nan)


def measure(estimate: Estimate, task: Task, thresholds: Sequence[float]) -> dict[str, Any]:
    """Named arrays: `names` and `scores` for any method, and diagnostics for an ensemble."""
    truth, members = task.trial.truth.values, estimate.members.numpy()
    scores = summarise(estimate, truth, task.observed)
    scores["stations"] = len(task.stations)
    for name in ("guidance", "coarse_error"):
        scores[f"{name}_used"] = np.nan if (value := getattr(estimate, name)) is None else value
    error = estimate.mean.numpy() - truth
    cells = hidden_cells(estimate, truth, task.observed)[:2]
    levels = {f"brier_{level:g}": level for level in thresholds}
    levels = levels or {"brier": float(np.quantile(cells[1], HOT_QUANTILE))}
    scores |= {name: calibration.brier_score(*cells, level) for name, level in levels.items()}
    arrays = {"names": np.array(list(scores)), "scores": np.array(list(scores.values()), float)}
    if len(members) == 1:
        return arrays
    aspect, missing = task.problem.case.aspect, np.isnan(error)
    maps = (np.where(missing, np.nan, each) for each in (truth, members, estimate.mean.numpy()))
    return arrays | {
        "spread": calibration.spread_sums(*cells),
        "ranks": calibration.rank_counts(*cells),
        "reliability": np.stack([calibration.reliability_sums(*cells, t) for t in levels.values()]),
        "spectra": np.stack([_spectrum(fields, aspect) for fields in maps]),  # truth, members, mean
        "error": error.clip(-1e3, 1e3).astype(np.float16),
    }


def spectrum_ratios(spectra: np.ndarray) -> tuple[float, float]:
    """The least and the greatest ratio of the members' power to the truth's."""
    ratios = np.ma.masked_invalid(spectra[1] / spectra[0])
    return (float(ratios.min()), float(ratios.max())) if ratios.count() else (np.nan, np.nan)
