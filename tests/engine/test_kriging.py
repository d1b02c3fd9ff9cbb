"""The FFT machinery against dense formulas that are written out here."""

import math
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist

from finefield.core import covariance as covariances
from finefield.core import kriging
from finefield.core.covariance import GridCovariance, SiteCovariance, Term
from finefield.core.fitting import fit_scales
from finefield.core.kernels import Kernel
from finefield.core.lattice import Lattice
from finefield.core.noise import Noise
from finefield.core.vecchia import find_groups
from finefield.data.inputs import Inputs
from finefield.methods import solve
from finefield.runs.job import Job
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
    terms = tuple(Term(str(n), Kernel(n, aspect)) for n in (*LENGTHS, 0))
    dense = np.diag(nugget.flatten().numpy() ** 2).astype(float)
    for phi, length in zip(amplitudes.flatten(1).numpy(), LENGTHS, strict=True):
        dense += np.outer(phi, phi) * dense_matern(shape, length, aspect)
    window = slice(0, shape[0]), slice(0, shape[1])
    return GridCovariance(terms, torch.cat([amplitudes, nugget[None]]), window), dense


def as_cells(flat, shape):
    return torch.from_numpy(np.stack(np.unravel_index(flat, shape), axis=1))


def update_both_ways(shape, aspect, count, seed):
    covariance, dense = random_covariance(shape, aspect, seed)
    rng = np.random.default_rng(seed)
    flat = rng.permutation(len(dense))[:count]
    noise, misfit = rng.uniform(0.01, 0.3, len(flat)), rng.normal(size=(2, len(flat)))
    weights = np.linalg.solve(dense[np.ix_(flat, flat)] + np.diag(noise), misfit.T)
    sites = covariance.at(as_cells(flat, shape))
    solve = kriging.Kriging(sites, find_groups(sites.cells, aspect)).solver(
        torch.tensor(noise).float()
    )
    update = covariance.from_sites(sites)(solve(torch.tensor(misfit).float()))
    return update.flatten(1), (dense[:, flat] @ weights).T


@given(st.integers(1, 30), st.integers(2, 30), st.floats(0.4, 1.5), st.integers(1, 60))
def test_the_fft_update_equals_the_dense_formula(height, width, aspect, count):
    """Interpolating the longer kernels from a lattice costs under 1% of a misfit."""
    case = (height, width), aspect, count, 0
    np.testing.assert_allclose(*update_both_ways(*case), atol=1e-2)
    with mock.patch("finefield.core.lattice.PRODUCT_NODES", 1000):
        np.testing.assert_allclose(*update_both_ways(*case), atol=2e-3)


@given(st.integers(1, 200), st.floats(0.05, 5), st.integers(0, 99))
def test_noisy_stations_get_coarser_lattices_for_a_hundredth_of_their_error(count, error, seed):
    shape, rng = (30, 36), np.random.default_rng(seed)
    covariance, dense = random_covariance(shape, 0.8, seed)
    flat = rng.permutation(len(dense))[:count]
    among = dense[np.ix_(flat, flat)] + error**2 * np.eye(count)
    weights = np.linalg.solve(among, np.linalg.cholesky(among) @ rng.normal(size=count))
    spread = covariance.from_sites(covariance.at(as_cells(flat, shape)), error**2)
    missed = (
        spread(torch.tensor(weights).float()[None]).flatten().numpy() - dense[:, flat] @ weights
    )
    assert np.sqrt(np.mean(missed**2)) < 0.01 * error


@pytest.mark.parametrize("count", [1, 15, 700])
def test_conjugate_gradients_equal_the_dense_formula(count, monkeypatch):
    monkeypatch.setattr(kriging, "MOST_DENSE_STATIONS", 0)
    np.testing.assert_allclose(*update_both_ways((36, 44), 0.8, count, 1), atol=0.03)


@pytest.mark.parametrize("pairs_per_node", [0, 1000], ids=["lattices", "pairs"])
def test_the_product_among_scattered_sites_is_that_of_their_matrix(monkeypatch, pairs_per_node):
    monkeypatch.setattr(covariances, "PAIRS_PER_NODE", pairs_per_node)
    random = torch.Generator().manual_seed(0)
    flat = torch.randint(90 * 200, (300,), generator=random)
    flat[:5] = flat[5]  # some share a cell
    cells = torch.stack([flat // 200 + 37, flat % 200 + 5], dim=1)
    ranks = {3: 2, 30: 3, math.inf: 1, 0: 1}
    terms = tuple(Term(str(n), Kernel(n, 0.7), rank=rank) for n, rank in ranks.items())
    amplitudes, values = torch.randn(2, 7, 300, generator=random)
    covariance = SiteCovariance(terms, amplitudes, cells)
    matrix = covariance.among(torch.arange(300))
    torch.testing.assert_close(covariance.between(covariance), matrix)
    assert (covariance.multiply(values) - values @ matrix).norm() < 3e-3 * (values @ matrix).norm()


def test_noise_at_cells_is_the_fields_own_but_new_for_a_cell_named_again():
    noise, cells = Noise(1, range(2), 0, CPU), torch.tensor([[3, 4], [9, 2], [3, 4]])
    field, picked = noise.field("a", (0, 0), (10, 10)), noise.at("a", cells)
    assert torch.equal(picked[:, :2], field[:, *cells[:2].T])
    assert (picked[:, 2] != picked[:, 0]).all()


@pytest.mark.parametrize("length", [2.0, 13.0, 50.0])
def test_draws_have_the_matern_covariance(length):
    window = slice(37, 57), slice(5, 29)
    lattice = Lattice.for_draws(Kernel(length, 0.7), window, CPU)
    nodes = lattice.draw(Noise(0, range(1500), 0, CPU), ["test"])
    draws = lattice.to_window(nodes, window).flatten(1).numpy()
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
    sites, groups = covariance.at(cells), find_groups(cells, 1.0)
    root = torch.linalg.cholesky(sites.scaled(true_scales).among(torch.arange(len(cells))).double())
    values = (root @ torch.randn(len(cells), dtype=torch.float64)).float()
    terms = torch.stack([*sites.terms_among(groups.stations)])
    scales = fit_scales(terms, groups, values, 0 * values, torch.eye(5))
    np.testing.assert_allclose(scales[[0, -1]], [2.0, 3.0], rtol=0.12)


def test_members_of_kalman_have_the_exact_posterior_mean_and_variance(
    model, coarse, terrain, stations
):
    small = terrain[:32, :32]
    job = Job(model, Inputs.of(coarse, small), Settings(obs_error=0.4, check_stations=False))
    problem = job.problem(job.case(), job.table(stations))
    case, seen = problem.case, problem.observations
    estimate = solve(problem, Settings("kalman", members=300, guidance=2.0))

    cells = as_cells(np.arange(32 * 32), (32, 32)).to(case.device)
    sites = problem.posterior(2.0).covariance.at(cells)
    prior = sites.between(sites).double().cpu().numpy()
    at = np.ravel_multi_index(seen.cells.T.cpu().numpy(), (32, 32))
    gain = prior[:, at] @ np.linalg.inv(prior[np.ix_(at, at)] + 0.4**2 / 2 * np.eye(len(at)))
    mean = case.mean.flatten().cpu().numpy() + gain @ seen.misfit(case.mean).cpu().numpy()
    deviation = np.sqrt(np.diag(prior - gain @ prior[at]))
    np.testing.assert_allclose(estimate.mean.flatten(), mean, atol=2e-3)
    assert np.abs((estimate.members.mean(0).flatten().numpy() - mean) / deviation).max() < 0.3
    assert np.quantile(abs(estimate.spread.flatten().numpy() / deviation - 1), 0.98) < 0.05
    ratio = estimate.members.std(0).flatten().numpy() / deviation
    assert ratio.mean() == pytest.approx(1, abs=0.03)
    assert ratio[at].mean() == pytest.approx(1, abs=0.05)
