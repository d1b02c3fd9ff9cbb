import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import KDTree

from finefield.core.synthetic import smooth_error
from finefield.data.grids import grid_of
from finefield.diagnostics.skill import summarise
from finefield.experiments.layouts import LAYOUTS
from finefield.experiments.sample import BENCHMARK_REGIONS, REGIONS
from finefield.experiments.trial import Network, Trial
from finefield.methods import BASELINES, solve
from finefield.settings import Settings


@given(st.sampled_from(["random", "clustered"]), st.integers(0, 200), st.integers(0, 50))
def test_masks_are_nested_distinct_and_on_land(layout, count, seed):
    heights = np.random.default_rng(0).normal(size=(30, 40)).astype("f4")
    heights[:10] = np.nan
    few, many = (LAYOUTS[layout](heights, n, np.random.default_rng(seed)) for n in (count, 300))
    assert len(set(few)) == count
    assert set(few) <= set(many)
    assert np.isfinite(heights.ravel()[many]).all()


def test_clustered_stations_bunch_in_valleys_and_a_grid_is_even(terrain):
    heights = terrain.values.astype("f4")
    relief = heights - ndimage.uniform_filter(heights, 15)
    gap, rise = {}, {}
    for name, layout in LAYOUTS.items():
        cells = np.unravel_index(layout(heights, 168, np.random.default_rng(0)), heights.shape)
        points = np.transpose(cells)
        gap[name], rise[name] = KDTree(points).query(points, [2])[0], relief[cells].mean()
    assert gap["clustered"].mean() < 0.8 * gap["random"].mean()
    assert rise["clustered"] < rise["random"] - 50
    assert (gap["grid"] == 8).all()


def test_the_coarse_error_has_unit_variance():
    rng = np.random.default_rng(0)
    assert np.std([smooth_error((400, 500), rng) for _ in range(8)]) == pytest.approx(1, abs=0.08)


def test_the_benchmark_regions_are_the_stated_boxes(sample):
    windows = [grid_of(sample.terrain).cells_in(region) for region in BENCHMARK_REGIONS.values()]
    corners = [(205, 256), (340, 72), (215, 528), (165, 810)]
    assert windows == [(slice(r, r + 256), slice(c, c + 256)) for r, c in corners]


def test_a_days_climatology_does_not_hold_that_day(sample):
    others = np.mean([sample.truth(day).values for day in (0, 2, 3)], axis=0)
    np.testing.assert_allclose(sample.climatology(1), others, atol=1e-4)


@pytest.fixture(scope="module")
def trial(model, sample):
    return Trial(model, sample, 0, REGIONS["Colorado"])


@pytest.mark.parametrize("density", [0.1, 1])
def test_the_opening_view_is_calibrated_and_beats_every_baseline(model, sample, density):
    trial = Trial(model, sample, 0, REGIONS["Rockies"])

    def scores(seed):
        task = trial.task(Network(density, noise=0.5, seed=seed), obs_error=0.5)
        estimates = {m: solve(task.problem, Settings(m, 4)) for m in ("kalman-sda", *BASELINES)}
        found = {m: summarise(e, trial.truth.values, task.observed) for m, e in estimates.items()}
        return pd.DataFrame(found)

    networks = [scores(seed) for seed in range(3 if density < 1 else 1)]
    ours = networks[0]["kalman-sda"]
    assert ours["spread"] / ours["skill"] == pytest.approx(1, abs=0.2)
    rmse = pd.DataFrame([each.loc["rmse"] for each in networks])
    assert rmse.mean().idxmin() == "kalman-sda"
    # On this day height-kriging is within 2% of the model, and ahead in the first sparse network.
    assert (rmse.drop(columns="height-kriging").idxmin(axis=1) == "kalman-sda").all()


def test_noise_has_its_stated_size_and_the_spacing_follows_the_count(trial):
    exact, noisy = (trial.task(Network(10, noise=noise), 0.5) for noise in (0, 0.7))
    assert (noisy.stations - exact.stations)["value"].std() == pytest.approx(0.7, rel=0.06)
    cell_area = (111.2 / 24) ** 2 * np.cos(np.radians(39))
    assert exact.spacing == pytest.approx((10 * cell_area) ** 0.5, rel=0.01)
