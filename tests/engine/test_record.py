"""The record: an error that lasts is learned at stations, and carried to other times and places."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from finefield import InputError, Settings
from finefield.core.record import ErrorRecord
from finefield.data.inputs import Inputs
from finefield.experiments.withheld import score_at_stations

DAYS = pd.date_range("2011-07-01", periods=7)
QUICK = {"method": "kalman", "members": 2, "statistic": "maximum"}
ODD = "S9"  # a thermometer that always reads 1.5 K too high


@pytest.fixture(scope="module")
def world(model, sample):
    """The air is 2 K warmer than the prior in the west and 4 K in the east, give or take 0.3 K."""
    terrain, fine = (field[304:352, 384:464] for field in (sample.terrain, sample.truth(0)))
    coarse = fine.drop_vars("time").coarsen(lat=8, lon=8).mean(keep_attrs=True)
    coarse = coarse.expand_dims(time=DAYS)
    prior = model.downscale(coarse[-1:], terrain, **QUICK)
    weather = xr.DataArray(np.random.default_rng(0).normal(0, 0.3, len(DAYS)), {"time": DAYS})
    truth = weather + prior.posterior_mean[0].drop_vars("time") + np.linspace(2, 4, 80)
    table = truth[:, 4::10, 4::12].to_dataframe("value").reset_index()
    table["name"] = "S" + table.groupby(["lon", "lat"]).ngroup().astype(str)
    table["value"] += 1.5 * (table["name"] == ODD)
    record = model.learn(coarse[:-1], terrain, observations=table, statistic="maximum")
    return coarse, terrain, truth, table, record, prior


def test_a_saved_record_corrects_another_period_and_narrows_its_spread(model, world, tmp_path):
    coarse, terrain, truth, table, record, prior = world
    record.to_netcdf(tmp_path / "record.nc")
    last = table[table["time"] == DAYS[-1]]
    result = model.downscale(
        coarse[-1:], terrain, record=tmp_path / "record.nc", points=last, **QUICK
    )
    error = (result.posterior_mean - truth[-1]).values
    assert abs(error.mean()) < 0.5 < 2.5 < (truth[-1] - prior.posterior_mean).mean()
    assert error.std() < 0.3  # of the 0.58 that subtracting the mean bias would leave
    assert result.spread.mean() < 0.85 * prior.spread.mean()
    misses = pd.Series(result.point_mean[:, 0].values - last["value"].values, last["name"])
    at_cell = result.posterior_mean[0].sel(
        last.set_index("name").loc[ODD, ["lon", "lat"]].to_dict()
    )
    assert abs(misses[ODD] - misses.median()) < 0.8
    assert result.point_mean[list(misses.index).index(ODD), 0] > at_cell + 0.2
    assert "record of 35 station(s) at 6 time(s)" in result.notes


def test_learning_in_the_run_gives_the_same_in_tiles(model, world, float32):
    coarse, terrain, _, table, *_ = world
    options = QUICK | {"observations": table[table["time"] == DAYS[0]], "points": table[:3]}
    record = model.learn(coarse[:1], terrain, observations=table, statistic="maximum")
    apart = model.downscale(coarse[:2], terrain, record=record, **options)
    tiled = model.downscale(coarse[:2], terrain, learn=True, tile=48, **options)
    for name in ("posterior_mean", "ensemble", "point_mean"):
        np.testing.assert_allclose(tiled[name], apart[name], atol=0.1)
    plain = model.downscale(coarse[:2], terrain, **options).posterior_mean
    assert (apart.posterior_mean - plain)[1].mean() > 0.5
    np.testing.assert_allclose(apart.posterior_mean[0], plain[0], atol=1e-4)  # none counts twice


def test_no_withheld_stations_past_reaches_its_score(model, world):
    coarse, terrain, _, table, record, _ = world
    spoilt = record.assign(error=record["error"] - 3 * (record["name"] == ODD))
    inputs, withheld = Inputs.of(coarse[-1:], terrain), (table["name"] == ODD).to_numpy()
    splits = {"none given": (np.zeros_like(withheld), withheld)}
    arguments = {"m": model}, inputs, table, Settings(**QUICK), ["kalman"], splits
    means = [score_at_stations(*arguments, record=r)["mean"].item() for r in (record, spoilt, None)]
    assert means[0] == means[1] > means[2] + 2

    options = QUICK | {"observations": table, "scores": True}
    runs = (model.downscale(coarse[-1:], terrain, record=r, **options) for r in (record, None))
    with_it, without = (json.loads(run.leave_one_out)["kalman-sda"] for run in runs)
    assert with_it == pytest.approx(without, abs=0.002)


def one_station(days, errors):
    places = pd.DataFrame({"row": [0], "column": [0]})
    period, maps = np.zeros(len(days), int), np.ones((1, 2, 1))
    return ErrorRecord(places, np.array(days, float), np.array(errors)[:, None], period, maps, True)


@given(st.sampled_from([(1, 30), (365.25, 4)]), st.floats(0, 0.49), st.integers(0, 30_000))
def test_a_time_takes_the_errors_of_its_own_time_of_day_and_season(cycle, phase, start):
    length, count = cycle
    days = start + length * (phase + np.arange(2 * count) / 2)
    record = one_station(days, np.tile([1.0, -1.0], count))
    later = days[:2] + length * (count + 7)
    assert (
        record.summary(later[0]).errors.item() > 0.5 > -0.5 > record.summary(later[1]).errors.item()
    )


def test_one_wild_reading_and_gaps_leave_no_bias():
    weather = np.linspace(-3, 3, 21)[:, None] + np.zeros(5)
    weather[:15, 0], weather[20, 1] = np.nan, 60
    places = pd.DataFrame({"row": range(5), "column": 0})
    record = ErrorRecord(
        places, np.arange(21.0), weather, np.zeros(21, int), np.ones((1, 2, 5)), True
    )
    assert np.ptp(record.summary(40).errors.numpy()) < 0.3


def test_a_record_that_does_not_fit_the_run_is_refused(model, world, tmp_path):
    coarse, terrain, _, table, record, prior = world
    prior.to_netcdf(tmp_path / "result.nc")
    for changes, message in (
        ({"statistic": "minimum"}, r"another statistic \(maximum, not minimum\)"),
        ({"resolution": 8}, "another cell size"),
        ({"record": tmp_path / "result.nc"}, "not a record"),
        ({"record": record.assign_attrs(finefield_record_format=2)}, "Upgrade"),
        ({"record": record.assign_coords(lon=record.lon + 90)}, "no station near"),
        ({"learn": True, "observations": table}, "not both"),
        ({"record": None, "learn": True}, "nothing to learn from"),
    ):
        with pytest.raises(InputError, match=message):
            model.downscale(coarse, terrain, **QUICK | {"record": record} | changes)
