"""Diffusion under noise of covariance σ²C, with the stations guiding every step.

With θ = atan σ, the state is z = cos θ (x - mean) + sin θ n, where n is a draw from C. If x were
Gaussian, the guided process would be known in closed form: it leads from a member of the prior to
the same member of the Kalman posterior. So only the departure from that path is stepped. A network
gives its rate, and the gain s C Hᵀ (s H C Hᵀ + R)⁻¹, with s = sin² θ, holds it to the stations.
That gain never overshoots, whatever λ is.
"""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor

from finefield.core.covariance import GridCovariance, Term
from finefield.core.diffusion import Diffusion
from finefield.core.kriging import Kriging
from finefield.core.noise import Noise
from finefield.core.observations import inside
from finefield.core.problem import Posterior, Problem
from finefield.methods.base import Estimate, Refine, Watch, unwatched
from finefield.methods.kalman import ensemble, posterior_of
from finefield.methods.restoring import amount_matcher
from finefield.progress import Progress
from finefield.settings import Settings

STEPS = 4  # on the validation storms, three have the CRPS of six
LONGEST = 12  # cells: longer terms would carry a tile's edge into its core
HIGHEST_ANGLE = math.atan(80)  # the network was trained up to this noise level
Gain = Callable[[Tensor, int], Tensor]  # of (member, y, x) on the denoiser's window, and the step


def _is_short(term: Term) -> bool:
    return term.kernel.length <= LONGEST


def _is_background(term: Term) -> bool:
    return term.source != "air"


def _gain(posterior: Posterior, diffusion: Diffusion, angles: list[float]) -> Gain:
    """s C Hᵀ (s H C Hᵀ + R)⁻¹ H at each angle.

    The Gaussian path already carries what stations say from afar, so the short terms of C are
    enough here. A tile then needs only the stations on its denoiser's window.
    """
    stations, whole = posterior.problem.stations, posterior.covariance.only(_is_short)
    (top, left), (height, width) = diffusion.origin, diffusion.mean.shape
    window = slice(top, top + height), slice(left, left + width)
    if not posterior.strength or not (near := inside(stations.covariance.cells, window)).any():
        return lambda fields, step: torch.zeros_like(fields)
    stations = stations if near.all() else stations.take(near)
    sites = posterior.covariance_at(stations.sites).only(_is_short)
    kriging, noise = Kriging(sites, stations.groups), stations.noise(posterior.strength)
    solvers = [kriging.solver(noise / math.sin(angle) ** 2) for angle in angles]
    maps = whole.amplitudes[:, *diffusion.window]
    to_maps = GridCovariance(whole.terms, maps, window).from_sites(sites)
    rows, columns = (sites.cells - sites.cells.new_tensor(diffusion.origin)).T
    return lambda fields, step: to_maps(solvers[step](fields[:, rows, columns].nan_to_num()))


def _background_update(posterior: Posterior) -> Callable[[Tensor, Tensor], Tensor]:
    """An update without the air's terms, which the network lacks: from its weights and itself."""
    if not posterior.strength or posterior.problem.case.air is None:
        return lambda weights, update: update
    sites = posterior.covariance_at(posterior.problem.stations.sites).only(_is_background)
    spread = posterior.spread_by(posterior.covariance.only(_is_background), sites)
    return lambda weights, update: spread(weights)


def refiner(posterior: Posterior, settings: Settings, watch: Watch = unwatched) -> Refine | None:
    """None if the model has no flow network: the members are then exactly Gaussian."""
    case = posterior.problem.case
    if case.model.flow is None:
        return None
    diffusion = Diffusion(case, posterior.covariance, network="flow")
    denoise, window, steps = watch(diffusion, diffusion), diffusion.window, settings.steps or STEPS
    angles = torch.linspace(HIGHEST_ANGLE, 0, steps + 1).tolist()
    gain, update = _gain(posterior, diffusion, angles[:-1]), _background_update(posterior)
    mean_shift = update(posterior.mean_weights, (posterior.mean - case.mean)[None])[:, *window]
    match_amounts = amount_matcher(posterior) if case.has_uncertain_amount else None

    def rate_at(state: Tensor, angle: float) -> Tensor:
        """The part of the denoiser's estimate that a Gaussian's would lack, over sin θ."""
        z, cos = diffusion.standardised(state), math.cos(angle)
        clean = denoise(z / cos, math.tan(angle))
        return diffusion.unstandardised((clean - cos * z) / math.sin(angle))

    def moved(members: Tensor, departure: Tensor) -> Tensor:
        fields = members.clone()
        fields[:, *window] += departure
        return fields

    def refine(noise: Noise, prior: Tensor, weights: Tensor, members: Tensor) -> Tensor:
        # A draw has two independent parts: what the stations leave free, and what they replace.
        replaced = mean_shift - update(weights, members - prior)[:, *window]
        free = (prior - case.mean - posterior.draw_air(noise))[:, *window] - replaced
        departure, earlier = torch.zeros_like(free), None
        for step, (angle, following) in enumerate(pairwise(angles)):
            gaussian = free + math.sin(angle) * replaced + math.cos(angle) * mean_shift
            rate = rate_at(gaussian + departure, angle)
            # Adams-Bashforth: second order, for one pass a step.
            change = (angle - following) * (rate if earlier is None else 1.5 * rate - earlier / 2)
            if match_amounts and not following:
                kept = match_amounts(moved(members, departure + change), members)
                change = (kept - members)[:, *window] - departure
            fading = 1 - math.sin(following) / math.sin(angle)
            departure = departure + change - gain(change + fading * departure, step)
            earlier = rate
        return moved(members, departure)

    return refine


def kalman_flow(
    problem: Problem, settings: Settings, progress: Progress, watch: Watch = unwatched
) -> Estimate:
    posterior = posterior_of(problem, settings)
    refine = refiner(posterior, settings, watch)
    return ensemble(posterior, posterior.draw_prior, settings, progress, refine)
