"""The public interface, with the shipped model on the sample."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

import finefield
from finefield.data.station_report import Fate
from finefield.diagnostics.skill import fair_crps
from finefield.experiments.trial import Network, Trial
from finefield.methods import METHODS

SMALL = (-107.5, 38.0, -106.2, 39.0)


def rmse(field, truth):
    return float(np.sqrt(((field - truth) ** 2).mean()))


def test_the_default_beats_every_baseline(model, coarse, terrain, truth, stations):
    def error(method):
        options = {"method": method, "members": 1, "obs_error": 0.05, "represents": "analysis"}
        return rmse(
            model.downscale(coarse, terrain, None, stations, **options).posterior_mean, truth
        )

    order = ["kalman-sda", "drift-kriging", "first-guess", "bilinear"]
    assert sorted(order, key=error) == order


@pytest.mark.parametrize("method", METHODS)
def test_every_method_fills_the_region_and_keeps_missing_cells(
    model, coarse, terrain, stations, method
):
    terrain[35:40, 40:50] = np.nan
    coarse[0, 0] = np.nan
    twins = pd.DataFrame({"lon": -106.5, "lat": 38.75, "value": [10.0, 12.0]})
    table = pd.concat([stations, twins])
    result = model.downscale(coarse, terrain, SMALL, table, method=method, members=2, guidance=0.2)
    expected = terrain.sel(lon=slice(-107.5, -106.2), lat=slice(38, 39))
    assert result.ensemble.dims == ("member", "lat", "lon")
    np.testing.assert_array_equal(result.lon, expected.lon)
    np.testing.assert_array_equal(result.posterior_mean.isnull(), expected.isnull())
    np.testing.assert_array_equal(result.ensemble[-1].isnull(), expected.isnull())
    assert not result.diverged
    assert json.loads(result.settings)["method"] == method


@pytest.mark.parametrize("method", ["prior", "kalman", "kalman-sda", "sda"])
def test_a_member_depends_on_its_seed_and_index_only(model, coarse, terrain, stations, method):
    def members(count, seed):
        options = {"method": method, "members": count, "seed": seed, "guidance": 0.5}
        return model.downscale(coarse, terrain, SMALL, stations, **options).ensemble.values

    few, many = members(1, seed=4), members(2, seed=4)
    np.testing.assert_allclose(few[0], many[0], atol=0.05 if torch.cuda.is_available() else 0)
    assert np.abs(many[0] - many[1]).mean() > 0.1
    assert np.abs(few - members(1, seed=5)).mean() > 0.1


def test_warming_passes_through(model, coarse, terrain):
    now, later = (
        model.downscale(c, terrain, members=1) for c in (coarse, coarse.copy(data=coarse + 4))
    )
    np.testing.assert_allclose(later.ensemble - now.ensemble, 4, atol=0.05)
    assert float((later.ensemble - now.ensemble).mean()) == pytest.approx(4, abs=1e-3)


def test_an_exact_coarse_field_is_every_members_block_mean(model, coarse, terrain, stations):
    result = model.downscale(coarse, terrain, observations=stations, members=2, coarse_error=0)
    for member in result.ensemble.coarsen(lat=16, lon=16).mean():
        np.testing.assert_allclose(member, coarse, atol=1e-4)


def test_layout_and_units_of_the_inputs_change_nothing(model, coarse, terrain, stations):
    plain = model.downscale(coarse, terrain, SMALL, stations, members=1)
    kelvin = (coarse + 273.15).assign_attrs(coarse.attrs, units="K")[::-1].T
    kelvin = kelvin.assign_coords(lon=kelvin.lon + 360).rename(lat="latitude", lon="longitude")
    upside_down = terrain[::-1].assign_coords(lon=terrain.lon.astype("f4")).rename(lat="y")
    upside_down["y"].attrs["units"] = "degrees_north"
    other = model.downscale(kelvin, upside_down, SMALL, stations, members=1)
    np.testing.assert_array_equal(other.y, plain.lat[::-1])
    np.testing.assert_allclose(other.ensemble[:, ::-1], plain.ensemble, atol=0.05)


@pytest.mark.parametrize("shift", [106.5, 286.5], ids=["Greenwich", "date line"])
def test_a_domain_across_a_seam_in_longitude_gives_the_same(model, coarse, terrain, shift):
    plain = model.downscale(coarse, terrain, method="kalman", members=1)
    moved_coarse = coarse.assign_coords(lon=(coarse.lon + shift) % 360).sortby("lon")
    moved_terrain = terrain.assign_coords(lon=(terrain.lon + shift + 180) % 360 - 180)
    moved = model.downscale(moved_coarse, moved_terrain, method="kalman", members=1)
    np.testing.assert_array_equal(moved.lon, moved_terrain.lon)
    np.testing.assert_allclose(moved.posterior_mean, plain.posterior_mean, atol=0.05)


def test_an_unaligned_coarse_grid_is_put_in_the_right_place(model, terrain):
    lat, lon = np.arange(35.03, 43, 0.37), np.arange(-111.11, -102, 0.53)
    plane = xr.DataArray(
        2 * lat[:, None] + 0.7 * lon, {"lat": lat, "lon": lon}, attrs={"units": "degC"}
    )
    result = model.downscale(plane, terrain, method="bilinear").posterior_mean
    np.testing.assert_allclose(result, 2 * result.lat + 0.7 * result.lon, atol=1e-3)


def test_a_region_agrees_with_the_same_cells_of_a_larger_one(model, sample):
    inputs = sample.coarse(0), sample.terrain
    part = model.downscale(*inputs, (-108, 38, -106, 39.5), members=2)
    whole = model.downscale(*inputs, (-110, 36, -104, 41), members=2).sel(
        lat=part.lat, lon=part.lon
    )
    assert rmse(part.ensemble, whole.ensemble) < 0.15 * float(part.spread.mean())


def test_the_same_numbers_on_cells_a_third_the_size_get_less_spread(model, coarse, terrain):
    def spread(scale):
        fields = (
            field.assign_coords(lat=39 + scale * (field.lat - 39), lon=scale * field.lon)
            for field in (coarse, terrain)
        )
        options = {"method": "kalman", "coarse_error": 0, "represents": "analysis"}
        return float(model.downscale(*fields, **options).spread.mean())

    assert spread(1 / 3) / spread(1) == pytest.approx(0.9, abs=0.02)


def test_a_higher_coarse_orography_means_a_warmer_result(model, coarse, terrain):
    orography = terrain.coarsen(lat=16, lon=16).mean(keep_attrs=True)
    raised = orography.copy(data=orography + 300)
    plain, warmer = (
        model.downscale(coarse, terrain, coarse_terrain=o, method="first-guess")
        for o in (orography, raised)
    )
    assert 1.2 < float((warmer - plain).posterior_mean.mean()) < 3  # 300 m at 4 to 10 K/km


def test_each_time_gets_its_own_stations_and_equals_a_run_of_its_own(
    model, coarse, terrain, stations
):
    days = pd.to_datetime(["2011-09-30", "2011-10-01"])
    series = xr.concat([coarse.assign_coords(time=day) for day in days], "time")
    table = pd.concat([stations.assign(time="2011-10-01"), stations[:3].assign(time="2011-12-25")])
    result = model.downscale(series, terrain, SMALL, table, members=1)
    assert result.ensemble.dims == ("member", "time", "lat", "lon")
    assert result.guidance.values.tolist() == [0, 1]
    assert "3 at another time" in result.notes
    alone = model.downscale(series[1], terrain, SMALL, stations, members=1)
    xr.testing.assert_allclose(result.ensemble[:, 1], alone.ensemble)


def test_every_unused_station_is_reported_and_changes_nothing(model, coarse, terrain, stations):
    terrain[5, 5] = np.nan
    edge = float(terrain.lon[0]) - 1 / 48
    good = pd.concat([stations[:4], pd.DataFrame([{"lon": edge, "lat": 38.0, "value": 22.0}])])
    bad = [
        (-106, 38, np.nan),
        (-106, 38, 999),
        (edge - 0.01, 38, 20),
        (terrain.lon[5], terrain.lat[5], 20),
    ]
    table = pd.concat([good, pd.DataFrame(np.array(bad, float), columns=["lon", "lat", "value"])])
    clean, result = (
        model.downscale(coarse, terrain, None, t, method="kalman", members=1) for t in (good, table)
    )
    faults = [
        Fate.INCOMPLETE,
        Fate.IMPLAUSIBLE_VALUE,
        Fate.OUTSIDE_THE_REGION,
        Fate.ON_A_MISSING_CELL,
    ]
    assert result.observation_fate.values.tolist() == [Fate.USED] * 5 + faults
    assert "Used 5 of 9" in result.notes
    xr.testing.assert_equal(result.ensemble, clean.ensemble)


def test_stations_in_one_cell_are_averaged_and_moved_to_its_height(model, coarse, terrain):
    place = {"lon": -106.5, "lat": 38.75}
    height = float(terrain.sel(place, method="nearest"))

    def at_station(elevation):
        table = pd.DataFrame({**place, "value": [10.0, 12.0], "elevation": elevation})
        result = model.downscale(coarse, terrain, SMALL, table, method="nearest")
        return float(result.posterior_mean.sel(place, method="nearest"))

    assert at_station(height) == pytest.approx(11, abs=1e-4)
    assert 11 - 5 < at_station(height - 500) < 11 - 2


def test_lambda_leads_from_the_prior_to_the_stations_and_never_blows_up(
    model, sample, terrain, truth, stations
):
    def run(**options):
        return model.downscale(
            sample.coarse(0), terrain, observations=stations, members=2, **options
        )

    prior = run(method="prior")
    xr.testing.assert_equal(run(guidance=0).ensemble, prior.ensemble)
    assert rmse(run(guidance=1e-7).spread, prior.spread) < 0.02

    def crps(result):
        return fair_crps(result.ensemble.values.reshape(2, -1), truth.values.ravel())

    for strength in (0.5, 50, 1e6):
        assert crps(run(guidance=strength)) < 0.9 * crps(prior)


def test_sda_says_when_it_diverges_and_keeps_the_artefacts(model, coarse, terrain, truth, stations):
    result = model.downscale(coarse, terrain, None, stations, method="sda", members=1, guidance=50)
    assert result.diverged
    assert "artefacts" in result.notes
    assert np.isfinite(result.ensemble).all()
    assert rmse(result.ensemble, truth) > 3


def test_sda_by_default_gains_from_dense_stations(model, sample):
    trial = Trial(model, sample, 0, (-108, 38, -105, 40.5))

    def error(density):
        result = trial.downscale(trial.stations(Network(density)), method="sda", members=2)
        return float(np.sqrt(((result.posterior_mean - trial.truth) ** 2).mean()))

    assert error(15) < 0.7 * error(0)


def test_the_stations_reveal_the_coarse_error(model, coarse, terrain, stations, truth):
    biased = coarse.copy(data=coarse + 3)
    options = {"method": "kalman", "members": 1, "represents": "analysis"}
    exact, wrong = (
        model.downscale(c, terrain, None, stations, **options) for c in (coarse, biased)
    )
    assert exact.coarse_error < 0.7 < 1.5 < wrong.coarse_error
    assert abs(float((wrong.posterior_mean - truth).mean())) < 0.25
    alone = model.downscale(biased, terrain, **options)
    assert float(alone.coarse_error) == pytest.approx(model.model.config.coarse_error)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("method", METHODS)
def test_cuda_agrees_with_the_cpu(model, coarse, terrain, stations, method):
    on_cpu = finefield.load_model(device="cpu")
    options = {"method": method, "members": 2, "guidance": 0.5}
    results = [m.downscale(coarse, terrain, SMALL, stations, **options) for m in (model, on_cpu)]
    assert rmse(results[0].ensemble, results[1].ensemble) < 0.1


def test_paths_and_datasets_give_what_arrays_give(model, coarse, terrain, stations, tmp_path):
    both = xr.Dataset({"tasmax": coarse, "wind": coarse.drop_attrs(deep=False)})
    both.to_netcdf(tmp_path / "coarse.nc")
    terrain.to_netcdf(tmp_path / "terrain.nc")
    stations.rename(columns={"value": "tmax (degC)"}).to_csv(tmp_path / "s.csv", index=False)
    expected, *others = (
        model.downscale(c, t, SMALL, s, method="nearest").posterior_mean
        for c, t, s in [
            (coarse, terrain, stations),
            (both, terrain.to_dataset(), stations),
            (str(tmp_path / "coarse.nc"), tmp_path / "terrain.nc", tmp_path / "s.csv"),
        ]
    )
    for other in others:
        np.testing.assert_allclose(other, expected, atol=1e-4)
