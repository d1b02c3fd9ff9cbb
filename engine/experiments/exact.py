"""A case whose posterior is known exactly, so that a scheme's own error can be measured.

The prior is the shipped temperature model's Gaussian on 32 x 32 cells of the Rockies. The truth is
drawn from it, the denoiser is its exact one, and the posterior comes from dense linear algebra.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from finefield.core.noise import Noise
from finefield.core.problem import Problem
from finefield.core.samplers import Denoiser
from finefield.core.stations import USUAL_ERROR
from finefield.downscaler import load_model
from finefield.errors import InputError
from finefield.experiments.sample import load_sample
from finefield.experiments.trial import Network, Trial
from finefield.methods import solve
from finefield.methods.sda import SCHEMES, has_diverged
from finefield.settings import Settings

REGION = (-107.02, 38.73, -105.69, 40.06)
METHODS = ("sda", "dps", "mmps", "kalman-flow")
GAUSSIAN_METHODS = ("kalman-flow", "kalman")  # these need no denoiser when the prior is Gaussian
DENSITIES = (0.1, 1.0, 5.0, 10.0)
MEMBERS = 256  # their sampling noise is about 0.06 in the mean's error, and 2% in the spread


class ExactCase:
    """Maps are in units of the prior's deviation, around its mean, unless they are the model's."""

    def __init__(self) -> None:
        downscaler = load_model()
        downscaler.model.flow = None  # a Gaussian prior leaves that network nothing to correct
        self.trial = Trial(downscaler, load_sample(), 0, REGION)
        case, self.shape = self.trial.case, self.trial.heights.shape
        self.corner = torch.tensor(self.trial.corner, device=case.device)
        cells = torch.ones(self.shape, device=case.device).nonzero() + self.corner
        covariance = case.covariance.at(cells).among(torch.arange(len(cells))).double()
        deviation = covariance.diagonal().sqrt()
        self.correlation = covariance / torch.outer(deviation, deviation)
        self.mean, self.deviation = case.mean[case.region], deviation.float().view(self.shape)

    @cached_property
    def _modes(self) -> tuple[Tensor, Tensor]:
        variances, vectors = torch.linalg.eigh(self.correlation)
        return variances.clamp(min=0).float(), vectors.float()

    def denoise(self, noisy: Tensor, sigma: Tensor | float) -> Tensor:
        """C (C + σ²)⁻¹ x, on (member, y, x)."""
        variances, vectors = self._modes
        shrunk = (noisy.flatten(1) @ vectors) * (variances / (variances + sigma**2))
        return (shrunk @ vectors.T).view_as(noisy)

    def problem(self, density: float, obs_error: float, seed: int) -> Problem:
        """Stations that read a draw from the prior. The covariance is not refitted to them."""
        case, (variances, vectors) = self.trial.case, self._modes
        stations = self.trial.task(Network(density, seed=seed), obs_error).problem.stations
        noise = Noise(seed, range(1), 0, case.device)
        modes = variances.sqrt() * noise.field("truth", (0, 0), self.shape).flatten()
        truth = self.mean + self.deviation * (vectors @ modes).view(self.shape)
        cells, fit = stations.covariance.cells, stations.fit
        values = truth[*(cells - self.corner).T] + obs_error * noise.at("readings", cells)[0]
        fit = fit._replace(
            scales=torch.ones_like(fit.scales),
            weights=torch.ones_like(values),
            excess=torch.zeros_like(values),
        )
        return Problem(case, replace(stations, values=values, known_fit=fit))

    def errors(self, density: float, settings: Settings) -> dict[str, float]:
        """Of the members' mean and spread, both over the exact posterior's spread.

        That posterior is Bayes' rule, whatever λ the method is given. Sizes are root mean squares.
        """
        if settings.method not in (*SCHEMES, *GAUSSIAN_METHODS):
            choices = ", ".join((*SCHEMES, *GAUSSIAN_METHODS))
            raise InputError(f"The exact case has no {settings.method}. Choose {choices}.")
        if not density or settings.members < 2:
            raise InputError("The exact case needs stations, and two members or more.")
        error = USUAL_ERROR if settings.obs_error is None else settings.obs_error
        problem = self.problem(density, error, settings.seed)
        seen = problem.modelled.within(problem.case.region).standardised(self.mean, self.deviation)
        strength = 1.0 if settings.guidance == "auto" else settings.guidance
        if settings.method in SCHEMES:
            scheme = SCHEMES[settings.method].under(settings)
            noise = Noise(settings.seed, range(settings.members), 0, problem.case.device)
            guided = scheme.guided(self.denoise, seen, strength, settings.schedule)
            denoise: Denoiser = guided if strength else self.denoise
            members = scheme.sample(denoise, lambda why: noise.field(why, (0, 0), self.shape))
        else:
            fields = solve(problem, settings).members.to(self.mean)
            members = (fields - self.mean) / self.deviation

        across = seen.pick(self.correlation.view(-1, *self.shape))  # C Hᵀ
        system = seen.pick(across.T.unflatten(1, self.shape)) + seen.variance.diag()
        gain = torch.linalg.solve(system, across.T).T
        mean, variance = gain @ seen.values.double(), 1 - (gain * across).sum(1)

        def size(variances: Tensor) -> float:
            weights = self.deviation.flatten() ** 2
            return float(((weights * variances).sum() / (weights * variance).sum()).sqrt())

        return {
            "mean_error": size((members.flatten(1).mean(0) - mean) ** 2),
            "spread_ratio": size(members.flatten(1).var(0)),
            "diverged": float(has_diverged(members, seen)),
        }


def exact_errors(
    methods: Sequence[str] = METHODS,
    densities: Sequence[float] = DENSITIES,
    members: int = MEMBERS,
    **settings: Any,
) -> pd.DataFrame:
    """`ExactCase.errors` for each method and density, under any other fields of `Settings`."""
    case = ExactCase()
    rows = [
        {"method": method, "density": density}
        | case.errors(density, Settings(method, members, **settings))
        for method in methods
        for density in densities
    ]
    return pd.DataFrame(rows)
