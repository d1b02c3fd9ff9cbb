"""Classical interpolation of the stations' residuals from the first guess."""

import math
from collections.abc import Callable

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from finefield.core.kernels import ground_scale
from finefield.core.problem import Problem
from finefield.errors import InputError
from finefield.methods.base import Estimate
from finefield.progress import Progress
from finefield.settings import Settings

NEIGHBOURS = 8  # as in Avireddy et al. (2026)
MOST_PYKRIGE_STATIONS = 15_000  # it builds matrices of every pair
Interpolator = Callable[[Problem, Tensor], Tensor]  # the residuals, (station,) -> (y, x)
Run = Callable[[Problem, Settings, Progress], Estimate]


def single(problem: Problem, field: Tensor) -> Estimate:
    floor = 0 if problem.case.model.variable.accumulates else -math.inf
    mean = problem.case.finish(field.clamp(min=floor))
    return Estimate(mean, mean[None])


def bilinear(problem: Problem, settings: Settings, progress: Progress) -> Estimate:
    return single(problem, problem.case.bilinear)


def first_guess(problem: Problem, settings: Settings, progress: Progress) -> Estimate:
    return single(problem, problem.case.conditioning.guess)


def on_residuals(interpolate: Interpolator) -> Run:
    def run(problem: Problem, settings: Settings, progress: Progress) -> Estimate:
        guess = problem.case.conditioning.guess
        if not problem.observations:
            return single(problem, guess)
        return single(problem, guess + interpolate(problem, problem.observations.misfit(guess)))

    return run


def _pointwise(rule: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]) -> Interpolator:
    """From a rule on the stations' places, their values, and the places to fill."""

    def interpolate(problem: Problem, residuals: Tensor) -> Tensor:
        case, scale = problem.case, ground_scale(problem.case.aspect).double()
        wanted = torch.zeros(case.bilinear.shape, dtype=torch.bool)
        wanted[case.region] = case.conditioning.guess[case.region].isfinite().cpu()
        stations, targets = problem.observations.cells.cpu() * scale, wanted.nonzero() * scale
        values = rule(stations.numpy(), residuals.double().cpu().numpy(), targets.numpy())
        field = torch.zeros(wanted.shape).masked_scatter_(wanted, torch.from_numpy(values).float())
        return field.to(case.device)

    return interpolate


@_pointwise
def nearest(stations: np.ndarray, values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return values[KDTree(stations).query(targets)[1]]


@_pointwise
def shepard(stations: np.ndarray, values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    ranks = list(range(1, min(NEIGHBOURS, len(values)) + 1))
    distances, found = KDTree(stations).query(targets, ranks)
    return np.average(values[found], axis=1, weights=1 / (distances**2 + 1e-12))


@_pointwise
def kriging(stations: np.ndarray, values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    from pykrige import OrdinaryKriging  # slow to import, and seldom needed

    if len(values) > MOST_PYKRIGE_STATIONS:
        raise InputError(
            f"`kriging` takes at most {MOST_PYKRIGE_STATIONS:,} stations, not {len(values):,}. "
            "Use `drift-kriging`, which takes any number."
        )
    if len(values) < 4 or np.ptp(values) < 1e-6:  # PyKrige cannot fit a variogram to these
        return np.full(len(targets), values.mean())
    model = OrdinaryKriging(*stations.T, values, "exponential", nlags=20, weight=True)
    count = min(NEIGHBOURS, len(values))
    return np.asarray(model.execute("points", *targets.T, backend="C", n_closest_points=count)[0])
