"""The table of methods."""

from finefield.core.problem import Problem
from finefield.methods import baselines, kalman, sda
from finefield.methods.base import Estimate, Method
from finefield.methods.drift_kriging import drift_kriging
from finefield.progress import Progress, no_progress
from finefield.settings import Settings


def _interpolating(summary: str, interpolate: baselines.Interpolator) -> Method:
    return Method(summary, baselines.on_residuals(interpolate), interpolate=interpolate)


METHODS = {
    "kalman-sda": Method(
        "The Gaussian posterior, with texture from one diffusion step.",
        kalman.kalman_sda,
        is_ensemble=True,
        guided=True,
        mean_only=kalman.kalman_mean,
        watched=kalman.kalman_sda,
        prior=kalman.textured_prior,
    ),
    "kalman": Method(
        "The Gaussian posterior under the learned covariance.",
        kalman.kalman,
        is_ensemble=True,
        guided=True,
        mean_only=kalman.kalman_mean,
        prior=lambda posterior: posterior.draw_prior,
    ),
    "sda": Method(
        "The first paper's guided diffusion: slow, and unstable at a large λ.",
        sda.sda,
        is_ensemble=True,
        guided=True,
        watched=sda.sda,
    ),
    "edm": Method(
        "The second paper's stochastic sampler, guided as sda is: slow.",
        sda.edm,
        is_ensemble=True,
        guided=True,
        watched=sda.edm,
    ),
    "prior": Method(
        "Diffusion without the stations.",
        kalman.prior,
        is_ensemble=True,
        mean_only=kalman.prior_mean,
        watched=kalman.prior,
    ),
    "drift-kriging": _interpolating(
        "Kriging with a drifting lapse rate, fitted to the case.", drift_kriging
    ),
    "kriging": _interpolating("Ordinary kriging on 8 neighbours.", baselines.kriging),
    "shepard": _interpolating("Inverse squared distance on 8 neighbours.", baselines.shepard),
    "nearest": _interpolating("The nearest station's residual.", baselines.nearest),
    "first-guess": Method("Interpolation with a local lapse rate.", baselines.first_guess),
    "bilinear": Method("The coarse field, interpolated.", baselines.bilinear),
}
BASELINES = tuple(name for name, method in METHODS.items() if not method.is_ensemble)


def solve(
    problem: Problem,
    settings: Settings,
    progress: Progress = no_progress,
    *,
    quick: bool = False,
) -> Estimate:
    """`quick` leaves out the members where the mean does not need them."""
    method = METHODS[settings.method]
    quick = quick and problem.case.model.config.space.is_linear
    run = (quick and method.mean_only) or method.run
    return run(problem, settings, progress)
