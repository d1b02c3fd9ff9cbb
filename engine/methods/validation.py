"""Scores without a truth: each station is predicted from the others.

Covariances are fitted once, to all stations, for the model and the baselines alike.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from scipy.spatial import KDTree
from torch import Tensor

from finefield.core.covariance import Covariance
from finefield.core.kernels import ground_scale
from finefield.core.kriging import SMALLEST_VARIANCE
from finefield.core.problem import Problem
from finefield.methods import baselines
from finefield.methods.drift_kriging import drift_covariance

MODEL = "kalman-sda"  # and `kalman`, which has the same mean
NEIGHBOURS = 32
MOST_SCORED = 500  # stations at one time, drawn at random
MOST_IN_VARIOGRAM = 1000


def _kriged(
    covariance: Covariance, cells: Tensor, groups: Tensor, residuals: Tensor, noise: Tensor
) -> Tensor:
    """The first station of each (group, n), from the rest."""
    others = groups[:, 1:]
    blocks = covariance.among(cells[groups]).double()
    system = blocks[:, 1:, 1:] + torch.diag_embed(noise[others].clamp(min=SMALLEST_VARIANCE))
    return (torch.linalg.solve(system, blocks[:, 1:, 0]) * residuals[others]).sum(1).float()


def _ordinary(places: np.ndarray, groups: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """The same under the `kriging` baseline's variogram, with weights that sum to one."""
    from pykrige import OrdinaryKriging  # slow to import

    if len(residuals) < 5 or np.ptp(residuals) < 1e-6:
        return (residuals.sum() - residuals[groups[:, 0]]) / (len(residuals) - 1)
    some = np.random.default_rng(0).permutation(len(places))[:MOST_IN_VARIOGRAM]
    fit = OrdinaryKriging(*places[some].T, residuals[some], "exponential", nlags=20, weight=True)
    apart = np.linalg.norm(places[groups][:, :, None] - places[groups][:, None], axis=-1)
    gamma = fit.variogram_function(fit.variogram_model_parameters, apart) * (apart > 0)
    system = np.pad(gamma, ((0, 0), (0, 1), (0, 1)), constant_values=1)
    system[:, -1, -1] = 0
    weights = np.linalg.solve(system[:, 1:, 1:], system[:, 1:, :1])[:, :-1, 0]
    return (weights * residuals[groups[:, 1:]]).sum(1)


def leave_one_out(problem: Problem) -> pd.DataFrame:
    """Each method's error at each station, in the variable's units, indexed by cell of the maps.

    It is empty with fewer than two stations.
    """
    case, seen = problem.case, problem.observations
    if len(seen) < 2:
        return pd.DataFrame()
    places = (case.places(seen.cells).cpu() * ground_scale(case.aspect)).double().numpy()
    scored = np.sort(np.random.default_rng(0).permutation(len(seen))[:MOST_SCORED])
    apart, nearest = KDTree(places).query(places[scored], min(NEIGHBOURS + 1, len(seen)))
    groups = torch.as_tensor(nearest, device=case.device)
    few, weights = (
        nearest[:, : baselines.NEIGHBOURS + 1],
        apart[:, 1 : baselines.NEIGHBOURS + 1] ** -2,
    )

    predictions = {}
    if case.model.config.has_background:  # without one, a model has no closed form
        modelled, fitted = problem.modelled, case.covariance.scaled(problem.scales)
        update = _kriged(fitted, seen.cells, groups, modelled.misfit(case.mean), modelled.variance)
        predictions[MODEL] = case.model.config.space.decode(seen.pick(case.mean)[scored] + update)

    guess = seen.pick(case.conditioning.guess)
    residuals = seen.values - guess
    drift, plain = drift_covariance(problem, residuals), residuals.double().cpu().numpy()
    corrections = {
        "drift-kriging": _kriged(drift, seen.cells, groups, residuals, seen.variance),
        "kriging": _ordinary(places, few, plain),
        "shepard": np.average(plain[few[:, 1:]], axis=1, weights=weights),
        "nearest": plain[nearest[:, 1]],
        "first-guess": np.zeros(len(scored)),
    }
    for name, correction in corrections.items():
        predictions[name] = guess[scored] + torch.as_tensor(correction).to(guess)
    predictions["bilinear"] = seen.pick(case.bilinear)[scored]
    floor = case.model.variable.plausible[0]
    errors = {
        name: (values.clamp(min=floor) - seen.values[scored]).cpu().numpy()
        for name, values in predictions.items()
    }
    cells = seen.cells[scored].cpu().numpy().T
    return pd.DataFrame(errors, pd.MultiIndex.from_arrays(cells, names=["row", "column"]))


def summarise(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Each method's rmse, mae, bias and count, over the errors of one time or many."""
    errors = pd.concat([frame for frame in frames if len(frame)] or [pd.DataFrame()]).astype(float)
    return pd.DataFrame(
        {
            "rmse": (errors**2).mean() ** 0.5,
            "mae": errors.abs().mean(),
            "bias": errors.mean(),
            "count": errors.count(),
        }
    )
