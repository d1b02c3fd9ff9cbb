"""Samplers and guidance against Gaussians, whose denoiser and posterior are known exactly."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from finefield.core.diffusion import match_detail
from finefield.core.observations import Observations
from finefield.core.samplers import dpm_solver, noise_levels
from finefield.errors import InputError
from finefield.methods import kalman
from finefield.methods.sda import SCHEMES, giving_up
from finefield.settings import Settings

MEAN, DEVIATION = 0.7, 0.6


def exact(noisy, sigma):
    return MEAN + (noisy - MEAN) * DEVIATION**2 / (DEVIATION**2 + sigma**2)


def start(sigma, shape=(8, 64, 64)):
    torch.manual_seed(0)
    return MEAN + (DEVIATION**2 + sigma**2) ** 0.5 * torch.randn(shape)


def sampled(scheme, denoiser, shape=(8, 64, 64)):
    """Members of a prior whose mean is zero at the first noise level, as the sampler assumes."""
    torch.manual_seed(0)
    return scheme.sample(denoiser, lambda _: torch.randn(shape))


def test_an_exact_denoiser_gives_the_known_mean_and_variance():
    levels = noise_levels(80, 0.02, 40)
    for members in (dpm_solver(exact, start(80), levels), sampled(SCHEMES["sda"], exact)):
        assert members.mean() == pytest.approx(MEAN, abs=0.015)
        assert members.std() == pytest.approx(DEVIATION, rel=0.02)


def test_one_step_loses_variance_that_matching_the_detail_restores():
    draw = start(0)
    noisy = draw + kalman.LEVEL * torch.randn(draw.shape)
    rough = exact(noisy, kalman.LEVEL)
    matched = match_detail(rough, draw, torch.ones(draw.shape[1:]))
    assert rough.std() < 0.95 * DEVIATION
    assert matched.std() == pytest.approx(DEVIATION, rel=0.02)
    assert matched.mean() == pytest.approx(MEAN, abs=0.01)


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ({}, (63, 80, 0.02)),
        ({"steps": 5, "sigma_max": 3, "sigma_min": 0.5}, (9, 3, 0.5)),
        ({"steps": 1}, (1, 80, 80)),
    ],
)
def test_sda_takes_the_papers_63_passes_unless_settings_say_otherwise(stated, expected):
    seen = []
    sampled(SCHEMES["sda"].under(Settings(**stated)), lambda x, s: seen.append(s) or x, (1,))
    assert (len(seen), seen[0], seen[-1]) == pytest.approx(expected)


def test_a_noise_range_that_rises_is_refused():
    with pytest.raises(InputError, match="The noise cannot fall"):
        SCHEMES["sda"].under(Settings(sigma_max=0.01))


def observed_diagonal(value, error):
    cells = torch.arange(32).repeat(2, 1).T
    return Observations(cells, torch.full((32,), value), torch.full((32,), error**2))


def test_guided_sampling_moves_observed_cells_to_the_exact_posterior_mean():
    """With a small prior variance, the paper's likelihood is nearly exact."""
    seen = observed_diagonal(2.0, 1.5)
    members = sampled(
        SCHEMES["sda"], SCHEMES["sda"].guided(exact, seen, 1, "constant"), (200, 32, 32)
    )
    weight = DEVIATION**2 / (DEVIATION**2 + 1.5**2)
    assert seen.pick(members).mean() == pytest.approx(MEAN + weight * (2 - MEAN), abs=0.03)
    assert members[:, 0, 1:].mean() == pytest.approx(MEAN, abs=0.02)


@pytest.mark.parametrize(
    ("stated", "gamma", "share"),
    [
        ({}, 0.001, 1),
        ({"gamma": 0.2, "schedule": "rising"}, 0.2, 1 / 3.25),
        ({"gamma": 0, "schedule": "falling"}, 0, 2.25 / 3.25),
    ],
)
def test_likelihood_guidance_is_the_papers_formula(stated, gamma, share):
    seen, sigma, noisy = observed_diagonal(2.0, 0.5), 1.5, start(1.5, (2, 32, 32))
    jacobian = DEVIATION**2 / (DEVIATION**2 + sigma**2)
    expected = exact(noisy, sigma)
    score = jacobian * (2.0 - expected.diagonal(dim1=1, dim2=2)) / (0.25 + gamma * sigma**2)
    expected += torch.diag_embed(3.0 * share * sigma**2 * score)
    chosen = Settings(**stated)
    guided = SCHEMES["sda"].under(chosen).guided(exact, seen, 3.0, chosen.schedule)
    torch.testing.assert_close(guided(noisy, sigma), expected)


def test_dps_follows_the_gradient_of_the_misfits_norm():
    seen, sigma, noisy = observed_diagonal(2.0, 0.5), 1.5, start(1.5, (2, 32, 32)).requires_grad_()
    (gradient,) = torch.autograd.grad(seen.misfit(exact(noisy, sigma)).norm(dim=1).sum(), noisy)
    expected = exact(noisy, sigma) - sigma**2 * 3.0 * len(seen) ** 0.5 * gradient
    guided = SCHEMES["dps"].guided(exact, seen, 3.0, "constant")
    torch.testing.assert_close(guided(noisy, sigma), expected)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(1, 4), st.floats(0.05, 20), st.floats(0.1, 50), st.integers(0, 99))
def test_mmps_with_an_iteration_for_each_station_is_bayes_rule(stations, sigma, strength, seed):
    torch.manual_seed(seed)
    root, noisy = torch.randn(6, 6).double(), torch.randn(2, 1, 6).double()
    precision = (root @ root.T + torch.eye(6)).inverse() + torch.eye(6) / sigma**2
    cells = torch.tensor([[0, column] for column in range(stations)])
    seen = Observations(cells, torch.randn(stations).double(), torch.rand(stations).double() + 0.1)
    guided = SCHEMES["mmps"].guided(
        lambda x, _: x @ precision.inverse() / sigma**2, seen, strength, "constant"
    )
    weights = torch.nn.functional.pad(strength / seen.variance, (0, 6 - stations))
    pull = weights * torch.nn.functional.pad(seen.values, (0, 6 - stations))
    expected = (noisy / sigma**2 + pull) @ (precision + weights.diag()).inverse()
    torch.testing.assert_close(guided(noisy, sigma), expected, atol=1e-5, rtol=1e-5)


def test_the_stochastic_sampler_takes_40_steps_and_forgets_where_it_started():
    states = []
    members = sampled(SCHEMES["edm"], lambda x, sigma: states.append(x) or exact(x, sigma))
    assert len(states) == 2 * 40 - 1
    assert members.mean() == pytest.approx(MEAN, abs=0.01)
    assert members.std() == pytest.approx(DEVIATION, rel=0.07)
    assert abs(torch.corrcoef(torch.stack([states[0], members]).flatten(1))[0, 1]) < 0.1


@pytest.mark.parametrize(("strength", "is_lost"), [(1, False), (500, True)])
def test_only_a_run_that_blows_up_is_given_up(strength, is_lost):
    scheme, passes = SCHEMES["sda"], []
    guided = scheme.guided(exact, observed_diagonal(2.0, 0.5), strength, "constant")
    watched = giving_up(None, lambda x, sigma: passes.append(sigma) or guided(x, sigma))
    members = sampled(scheme, watched, (1, 32, 32))
    assert (len(passes) < 63) == (members.abs().max() > 100) == is_lost
