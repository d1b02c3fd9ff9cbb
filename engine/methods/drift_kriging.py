"""The baseline to beat: kriging with a lapse rate that drifts in space, fitted to each case.

C(a, b) = s exp(-d / ℓ) + w relief(a) relief(b) exp(-d / ℓ') + nugget [a = b] + an offset
+ a slope on each of the user's rasters.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from finefield.core.case import Case
from finefield.core.covariance import Covariance
from finefield.core.fitting import MOST_GROUPS, maximise_likelihood
from finefield.core.kernels import UNIFORM, Kernel, distances
from finefield.core.kriging import Kriging
from finefield.core.problem import Problem
from finefield.methods.base import Kriged, Method, krige_first
from finefield.methods.baselines import left_out_on_residuals, on_residuals

# s in K², w in (K/km)², the nugget in K², then ℓ and ℓ' in cells: where the fit starts. The wide
# prior around them matters only with a handful of stations, where it keeps the fit sane.
START = (0.8, 6.0, 0.02, 25.0, 15.0)
STRAY = 1.5
OFFSET_VARIANCE = 0.1  # K²
COVARIATE_SIZE = 2.0  # K; wide, so that the slope on a raster is the stations' own
REACH = 12  # lengths


def _covariates(case: Case) -> list[Tensor]:
    rasters = case.covariates
    return [] if rasters is None else list(COVARIATE_SIZE * rasters)


def fit_drift(problem: Problem, residuals: Tensor) -> list[float]:
    observations, groups = problem.observations, problem.groups.first(MOST_GROUPS)
    cells = observations.cells[groups.stations]
    places, relief = problem.case.places(cells), problem.case.conditioning.relief.nan_to_num()
    apart = distances(places, problem.case.aspect)
    heights = relief[cells.unbind(-1)]
    ones = groups.masked(torch.ones_like(apart))
    products = ones * heights[:, :, None] * heights[:, None]
    diagonal = torch.diag_embed(groups.present.float())
    fixed = OFFSET_VARIANCE * ones
    for raster in _covariates(problem.case):
        values = raster[cells.unbind(-1)]
        fixed += ones * values[:, :, None] * values[:, None]
    start = torch.tensor(START).to(residuals)

    def family(theta: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        sill, weight, nugget, length, drift_length = start * theta.exp()
        plain = sill * ones * torch.exp(-apart / length)
        drift = weight * products * torch.exp(-apart / drift_length)
        slopes = (
            plain,
            drift,
            nugget * diagonal,
            plain * apart / length,
            drift * apart / drift_length,
        )
        blocks = plain + drift + nugget * diagonal + fixed
        return blocks, lambda w: torch.stack([(slope * w[:, None]).sum(-1) for slope in slopes])

    prior = STRAY**2 * torch.eye(len(START))
    theta = maximise_likelihood(family, groups, residuals, observations.variance, prior)
    return (start * theta.exp()).tolist()


def fitted_drift(case: Case, parameters: list[float]) -> Covariance:
    relief = case.conditioning.relief.nan_to_num()
    sill, weight, nugget, *lengths = parameters

    def exponential(length: float) -> Kernel:
        grid = relief.shape, case.aspect, case.device
        return Kernel(lambda apart: torch.exp(apart / -length), REACH * length, *grid)

    ones = torch.ones_like(relief)
    uniform = [OFFSET_VARIANCE**0.5 * ones, *_covariates(case)]
    return case.covariance_of(
        torch.stack([sill**0.5 * ones, weight**0.5 * relief, *uniform]),
        (*map(exponential, lengths), *[UNIFORM] * len(uniform)),
        nugget**0.5 * ones,
    )


def _interpolate(problem: Problem, residuals: Tensor) -> Tensor:
    covariance = fitted_drift(problem.case, fit_drift(problem, residuals))
    observations = problem.observations
    gain = Kriging(covariance, observations.cells, problem.groups).gain(observations.variance)
    return gain(residuals[None])[0]


def _left_out(problem: Problem, residuals: Tensor, groups: Tensor) -> Tensor:
    covariance = fitted_drift(problem.case, fit_drift(problem, residuals))
    return krige_first(covariance, problem.observations, residuals, groups)


DRIFT_KRIGING = Method(
    "Kriging with a drifting lapse rate, fitted to the case.",
    on_residuals(_interpolate),
    left_out=left_out_on_residuals(_left_out),
    kriged=Kriged(fit_drift, fitted_drift),
)
