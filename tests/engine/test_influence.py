import numpy as np
import pytest
import torch

from finefield import Settings
from finefield.core.influence import influence, suggest
from finefield.experiments.filmstrip import filmstrip
from finefield.experiments.trial import Network, Trial
from finefield.methods import solve

ERROR = 0.3


@pytest.fixture(scope="module")
def problem(model, sample):
    trial = Trial(model, sample, 0, (-107.5, 39.0, -106.0, 40.2), use_climatology=False)
    return trial.task(Network(1.0), ERROR).problem


@pytest.fixture(scope="module")
def covariance(problem):
    """The region's posterior covariance, by dense algebra."""
    case, seen = problem.case, problem.observations
    inside = torch.zeros_like(case.mean, dtype=torch.bool)
    inside[case.region] = True
    stations = [inside.nonzero().tolist().index(cell) for cell in seen.cells.tolist()]
    sites = problem.posterior(1.0).covariance.at(
        inside.nonzero() + torch.tensor(case.origin, device=case.device)
    )
    prior = sites.between(sites).double().cpu().numpy()
    among = prior[np.ix_(stations, stations)] + ERROR**2 * np.eye(len(stations))
    return prior - prior[:, stations] @ np.linalg.solve(among, prior[stations])


def test_influence_is_the_kalman_gain_of_one_more_station(problem, covariance):
    found = influence(problem.posterior(1.0), (9, 20), ERROR).numpy()
    cell = np.ravel_multi_index((9, 20), found.shape)
    expected = covariance[cell] / (covariance[cell, cell] + ERROR**2)
    np.testing.assert_allclose(found.ravel(), expected, atol=3e-3)


def test_suggestions_cut_nearly_as_much_variance_as_an_exhaustive_search(problem, covariance):
    def add(matrix, cell):
        return matrix - np.outer(matrix[cell], matrix[cell]) / (matrix[cell, cell] + ERROR**2)

    cells, cuts = suggest(problem.posterior(1.0), 3, ERROR)
    ours = best = covariance
    for cell in np.ravel_multi_index(cells.T.numpy(), problem.case.mean[problem.case.region].shape):
        ours = add(ours, cell)
        best = add(best, np.argmax((best**2).sum(0) / (best.diagonal() + ERROR**2)))
    cut = np.mean(covariance.diagonal() - ours.diagonal())
    assert cuts.sum() == pytest.approx(cut, rel=0.02)
    assert cut > 0.8 * np.mean(covariance.diagonal() - best.diagonal())


def test_the_filmstrip_of_sda_runs_from_noise_to_the_first_member(problem):
    settings = Settings(method="sda", members=1)
    film = filmstrip(problem, settings, lambda _: None)
    assert (film.sigmas[0], film.sigmas[-1]) == pytest.approx((80, 0.02))
    assert film.noisy[0].std() == pytest.approx(1, abs=0.1)
    assert abs(np.corrcoef(film.noisy[0, :, 1:].ravel(), film.noisy[0, :, :-1].ravel())[0, 1]) < 0.1
    np.testing.assert_allclose(film.fields[-1], solve(problem, settings).members[0], atol=1e-4)
