"""Minima and maxima in one result."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from finefield import InputError
from finefield.data.extremes import one_extreme, paired

HOURS = pd.date_range("2011-07-01", periods=96, freq="h")
QUICK = {"method": "kalman", "members": 6, "represents": "analysis"}
STARTS = {"minimum": {"day_start": -15}, "maximum": {"day_start": 9}}


@pytest.fixture(scope="module")
def hours(sample):
    """Terrain, and coarse hours whose daily cycle is so weak that members' extremes would cross."""
    terrain, fine = (field[304:336, 384:432] for field in (sample.terrain, sample.truth(0)))
    cycle = xr.DataArray(np.sin(np.arange(96) * np.pi / 12) + np.arange(96) / 100, {"time": HOURS})
    coarse = fine.drop_vars("time").coarsen(lat=8, lon=8).mean() + 0.3 * cycle
    return coarse.transpose("time", ...).rename("t2m").drop_attrs(deep=False).assign_attrs(
        units="degC"
    ), terrain


@pytest.fixture(scope="module")
def both(model, hours):
    points = pd.DataFrame({"lon": hours[1].lon[5:8], "lat": hours[1].lat[5:8]})
    return model.downscale_extremes(*hours, **STARTS, points=points, **QUICK)


def test_each_extreme_has_its_own_days_and_its_cf_description(both, model, hours):
    assert list(both.time.dt.day) == [2, 3]
    assert list(both.tasmin_time_bounds[0].values) == list(HOURS[[9, 33]])
    assert list(both.tasmax_time_bounds[0].values) == list(HOURS[[33, 57]])
    assert both.tasmin.cell_methods == "time: minimum"
    assert both.tasmax.standard_name == "air_temperature"
    highest = hours[0][33:57].max("time", keep_attrs=True)
    alone = model.downscale(highest, hours[1], statistic="maximum", **QUICK)
    means = np.stack([both.tasmin_posterior_mean[0], both.tasmax_posterior_mean[0]])
    matches = np.isclose(means, alone.posterior_mean, atol=0.01)
    assert matches.any(0).all()  # as a few have swapped
    assert matches[1].mean() > 0.9


def test_no_minimum_is_above_its_maximum_though_separate_runs_cross(both, model, hours):
    low, high = (
        model.downscale(*hours, daily=name, dates=("2011-07-02", "2011-07-03"), **own, **QUICK)
        for name, own in STARTS.items()
    )
    assert (low.ensemble > high.ensemble).mean() > 0.1
    assert (both.tasmin <= both.tasmax).all()
    assert (both.tasmin_point_ensemble <= both.tasmax_point_ensemble).all()


@pytest.mark.parametrize("asked", [None, 0.8])
def test_members_correlate_as_asked_and_separate_runs_not_at_all(model, hours, asked):
    day = hours[0][0].drop_vars("time")
    options = QUICK | {"coarse_error": 0}
    if asked:
        days = xr.Dataset({"tasmin": day.copy(data=day - 10), "tasmax": day})
        result = model.downscale_extremes(days, hours[1], extremes_correlation=asked, **options)
        parts = [one_extreme(result, name) for name in STARTS]
    else:
        parts = [model.downscale(day, hours[1], statistic=name, **options) for name in STARTS]
    low, high = ((part.ensemble - part.posterior_mean).values.ravel() for part in parts)
    assert np.corrcoef(low, high)[0, 1] == pytest.approx(asked or 0, abs=0.15)


@given(st.lists(st.tuples(st.floats(-50, 50), st.floats(-50, 50)), min_size=1, max_size=6))
def test_pairing_sorts_each_members_two_values(values):
    attrs = {"notes": "", "settings": "{}"}
    results = (
        xr.Dataset({"ensemble": ("member", list(v))}, attrs=attrs)
        for v in zip(*values, strict=True)
    )
    pair = paired(*results)
    found = [one_extreme(pair, name).ensemble for name in STARTS]
    np.testing.assert_array_equal(np.transpose(found), np.sort(values))


def test_a_table_with_a_column_for_each_extreme_is_enough(model, sample, tmp_path):
    terrain = sample.terrain[304:336, 384:432]
    table = terrain[4::9, 4::9].to_dataframe("elevation").reset_index()
    table = table.assign(date="2011-07-01", **{"TMIN (C)": 5.0, "TMAX (C)": 20.0})
    table.to_csv(tmp_path / "days.csv", index=False)
    options = {"method": "kalman", "members": 1, "obs_error": 0.05}
    result = model.downscale_extremes(None, terrain, observations=tmp_path / "days.csv", **options)
    np.testing.assert_allclose(result.tasmin_posterior_mean[..., 4::9, 4::9], 5, atol=0.2)
    np.testing.assert_allclose(result.tasmax_posterior_mean[..., 4::9, 4::9], 20, atol=0.2)


def test_inputs_that_do_not_hold_both_extremes_are_refused(model, hours):
    coarse, terrain = hours
    days = coarse[::24].rename("tasmax")
    table = pd.DataFrame(
        {
            "lon": terrain.lon.values[3],
            "lat": terrain.lat.values[3],
            "value": 9,
            "time": HOURS[::24],
        }
    )
    for field, options, message in (
        (days, {}, "not said to be the minimum"),
        (coarse, {"observations": table}, "one reading a day"),
        (coarse, {"daily": "mean"}, "Leave out daily"),
        (coarse, {"minimum": {"day_start": -20}, "maximum": {"day_start": 9}}, "overlap or meet"),
    ):
        with pytest.raises(InputError, match=message):
            model.downscale_extremes(field, terrain, **options)
