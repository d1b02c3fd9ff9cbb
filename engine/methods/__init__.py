"""The table of methods."""

from dataclasses import replace

from finefield.core.config import Design
from finefield.core.problem import Problem
from finefield.errors import InputError
from finefield.methods import baselines, flow, kalman, sda
from finefield.methods.base import Estimate, Method, PosedProblem
from finefield.methods.drift_kriging import DRIFT_KRIGING
from finefield.methods.height_kriging import HEIGHT_KRIGING
from finefield.progress import Progress, no_progress
from finefield.settings import Settings

METHODS = {
    "kalman-sda": Method(
        "The Gaussian posterior, with texture from one diffusion step.",
        kalman.kalman_sda,
        is_ensemble=True,
        guided=True,
        mean_only=kalman.kalman_mean,
        watched=kalman.kalman_sda,
        left_out=kalman.left_out,  # `kalman` has the same mean
        strength=kalman.strength_of,
        prior=kalman.textured_prior,
    ),
    "kalman-flow": Method(
        "Diffusion under the learned covariance, guided by the stations at every step.",
        flow.kalman_flow,
        is_ensemble=True,
        guided=True,
        mean_only=kalman.kalman_mean,
        watched=flow.kalman_flow,
        refine=flow.refiner,
        options=("steps",),
        strength=kalman.strength_of,
        prior=lambda posterior: posterior.draw_prior,
    ),
    "kalman": Method(
        "The Gaussian posterior under the learned covariance.",
        kalman.kalman,
        is_ensemble=True,
        guided=True,
        mean_only=kalman.kalman_mean,
        strength=kalman.strength_of,
        prior=lambda posterior: posterior.draw_prior,
    ),
    **{name: sda.method_of(scheme) for name, scheme in sda.SCHEMES.items()},
    "prior": Method(
        "Diffusion without the stations.",
        kalman.prior,
        is_ensemble=True,
        alone=False,
        mean_only=kalman.prior_mean,
        watched=kalman.prior,
    ),
    "height-kriging": HEIGHT_KRIGING,
    "drift-kriging": DRIFT_KRIGING,
    "kriging": baselines.pointwise(
        "Ordinary kriging on 8 neighbours.", baselines.kriging, baselines.kriging_left_out
    ),
    "shepard": baselines.inverse_distance(
        "Inverse squared distance on 8 neighbours.", baselines.NEIGHBOURS
    ),
    "nearest": baselines.inverse_distance("The nearest station's residual.", 1),
    "first-guess": Method(
        "Interpolation with a local lapse rate.",
        baselines.first_guess,
        left_out=lambda stations, groups: stations.sites.guess[groups[:, 0]],
    ),
    "bilinear": Method(
        "The coarse field, interpolated.",
        baselines.bilinear,
        alone=False,
        left_out=lambda stations, groups: stations.sites.bilinear[groups[:, 0]],
    ),
}
BASELINES = tuple(name for name, method in METHODS.items() if not method.is_ensemble)


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose {', '.join(METHODS)}.")
    return METHODS[name]


def with_method(settings: Settings, config: Design) -> Settings:
    """With the model's default method in place of "auto"."""
    is_auto = settings.method == "auto"
    return replace(settings, method=config.default_method) if is_auto else settings


def solve(
    problem: Problem,
    settings: Settings,
    progress: Progress = no_progress,
    *,
    quick: bool = False,
) -> Estimate:
    """`quick` leaves out the members where the mean does not need them.

    Settings such as `obs_error` that are left at their defaults stay as the problem was posed.
    """
    if isinstance(problem, PosedProblem):
        problem = problem.under(settings)
    settings = with_method(settings, problem.case.model.config)
    method = method_named(settings.method)
    quick = quick and problem.case.model.config.space.is_linear
    run = (quick and method.mean_only) or method.run
    return run(problem, settings, progress)
