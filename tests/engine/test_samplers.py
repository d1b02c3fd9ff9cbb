"""Samplers and guidance against Gaussians, whose denoiser and posterior are known exactly."""

import pytest
import torch

from finefield.core.diffusion import match_detail
from finefield.core.guidance import LikelihoodGuidance
from finefield.core.observations import Observations
from finefield.core.samplers import dpm_solver, heun, noise_levels, stochastic_heun
from finefield.methods import kalman, sda

MEAN, DEVIATION = 0.7, 0.6


def exact(noisy, sigma):
    return MEAN + (noisy - MEAN) * DEVIATION**2 / (DEVIATION**2 + sigma**2)


def start(sigma, shape=(8, 64, 64)):
    torch.manual_seed(0)
    return MEAN + (DEVIATION**2 + sigma**2) ** 0.5 * torch.randn(shape)


@pytest.mark.parametrize(
    ("sampler", "levels", "tolerance"),
    [
        (heun, sda.LEVELS, 0.02),
        (dpm_solver, noise_levels(80, 0.02, 40), 0.02),
    ],
)
def test_an_exact_denoiser_gives_the_known_mean_and_variance(sampler, levels, tolerance):
    members = sampler(exact, start(levels[0]), levels)
    assert members.mean() == pytest.approx(MEAN, abs=0.01)
    assert members.std() == pytest.approx(DEVIATION, rel=tolerance)


def test_one_step_loses_variance_that_matching_the_detail_restores():
    draw = start(0)
    noisy = draw + kalman.LEVEL * torch.randn(draw.shape)
    rough = exact(noisy, kalman.LEVEL)
    matched = match_detail(rough, draw, torch.ones(draw.shape[1:]))
    assert rough.std() < 0.95 * DEVIATION
    assert matched.std() == pytest.approx(DEVIATION, rel=0.02)
    assert matched.mean() == pytest.approx(MEAN, abs=0.01)


def test_sda_takes_the_papers_63_passes_from_80_to_two_hundredths():
    seen = []
    heun(lambda x, sigma: seen.append(sigma) or x, torch.zeros(1), sda.LEVELS)
    assert (len(seen), seen[0], seen[-1]) == (63, pytest.approx(80), pytest.approx(0.02))


def observed_diagonal(value, error):
    cells = torch.arange(32).repeat(2, 1).T
    return Observations(cells, torch.full((32,), value), torch.full((32,), error**2))


def test_guided_sampling_moves_observed_cells_to_the_exact_posterior_mean():
    """With a small prior variance, the paper's likelihood is nearly exact."""
    seen = observed_diagonal(2.0, 1.5)
    members = heun(LikelihoodGuidance(exact, seen, 1.0), start(80, (200, 32, 32)), sda.LEVELS)
    weight = DEVIATION**2 / (DEVIATION**2 + 1.5**2)
    assert seen.pick(members).mean() == pytest.approx(MEAN + weight * (2 - MEAN), abs=0.03)
    assert members[:, 0, 1:].mean() == pytest.approx(MEAN, abs=0.02)


def test_likelihood_guidance_is_the_papers_formula():
    seen, sigma, noisy = observed_diagonal(2.0, 0.5), 1.5, start(1.5, (2, 32, 32))
    jacobian = DEVIATION**2 / (DEVIATION**2 + sigma**2)
    expected = exact(noisy, sigma)
    score = jacobian * (2.0 - expected.diagonal(dim1=1, dim2=2)) / (0.25 + 0.001 * sigma**2)
    expected += torch.diag_embed(3.0 * sigma**2 * score)
    torch.testing.assert_close(LikelihoodGuidance(exact, seen, 3.0)(noisy, sigma), expected)


def test_the_stochastic_sampler_takes_40_steps_and_forgets_where_it_started():
    passes, first = [], start(80)

    def counted(noisy, sigma):
        passes.append(sigma)
        return exact(noisy, sigma)

    members = stochastic_heun(counted, first, sda.EDM_LEVELS, lambda _: torch.randn(first.shape))
    assert len(passes) == 2 * 40 - 1
    assert members.mean() == pytest.approx(MEAN, abs=0.01)
    assert members.std() == pytest.approx(DEVIATION, rel=0.07)
    assert abs(torch.corrcoef(torch.stack([first, members]).flatten(1))[0, 1]) < 0.1
