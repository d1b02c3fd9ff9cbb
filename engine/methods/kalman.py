"""The Gaussian posterior under the network's covariance, alone or refined by diffusion."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from finefield.core import points
from finefield.core.air import REAL_ERROR
from finefield.core.diffusion import Diffusion, match_detail
from finefield.core.networks.background import ERROR_TERMS
from finefield.core.noise import Noise
from finefield.core.problem import Posterior, Problem
from finefield.core.regrid import masked_like
from finefield.core.stations import Stations, trust
from finefield.errors import InputError, Option
from finefield.methods.base import Draw, Estimate, Refine, Watch, in_batches, unwatched
from finefield.methods.restoring import restorer
from finefield.progress import Progress
from finefield.settings import Settings

# Chosen on the validation days, where one step from this noise level does as well as three or six.
# Dense stations pin down all but the finest scales, and diffusing any others would only add
# spread, so the level is halved at this density, in percent.
LEVEL = 0.7
HALVING_DENSITY = 2.5


def strength_of(stations: Stations, density: float, settings: Settings) -> float:
    """'auto' guidance is λ = 1, which is Bayes' rule at any density."""
    config = stations.config
    if not config.has_background:
        raise InputError(
            f"{settings.method} needs a covariance, and this model, trained on the "
            f"{config.target} target, has none. Set ",
            Option("method"),
            " to sda or edm.",
        )
    return 1.0 if settings.guidance == "auto" else settings.guidance


def posterior_of(problem: Problem, settings: Settings) -> Posterior:
    return problem.posterior(strength_of(problem.stations, problem.density, settings))


def left_out(stations: Stations, groups: Tensor) -> Tensor:
    """Predict the first station of each (group, n) from the others, in the variable's units."""
    return stations.config.space.decode(stations.left_out(groups)[0])


def _coarse_error(posterior: Posterior) -> float | None:
    """As stated, or else the fitted size of the terms that stand for it."""
    case = posterior.problem.case
    if not case.has_coarse or case.coarse_error is not None:
        return case.coarse_error
    scales = {
        source: posterior.scales[[term.source == source for term in case.terms]]
        for source in ("coarse error", "air")
    }
    shares = case.prediction.amplitudes[0, -ERROR_TERMS:, 0, 0]
    smooth = (shares * scales["coarse error"]).norm() / shares.norm()
    smooth = case.model.config.coarse_error * float(smooth.nan_to_num())
    return math.hypot(smooth, REAL_ERROR * float(scales["air"].mean()) if case.air else 0)


def _closed_form(posterior: Posterior) -> Estimate:
    """The posterior mean without members."""
    mean = restorer(posterior)(posterior.mean)
    return Estimate(mean, mean[None], posterior.strength, _coarse_error(posterior))


def _deviation(posterior: Posterior, mean: Tensor) -> Tensor:
    return masked_like(posterior.variance.sqrt().cpu(), mean)


def without_members(problem: Problem, settings: Settings, *, maps: bool) -> Estimate:
    """The mean and the spread of a Gaussian posterior: at the points, and perhaps as maps."""
    posterior = posterior_of(problem, settings)
    if not maps and problem.case.coarse_error != 0:  # or else the block means move the points
        empty, at_points = torch.zeros(0, 0), points.without_maps(posterior)
        error = _coarse_error(posterior)
        return Estimate(empty, empty[None], posterior.strength, error, points=at_points)
    found, weights = _closed_form(posterior), posterior.mean_weights
    shift = torch.zeros(0) if problem.points is None else problem.points.shift
    at_points = points.from_posterior(posterior, found.mean, found.members, weights, shift)
    return replace(found, points=at_points, deviation=_deviation(posterior, found.mean))


def ensemble(
    posterior: Posterior,
    draw: Draw,
    settings: Settings,
    progress: Progress,
    refine: Refine | None = None,
) -> Estimate:
    case = posterior.problem.case
    # The mean comes first: it fills the caches that the members share.
    restore, closed_form = restorer(posterior), _closed_form(posterior)

    def updated(noise: Noise) -> tuple[Tensor, Tensor, Tensor]:
        prior = draw(noise)
        weights = posterior.weights(prior, noise)
        members = posterior.update(prior, weights)
        if refine:
            members = refine(noise, prior, weights, members)
        fields = [restore(member) for member in members]
        return torch.stack(fields), weights, points.draw_departures(posterior, noise)

    batches = in_batches(updated, case, settings, progress)
    members, weights, departures = map(torch.cat, zip(*batches, strict=True))
    if case.model.config.space.is_linear:
        mean, deviation = closed_form.mean, _deviation(posterior, closed_form.mean)
    else:
        mean, deviation = members.mean(0), None
    at_points = points.from_posterior(posterior, mean, members, weights, departures)
    return replace(closed_form, mean=mean, members=members, points=at_points, deviation=deviation)


def kalman_mean(problem: Problem, settings: Settings, progress: Progress) -> Estimate:
    return _closed_form(posterior_of(problem, settings))


def kalman(problem: Problem, settings: Settings, progress: Progress) -> Estimate:
    posterior = posterior_of(problem, settings)
    return ensemble(posterior, posterior.draw_prior, settings, progress)


def kalman_sda(
    problem: Problem, settings: Settings, progress: Progress, watch: Watch = unwatched
) -> Estimate:
    """Diffusion gives each member of the prior its texture; the Kalman update then follows.

    Updating once, under the learned covariance, has a better CRPS than guiding every step with a
    stationary one, and it needs one factorisation in place of one per step.
    """
    posterior = posterior_of(problem, settings)
    return ensemble(posterior, textured_prior(posterior, watch), settings, progress)


def textured_prior(posterior: Posterior, watch: Watch = unwatched) -> Draw:
    problem = posterior.problem
    diffusion = Diffusion(problem.case, posterior.covariance)
    denoise = watch(diffusion, diffusion)
    sigma = LEVEL / (1 + trust(posterior.strength) * problem.density / HALVING_DENSITY)

    def draw(noise: Noise) -> Tensor:
        gaussian = posterior.draw_background(noise)
        u = diffusion.encode(gaussian)
        textured = denoise(u + sigma * diffusion.white(noise), sigma)
        background = diffusion.decode(match_detail(textured, u, diffusion.weight), around=gaussian)
        return background + posterior.draw_air(noise)

    return draw


def prior(
    problem: Problem, settings: Settings, progress: Progress, watch: Watch = unwatched
) -> Estimate:
    return kalman_sda(problem, replace(settings, guidance=0.0), progress, watch)


def prior_mean(problem: Problem, settings: Settings, progress: Progress) -> Estimate:
    return kalman_mean(problem, replace(settings, guidance=0.0), progress)
