"""Score-based data assimilation as in Avireddy et al. (2026), arXiv:2609.09247."""

import itertools

import numpy as np
import torch
from torch import Tensor

from finefield.diffusion import Diffusion
from finefield.errors import InputError
from finefield.guidance import LikelihoodGuidance
from finefield.methods.base import Estimate, Progress, Watch, member_batches, unwatched
from finefield.problem import Problem
from finefield.samplers import heun, noise_levels
from finefield.settings import Settings

LEVELS = noise_levels(80.0, 0.02, 32)
PASSES = 2 * len(LEVELS) - 1
IMPLAUSIBLE = 10.0  # standard deviations beyond anything that the stations ask for


def automatic_guidance(problem: Problem) -> float:
    """The checkpoint's best λ at this density, interpolated on log axes."""
    if not problem.case.model.config.guidance:
        raise InputError("This checkpoint has no table for guidance='auto'. Give λ as a number.")
    densities, strengths = np.log(problem.case.model.config.guidance).T
    density = np.log(max(problem.density, 1e-9))
    return float(f"{np.exp(np.interp(density, densities, strengths)):.2g}")


def sda(
    problem: Problem, settings: Settings, progress: Progress, watch: Watch = unwatched
) -> Estimate:
    case = problem.case
    strength = automatic_guidance(problem) if settings.guidance == "auto" else settings.guidance
    diffusion = Diffusion(case, case.covariance)
    seen = diffusion.encode_observations(problem.observations)
    guided = watch(
        diffusion, LikelihoodGuidance(diffusion, seen, strength) if strength and seen else diffusion
    )
    done = itertools.count()

    def denoise(noisy: Tensor, sigma: float) -> Tensor:
        progress(next(done) * len(noisy) / (PASSES * settings.members))
        return guided(noisy, sigma)

    batches = member_batches(case, settings, lambda _: None)
    u = torch.cat([heun(denoise, LEVELS[0] * diffusion.white(noise), LEVELS) for noise in batches])
    fields = diffusion.decode(u, around=case.mean)
    limit = IMPLAUSIBLE + (float(seen.values.abs().max()) if seen else 0)
    members = torch.stack([case.finish(field) for field in fields])
    diverged = bool(diffusion.encode(fields).abs().max() > limit)
    stated = case.coarse_error
    coarse_error = case.model.config.coarse_error if stated is None else stated
    return Estimate(members.mean(0), members, strength, coarse_error, diverged)
