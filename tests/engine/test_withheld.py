import numpy as np
import pandas as pd
import pytest
import scores as peer
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import finefield
from finefield.data.inputs import Inputs
from finefield.experiments.withheld import Withholding, pooled_scores, score_at_stations
from finefield.runs.job import Job

DAYS = pd.to_datetime(["2011-09-30", "2011-10-01"])
QUICK = finefield.Settings(members=3)


@pytest.fixture
def hills(terrain):
    return terrain[:48, 48:96]


@pytest.fixture
def inputs(coarse, hills):
    return Inputs.of(xr.concat([coarse, coarse + 2], "time").assign_coords(time=DAYS), hills)


@pytest.fixture
def readings(truth, hills):
    """Thirty stations on two days, each up to 100 m off its cell's height."""
    table = truth[:48, 48:96].drop_vars("time").to_dataframe("value").reset_index()
    table = table.assign(elevation=hills.values.ravel()).sample(30, random_state=0)
    climb = np.linspace(-100, 100, len(table))
    table = table.assign(
        name=[f"S{number}" for number in range(len(table))],
        elevation=table["elevation"] + climb,
        value=table["value"] - 0.0065 * climb,
    )
    later = table.assign(value=table["value"] + 2, time=DAYS[1])
    return pd.concat([table.assign(time=DAYS[0]), later], ignore_index=True)


@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from([*"abcdef", None])), min_size=1))
def test_folds_withhold_each_row_once_and_never_split_a_place_or_a_name(stations):
    rows = pd.DataFrame(stations, columns=["lon", "name"]).assign(lat=0.0)
    splits = Withholding(3).splits(rows, "2020-01-01")
    assert (sum(withheld.astype(int) for _, withheld in splits.values()) == 1).all()
    for shown, withheld in splits.values():
        for column in ("lon", "name"):
            assert set(rows[column][shown].dropna()).isdisjoint(rows[column][withheld])
    backward = Withholding(3).splits(rows[::-1], "2020-01-01")
    np.testing.assert_array_equal(backward[0][1][::-1], splits[0][1])


@pytest.mark.parametrize("method", ["kalman", "height-kriging"])
def test_predictions_are_those_of_a_run_without_the_withheld_stations(
    model, inputs, hills, readings, method
):
    withheld = (readings["name"] > "S4").to_numpy()
    split = {"one": (~withheld, withheld)}
    found = score_at_stations({"ours": model}, inputs, readings, QUICK, [method], split)
    assert found["observation"].tolist() == np.flatnonzero(withheld).tolist()
    options = {"method": method, "members": 3, "persistence": 0, "points": readings[withheld][:5]}
    result = model.downscale(inputs.coarse, hills, None, readings[~withheld], **options)
    result = result.transpose("time", ...)
    np.testing.assert_allclose(found["mean"], result.point_mean.values.ravel(), atol=1e-4)
    if method == "kalman":
        values = result.point_mean.copy(data=found["value"].to_numpy().reshape(2, 5))
        crps = peer.probability.crps_for_ensemble(
            result.point_ensemble, values, "member", method="fair"
        )
        assert found["crps"].mean() == pytest.approx(float(crps), abs=1e-4)
        width = 2 * 1.645 * result.point_spread.values.ravel()
        np.testing.assert_allclose(found["high"] - found["low"], width, atol=1e-3)


def test_a_withheld_stations_readings_never_reach_its_prediction(model, inputs, readings):
    """The station reports twice at each time, under two names."""
    twin = readings[readings["name"] == "S0"].assign(name="S0, spare")
    readings = pd.concat([readings, twin], ignore_index=True)
    is_ours = readings["name"].str.startswith("S0")
    before, after = (
        score_at_stations({"ours": model}, inputs, table, QUICK, ["nearest"], Withholding(3))
        for table in (readings, readings.assign(value=readings["value"] + 2 * is_ours))
    )
    assert sorted(before["observation"]) == list(readings.index)
    moved = (after["mean"] - before["mean"]).abs() > 1e-4
    assert moved.any()
    assert not moved[before["name"].str.startswith("S0")].any()


def test_a_case_is_computed_once_and_tiles_agree(model, inputs, readings, monkeypatch, float32):
    steps, case = [], Job.case
    monkeypatch.setattr(
        Job, "case", lambda job, step, *tile: steps.append(step) or case(job, step, *tile)
    )
    arguments = inputs, readings, QUICK, ["kalman", "height-kriging"], Withholding(2, given=20)
    whole = score_at_stations({"ours": model}, *arguments)
    assert steps == [0, 1]
    assert (whole.groupby(["date", "split", "method"]).size() == 10).all()
    tiled = score_at_stations({"ours": model}, *arguments, tile=32)
    np.testing.assert_allclose(tiled["mean"], whole["mean"], atol=0.05)


def test_stations_at_sea_do_not_count_as_given(model, coarse, hills, readings):
    coast, today = hills.where(hills["lon"] > hills["lon"][24]), readings[:30].drop(columns="time")
    on_land = (today["lon"] > float(hills["lon"][24])).sum()
    split, inputs = Withholding(4, given=5), Inputs.of(coarse, coast)
    found = score_at_stations({"ours": model}, inputs, today, QUICK, ["nearest"], split)
    assert found.groupby("split").size().tolist() == 4 * [on_land - 5]


def test_pooled_scores_are_those_worked_by_hand():
    ours = pd.DataFrame({"date": [*"aabb"], "value": 0.0, "mean": [1.0, -1, 1, 3], "crps": 0.5})
    ours = ours.assign(method="kalman", model="A", spread=1.0, low=-1.0, high=[1, 1, 1, -0.5])
    worse = ours.assign(model="B", mean=2 * ours["mean"])
    baseline = ours.assign(method="nearest", model="", mean=3.0, spread=np.nan, low=np.nan)
    pooled = pooled_scores(pd.concat([ours, worse, baseline], ignore_index=True))
    assert list(pooled.index) == ["kalman, A", "kalman, B", "nearest"]
    first = pooled.iloc[0][["rmse", "mae", "bias", "spread_skill", "coverage", "times"]]
    assert first.tolist() == pytest.approx([3**0.5, 1.5, 1, 3**-0.5, 0.75, 2])
    ratios = pooled[["ratio", "ratio_low", "ratio_high"]].to_numpy()
    np.testing.assert_allclose(ratios[1:], [[2, 2, 2], [3**0.5, 3 / 5**0.5, 3]])
    assert pooled.loc["nearest", ["spread_skill", "coverage"]].isna().all()


def test_height_kriging_finds_a_cold_layer_that_a_lapse_rate_cannot(model, terrain):
    def air(heights):
        return 20 - 0.0065 * heights - 6 * np.exp(-(((heights - 2000) / 300) ** 2))

    cells = terrain.to_dataframe("elevation").reset_index().sample(160, random_state=0)
    cells["elevation"] += np.random.default_rng(0).uniform(-200, 200, len(cells))
    cells["value"] = air(cells["elevation"])
    blocks = terrain.coarsen(lat=16, lon=16).mean()
    coarse = (20 - 0.0065 * blocks).assign_attrs(units="degC")
    errors = {}
    for method in ("height-kriging", "drift-kriging"):
        options = {"method": method, "points": cells[120:], "check_stations": False}
        result = model.downscale(coarse, terrain, None, cells[:120], **options)
        on_map = result.posterior_mean - air(terrain)
        at_points = result.point_mean - cells["value"][120:].to_numpy()
        errors[method] = np.sqrt([(on_map**2).mean(), (at_points**2).mean()])
    assert (errors["height-kriging"] < 0.3).all()
    assert (errors["drift-kriging"] > 1).all()


def test_height_kriging_gives_the_same_map_in_tiles_and_with_an_iterative_solver(
    model, coarse, terrain, stations, monkeypatch
):
    def mean(**options):
        result = model.downscale(
            coarse, terrain, None, stations, method="height-kriging", **options
        )
        return result.posterior_mean

    whole = mean()
    np.testing.assert_allclose(mean(tile=48), whole, atol=0.02)
    monkeypatch.setattr("finefield.core.kriging.MOST_DENSE_STATIONS", 10)
    np.testing.assert_allclose(mean(), whole, atol=0.05)
