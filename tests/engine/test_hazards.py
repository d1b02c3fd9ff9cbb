import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import finefield
from finefield import InputError
from finefield.app.cli import main
from finefield.diagnostics.persistence import day_to_day
from finefield.hazards.assessment import mean_and_interval
from finefield.hazards.chance import chance_above, chance_beyond
from finefield.hazards.indices import heat_index, local_percentile
from finefield.variables import TEMPERATURE


def assessed(members, times, threshold=0.0, lengths=None, **options):
    """`members` is (time, member), and fills 2 x 2 cells. `lengths` give the times bounds."""
    ensemble = xr.DataArray(
        np.asarray(members, np.float32).reshape(len(times), -1, 1, 1) * np.ones((2, 2), "f4"),
        {"time": times, "lat": [0.0, 0.1], "lon": [0.0, 0.1]},
        ("time", "member", "lat", "lon"),
        attrs={"units": "degC"},
    )
    result = xr.Dataset({"ensemble": ensemble, "posterior_mean": ensemble.mean("member")})
    if lengths:
        ends = times + pd.to_timedelta(lengths, unit="h")
        result["time_bounds"] = ("time", "bounds"), np.stack([times, ends], axis=1)
        result["time"].attrs["bounds"] = "time_bounds"
    return finefield.hazard(result, threshold, **options).isel(lat=0, lon=0)


@pytest.mark.parametrize("closed_form", [True, False])
def test_eight_members_give_reliable_chances_that_beat_counting(closed_form):
    rng = np.random.default_rng(0)
    centre = rng.uniform(-3, 3, 200_000)
    truth, *members = centre + rng.normal(size=(9, len(centre)))
    members = np.array(members)
    chance = chance_above(members, centre if closed_form else members.mean(0), 0.0)
    for low, high in ((0.05, 0.11), (0.3, 0.4), (0.85, 0.95)):
        chosen = (chance > low) & (chance < high)
        assert (truth[chosen] > 0).mean() == pytest.approx(chance[chosen].mean(), abs=0.03)
    counted = (members > 0).mean(0)
    assert np.mean((chance - (truth > 0)) ** 2) < np.mean((counted - (truth > 0)) ** 2)
    rare = np.abs(centre + 1.405) < 0.05  # a true risk of 8%
    assert (counted[rare] == 0).mean() > 0.45
    assert (chance[rare] < 0.005).mean() < 0.06


@pytest.mark.parametrize("threshold", [0, 1, 9])
def test_the_chance_of_rain_is_reliable_and_no_worse_than_counting(threshold):
    rng = np.random.default_rng(0)
    latent = rng.uniform(-2, 4, 100_000) + 0.5 * rng.normal(size=(9, 100_000))
    truth, members = np.split(latent.clip(0) ** 2, [1])
    above, below = (
        chance_beyond(members, members.mean(0), threshold, below=side, is_amount=True)
        for side in (False, True)
    )
    happened, counted = truth[0] > threshold, (members > threshold).mean(0)
    assert above.mean() == pytest.approx(happened.mean(), abs=0.01)
    assert below.mean() == pytest.approx((truth < threshold).mean(), abs=0.01)
    assert np.mean((above - happened) ** 2) <= np.mean((counted - happened) ** 2)
    if threshold:
        assert (above[happened] < 0.005).sum() < 0.5 * (counted[happened] == 0).sum()


def test_without_spread_the_chance_is_nothing_or_certain_and_missing_stays_missing():
    field = np.array([-1.0, 0.0, 1.0, np.nan])
    np.testing.assert_array_equal(
        chance_above(np.stack([field] * 3), field, 0.0), [0, 0, 1, np.nan]
    )


@given(
    st.lists(st.tuples(st.integers(-3, 3), st.booleans()), min_size=2, max_size=30), st.booleans()
)
def test_spells_are_the_runs_of_a_series_and_a_gap_ends_them(series, below):
    values, skips = np.array(series).T
    skips[:2] = 0
    days = np.cumsum(1 + skips)
    found = assessed(values[:, None, None, None], pd.to_datetime(days, unit="D"), 0.5, below=below)
    excess = dict(zip(days, (0.5 - values) if below else (values - 0.5), strict=True))
    past = [excess.get(day, -1) > 0 for day in range(days[-1] + 1)]
    runs = [len(list(run)) for is_past, run in itertools.groupby(past) if is_past]
    found = found.sel(statistic="mean")
    assert found.longest_spell.item() == max(runs, default=0)
    assert found.duration.item() == sum(runs)
    assert found.excess.item() == sum(e for e in excess.values() if e > 0)
    assert found.area.sum() == pytest.approx(4 * 11.12**2 * sum(runs), rel=0.01)


def test_spells_are_counted_in_each_member_and_not_in_the_mean():
    members = np.array([[3, -5]] * 4)[:, :, None, None]
    found = assessed(members, pd.date_range("2000", periods=4, freq="3h"))
    assert found.duration.attrs["units"] == "hours"
    assert found.longest_spell.values.ravel().tolist() == [6, 0, 12]
    assert found.excess.values.ravel().tolist() == [18, 0, 36]


def test_monthly_fields_have_no_durations():
    found = assessed(np.ones((3, 2, 1, 1)), pd.date_range("2000", periods=3, freq="MS"))
    assert set(found) == {"chance", "area", "threshold"}


@pytest.mark.parametrize(
    ("hours", "lengths", "expected"),
    [
        ([0, 48, 96], [24] * 3, (3, 1, "days")),  # every other day
        ([0], [24], (1, 1, "days")),
        ([0, 24, 47, 71], [24, 23, 24, 25], (4, 4, "days")),  # the clocks change
        ([0, 3, 6], [1] * 3, (3, 1, "hours")),  # one hour in three
        ([0, 1, 2, 5], [1, 1, 3, 6], (11, 11, "hours")),  # a forecast's steps lengthen
        ([48, 0, 24], [24] * 3, (3, 3, "days")),
        ([0, 6, 12], [24] * 3, None),  # they overlap, so a sum would count hours twice
    ],
)
def test_durations_and_spells_follow_the_time_bounds(hours, lengths, expected):
    found = assessed(np.full(len(hours), 2), pd.to_datetime(hours, unit="h"), lengths=lengths)
    found = found.sel(statistic="mean")
    if expected is None:
        assert "duration" not in found
    else:
        assert (found.duration, found.longest_spell, found.duration.units) == expected
        assert found.excess == 2 * expected[0]


@given(st.integers(1, 40))
def test_the_interval_is_numpys(count):
    members = np.random.default_rng(count).normal(size=(count, 5))
    expected = np.quantile(members, [0.1, 0.9], axis=0, method="weibull")
    np.testing.assert_allclose(mean_and_interval(members)[1:], expected)


@given(st.floats(0, 100))
def test_a_local_percentile_skips_missing_days(percentile):
    rng = np.random.default_rng(0)
    kelvin = np.where(rng.random((20, 3, 4)) < 0.3, np.nan, rng.normal(290, 5, (20, 3, 4)))
    archive = xr.DataArray(kelvin, dims=("time", "y", "x"), attrs={"units": "K"})
    expected = np.nanpercentile(kelvin, percentile, axis=0) - 273.15
    np.testing.assert_allclose(
        local_percentile(archive, percentile, TEMPERATURE), expected, atol=1e-3
    )


def test_the_heat_index_is_the_weather_services_table():
    celsius = (np.array([[90.0, 100.0, 90.0]]) - 32) / 1.8
    felt = heat_index(celsius, np.array([[70.0, 40.0, np.nan]]))
    np.testing.assert_allclose(felt * 1.8 + 32, [[106, 109, np.nan]], atol=0.6)
    with pytest.raises(InputError, match="relative humidity"):
        heat_index(celsius, np.full((1, 3), 7000.0))


@pytest.fixture(scope="module")
def days(model, sample, window):
    """Four days on a grid whose latitude descends."""
    coarse = xr.concat([sample.coarse(day) for day in range(4)], "time")
    terrain = sample.terrain[window][::-1]
    return model.downscale(coarse, terrain, members=6, method="kalman", persistence=0.6)


def test_members_keep_the_correlation_that_was_asked_for(days):
    # Six members have few draws of the broad terms, and thousands of the steps between cells.
    steps = (days.ensemble - days.posterior_mean).diff("lon")
    assert day_to_day(steps) == pytest.approx(0.6, abs=0.05)


def test_people_and_percentiles_land_on_the_results_own_cells(days):
    archive = days.posterior_mean.sortby("lat")
    people = xr.zeros_like(archive[0].drop_vars("time")).assign_attrs(units="1")
    people[5, 7] = 1000
    found = finefield.hazard(days, percentile=50, archive=archive, population=people)
    np.testing.assert_allclose(found.threshold, days.posterior_mean.median("time"), atol=1e-4)
    hot = (days.ensemble > found.threshold).sel(lat=people.lat[5], lon=people.lon[7])
    np.testing.assert_allclose(found.people.sel(statistic="mean"), 1000 * hot.mean("member"))
    whole = finefield.hazard(days.isel(time=0), 60, below=True)
    assert whole.area.values == pytest.approx(
        96 * 112 * 4.633**2 * np.cos(np.radians(38.75)), rel=0.01
    )


def test_a_percentile_of_hours_is_refused_for_days(days):
    hours = days.posterior_mean.assign_coords(time=pd.date_range("2011", periods=4, freq="h"))
    with pytest.raises(InputError, match="several values a day"):
        finefield.hazard(days, percentile=90, archive=hours)


def test_the_command_writes_the_heat_index_hazard(days, tmp_path, capsys):
    days.to_netcdf(tmp_path / "result.nc")
    humidity = xr.full_like(days.posterior_mean[:, ::8, ::8], 0.9).rename("hurs")
    humidity.attrs = {"units": "1", "standard_name": "relative_humidity"}
    humidity.drop_vars("crs").to_dataset().assign_coords(time=days.time.values).to_netcdf(
        tmp_path / "humid.nc"
    )
    flags = ["--threshold", "30", "--humidity", str(tmp_path / "humid.nc")]
    assert (
        main(["hazard", str(tmp_path / "result.nc"), *flags, "--out", str(tmp_path / "o.nc")]) == 0
    )
    felt, dry = xr.load_dataset(tmp_path / "o.nc"), finefield.hazard(days, 30)
    assert felt.area.sum() > 2 * dry.area.sum() > 0
    assert felt.excess.attrs["units"] == "K days"
    assert "80% of members" in capsys.readouterr().out


@pytest.mark.parametrize("time", [slice(None), 1])
def test_the_command_writes_what_python_returns_and_says_what_it_read(days, tmp_path, capsys, time):
    result, out, people = (tmp_path / name for name in ("result.nc", "out.nc", "people.nc"))
    days.isel(time=time).to_netcdf(result)
    population = xr.ones_like(days.spread[0].drop_vars("time")).rename("people")
    population.attrs = {"units": "km-2"}
    population.to_netcdf(people)
    flags = ["--threshold=25", f"--population={people}", f"--out={out}"]
    assert main(["hazard", str(result), *flags]) == 0
    written = xr.load_dataset(out, decode_timedelta=False)
    expected = finefield.hazard(days.isel(time=time), 25, population=population)
    xr.testing.assert_allclose(written, expected)
    assert written.chance.attrs == expected.chance.attrs
    said = capsys.readouterr().out
    assert "result.nc" in said and "degC" in said and "people.nc" in said and "km-2" in said
    for path in (result, people):
        before = path.read_bytes()
        assert main(["hazard", str(result), *flags, f"--out={path}", "--overwrite"]) == 2
        assert path.read_bytes() == before


def test_the_commands_memory_does_not_grow_with_the_period(tmp_path):
    def peak(count):
        times, cells = pd.date_range("2000", periods=count), np.arange(100) / 100
        coords = {"member": [0, 1], "time": times, "lat": cells[::-1], "lon": cells}
        ensemble = xr.DataArray(
            np.ones((2, count, 100, 100), "f4"), coords, attrs={"units": "degC"}
        )
        result = xr.Dataset({"ensemble": ensemble, "posterior_mean": ensemble.mean("member")})
        result.assign_attrs(finefield_format=1).to_netcdf(path := tmp_path / f"{count}.nc")
        tracemalloc.start()
        assert main(["hazard", str(path), "--threshold=0", f"--out={path}.out"]) == 0
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(2)  # pays for the imports
    short = peak(20)
    assert peak(200) < short + 100 * 100 * 4 * 20  # 180 more days cost less than 20 more maps
