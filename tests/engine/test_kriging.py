"""The FFT machinery against dense formulas that are written out here."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist

from finefield.core import kriging
from finefield.core.covariance import Covariance
from finefield.core.fitting import fit_scales
from finefield.core.kernels import MaternField
from finefield.core.noise import Noise
from finefield.core.problem import Problem
from finefield.core.vecchia import find_groups
from finefield.data.inputs import Inputs
from finefield.data.scene import Scene
from finefield.data.stations import checked_table, observe
from finefield.methods import solve
from finefield.settings import Settings

CPU = torch.device("cpu")
LENGTHS = (1.5, 6.0, 30.0, math.inf)


def dense_matern(shape, length, aspect):
    points = np.indices(shape).reshape(2, -1).T * [aspect**-0.5, aspect**0.5]
    scaled = math.sqrt(3) * cdist(points, points) / length
    return (1 + scaled) * np.exp(-scaled)


def random_covariance(shape, aspect, seed):
    torch.manual_seed(seed)
    amplitudes = 0.5 + 0.3 * torch.randn(len(LENGTHS), *shape)
    nugget = 0.1 + 0.1 * torch.rand(shape)
    kernels = tuple(MaternField(n, (0, 0), shape, aspect, CPU).kernel for n in LENGTHS)
    dense = np.diag(nugget.flatten().numpy() ** 2).astype(float)
    for phi, length in zip(amplitudes.flatten(1).numpy(), LENGTHS, strict=True):
        dense += np.outer(phi, phi) * dense_matern(shape, length, aspect)
    return Covariance(amplitudes, kernels, nugget, aspect), dense


def as_cells(flat, shape):
    return torch.from_numpy(np.stack(np.unravel_index(flat, shape), axis=1))


def update_both_ways(shape, aspect, count, seed):
    covariance, dense = random_covariance(shape, aspect, seed)
    rng = np.random.default_rng(seed)
    flat = rng.permutation(len(dense))[:count]
    noise, misfit = rng.uniform(0.01, 0.3, len(flat)), rng.normal(size=(2, len(flat)))
    weights = np.linalg.solve(dense[np.ix_(flat, flat)] + np.diag(noise), misfit.T)
    gain = kriging.Kriging(covariance, as_cells(flat, shape)).gain(torch.tensor(noise).float())
    return gain(torch.tensor(misfit).float()).flatten(1), (dense[:, flat] @ weights).T


@given(st.integers(1, 30), st.integers(2, 30), st.floats(0.4, 1.5), st.integers(1, 60))
def test_the_fft_update_equals_the_dense_formula(height, width, aspect, count):
    np.testing.assert_allclose(*update_both_ways((height, width), aspect, count, 0), atol=2e-3)


@pytest.mark.parametrize("count", [1, 15, 700])
def test_conjugate_gradients_equal_the_dense_formula(count, monkeypatch):
    monkeypatch.setattr(kriging, "MOST_DENSE_STATIONS", 0)
    np.testing.assert_allclose(*update_both_ways((36, 44), 0.8, count, 1), atol=0.03)


@pytest.mark.parametrize("length", [2.0, 13.0, 50.0])
def test_draws_have_the_matern_covariance(length):
    field = MaternField(length, (37, 5), (20, 24), 0.7, CPU)
    draws = field.draw(Noise(0, range(1500), 0, CPU), "test").flatten(1).numpy()
    expected = dense_matern((20, 24), length, 0.7)
    np.testing.assert_allclose(draws.T @ draws[:, 250] / len(draws), expected[250], atol=0.11)
    increments = np.mean((draws[:, 24 * 3 :] - draws[:, : -24 * 3]) ** 2)
    assert increments == pytest.approx(2 - 2 * expected[0, 24 * 3], rel=0.18)


@given(st.integers(-200, 200), st.integers(-200, 200), st.integers(0, 30))
def test_noise_belongs_to_the_cell_and_not_to_the_window(top, left, shift):
    whole = Noise(3, range(3), 1440, CPU).field("a", (top, left), (70, 90))
    part = Noise(3, range(2, 3), 1440, CPU).field("a", (top + shift, left + shift), (40, 60))
    assert torch.equal(part[0], whole[2, shift : shift + 40, shift : shift + 60])


def test_noise_is_normal_and_independent_between_cells_and_members():
    white = Noise(0, range(2), 0, CPU).field("a", (-100, 0), (500, 500)).double().numpy()
    assert stats.kstest(white.ravel(), "norm").pvalue > 0.01
    assert abs(np.mean(white[0] * white[1])) < 0.008
    for values in (white[0], (white[0] ** 2 - 1) / 2**0.5):
        correlations = np.fft.irfft2(np.abs(np.fft.rfft2(values)) ** 2) / values.size
        assert np.abs(correlations.ravel()[1:]).max() < 0.012  # six standard errors
    corners = white[:, 1:, 1:] * white[:, 1:, :-1] * white[:, :-1, 1:] * white[:, :-1, :-1]
    assert abs(corners.mean()) < 0.006


def test_the_fit_finds_the_scales_that_made_the_data():
    shape = (44, 48)
    covariance, _ = random_covariance(shape, 1.0, 0)
    cells = as_cells(np.arange(44 * 48), shape)
    true_scales = torch.tensor([2.0, 1.0, 1.0, 1.0, 3.0])
    root = torch.linalg.cholesky(covariance.scaled(true_scales).among(cells).double())
    values = (root @ torch.randn(len(cells), dtype=torch.float64)).float()
    groups = find_groups(cells, 1.0)
    scales = fit_scales(covariance, cells, groups, values, 0 * values, torch.eye(5))
    np.testing.assert_allclose(scales[[0, -1]], [2.0, 3.0], rtol=0.12)


def test_members_of_kalman_have_the_exact_posterior_mean_and_variance(
    model, coarse, terrain, stations
):
    small = terrain[:32, :32]
    scene = Scene.of(Inputs.of(coarse, small), region=None, stride=model.stride)
    case = scene.case(model.model, Settings())
    seen, _ = observe(checked_table(stations, scene), scene, case, obs_error=0.4)
    problem = Problem(case, seen)
    estimate = solve(problem, Settings("kalman", members=300, guidance=2.0))

    cells = as_cells(np.arange(32 * 32), (32, 32)).to(case.device)
    prior = problem.posterior(2.0).covariance.among(cells).double().cpu().numpy()
    at = np.ravel_multi_index(seen.cells.T.cpu().numpy(), (32, 32))
    gain = prior[:, at] @ np.linalg.inv(prior[np.ix_(at, at)] + 0.4**2 / 2 * np.eye(len(at)))
    mean = case.mean.flatten().cpu().numpy() + gain @ seen.misfit(case.mean).cpu().numpy()
    deviation = np.sqrt(np.diag(prior - gain @ prior[at]))
    np.testing.assert_allclose(estimate.mean.flatten(), mean, atol=2e-3)
    assert np.abs((estimate.members.mean(0).flatten().numpy() - mean) / deviation).max() < 0.3
    ratio = estimate.spread.flatten().numpy() / deviation
    assert ratio.mean() == pytest.approx(1, abs=0.03)
    assert ratio[at].mean() == pytest.approx(1, abs=0.05)
