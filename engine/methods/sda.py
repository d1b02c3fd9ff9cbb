"""The two papers' samplers: diffusion from pure noise, with score-based data assimilation."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from finefield.core.diffusion import Diffusion
from finefield.core.guidance import LikelihoodGuidance
from finefield.core.noise import Noise
from finefield.core.problem import Posterior, Problem
from finefield.core.samplers import Denoiser, heun, noise_levels, stochastic_heun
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


def automatic_guidance(problem: Problem) -> float:
    """The checkpoint's best λ at this density, interpolated on log axes."""
    if not problem.case.model.config.guidance:
        if not problem.observations:
            return 0.0
        raise InputError(
            "This checkpoint has no table for automatic guidance. Give λ as a number with ",
            Option("guidance"),
            ".",
        )
    densities, strengths = np.log(problem.case.model.config.guidance).T
    density = np.log(max(problem.density, 1e-9))
    return float(f"{np.exp(np.interp(density, densities, strengths)):.2g}")


def _strength(problem: Problem, settings: Settings) -> float:
    return automatic_guidance(problem) if settings.guidance == "auto" else settings.guidance


def posterior_of(problem: Problem, settings: Settings) -> Posterior:
    """These samplers use the Gaussian posterior only to find where gauges make it rain."""
    needed = problem.case.has_uncertain_amount
    return problem.posterior(_strength(problem, settings) if needed else 0.0)


def _restored(fields: Tensor, posterior: Posterior, settings: Settings) -> Tensor:
    """(member, y, x) in the variable's units.

    From pure noise the denoiser loses a tenth or more of the rain. So where no gauges set the
    amount, each member takes its block means from the Gaussian prior's member of the same index.
    """
    case = posterior.problem.case
    if case.has_uncertain_amount and not posterior.strength:
        pairs = zip(
            fields, torch.cat(in_batches(posterior.draw_prior, case, settings)), strict=True
        )
        return torch.stack([with_amounts_of(case, field, gaussian) for field, gaussian in pairs])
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
    strength = _strength(problem, settings)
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
    members = _restored(fields, posterior_of(problem, settings), settings)
    # Without guidance nothing can overshoot, and a downpour may lie many deviations out.
    diverged = is_guided and bool(
        diffusion.encode(fields).abs().max() > IMPLAUSIBLE + seen.values.abs().max()
    )
    stated = case.coarse_error
    coarse_error = case.model.config.coarse_error if stated is None else stated
    return Estimate(members.mean(0), members, strength, coarse_error, diverged)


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
