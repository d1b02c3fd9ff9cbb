"""Kriging with a lapse rate that drifts in space, fitted to each case.

C(a, b) = s exp(-d / ℓ) + w relief(a) relief(b) exp(-d / ℓ') + nugget [a = b] + an offset
+ a slope on each of the user's rasters.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from finefield.core.covariance import GridCovariance, SiteCovariance, Term
from finefield.core.fitting import MOST_GROUPS, maximise_likelihood
from finefield.core.kernels import Kernel, distances
from finefield.core.kriging import Kriging, blocks_of, predict_first
from finefield.core.problem import Problem
from finefield.core.stations import Stations
from finefield.methods.base import Method
from finefield.methods.baselines import left_out_on_residuals, on_residuals

# s in K², w in (K/km)², the nugget in K², then ℓ and ℓ' in cells: where the fit starts. The wide
# prior around them matters only with a handful of stations, where it keeps the fit sane.
START = (0.8, 6.0, 0.02, 25.0, 15.0)
STRAY = 1.5
OFFSET_VARIANCE = 0.1  # K²
COVARIATE_SIZE = 2.0  # K; wide, so that the slope on a raster is the stations' own


def _terms(
    parameters: Tensor, relief: Tensor, covariates: Tensor, aspect: float
) -> tuple[tuple[Term, ...], Tensor]:
    """With their amplitudes, on maps or at sites."""
    sill, weight, nugget, length, drift_length = parameters.tolist()
    ones, uniform = torch.ones_like(relief), 1 + len(covariates)
    terms = (
        Term("plain", Kernel(length, aspect, smooth=False)),
        Term("drift", Kernel(drift_length, aspect, smooth=False)),
        Term("nugget", Kernel(0, aspect)),
        Term("offset and rasters", Kernel(math.inf, aspect), rank=uniform),
    )
    maps = sill**0.5 * ones, weight**0.5 * relief, nugget**0.5 * ones, OFFSET_VARIANCE**0.5 * ones
    return terms, torch.cat([torch.stack(maps), COVARIATE_SIZE * covariates])


def _among(stations: Stations, parameters: Tensor) -> SiteCovariance:
    sites, aspect = stations.sites, stations.covariance.aspect
    return SiteCovariance(
        *_terms(parameters, sites.relief, sites.covariates, aspect), sites.cells.T
    )


def _fit(stations: Stations) -> Tensor:
    groups, residuals = stations.groups.first(MOST_GROUPS), stations.residuals
    start = residuals.values.new_tensor(START)
    apart = distances(residuals.cells[groups.stations], stations.covariance.aspect)
    # With endless lengths, the terms are just the products of their maps.
    unit = _among(stations, start.new_tensor([1, 1, 1, math.inf, math.inf]))
    ones, products, same_cell, fixed = map(groups.masked, unit.terms_among(groups.stations))

    def family(theta: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        sill, weight, nugget, length, drift_length = start * theta.exp()
        plain = sill * ones * torch.exp(-apart / length)
        drift = weight * products * torch.exp(-apart / drift_length)
        slopes = (
            plain,
            drift,
            nugget * same_cell,
            plain * apart / length,
            drift * apart / drift_length,
        )
        blocks = plain + drift + nugget * same_cell + fixed
        return blocks, lambda w: torch.stack([(slope * w[:, None]).sum(-1) for slope in slopes])

    prior, noise = STRAY**2 * torch.eye(len(START)), residuals.variance.clamp(min=1e-5)
    return start * maximise_likelihood(family, groups, residuals.values, noise, prior).exp()


def _presolve(stations: Stations) -> dict[str, Tensor]:
    parameters, residuals = _fit(stations), stations.residuals
    solve = Kriging(_among(stations, parameters), stations.groups).solver(residuals.variance)
    return {"parameters": parameters, "weights": solve(residuals.values[None])}


def _interpolate(problem: Problem) -> Tensor:
    case, stations = problem.case, problem.stations.sound
    solved, relief = problem.solved or _presolve(stations), case.conditioning.relief.nan_to_num()
    terms = _terms(solved["parameters"], relief, case.rasters, case.aspect)
    spread = GridCovariance(*terms, case.window).from_sites(_among(stations, solved["parameters"]))
    return spread(solved["weights"])[0]


def _left_out(stations: Stations, groups: Tensor) -> Tensor:
    blocks, residuals = blocks_of(_among(stations, _fit(stations)), groups), stations.residuals
    others = groups[:, 1:]
    return predict_first(blocks, residuals.values[others], residuals.variance[others])[0]


DRIFT_KRIGING = Method(
    "Kriging with a drifting lapse rate, fitted to the case.",
    on_residuals(_interpolate),
    left_out=left_out_on_residuals(_left_out),
    presolve=_presolve,
)
