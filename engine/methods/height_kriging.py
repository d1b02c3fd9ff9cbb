"""Optimal interpolation whose correlation falls with distance and with the difference in height.

C(a, b) = s Matérn(d / ℓ) exp(-Δz² / 2h²) + noise [a = b] + an offset + slopes on height, on relief,
on the first guess and on the user's rasters. This is the method of MET Norway's gridpp, but s, ℓ, h
and the noise are fitted to each case.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from finefield.core.covariance import GridCovariance, SiteCovariance, Term
from finefield.core.fitting import MOST_GROUPS, maximise_likelihood
from finefield.core.kernels import Kernel, distances, matern
from finefield.core.kriging import GROUPS_AT_ONCE, Kriging, blocks_of, predict_first
from finefield.core.points import PointEstimate
from finefield.core.problem import Problem
from finefield.core.stations import Sites, Stations
from finefield.methods.base import Estimate, Method
from finefield.methods.baselines import first_guess, left_out_on_residuals, single
from finefield.progress import Progress
from finefield.settings import Settings

# Where the fit starts: s and the noise as shares of the residuals' mean square, and h in km.
SIGNAL_SHARE, NOISE_SHARE, DEPTH = 0.4, 0.15, 0.6
STRAY = (1.0, 1.0, 0.8, 0.7)  # the prior's deviations of log s, log noise, log ℓ and log h
LEAST_DEPTH = 0.15  # km, which bounds the number of layers
LAYER_STEP, LAYER_REACH = 0.8, 2.0  # in h: the layers then give the Gaussian to about 0.1%
SLOPE = 1.0  # the deviation of a slope, in the residuals' sizes per km or per unit of a raster
GUESS_SLOPE = 0.15  # the deviation of the share of the first guess's pattern that is wrong
LEAST_SIZE = 0.05  # of the residuals, in the variable's units

Predictors = tuple[Tensor, Tensor, Tensor, Tensor]  # height, relief, first guess and (raster, ...)


def _predictors(sites: Sites) -> Predictors:
    return sites.height, sites.relief, sites.guess, sites.covariates


def _size(stations: Stations) -> float:
    return max(float(stations.residuals.values.square().mean().sqrt()), LEAST_SIZE)


def _trends(stations: Stations, predictors: Predictors) -> Tensor:
    """(map, ...): the amplitudes of the offset and the slopes, around the stations' means."""
    (height, relief, guess, rasters), sites, size = predictors, stations.sites, _size(stations)
    maps = [
        torch.full_like(height, size),
        SLOPE * size * (height - sites.height.mean()),
        SLOPE * size * (relief - sites.relief.mean()),
        GUESS_SLOPE * (guess - sites.guess.mean()),
    ]
    return torch.cat([torch.stack(maps), SLOPE * size * rasters])


def _layers(stations: Stations, height: Tensor, depth: float) -> Tensor:
    """(layer, ...): bumps in height, whose products add up to exp(-Δz² / 2h²) near the stations.

    They let a map be made by FFT, one layer at a time.
    """
    lowest, highest = (float(end) / depth for end in stations.sites.height.aminmax())
    centres = torch.arange(lowest - LAYER_REACH, highest + LAYER_REACH + LAYER_STEP, LAYER_STEP)
    apart = (height[..., None] / depth - centres.to(height)).movedim(-1, 0)
    return (2 * LAYER_STEP**2 / math.pi) ** 0.25 * torch.exp(-apart.square().clamp(max=30))


def _terms(
    stations: Stations, parameters: Tensor, predictors: Predictors
) -> tuple[tuple[Term, ...], Tensor]:
    """With their amplitudes, on maps or at sites."""
    (signal, _, length, depth), aspect = parameters.tolist(), stations.covariance.aspect
    layers = _layers(stations, predictors[0], max(depth, LEAST_DEPTH))
    trends = _trends(stations, predictors)
    terms = (
        Term("layers", Kernel(length, aspect), rank=len(layers)),
        Term("trends", Kernel(math.inf, aspect), rank=len(trends)),
    )
    return terms, torch.cat([signal**0.5 * layers, trends]).nan_to_num()


def _at(sites: Sites, stations: Stations, parameters: Tensor) -> SiteCovariance:
    return SiteCovariance(*_terms(stations, parameters, _predictors(sites)), sites.cells.T)


def _stated_variance(stations: Stations) -> Tensor:
    return stations.errors.nan_to_num() ** 2


def _fit(stations: Stations) -> Tensor:
    """s, the noise's variance, ℓ in cells and h. ℓ starts at the distance between neighbours."""
    groups, residuals = stations.groups.first(MOST_GROUPS), stations.residuals
    apart = distances(residuals.cells[groups.stations], stations.covariance.aspect)
    heights = stations.sites.height[groups.stations]
    rise_squared = (heights[:, :, None] - heights[:, None]).square()
    trends = _trends(stations, _predictors(stations.sites)).T[groups.stations]
    fixed, same = groups.masked(trends @ trends.mT), torch.diag_embed(groups.present.float())
    spacing = float(apart[groups.masked(apart) > 0].median().nan_to_num(1.0))
    variance = _size(stations) ** 2
    start = apart.new_tensor([SIGNAL_SHARE * variance, NOISE_SHARE * variance, spacing, DEPTH])

    def family(theta: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        signal, noise, length, depth = start * theta.exp()
        vertical = torch.exp(-(rise_squared / (2 * depth**2)).clamp(max=30))
        layered = groups.masked(signal * matern(apart, length) * vertical)
        scaled = math.sqrt(3) * apart / length
        by_length, by_depth = layered * scaled**2 / (1 + scaled), layered * rise_squared / depth**2
        slopes = layered, noise * same, by_length, by_depth
        blocks = layered + noise * same + fixed
        return blocks, lambda w: torch.stack([(slope * w[:, None]).sum(-1) for slope in slopes])

    prior, stated = torch.diag(torch.tensor(STRAY) ** 2), _stated_variance(stations)
    return start * maximise_likelihood(family, groups, residuals.values, stated, prior).exp()


def _noise(stations: Stations, parameters: Tensor) -> Tensor:
    return _stated_variance(stations) + parameters[1]


def _presolve(stations: Stations) -> dict[str, Tensor]:
    parameters = _fit(stations)
    kriging = Kriging(_at(stations.sites, stations, parameters), stations.groups)
    solve = kriging.solver(_noise(stations, parameters))
    return {"parameters": parameters, "weights": solve(stations.residuals.values[None])}


def _run(problem: Problem, settings: Settings, progress: Progress) -> Estimate:
    case, stations = problem.case, problem.stations.sound
    if not stations:
        return first_guess(problem, settings, progress)
    solved, known = problem.solved or _presolve(stations), case.conditioning
    parameters, weights = solved["parameters"], solved["weights"]
    among = _at(stations.sites, stations, parameters)
    maps = case.heights, known.relief, known.guess, case.rasters
    on_maps = GridCovariance(*_terms(stations, parameters, maps), case.window)
    estimate = single(problem, known.guess + on_maps.from_sites(among)(weights)[0])
    if (points := problem.points) is None:
        return estimate
    parts = torch.arange(len(points), device=case.device).split(GROUPS_AT_ONCE)
    updates = [weights @ among.between(_at(points.take(p), stations, parameters)) for p in parts]
    mean = (points.guess + torch.cat(updates, 1)[0]).clamp(min=case.model.variable.plausible[0])
    mean = mean.cpu()
    return replace(
        estimate, points=PointEstimate(mean, torch.full_like(mean, math.nan), mean[None])
    )


def _left_out(stations: Stations, groups: Tensor) -> Tensor:
    parameters, others = _fit(stations), groups[:, 1:]
    blocks = blocks_of(_at(stations.sites, stations, parameters), groups)
    noise = _noise(stations, parameters)[others]
    return predict_first(blocks, stations.residuals.values[others], noise)[0]


HEIGHT_KRIGING = Method(
    "Optimal interpolation with decay in distance and in height, fitted to the case.",
    _run,
    left_out=left_out_on_residuals(_left_out),
    presolve=_presolve,
)
