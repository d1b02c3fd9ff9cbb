"""Other samplers around Finefield's own networks, as entries for its table of methods."""

import itertools
from collections.abc import Callable
from functools import partial

import torch
from azula.denoise import Denoiser, DiracPosterior
from azula.guidance.dps import DPSSampler
from azula.guidance.mmps import MMPSDenoiser
from azula.linalg.covariance import DiagonalCovariance
from azula.noise import VESchedule
from azula.sample import DDIMSampler, Sampler
from scipy.fft import next_fast_len
from torch import Tensor

from finefield.core.diffusion import Diffusion
from finefield.core.noise import Noise
from finefield.core.observations import Observations
from finefield.core.problem import Problem
from finefield.core.samplers import dpm_solver, noise_levels
from finefield.core.threads import parallel_map
from finefield.methods import Estimate, Method
from finefield.methods.base import in_batches
from finefield.methods.kalman import posterior_of
from finefield.progress import Progress
from finefield.settings import Settings

SIX_LEVELS = noise_levels(2.0, 0.02, 6)
# MMPS differentiates the observation operator in forward mode, which works on one thread only.
# Ours is linear, so this is exact, and lets azula's members run side by side as ours do.
torch.func.jvp = lambda linear, at, along: (None, linear(*along))


def _estimate(problem: Problem, fields: Tensor) -> Estimate:
    case = problem.case
    members = torch.stack([case.finish(case.model.config.space.decode(f)) for f in fields])
    return Estimate(members.mean(0), members)


def six_step(problem: Problem, settings: Settings, progress: Progress) -> Estimate:
    """`kalman` members plus noise of σ = 2, then six steps. Each clean estimate gets the Kalman
    update under the stationary spectrum P σ² / (P + σ²), with P the mean spectrum of u."""
    case, posterior = problem.case, posterior_of(problem, settings)
    diffusion = Diffusion(case, posterior.covariance)
    seen = diffusion.encode_observations(problem.modelled)
    priors = in_batches(lambda noise: (posterior.draw_prior(noise), noise), case, settings)
    u = diffusion.encode(torch.cat([prior for prior, _ in priors]))
    height, width = u.shape[1:]
    # The mean periodogram, padded against wrap-around and smoothed by a window on the lags.
    torus = tuple(2 * next_fast_len(n // 2 + 24, real=True) for n in (height, width))
    lags = torch.fft.irfft2(torch.fft.rfft2(u, torus).abs().square().mean(0), torus)
    y, x = ((torch.fft.fftfreq(n) * n / 48).square().neg().exp() for n in torus)
    power = torch.fft.rfft2(lags * y[:, None] * x).real.clamp(min=0) / (height * width)
    offsets = (seen.cells[:, None] - seen.cells).unbind(-1)

    def gain(sigma: float) -> Callable[[Tensor], Tensor]:
        spectrum = power * sigma**2 / (power + sigma**2)
        matrix = torch.fft.irfft2(spectrum, torus)[*offsets].double()
        matrix.diagonal().add_(seen.variance / posterior.strength + 1e-5)
        factor = torch.linalg.cholesky(matrix)

        def update(misfit: Tensor) -> Tensor:
            loads = torch.zeros(len(misfit), *torus)
            loads[:, *seen.cells.T] = torch.cholesky_solve(misfit.double().T, factor).T.float()
            return torch.fft.irfft2(torch.fft.rfft2(loads).mul_(spectrum))[:, :height, :width]

        return update

    gains = {sigma: gain(sigma) for sigma in SIX_LEVELS}

    def guided(noisy: Tensor, sigma: float) -> Tensor:
        clean = diffusion(noisy, sigma)
        return clean + gains[sigma](seen.misfit(clean))

    def sample(drawn: tuple[Tensor, Noise]) -> Tensor:
        prior, noise = drawn
        member = posterior.update(prior, posterior.weights(prior, noise))
        start = diffusion.encode(member) + SIX_LEVELS[0] * diffusion.white(noise)
        return diffusion.decode(dpm_solver(guided, start, SIX_LEVELS), around=member)

    return _estimate(problem, torch.cat(list(parallel_map(sample, priors))))


class _Wrapped(Denoiser):
    def __init__(self, diffusion: Diffusion, highest: float) -> None:
        super().__init__()
        self.diffusion, self.schedule = diffusion, VESchedule(0.02, highest)

    def forward(self, x_t: Tensor, t: Tensor) -> DiracPosterior:
        return DiracPosterior(self.diffusion(x_t, float(self.schedule(t)[1])))


def _by_azula(make: Callable[[Denoiser, Observations], Sampler], highest: float) -> Method:
    def run(problem: Problem, settings: Settings, progress: Progress) -> Estimate:
        case = problem.case
        diffusion = Diffusion(case, case.covariance)
        seen = diffusion.encode_observations(problem.modelled)
        sampler = make(_Wrapped(diffusion, highest), seen)
        torch.manual_seed(settings.seed)
        width = (1 + highest**2) ** 0.5
        u = torch.cat(in_batches(lambda n: sampler(width * diffusion.white(n)), case, settings))
        return _estimate(problem, diffusion.decode(u.nan_to_num(1e3), around=case.mean))

    return Method("azula", run, is_ensemble=True, guided=True)


def _mmps(steps: int, iterations: int, eta: float, ours: Denoiser, seen: Observations) -> Sampler:
    errors = DiagonalCovariance(seen.variance)
    guided = MMPSDenoiser(ours, seen.values, seen.pick, errors, iterations=iterations)
    return DDIMSampler(guided, eta=eta, steps=steps, silent=True)


def _dps(steps: int, zeta: float, ours: Denoiser, seen: Observations) -> Sampler:
    return DPSSampler(ours, seen.values, seen.pick, zeta=zeta, steps=steps, silent=True)


def azula_methods(is_full: bool) -> dict[str, Method]:
    """By a name that spells its settings. Unless `is_full`, only the most steps and iterations."""
    methods = {}
    all_steps, all_iterations = ((4, 8, 16, 32), (1, 2, 4)) if is_full else ((32,), (4,))
    for steps, highest in itertools.product(all_steps, (10, 80)):
        for iterations, eta in itertools.product(all_iterations, (0, 1)):
            name = f"MMPS, {steps} steps from σ {highest}, {iterations} iterations, η {eta}"
            methods[name] = _by_azula(partial(_mmps, steps, iterations, eta), highest)
        for zeta in (200, 500, 1000, 2000):
            name = f"DPS, {steps} steps from σ {highest}, ζ {zeta}"
            methods[name] = _by_azula(partial(_dps, steps, zeta), highest)
    return methods
