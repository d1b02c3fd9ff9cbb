"""The two papers' samplers: diffusion from pure noise, with score-based data assimilation."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from finefield.core import points
from finefield.core.diffusion import Diffusion
from finefield.core.guidance import LikelihoodGuidance
from finefield.core.noise import Noise
from finefield.core.problem import Posterior, Problem
from finefield.core.samplers import Denoiser, heun, noise_levels, stochastic_heun
from finefield.core.stations import Stations
from finefield.errors import InputError, Option
from finefield.methods.base import Estimate, Watch, in_batches, unwatched
from finefield.methods.restoring import restorer, with_amounts_of
from finefield.progress import Progress
from finefield.settings import Settings

LEVELS = noise_levels(80.0, 0.02, 32)
EDM_LEVELS = noise_levels(80.0, 0.002, 40)
IMPLAUSIBLE = 10.0  # standard deviations beyond anything that the stations ask for
# In the denoiser's units. Under the square root a gauge in heavy rain is all but exact, and
# guidance toward an exact value overshoots at any useful λ.
LEAST_GAUGE_VARIANCE = 0.5
White = Callable[[int], Tensor]  # fresh noise for a step
Solver = Callable[[Denoiser, Tensor, list[float], White], Tensor]


def _strength(stations: Stations, density: float, settings: Settings) -> float:
    """As stated, or else the checkpoint's best λ at this density, interpolated on log axes."""
    if settings.guidance != "auto":
        return settings.guidance
    if not stations.config.guidance:
        if not stations:
            return 0.0
        raise InputError(
            "This checkpoint has no table for automatic guidance. Give λ as a number with ",
            Option("guidance"),
            ".",
        )
    densities, strengths = np.log(stations.config.guidance).T
    return float(f"{np.exp(np.interp(np.log(max(density, 1e-9)), densities, strengths)):.2g}")


def gaussian_strength(stations: Stations, density: float, settings: Settings) -> float:
    """These samplers use the Gaussian posterior only to find where gauges make it rain."""
    return _strength(stations, density, settings) if stations.config.space.has_depth else 0.0


def _restored(fields: Tensor, posterior: Posterior, settings: Settings) -> Tensor:
    """(member, y, x) in the variable's units.

    From pure noise the denoiser loses a tenth or more of the rain. So where no gauges set the
    amount, each member takes its block means from the Gaussian prior's member of the same index.
    """
    case = posterior.problem.case
    if case.has_uncertain_amount and not posterior.strength:
        gaussian = torch.cat(in_batches(posterior.draw_prior, case, settings))
        fields = with_amounts_of(case, fields, gaussian)
    restore = restorer(posterior)
    return torch.stack([restore(field) for field in fields])


def _from_noise(
    problem: Problem,
    settings: Settings,
    progress: Progress,
    watch: Watch,
    levels: list[float],
    solver: Solver,
) -> Estimate:
    case = problem.case
    strength = _strength(problem.stations, problem.density, settings)
    # Members from pure noise have none of the added terms.
    diffusion = Diffusion(case, case.covariance, case.mean_given([]))
    seen = diffusion.encode_observations(problem.modelled)
    if not case.model.config.space.is_linear:
        seen = replace(seen, variance=seen.variance.clamp(min=LEAST_GAUGE_VARIANCE))
    is_guided = bool(strength and seen)
    denoiser = LikelihoodGuidance(diffusion, seen, strength) if is_guided else diffusion
    watched = watch(diffusion, denoiser)
    done, passes = itertools.count(), 2 * len(levels) - 1

    def denoise(noisy: Tensor, sigma: float) -> Tensor:
        progress(next(done) * len(noisy) / (passes * settings.members))
        return watched(noisy, sigma)

    def draw(noise: Noise) -> Tensor:
        def white(step: int) -> Tensor:
            return diffusion.white(noise, f"step {step}")

        return solver(denoise, levels[0] * diffusion.white(noise), levels, white)

    u = torch.cat(in_batches(draw, case, settings))
    fields = diffusion.decode(u, around=case.mean)
    gaussian = problem.posterior(gaussian_strength(problem.stations, problem.density, settings))
    members = _restored(fields, gaussian, settings)
    # Without guidance nothing can overshoot, and a downpour may lie many deviations out.
    diverged = is_guided and bool(
        diffusion.encode(fields).abs().max() > IMPLAUSIBLE + seen.values.abs().max()
    )
    stated = case.coarse_error
    coarse_error = case.model.config.coarse_error if stated is None else stated
    at_points = points.from_cells(problem, mean := members.mean(0), members)
    return Estimate(mean, members, strength, coarse_error, diverged, at_points)


def sda(
    problem: Problem, settings: Settings, progress: Progress, watch: Watch = unwatched
) -> Estimate:
    """Avireddy et al. (2026), arXiv:2609.09247."""

    def solver(denoise: Denoiser, state: Tensor, levels: list[float], _: White) -> Tensor:
        return heun(denoise, state, levels)

    return _from_noise(problem, settings, progress, watch, LEVELS, solver)


def edm(
    problem: Problem, settings: Settings, progress: Progress, watch: Watch = unwatched
) -> Estimate:
    """Winterstetter's sampler. That paper has no stations; here they guide it as in `sda`."""
    return _from_noise(problem, settings, progress, watch, EDM_LEVELS, stochastic_heun)
