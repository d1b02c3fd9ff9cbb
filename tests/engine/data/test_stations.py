"""From a DataFrame to observations: time, outliers, covariates and scores."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from finefield import InputError, Settings
from finefield.data.inputs import Inputs
from finefield.data.schedule import schedule
from finefield.data.station_report import Fate
from finefield.data.tables import Hints, Upload, read_stations
from finefield.methods import solve
from finefield.methods.validation import leave_one_out
from finefield.runs.job import Job

PLACE = {"lon": -106.5, "lat": 38.75}


def posed(model, coarse, terrain, table, **options):
    job = Job(model, Inputs.of(coarse, terrain), Settings(**options))
    problem = job.problem(job.case(), job.table(table))
    return problem, [Fate(fate) for fate in problem.fates]


def test_the_reading_nearest_in_time_is_used_if_it_is_within_the_window(model, coarse, terrain):
    noon = coarse.assign_coords(time=pd.Timestamp("2011-09-30 12:00")).drop_attrs()
    times = ["2011-09-30 11:20", "2011-09-30 14:45+02:00", "2011-09-30 15:00"]
    table = pd.DataFrame({**PLACE, "value": [18, 19, 20], "time": times})
    for window, values in ((30, []), (60, [18])):
        problem, _ = posed(
            model, noon.assign_attrs(units="degC"), terrain, table, time_window=window
        )
        assert problem.observations.values.tolist() == values


def test_a_files_times_need_a_zone_only_where_their_hours_matter(model, coarse, terrain):
    def used(field, *hours, heading="time", **hints):
        rows = "".join(f"-106.5,38.75,{hour},2011-09-30 {hour}:00\n" for hour in hours)
        upload = Upload("mine.csv", f"lon,lat,value,{heading}\n{rows}".encode())
        table = read_stations(upload, Hints("degC", **hints))
        return posed(model, field, terrain, table)[0].observations.values.tolist()

    evening = coarse.assign_coords(time=pd.Timestamp("2011-09-30 18:00")).drop_attrs()
    evening = evening.assign_attrs(units="degC")
    assert used(evening, 12, 18, time_zone="America/Denver") == [12]
    assert used(evening, 12, 18, heading="time (UTC)") == [18]
    assert used(coarse, 17) == [17]
    for field in (evening, coarse):
        with pytest.raises(InputError, match="time_zone="):
            used(field, *range(24))


def test_hourly_readings_give_a_daily_field_their_own_maximum(model, coarse, terrain):
    hours = pd.date_range("2011-09-30", periods=26, freq="h")
    whole = pd.DataFrame({**PLACE, "value": 20 - abs(np.arange(26) - 15), "time": hours})
    problem, fates = posed(model, coarse, terrain, pd.concat([whole, whole[:6].assign(lon=-106)]))
    assert problem.observations.values.tolist() == [20]
    assert problem.observations.variance.tolist() == [0.25]
    assert fates == [Fate.USED] * 24 + [Fate.AT_ANOTHER_TIME] * 2 + [Fate.TOO_FEW_READINGS] * 6


def test_hourly_readings_need_to_know_what_a_daily_field_is(model, coarse, terrain):
    unknown = coarse.drop_attrs().assign_attrs(units="degC")
    hours = pd.date_range("2011-09-30", periods=24, freq="h")
    table = pd.DataFrame({**PLACE, "value": np.linspace(15, 21, 24), "time": hours})
    with pytest.raises(InputError, match="statistic="):
        posed(model, unknown, terrain, table)
    for statistic, value in (("point", 15), ("mean", 18)):
        seen = posed(model, unknown, terrain, table, statistic=statistic)[0].observations
        assert seen.values.item() == pytest.approx(value)


def test_a_gauges_hour_that_ends_at_midnight_counts_for_the_day_before():
    days = xr.DataArray([0, 0], {"time": pd.date_range("2020-01-01", periods=2)}, "time")
    hours = pd.date_range("2020-01-01 01:00", periods=47, freq="h")
    when = schedule(pd.DataFrame({"time": hours, "value": 1.0, "station": 0}), days, "sum", 1800)
    assert when["step"].tolist() == [0] * 24 + [1] * 23
    assert when["fate"].tolist() == [Fate.USED] * 24 + [Fate.TOO_FEW_READINGS] * 23


def test_daily_readings_cannot_serve_an_hourly_field(model, coarse, terrain, stations):
    hours = coarse.drop_vars("time").expand_dims(
        time=pd.date_range("2011-09-30", periods=3, freq="h")
    )
    with pytest.raises(InputError, match="daily="):
        model.downscale(hours, terrain, None, stations.assign(time="2011-09-30"))


def test_stations_in_one_cell_are_weighted_by_their_own_errors(model, coarse, terrain):
    table = pd.DataFrame({**PLACE, "value": [18.0, 23.0], "error": [np.nan, 1.0]})
    seen = posed(model, coarse, terrain, table)[0].observations
    assert (seen.values.item(), seen.variance.item()) == pytest.approx((19, 0.2))


@pytest.mark.parametrize("count", [1, 2, 5, 100])
def test_fahrenheit_is_not_used_and_a_warm_downtown_is_kept(
    model, coarse, terrain, stations, count
):
    coarse, stations = coarse.copy(data=coarse - 15), stations.assign(value=stations["value"] - 15)
    table = stations[:count].copy()
    assert set(posed(model, coarse, terrain, table)[1]) == {Fate.USED}
    table.loc[0, "value"] += 4
    assert set(posed(model, coarse, terrain, table)[1]) == {Fate.USED}
    table.loc[0, "value"] = 1.8 * stations["value"][0] + 32
    assert posed(model, coarse, terrain, table)[1] == [Fate.OUTLIER] + [Fate.USED] * (count - 1)


def test_a_station_that_was_not_used_is_named_and_changes_nothing(model, coarse, terrain, stations):
    stations = stations.assign(name=[f"S{n}" for n in range(100)])
    bad = pd.DataFrame({**PLACE, "value": [999, 64, np.nan], "name": ["Code", "Yankee", "Blank"]})
    table, options = pd.concat([stations, bad]), {"method": "kalman", "members": 1}
    clean, result = (
        model.downscale(coarse, terrain, None, t, **options) for t in (stations, table)
    )
    xr.testing.assert_allclose(result.ensemble, clean.ensemble, atol=0.05)
    reasons = dict(zip(result.unused_station.values, result.unused_reason.values, strict=True))
    assert reasons == {"Yankee": "outlier", "Code": "implausible value", "Blank": "incomplete"}
    assert "Yankee: outlier" in result.notes
    trusting = model.downscale(coarse, terrain, None, table, check_stations=False, **options)
    assert "Yankee" not in trusting.notes


@pytest.mark.parametrize("bias", [-12, 0, 9])
def test_stations_that_agree_outvote_the_coarse_field_but_not_in_fahrenheit(
    model, coarse, terrain, stations, bias
):
    is_wrong = (stations["lon"].rank(method="first") <= 8).to_numpy()  # one network, in the west
    table = stations.assign(value=stations["value"] - 20 + bias + 45 * is_wrong)
    fates = np.array(posed(model, coarse.copy(data=coarse - 20), terrain, table)[1])
    np.testing.assert_array_equal(fates == Fate.OUTLIER, is_wrong)


def test_no_true_value_of_the_sample_is_not_used(model, sample, terrain, truth):
    table = truth.drop_vars("time").to_dataframe("value").reset_index()[::3]
    assert set(posed(model, sample.coarse(0), terrain, table)[1]) == {Fate.USED}


@pytest.mark.parametrize("method", ["kalman-sda", "drift-kriging"])
def test_a_flat_city_gets_its_heat_island_where_it_has_no_station(model, coarse, terrain, method):
    flat, level = (0 * terrain).assign_attrs(units="m"), coarse.copy(data=0 * coarse + 20)
    built = xr.zeros_like(flat).rename("built")
    built[10:16, 10:16] = built[70:76, 30:36] = built[40:46, 90:96] = 0.8
    cells = np.r_[
        np.random.default_rng(0).integers(0, (96, 75), (30, 2)), [[12, 12], [72, 33], [14, 15]]
    ]
    rows, columns = cells.T
    places = {"lon": flat.lon.values[columns], "lat": flat.lat.values[rows]}
    table = pd.DataFrame({**places, "value": 20 + 5 * built.values[rows, columns]})
    plain, fitted = (
        model.downscale(level, flat, None, table, covariates=c, method=method, members=1)
        for c in ([], [built])
    )
    assert plain.posterior_mean[43, 93] < 21
    assert 23 < fitted.posterior_mean[43, 93] < 24.5
    assert abs(fitted.posterior_mean[55, 93] - 20) < 0.5


def test_leave_one_out_errors_are_those_of_runs_without_the_station(
    model, coarse, terrain, stations
):
    problem, _ = posed(model, coarse, terrain, stations[:30])
    errors, seen = leave_one_out(problem.stations), problem.stations
    # These fit a covariance, which the missing station shifts a little.
    slack = {"kalman-sda": 0.15, "drift-kriging": 0.4, "kriging": 0.4, "height-kriging": 0.4}
    for index in (3, 17):
        cell = tuple(seen.sites.cells[:, index].tolist())
        rest = posed(model, coarse, terrain, stations[:30].drop(index))[0]
        for method, error in errors.loc[cell].items():
            mean = solve(rest, Settings(method), quick=True).mean
            expected = float(mean[cell] - seen.values[index])
            assert error == pytest.approx(expected, abs=slack.get(method, 1e-4)), method


@pytest.mark.parametrize("strength", [0.0, 0.02])
def test_a_station_left_out_at_any_lambda_is_predicted_as_by_a_run_without_it(
    model, coarse, terrain, stations, strength
):
    seen = posed(model, coarse, terrain, stations[:30])[0].stations
    rest = posed(model, coarse, terrain, stations[1:30])[0]
    mean = solve(rest, Settings("kalman", guidance=strength), quick=True).mean
    predicted, _ = seen.left_out(seen.sites.number[None], strength)
    assert float(predicted) == pytest.approx(float(mean[*seen.sites.cells[:, 0]]), abs=0.03)


def test_scores_at_the_stations_foretell_those_against_the_truth(
    model, coarse, terrain, truth, stations
):
    result = model.downscale(
        coarse, terrain, None, stations, method="kalman", members=1, scores=True
    )
    scores = json.loads(result.leave_one_out)
    true = float(np.sqrt(((result.posterior_mean - truth) ** 2).mean()))
    assert scores["kalman-sda"]["rmse"] == pytest.approx(true, rel=0.25)
    assert scores["kalman-sda"]["rmse"] < scores["nearest"]["rmse"] < scores["bilinear"]["rmse"]
