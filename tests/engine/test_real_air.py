"""Real air: stations at their own heights, outliers, points, and stations alone."""

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from finefield import Settings
from finefield.core.geometry import PlaceAndTime
from finefield.core.landform import Landform
from finefield.core.networks.stations import moment_of
from finefield.data.inputs import Inputs
from finefield.runs.job import Job

QUICK = {"method": "kalman", "members": 1}


def rms(values):
    return float(np.sqrt(np.nanmean(np.square(np.asarray(values)))))


@pytest.fixture
def thermometers(stations, terrain):
    """Up to 150 m from their cells' heights, and as much cooler, with 0.7 K of their own."""
    rng = np.random.default_rng(1)
    cells = terrain.sel(lon=xr.DataArray(stations["lon"]), lat=xr.DataArray(stations["lat"]))
    climb = rng.uniform(-150, 150, len(stations))
    values = stations["value"] - 0.007 * climb + rng.normal(0, 0.7, len(stations))
    return stations.assign(elevation=cells.values + climb, value=values)


def test_members_at_points_have_the_closed_forms_mean_and_spread(
    model, coarse, terrain, thermometers
):
    given, places = thermometers[:30], thermometers[30:]
    small = terrain[:48, :48]
    result = model.downscale(
        coarse, small, None, given, points=places, method="kalman", members=300
    )
    result = result.dropna("point", subset=["point_mean"])
    z = (result.point_ensemble - result.point_mean) / result.point_spread
    assert z.sizes["point"] > 10
    assert abs(z.mean("member")).max() < 0.25
    np.testing.assert_allclose(z.std("member"), 1, atol=0.15)


def test_a_point_with_an_exact_station_reads_as_it_does_far_above_its_cell(
    model, coarse, terrain, thermometers
):
    table = thermometers[:20].copy()
    table.loc[0, ["elevation", "value"]] += [400, -3]
    result = model.downscale(coarse, terrain, None, table, points=table, obs_error=0, members=3)
    np.testing.assert_allclose(result.point_ensemble - table["value"].to_numpy(), 0, atol=0.1)
    cell = result.posterior_mean.sel(lon=table["lon"][0], lat=table["lat"][0])
    assert cell - table["value"][0] > 1.5


def test_a_thermometers_own_error_is_estimated_and_kept_out_of_the_field(
    model, coarse, terrain, truth, stations
):
    noise = np.random.default_rng(0).normal(size=len(stations))
    job, errors = Job(model, Inputs.of(coarse, terrain), Settings()), {}
    for size in (0.3, 2.5):
        table = stations.assign(value=stations["value"] + size * noise)
        errors[size] = rms(job.problem(job.case(), job.table(table)).stations.fit.variance.sqrt())
    assert errors[0.3] < 1
    assert errors[2.5] > 1.7
    estimated, trusting = (
        rms(
            model.downscale(coarse, terrain, None, table, obs_error=e, **QUICK).posterior_mean
            - truth
        )
        for e in (None, 0.5)
    )
    assert estimated < trusting


def test_bad_readings_lose_their_weight_and_cost_little(
    model, coarse, terrain, truth, thermometers
):
    clean = thermometers[:40]
    bad = clean.assign(value=clean["value"] + np.r_[7, -9, 12, np.zeros(37)])
    results = [model.downscale(coarse, terrain, None, table, **QUICK) for table in (clean, bad)]
    weights = results[1].observation_weight.values
    assert (weights[:3] < 0.2).all()
    assert (weights[3:] > 0.5).all()
    before, after = (rms(result.posterior_mean - truth) for result in results)
    assert after < 1.05 * before


def test_a_third_of_readings_grossly_wrong_is_better_than_none(
    model, coarse, terrain, truth, thermometers
):
    biased, table = coarse.copy(data=coarse + 2), thermometers[:30].copy()
    table.loc[:9, "value"] += [10, 14, -12, 25, 9, -18, 11, 16, -9, 30]
    with_them, without = (
        rms(model.downscale(biased, terrain, None, given, **QUICK).posterior_mean - truth)
        for given in (table, None)
    )
    assert with_them < 0.7 * without


def test_a_cold_pool_that_several_stations_see_survives_and_one_that_one_sees_does_not(
    model, coarse, terrain, truth, thermometers
):
    row, column = np.unravel_index(terrain.values[10:-10, 10:-10].argmin(), (76, 92))
    floor = truth[row + 10 : row + 13, column + 10 : column + 12].drop_vars("time")
    pool = floor.to_dataframe("value").reset_index()
    pool["value"] -= 9
    for count, survives in ((6, True), (1, False)):
        table = pd.concat([pool[:count], thermometers[:40]])
        result = model.downscale(coarse, terrain, None, table, statistic="minimum", **QUICK)
        cooling = float((truth - result.posterior_mean)[row + 10, column + 10])
        assert (cooling > 6, (result.observation_weight[:count] > 0.5).all()) == (survives,) * 2


def test_without_stations_real_air_is_less_sure_than_an_analysis_and_least_in_mountains(
    model, coarse, terrain, stations
):
    def spread(heights, field, **options):
        return rms(
            model.downscale(field, heights, points=stations, **QUICK, **options).point_spread
        )

    flat, level = xr.full_like(terrain, 300), xr.full_like(coarse, 20)
    air = spread(terrain, coarse)
    assert air > 1.5 * spread(terrain, coarse, represents="analysis")
    assert air > 1.2 * spread(flat, level)
    assert air > 1.2 * spread(terrain, coarse, coarse_error=0.3)


def test_stations_alone_find_an_inversion_and_a_warming_passes_through(
    model, terrain, thermometers
):
    def true(heights):
        return np.minimum(-20 + 0.008 * heights, 15 - 0.006 * heights)

    table = thermometers.assign(value=true(thermometers["elevation"]))[:50]
    cold, warm = (
        model.downscale(None, terrain, None, given, statistic="minimum", **QUICK).posterior_mean
        for given in (table, table.assign(value=table["value"] + 30))
    )
    assert rms(cold - true(terrain)) < 0.4 * float(true(terrain).std())
    np.testing.assert_allclose(warm - cold, 30, atol=0.01)


@pytest.mark.parametrize(
    ("time", "lon", "daytime"),
    [("2020-07-01 13:30", 0, 1), ("2020-07-01 20:30", -105, 1), ("2020-01-10 06:00", 8, -1)],
)
def test_the_time_of_day_is_solar(time, lon, daytime):
    place = PlaceAndTime(
        torch.tensor([46.0]), torch.tensor([float(lon)]), (1, 1), np.datetime64(time)
    )
    assert moment_of(place, "point")[0].item() == pytest.approx(daytime, abs=0.01)


@given(st.sampled_from([0.5, 1.0, 4.0]), st.floats(-0.02, 0.02))
def test_the_landform_of_a_slope_does_not_depend_on_the_cells(cell_km, slope):
    node = max(1, round(3 / cell_km))
    km = (np.arange(int(300 / node / cell_km)) + 0.5) * node * cell_km
    heights = np.tile(3 + slope * km, (len(km), 1)).astype(np.float32)
    landform = Landform.of(heights, (0, 0), (node, node), (cell_km, cell_km))
    cell = torch.tensor([[int(150 / cell_km)]])
    found, own = (
        landform.at(cell, cell).flatten().numpy(),
        3 + slope * (cell.item() + 0.5) * cell_km,
    )
    np.testing.assert_allclose(found[:4], own, atol=2e-3)
    np.testing.assert_allclose(found[6:8] - own, abs(slope) * np.array([-24, 24]), atol=2e-3)
    assert not found[8:].any()
