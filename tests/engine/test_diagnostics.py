import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scores.probability import crps_for_ensemble

from finefield.diagnostics import calibration, comparison
from finefield.diagnostics.skill import fair_crps, summarise
from finefield.diagnostics.spectra import radial_spectrum
from finefield.methods import Estimate


@given(st.integers(2, 12), st.integers(0, 1000))
def test_crps_agrees_with_scores(count, seed):
    rng = np.random.default_rng(seed)
    members, truth = rng.normal(20, 2, (count, 50)), rng.normal(21, 1, 50)
    labelled = xr.DataArray(members, dims=("member", "cell")), xr.DataArray(truth, dims="cell")
    expected = crps_for_ensemble(*labelled, "member", method="fair")
    assert fair_crps(members, truth) == pytest.approx(float(expected))


@pytest.mark.parametrize("shape", [(128, 128), (96, 200), (201, 97)])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("with_sea", [False, True])
def test_spectra_find_a_sine_wave(shape, axis, with_sea):
    field = 15 + np.sin(2 * np.pi * np.indices(shape)[axis] / 8)
    if with_sea:
        field[np.add(*np.indices(shape)) < 90] = np.nan
    frequency, power = radial_spectrum(field)
    assert frequency[power.argmax()] == pytest.approx(1 / 8, abs=0.006)
    assert power[frequency > 0.35].max() < 1e-5 * power.max()


def test_spectra_measure_wavelengths_on_the_ground():
    """Cells a quarter as wide as high have a mean side of twice their width."""
    frequency, power = radial_spectrum(np.sin(2 * np.pi * np.indices((128, 128))[1] / 16), 0.25)
    assert frequency[power.argmax()] == pytest.approx(1 / 8)


def test_white_noise_has_its_variance_as_power_despite_missing_cells():
    noise = np.random.default_rng(0).normal(0, 2, (30, 64, 100))
    noise[:, :30, :40] = np.nan
    frequency, power = radial_spectrum(noise)
    np.testing.assert_allclose(power[frequency > 0.1], 4, rtol=0.15)


@pytest.fixture(scope="module")
def calibrated():
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(5, 60_000)) * rng.uniform(0.3, 2, 60_000) + rng.normal(size=60_000)
    return draws[1:], draws[0]


def test_a_calibrated_ensemble_of_four_has_equal_spread_and_skill_and_flat_ranks(calibrated):
    members, truth = calibrated
    maps = torch.tensor(members[:, None])
    scores = summarise(Estimate(maps.mean(0), maps), truth[None], np.zeros((1, len(truth)), bool))
    assert scores["spread"] / scores["skill"] == pytest.approx(1, abs=0.015)
    np.testing.assert_allclose(calibration.rank_counts(members, truth), 12_000, rtol=0.04)


def test_spread_skill_bins_equal_a_plain_sort_when_summed_over_halves(calibrated):
    members, truth = calibrated
    sums = sum(calibration.spread_sums(members[:, i::2], truth[i::2]) for i in (0, 1))
    spread, skill = calibration.spread_skill(sums)
    variance = members.var(0, ddof=1) * 5 / 4
    order = np.argsort(variance).reshape(30, -1)
    np.testing.assert_allclose(spread, variance[order].mean(1) ** 0.5, rtol=0.02)
    np.testing.assert_allclose(
        skill, ((members.mean(0) - truth) ** 2)[order].mean(1) ** 0.5, rtol=0.03
    )


def test_threshold_scores_of_a_worked_example():
    members, truth = np.array([[0.0, 2.0, 2.0], [0.0, 1.0, 2.0]]), np.array([2.0, 2.0, 2.0])
    np.testing.assert_array_equal(
        calibration.reliability_sums(members, truth, 1.0), np.ones((2, 3))
    )
    assert calibration.brier_score(members, truth, 1.0) == pytest.approx(
        (1 + (0.25 - 0.25) + 0) / 3
    )


def test_scores_leave_out_observed_and_missing_cells():
    truth, mean = np.array([[0.0, 0.0, 0.0, np.nan]]), torch.tensor([[3.0, -4.0, 100.0, 7.0]])
    scores = summarise(Estimate(mean, mean[None]), truth, np.array([[False, False, True, False]]))
    assert scores["rmse"] == pytest.approx(12.5**0.5)
    assert (scores["mae"], scores["crps"], scores["bias"], scores["misfit"]) == (
        3.5,
        3.5,
        -0.5,
        100,
    )


def test_the_bootstrap_is_paired():
    """The cases differ by far more than the methods do, yet the gain is certain."""
    rows = [
        {"series": "a", "date": case, "region": "r", "density": 1.0, "guidance": "auto"}
        | {"method": method, "rmse": case + extra}
        for case in range(1, 21)
        for method, extra in (("nearest", 0.1), ("kalman", 0.0))
    ]
    (row,) = comparison.paired(pd.DataFrame(rows), "nearest").itertuples()
    assert (row.wins, row.cases) == (20, 20)
    assert (row.gain_low, row.gain_high) == (pytest.approx(0.1), pytest.approx(0.1))


def test_the_bootstrap_interval_is_that_of_a_normal_mean():
    values = np.random.default_rng(0).normal(size=400)
    low, high = comparison.bootstrap_interval(values)
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.07)
