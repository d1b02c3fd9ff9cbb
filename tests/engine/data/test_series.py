"""Files, series, calendars, days and climatologies, on small arrays made here."""

import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from finefield import InputError
from finefield.data import fields
from finefield.data.climatology import build_climatology
from finefield.data.inputs import Inputs
from finefield.data.reading import open_field
from finefield.data.writing import write_result
from finefield.settings import Preparation
from finefield.variables import PRECIPITATION, TEMPERATURE

AXES = {"lat": [38.0, 39, 40], "lon": [-108.0, -107, -106, -105]}
FLAT = xr.DataArray(
    np.zeros((9, 13)),
    {"lat": np.linspace(38, 40, 9), "lon": np.linspace(-108, -105, 13)},
    attrs={"units": "m"},
)


def series(values, start="2020-01-01", step="1h", units="degC", calendar="standard", like=None):
    stamps = xr.date_range(start, periods=len(values), freq=step, calendar=calendar)
    axes = AXES if like is None else like.coords
    maps = np.multiply.outer(np.asarray(values, float), np.ones([len(a) for a in axes.values()]))
    coords = {"time": stamps, **axes}
    return xr.DataArray(maps, coords, ("time", "lat", "lon"), "field", {"units": units})


def prepared(field, variable=TEMPERATURE, **how):
    inputs = Inputs.of(field, FLAT, variable=variable, preparation=Preparation(**how))
    values = fields.read_variable(inputs.coarse, variable, "")[:, 0, 0]
    return dict(zip(inputs.dates, values.tolist(), strict=True))


def test_packed_winter_and_summer_files_join_and_export_unchanged(tmp_path, model):
    winter = series([250, 255.5], step="1D", units="K")
    summer = series([31.25, 35], "2020-07-01", "1D")
    for name, part, offset in (("b.nc", winter, 252), ("a.nc", summer, 33)):
        packing = {"dtype": "int16", "scale_factor": 2e-4, "add_offset": offset, "_FillValue": -1}
        part.to_netcdf(tmp_path / name, encoding={"field": packing})
    result = model.downscale(open_field(tmp_path / "*.nc"), FLAT, method="bilinear")
    write_result(result, tmp_path / "out.nc")
    again = xr.load_dataset(tmp_path / "out.nc").posterior_mean
    np.testing.assert_allclose(again[:, 4, 4], [-23.15, -17.65, 31.25, 35], atol=1e-3)
    assert again.time.dt.month.values.tolist() == [1, 1, 7, 7]
    with pytest.raises(InputError, match="2020-07-01 is in two of the files"):
        open_field([tmp_path / "a.nc"] * 2)


def test_zarr_is_read_like_netcdf(tmp_path):
    series([1, 2]).to_zarr(tmp_path / "store", consolidated=False)
    assert list(prepared(open_field(tmp_path / "store")).values()) == [1, 2]


def test_a_zip_saved_as_netcdf_is_called_a_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "download.nc", "w") as archive:
        archive.writestr("instant.nc", "")
    with pytest.raises(InputError, match=r"is a ZIP archive of instant\.nc"):
        open_field(tmp_path / "download.nc")


@pytest.mark.parametrize("kept", [0, 0.02, 0.7])
@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_64BIT"])
def test_a_truncated_file_is_refused_by_name(tmp_path, kind, kept):
    path = tmp_path / "cut.nc"
    series(np.arange(200) % 30).to_netcdf(path, format=kind, engine="netcdf4")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=r"cut\.nc"):
        open_field(path)


def test_projected_axes_without_a_system_ask_for_one(tmp_path):
    axes = {"y": [4.3e6, 4.31e6], "x": [3.7e5, 3.8e5]}
    xr.DataArray(np.ones((2, 2)), axes, attrs={"units": "m"}).to_netcdf(tmp_path / "dem.nc")
    with pytest.raises(InputError, match="crs="):
        open_field(tmp_path / "dem.nc", "height")
    dem = open_field(tmp_path / "dem.nc", "height", crs="EPSG:32613")
    assert Inputs.of(series([1]), dem).grid.extent()[0] == pytest.approx(-106.5, abs=0.01)


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day", "all_leap", "julian"])
def test_every_calendar_is_reduced_to_days_and_written_back(tmp_path, model, calendar):
    hours = series(np.arange(12), "2021-02-28", "6h", calendar=calendar)
    result = model.downscale(hours, FLAT, daily="maximum", method="bilinear")
    write_result(result, tmp_path / "out.nc")
    again = xr.load_dataset(tmp_path / "out.nc")
    np.testing.assert_allclose(again.posterior_mean[:, 0, 0], [3, 7, 11], atol=1e-5)
    np.testing.assert_array_equal(again.time, hours.time[::4])
    np.testing.assert_array_equal(again.time_bounds[0], hours.time[[0, 4]])


@given(
    st.sampled_from(["UTC", "America/Denver", "Asia/Kolkata", "Europe/London"]),
    st.integers(-20, 20),
    st.sampled_from(["mean", "maximum", "minimum"]),
)
def test_days_are_those_of_the_local_clock_across_a_change_of_it(zone, start, statistic):
    first = "2020-03-27" if zone == "Europe/London" else "2020-03-06"
    hours = series(np.random.default_rng(0).normal(size=120), first)
    local = hours.indexes["time"].tz_localize("UTC").tz_convert(zone).tz_localize(None)
    days = (local - pd.Timedelta(hours=start)).strftime("%Y-%m-%d")
    expected = (
        pd.Series(hours.values[:, 0, 0]).groupby(days).agg(statistic[:3].replace("mea", "mean"))
    )
    found = prepared(hours, daily=statistic, time_zone=zone, day_start=start)
    assert set(expected.index[1:-1]) <= found.keys()
    assert all((days == day).sum() >= 23 for day in found)
    assert found == pytest.approx({day: expected[day] for day in found}, abs=1e-6)


def test_a_day_that_lacks_an_hour_is_left_out_with_a_note(model):
    hours = series(np.arange(72) / 10).drop_isel(time=30)
    result = model.downscale(hours, FLAT, daily="mean", method="bilinear")
    assert result.time.dt.day.values.tolist() == [1, 3]
    assert "left out 1 of 3 days" in result.notes


def test_a_day_that_is_all_missing_is_named(model):
    with pytest.raises(InputError, match="2020-01-02 has no values"):
        model.downscale(series([5, np.nan], step="1D"), FLAT, method="bilinear")


def test_hourly_values_get_a_note_and_dates_choose_among_them(model):
    dates = "2020-01-02 03:00", "2020-01-02"
    options = {"dates": dates, "method": "bilinear", "represents": "analysis"}
    result = model.downscale(series(np.arange(60)), FLAT, **options)
    np.testing.assert_allclose(result.posterior_mean[:, 0, 0], np.arange(27, 48), atol=1e-4)
    assert "The time step is 1 h; the model was trained on 24." in result.notes
    assert "those of a moment" in result.notes


@pytest.mark.parametrize(
    ("value", "units", "step", "mm"),
    [
        (2 / 86400, "kg m-2 s-1", "1D", [2, 2, 2]),
        (2, "mm/day", "3h", [0.25] * 3),
        (2, "mm day-1", "MS", [62, 58, 62]),
        (0.002, "m", "1h", [2] * 3),
        (2, "kg/m^2", "1h", [2] * 3),
        (-1e-12, "kg m**-2 s**-1", "1D", [0] * 3),
    ],
)
def test_precipitation_becomes_mm_in_each_step(value, units, step, mm):
    found = prepared(series([value] * 3, step=step, units=units), PRECIPITATION)
    assert list(found.values()) == pytest.approx(mm)


def test_a_lone_flux_asks_how_long_it_lasts(tmp_path):
    series([1 / 3600], units="kg m-2 s-1").to_netcdf(tmp_path / "pr.nc")
    with pytest.raises(InputError, match="step="):
        open_field(tmp_path / "pr.nc", "precipitation")
    flux = open_field(tmp_path / "pr.nc", "precipitation", step="6h")
    assert prepared(flux, PRECIPITATION) == {"2020-01-01": pytest.approx(6)}


def test_the_hour_that_ends_at_midnight_belongs_to_the_day_before():
    rain = series(np.r_[100, np.zeros(23), 5, 1, np.zeros(23)], units="mm")
    assert prepared(rain, PRECIPITATION, daily="sum") == {"2020-01-01": 5, "2020-01-02": 1}
    with pytest.raises(InputError, match="how long each total"):
        prepared(rain[::3], PRECIPITATION, daily="sum")


def test_running_totals_are_noticed_and_taken_apart():
    totals = series(np.r_[24, np.arange(1, 25), 2 * np.arange(1, 25)], units="mm")
    with pytest.raises(InputError, match="running_total='day'"):
        prepared(totals, PRECIPITATION, daily="sum")
    found = prepared(totals, PRECIPITATION, daily="sum", running_total="day")
    assert found == {"2020-01-01": 24, "2020-01-02": 48}


def test_an_archive_gives_its_month_without_the_days_near_the_date():
    archive = series(np.r_[np.arange(31), np.full(29, 50)], step="1D", like=FLAT)
    inputs = Inputs.of(series([0, 0], "2020-01-03", "60D"), FLAT, archive=archive)
    np.testing.assert_allclose(inputs.climatology[:, 2, 2], [np.arange(5, 31).mean(), 50])
    np.testing.assert_allclose(inputs.climatology_spread[0], np.arange(5, 31).std())
    with pytest.raises(InputError, match="as the archive"):
        Inputs.of(series([0, 0]), FLAT, climatology=archive)


def test_a_table_of_months_and_hours_survives_a_file(tmp_path):
    archive = series(np.tile([1, 10, 3, 14], 2), step="12h", like=FLAT)
    build_climatology(archive, TEMPERATURE).to_netcdf(tmp_path / "usual.nc")
    table = open_field(tmp_path / "usual.nc")
    inputs = Inputs.of(series([0, 0], "2031-01-09", "12h"), FLAT, climatology=table)
    np.testing.assert_allclose(inputs.climatology[:, 0, 0], [2, 12])
    np.testing.assert_allclose(inputs.climatology_spread[:, 0, 0], [1, 2])


def test_twelve_maps_are_months_and_a_truth_is_matched_by_date():
    normals = series(np.arange(1, 13), "1990-01-01", "MS", like=FLAT)
    truth = series([7, 8], "2020-03-31 12:00", "1D", like=FLAT)
    days = series([0, 0, 0], "2020-03-30", "1D")
    inputs = Inputs.of(days, FLAT, climatology=normals, truth=truth)
    np.testing.assert_array_equal(inputs.climatology[:, 0, 0], [3, 3, 4])
    np.testing.assert_array_equal(inputs.truth[:, 0, 0], [np.nan, 7, 8])
    assert (inputs.at(2).dates, inputs.at(2).truth[0, 0]) == (["2020-04-01"], 8)
