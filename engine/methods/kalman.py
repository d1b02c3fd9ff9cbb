"""The Gaussian posterior under the network's covariance, alone or refined by diffusion."""

from dataclasses import replace

import torch
from torch import Tensor

from finefield.core.diffusion import Diffusion, match_detail
from finefield.core.networks.background import ERROR_TERMS
from finefield.core.noise import Noise
from finefield.core.problem import Posterior, Problem, trust
from finefield.errors import InputError, Option
from finefield.methods.base import Draw, Estimate, Watch, in_batches, krige_first, unwatched
from finefield.methods.restoring import restorer
from finefield.progress import Progress
from finefield.settings import Settings

# Chosen on the validation days, where one step from this noise level does as well as three or six.
# Dense stations pin down all but the finest scales, and diffusing any others would only add
# spread, so the level is halved at this density, in percent.
LEVEL = 0.7
HALVING_DENSITY = 2.5


def posterior_of(problem: Problem, settings: Settings) -> Posterior:
    """The Gaussian posterior. 'auto' guidance is λ = 1, which is Bayes' rule at any density."""
    config = problem.case.model.config
    if not config.has_background:
        raise InputError(
            f"{settings.method} needs a covariance, and this model, trained on the "
            f"{config.target} target, has none. Set ",
            Option("method"),
            " to sda or edm.",
        )
    return problem.posterior(1.0 if settings.guidance == "auto" else settings.guidance)


def left_out(problem: Problem, groups: Tensor) -> Tensor:
    """Predict the first station of each (group, n) from the others, in the variable's units."""
    case, seen = problem.case, problem.modelled
    fitted = case.covariance.scaled(problem.scales)
    update = krige_first(fitted, seen, seen.misfit(case.mean), groups)
    return case.model.config.space.decode(seen.pick(case.mean)[groups[:, 0]] + update)


def _closed_form(posterior: Posterior) -> Estimate:
    """The posterior mean without members, and the coarse error as stated or as fitted."""
    case = posterior.problem.case
    mean, coarse_error = restorer(posterior)(posterior.mean), case.coarse_error
    if coarse_error is None:
        fitted, assumed = (
            covariance.amplitudes[-ERROR_TERMS:, 0, 0].norm()
            for covariance in (posterior.covariance, case.covariance)
        )
        coarse_error = case.model.config.coarse_error * float((fitted / assumed).nan_to_num())
    return Estimate(mean, mean[None], posterior.strength, coarse_error)


def ensemble(posterior: Posterior, draw: Draw, settings: Settings, progress: Progress) -> Estimate:
    case = posterior.problem.case
    # The mean comes first: it fills the caches that the members share.
    restore, closed_form = restorer(posterior), _closed_form(posterior)

    def updated(noise: Noise) -> Tensor:
        return torch.stack([restore(member) for member in posterior.update(draw(noise), noise)])

    members = torch.cat(in_batches(updated, case, settings, progress))
    mean = closed_form.mean if case.model.config.space.is_linear else members.mean(0)
    return replace(closed_form, mean=mean, members=members)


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
        gaussian = posterior.draw_prior(noise)
        u = diffusion.encode(gaussian)
        textured = denoise(u + sigma * diffusion.white(noise), sigma)
        return diffusion.decode(match_detail(textured, u, diffusion.weight), around=gaussian)

    return draw


def prior(
    problem: Problem, settings: Settings, progress: Progress, watch: Watch = unwatched
) -> Estimate:
    return kalman_sda(problem, replace(settings, guidance=0.0), progress, watch)


def prior_mean(problem: Problem, settings: Settings, progress: Progress) -> Estimate:
    return kalman_mean(problem, replace(settings, guidance=0.0), progress)
