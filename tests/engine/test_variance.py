"""The spread against the diagonal of a dense posterior that is written out here."""

import math
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist

import finefield
from finefield.core import variance
from finefield.core.covariance import GridCovariance, Term
from finefield.core.kernels import Kernel

SHAPE, CORNER = (36, 44), (37, 70)
TERMS = ((700, 3), (60, 2), (14, 1), (5, 2), (1.5, 1), (math.inf, 1), (0, 1))  # lengths and ranks
CELLS = np.indices(SHAPE).reshape(2, -1).T


def prior_of(aspect):
    torch.manual_seed(0)
    terms = tuple(Term(str(n), Kernel(n, aspect), rank=rank) for n, rank in TERMS)
    white = torch.randn(sum(rank for _, rank in TERMS), *SHAPE)
    maps = 0.4 + torch.nn.functional.avg_pool2d(white, 5, 1, 2)  # as rough as terrain
    window = tuple(slice(start, start + n) for start, n in zip(CORNER, SHAPE, strict=True))
    return GridCovariance(terms, maps, window)


def dense_spread(prior, flat, noise):
    points = CELLS * [prior.aspect**-0.5, prior.aspect**0.5]
    apart, shared = cdist(points[flat], points), 0
    for term, maps in prior.by_term():
        phi, length = maps.flatten(1).double().numpy(), term.kernel.length
        scaled = math.sqrt(3) * apart / (length or 1e-9)
        shared += phi[:, flat].T @ phi * (1 + scaled) * np.exp(-scaled)
    gain = np.linalg.solve(shared[:, flat] + noise * np.eye(len(flat)), shared)
    return np.sqrt(prior.amplitudes.square().sum(0).flatten().numpy() - (gain * shared).sum(0))


def spread(prior, flat, noise):
    stations, noise = prior.at(torch.tensor(CELLS[flat] + CORNER)), torch.full((len(flat),), noise)
    found = variance.posterior_variance(prior, stations, noise, prior.window)
    return found.sqrt().flatten().numpy()


@pytest.mark.parametrize(("count", "error"), [(1, 0.02), (5, 0.02), (120, 0.05), (700, 0.1)])
@pytest.mark.parametrize(("aspect", "noise"), [(1, 0.25), (0.6, 0.01)])
def test_the_spread_is_that_of_the_dense_posterior(count, error, aspect, noise):
    prior, flat = prior_of(aspect), np.random.default_rng(count).integers(len(CELLS), size=count)
    ratio = spread(prior, flat, noise) / dense_spread(prior, flat, noise)
    assert np.quantile(abs(ratio - 1), 0.98) < error
    assert abs(ratio.mean() - 1) < error / 3


@settings(max_examples=10)
@given(st.integers(1, 60), st.integers(0, 99), st.sampled_from([0.01, 0.25, 100.0]))
def test_one_more_station_never_raises_the_spread(count, seed, noise):
    prior, flat = prior_of(0.8), np.random.default_rng(seed).integers(len(CELLS), size=count + 1)
    assert (spread(prior, flat, noise) <= 1.001 * spread(prior, flat[:-1], noise)).all()


def test_a_part_of_the_window_has_the_spread_of_the_whole():
    prior, flat = prior_of(1), np.random.default_rng(0).permutation(len(CELLS))[:200]
    stations, noise = prior.at(torch.tensor(CELLS[flat] + CORNER)), torch.full((200,), 0.1)
    with mock.patch.dict(variance.STATIONS, cpu=48):
        whole = variance.posterior_variance(prior, stations, noise, prior.window)
        part = variance.posterior_variance(prior, stations, noise, (slice(42, 60), slice(75, 99)))
    np.testing.assert_allclose(part, whole[5:23, 5:29], rtol=0.005)


def test_the_spread_and_the_chance_do_not_depend_on_the_members(model, coarse, terrain, stations):
    one, two = (
        model.downscale(coarse, terrain[:48, :48], observations=stations, members=n) for n in (1, 2)
    )
    np.testing.assert_array_equal(one.spread, two.spread)
    level = float(two.posterior_mean.mean())
    expected = stats.norm(two.posterior_mean, two.spread)
    np.testing.assert_allclose(finefield.hazard(two, level).chance, expected.sf(level), atol=1e-5)
    below = finefield.hazard(one, level, below=True).chance
    np.testing.assert_allclose(below, expected.cdf(level), atol=1e-5)
