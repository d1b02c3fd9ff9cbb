"""Classical interpolation of the stations' residuals from the first guess."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from finefield.core import points
from finefield.core.kernels import ground_scale
from finefield.core.observations import Observations
from finefield.core.problem import Problem
from finefield.core.stations import Stations
from finefield.errors import InputError
from finefield.methods.base import Estimate, LeftOut, Method
from finefield.progress import Progress
from finefield.settings import Settings

NEIGHBOURS = 8  # as in Avireddy et al. (2026)
MOST_PYKRIGE_STATIONS = 15_000  # it builds matrices of every pair
MOST_IN_VARIOGRAM = 1000  # stations, for leave-one-out scores
Interpolator = Callable[[Problem], Tensor]  # the (y, x) map of the stations' residuals
Run = Callable[[Problem, Settings, Progress], Estimate]
# The stations' places, their residuals, and either the places to fill or the groups of `LeftOut`.
Rule = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def single(problem: Problem, field: Tensor) -> Estimate:
    mean = problem.case.finish(field.clamp(min=problem.case.model.variable.plausible[0]))
    return Estimate(mean, mean[None], points=points.from_cells(problem, mean, mean[None]))


def bilinear(problem: Problem, settings: Settings, progress: Progress) -> Estimate:
    return single(problem, problem.case.bilinear)


def first_guess(problem: Problem, settings: Settings, progress: Progress) -> Estimate:
    return single(problem, problem.case.conditioning.guess)


def on_residuals(interpolate: Interpolator) -> Run:
    def run(problem: Problem, settings: Settings, progress: Progress) -> Estimate:
        guess = problem.case.conditioning.guess
        return single(problem, guess + interpolate(problem) if problem.stations.sound else guess)

    return run


def left_out_on_residuals(predict: LeftOut) -> LeftOut:
    """`predict` gives each group's first residual."""
    return lambda stations, groups: stations.sites.guess[groups[:, 0]] + predict(stations, groups)


def pointwise(summary: str, fill: Rule, left_out: Rule) -> Method:
    """A baseline that needs only the stations' places and residuals."""

    def apply(rule: Rule, residuals: Observations, aspect: float, where: Tensor) -> Tensor:
        places = residuals.cells.cpu() * ground_scale(aspect).double()
        values = rule(places.numpy(), residuals.values.double().cpu().numpy(), where.cpu().numpy())
        return torch.from_numpy(values).to(residuals.values)

    def interpolate(problem: Problem) -> Tensor:
        case = problem.case
        wanted = torch.zeros_like(case.bilinear, dtype=torch.bool)
        wanted[case.region] = case.conditioning.guess[case.region].isfinite()
        cells = wanted.nonzero().cpu() + torch.tensor(case.origin)
        targets = cells * ground_scale(case.aspect).double()
        values = apply(fill, problem.stations.sound.residuals.merged(), case.aspect, targets)
        return torch.zeros_like(case.bilinear).masked_scatter_(wanted, values)

    def predict(stations: Stations, groups: Tensor) -> Tensor:
        return apply(left_out, stations.residuals, stations.covariance.aspect, groups)

    return Method(summary, on_residuals(interpolate), left_out=left_out_on_residuals(predict))


def inverse_distance(summary: str, count: int) -> Method:
    """The mean of the nearest `count` residuals, weighted by inverse squared distance."""

    def mean(values: np.ndarray, distances: np.ndarray) -> np.ndarray:
        return np.average(values, axis=1, weights=1 / (distances**2 + 1e-12))

    def fill(stations: np.ndarray, values: np.ndarray, targets: np.ndarray) -> np.ndarray:
        ranks = list(range(1, min(count, len(values)) + 1))
        distances, found = KDTree(stations).query(targets, ranks)
        return mean(values[found], distances)

    def left_out(stations: np.ndarray, values: np.ndarray, groups: np.ndarray) -> np.ndarray:
        own, others = groups[:, :1], groups[:, 1 : 1 + count]
        return mean(values[others], np.linalg.norm(stations[others] - stations[own], axis=-1))

    return pointwise(summary, fill, left_out)


def _variogram(stations: np.ndarray, values: np.ndarray) -> Any:
    from pykrige import OrdinaryKriging  # slow to import, and seldom needed

    return OrdinaryKriging(*stations.T, values, "exponential", nlags=20, weight=True)


def kriging(stations: np.ndarray, values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    if len(values) > MOST_PYKRIGE_STATIONS:
        raise InputError(
            f"`kriging` takes at most {MOST_PYKRIGE_STATIONS:,} stations, not {len(values):,}. "
            "Use `drift-kriging`, which takes any number."
        )
    if len(values) < 4 or np.ptp(values) < 1e-6:  # PyKrige cannot fit a variogram to these
        return np.full(len(targets), values.mean())
    model, count = _variogram(stations, values), min(NEIGHBOURS, len(values))
    return np.asarray(model.execute("points", *targets.T, backend="C", n_closest_points=count)[0])


def kriging_left_out(stations: np.ndarray, values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """PyKrige cannot leave a station out, so its system is solved here under its variogram."""
    if len(np.unique(stations, axis=0)) < 5 or np.ptp(values) < 1e-6:
        return (values.sum() - values[groups[:, 0]]) / (len(values) - 1)
    some = np.random.default_rng(0).permutation(len(values))[:MOST_IN_VARIOGRAM]
    fit, groups = _variogram(stations[some], values[some]), groups[:, : NEIGHBOURS + 1]
    apart = np.linalg.norm(stations[groups][:, :, None] - stations[groups][:, None], axis=-1)
    gamma = fit.variogram_function(fit.variogram_model_parameters, apart) * (apart > 0)
    system = np.pad(gamma, ((0, 0), (0, 1), (0, 1)), constant_values=1)
    system[:, -1, -1] = 0
    weights = (np.linalg.pinv(system[:, 1:, 1:]) @ system[:, 1:, :1])[:, :-1, 0]  # cells may repeat
    return (weights * values[groups[:, 1:]]).sum(1)
