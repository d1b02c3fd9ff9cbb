"""Diffusion from pure noise: one sampler, and a table of the schemes by which stations guide it."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from finefield.core import guidance, points
from finefield.core.diffusion import Diffusion
from finefield.core.noise import Noise
from finefield.core.observations import Observations
from finefield.core.problem import Posterior, Problem
from finefield.core.samplers import Denoiser, heun, noise_levels
from finefield.core.stations import Stations
from finefield.errors import InputError, Option
from finefield.methods.base import Estimate, Method, Watch, in_batches, unwatched
from finefield.methods.restoring import amount_matcher, restorer
from finefield.progress import Progress
from finefield.settings import SAMPLER_RANGES, Settings

IMPLAUSIBLE = 10.0  # standard deviations beyond anything that the stations ask for
BEYOND_RECOVERY = 100.0  # standard deviations; states have come back from 25
SPOT = 17  # cells: an overshoot's spots and stripes are narrower than this
# In the denoiser's units. Under the square root a gauge in heavy rain is all but exact, and
# guidance toward an exact value overshoots at any useful λ.
LEAST_GAUGE_VARIANCE = 0.5
White = Callable[[str], Tensor]  # fresh noise for a purpose


@dataclass(frozen=True)
class Scheme:
    """A rule of guidance, with its own values of the sampler's settings."""

    summary: str
    rule: guidance.Rule
    strength: float | None = None  # the λ of "auto"; by default from the checkpoint's table
    steps: int = 32
    sigma_max: float = 80.0
    sigma_min: float = 0.02
    gamma: float | None = None  # None if the rule has no γ
    churn: float = 0.0

    @property
    def options(self) -> tuple[str, ...]:
        """The sampler's settings that matter to it."""
        own = [name for name in SAMPLER_RANGES if getattr(self, name) is not None]
        return *own, "schedule"

    def under(self, settings: Settings) -> Scheme:
        """With the values that `settings` state in place of its own."""
        stated = {n: v for n in SAMPLER_RANGES if (v := getattr(settings, n)) is not None}
        scheme = replace(self, **stated)
        if scheme.sigma_min >= scheme.sigma_max:
            raise InputError(
                f"The noise cannot fall from {scheme.sigma_max:g} to {scheme.sigma_min:g}. Give a ",
                Option("sigma_min"),
                " below ",
                Option("sigma_max"),
                ".",
            )
        return scheme

    def guided(
        self,
        denoiser: Callable[[Tensor, Tensor], Tensor],
        seen: Observations,
        strength: float,
        schedule: str,
    ) -> Denoiser:
        gamma = self.gamma or 0.0
        return guidance.GuidedDenoiser(denoiser, seen, self.rule, strength, gamma, schedule)

    def sample(self, denoise: Denoiser, white: White) -> Tensor:
        levels = noise_levels(self.sigma_max, self.sigma_min, self.steps)
        start = math.hypot(1, self.sigma_max) * white("diffusion")
        return heun(denoise, start, levels, lambda step: white(f"step {step}"), self.churn)


SCHEMES = {
    # Avireddy et al. (2026), arXiv:2609.09247, appendix A.1.
    "sda": Scheme(
        "The first paper's guided diffusion: slow, and unstable at a large λ.",
        guidance.likelihood,
        gamma=0.001,
    ),
    # Winterstetter gives no churn, so it is that of Karras et al. for ImageNet.
    "edm": Scheme(
        "The second paper's stochastic sampler, guided as sda is: slow.",
        guidance.likelihood,
        steps=40,
        sigma_min=0.002,
        gamma=0.001,
        churn=40.0,
    ),
    "dps": Scheme(
        "Diffusion posterior sampling, whose pull ignores the misfit's size: slow.",
        guidance.normalised,
        strength=1.0,
    ),
    "mmps": Scheme(
        "Moment matching, which weighs the stations by the denoiser's own covariance: slow.",
        guidance.moment_matching,
        strength=1.0,
        steps=16,
    ),
}


def _strength(scheme: Scheme, stations: Stations, density: float, settings: Settings) -> float:
    """As stated, or else the scheme's own, or the checkpoint's best λ at this density."""
    if settings.guidance != "auto":
        return settings.guidance
    if scheme.strength is not None:
        return scheme.strength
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


def _gaussian_strength(
    scheme: Scheme, stations: Stations, density: float, settings: Settings
) -> float:
    """These samplers use the Gaussian posterior only to find where gauges make it rain."""
    return (
        _strength(scheme, stations, density, settings) if stations.config.space.has_depth else 0.0
    )


def _restored(fields: Tensor, posterior: Posterior, settings: Settings) -> Tensor:
    """(member, y, x) in the variable's units.

    From pure noise the denoiser loses a tenth or more of the rain. So where no gauges set the
    amount, each member takes its block means from the Gaussian prior's member of the same index.
    """
    case = posterior.problem.case
    if case.has_uncertain_amount and not posterior.strength:
        gaussian = torch.cat(in_batches(posterior.draw_prior, case, settings))
        fields = amount_matcher(posterior)(fields, gaussian)
    restore = restorer(posterior)
    return torch.stack([restore(field) for field in fields])


def giving_up(_: Diffusion, denoiser: Denoiser) -> Denoiser:
    """A `Watch` that spends no more passes on members that have blown up. They stay as they are."""

    def denoise(noisy: Tensor, sigma: float) -> Tensor:
        is_lost = noisy.abs().max() > BEYOND_RECOVERY * math.hypot(1, sigma)
        return noisy if is_lost else denoiser(noisy, sigma)

    return denoise


def has_diverged(u: Tensor, seen: Observations) -> bool:
    return bool(u.abs().max() > IMPLAUSIBLE + seen.values.abs().max())


def _is_worse_than_prior(u: Tensor, present: Tensor, seen: Observations) -> bool:
    """Whether guided members, (member, y, x), must be further from the truth than unguided ones.

    Members of a posterior depart from the prior mean as far as the truth does, which the prior
    puts at one in these units, unless the stations show more. What they add to that is error. An
    overshoot adds it at fine scales, where a chance draw of the broad terms does not.
    """
    expected = max(1.0, float((seen.values**2 - seen.variance).mean()))
    detail = u - functional.avg_pool2d(u, SPOT, 1, SPOT // 2, count_include_pad=False)
    whole, fine = (float(maps[:, present].square().mean()) for maps in (u, detail))
    return whole > 2 * expected and fine > expected


def _from_noise(
    scheme: Scheme,
    problem: Problem,
    settings: Settings,
    progress: Progress,
    watch: Watch = unwatched,
) -> Estimate:
    case, scheme = problem.case, scheme.under(settings)
    strength = _strength(scheme, problem.stations, problem.density, settings)
    # Members from pure noise have none of the added terms.
    diffusion = Diffusion(case, case.covariance, case.mean_given([]))
    seen = diffusion.encode_observations(problem.modelled)
    if not case.model.config.space.is_linear:
        seen = replace(seen, variance=seen.variance.clamp(min=LEAST_GAUGE_VARIANCE))
    is_guided = bool(strength and seen)
    guided = scheme.guided(diffusion, seen, strength, settings.schedule)
    watched = watch(diffusion, guided if is_guided else diffusion)
    done, passes = itertools.count(), 2 * scheme.steps - 1

    def denoise(noisy: Tensor, sigma: float) -> Tensor:
        progress(next(done) * len(noisy) / (passes * settings.members))
        return watched(noisy, sigma)

    def draw(noise: Noise) -> Tensor:
        return scheme.sample(denoise, partial(diffusion.white, noise))

    fields = diffusion.decode(torch.cat(in_batches(draw, case, settings)), around=case.mean)
    gaussian = _gaussian_strength(scheme, problem.stations, problem.density, settings)
    members = _restored(fields, problem.posterior(gaussian), settings)
    # Without guidance nothing can overshoot, and a downpour may lie many deviations out.
    u = diffusion.encode(fields)
    diverged = is_guided and has_diverged(u, seen)
    worse = is_guided and not diverged and _is_worse_than_prior(u, diffusion.weight > 0, seen)
    stated = case.coarse_error
    coarse_error = case.model.config.coarse_error if stated is None else stated
    at_points = points.from_cells(problem, mean := members.mean(0), members)
    return Estimate(
        mean, members, strength, coarse_error, diverged, at_points, worse_than_prior=worse
    )


def method_of(scheme: Scheme) -> Method:
    run = partial(_from_noise, scheme)
    return Method(
        scheme.summary,
        run,
        is_ensemble=True,
        guided=True,
        alone=False,
        watched=run,
        strength=partial(_gaussian_strength, scheme),
        options=scheme.options,
    )
