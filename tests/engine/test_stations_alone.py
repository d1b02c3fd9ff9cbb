"""Maps from stations alone: their times, and messages that speak of no coarse field."""

import json

import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr

from finefield import InputError, load_model
from finefield.data import times
from finefield.data.input_files import matched
from finefield.data.stations_alone import inputs_at, timeline_of
from finefield.data.tables import Hints, read_stations
from finefield.settings import Preparation, Settings
from finefield.variables import TEMPERATURE

LAT, LON = np.arange(40) * 0.02 + 44, np.arange(48) * 0.02 + 16
HEIGHTS = 900 + 700 * np.sin(9 * LAT)[:, None] * np.cos(7 * LON)
TERRAIN = xr.DataArray(HEIGHTS, {"lat": LAT, "lon": LON}, ("lat", "lon"), attrs={"units": "m"})
ROWS, COLUMNS = np.random.default_rng(0).integers(4, 36, (2, 12))
PLACES = pd.DataFrame({"name": list("ABCDEFGHIJKL"), "lon": LON[COLUMNS], "lat": LAT[ROWS]}).assign(
    elevation=HEIGHTS[ROWS, COLUMNS], value=20 - 0.006 * HEIGHTS[ROWS, COLUMNS]
)


def readings(stamps):
    return PLACES.merge(pd.DataFrame({"time": stamps}), how="cross")


def every(step, count, start="2020-03-28"):
    return readings(pd.date_range(start, periods=count, freq=step))


def opened(table, statistic=None, **how):
    settings = Settings(statistic=statistic)
    return matched({"terrain": TERRAIN}, TEMPERATURE, Preparation(**how), table, settings)


@pytest.fixture(scope="module")
def shipped():
    return load_model()


@pytest.mark.parametrize(
    ("table", "options", "sentence"),
    [
        (PLACES, {}, "One map without a date: no statistic is stated"),
        (PLACES.assign(statistic="minimum"), {}, "without a date: the minimum of a day."),
        (
            every("D", 3),
            {"statistic": "maximum"},
            "2020-03-28 to 2020-03-30: the maximum of a day.",
        ),
        (every("D", 1), {"statistic": "minimum"}, "One map, 2020-03-28: the minimum of a day."),
        (every("D", 9), {"dates": ("2020-04-01", "2020-04-02")}, "2 maps, 2020-04-01 to"),
        (every("5D", 3), {}, "3 maps, 2020-03-28 to 2020-04-07: no statistic"),
        (every("MS", 4), {"statistic": "mean"}, "2020-04-01 to 2020-07-01: the mean of a month."),
        (every("ME", 3), {"statistic": "minimum"}, "2020-05-01: a month's mean of each day's min"),
        (every("h", 5), {}, "5 maps, 2020-03-28 to 2020-03-28 04:00: the values of a moment"),
        (every("h", 4, "2020-03-28 00:30"), {}, "4 maps, 2020-03-28 00:30 to 2020-03-28 03:30"),
        (every("10min", 7), {}, "7 maps, 2020-03-28 to 2020-03-28 01:00"),
        (every("h", 3).assign(statistic="maximum"), {}, "02:00: the maximum of 1 h."),
        (
            every("h", 48),
            {"statistic": "minimum"},
            "29: the minimum of a day that starts at 0 h UTC",
        ),
        (every("h", 1, "2020-03-28 13:07"), {}, "One map, 2020-03-28 13:07: the values of a"),
        (
            every("h", 72),
            {"daily": "mean", "time_zone": "Europe/Zagreb", "day_start": 7},
            "2 maps, 2020-03-28 to 2020-03-29: the mean of a day that starts at 7 h Europe/Zagreb.",
        ),
    ],
)
def test_the_maps_take_the_readings_times_and_say_what_they_cover(table, options, sentence):
    inputs = opened(table, **options)
    assert sentence in inputs.read_as["times"]
    again = inputs_at(timeline_of(inputs), inputs.preparation, TERRAIN)
    xr.testing.assert_identical(timeline_of(again), timeline_of(inputs))


@pytest.mark.parametrize(
    ("zone", "begin", "hours"),
    [("Europe/Zagreb", "2020-03-28T23:00", 23), ("Asia/Kolkata", "2020-03-28T18:30", 24)],
)
def test_days_follow_the_zones_clocks(zone, begin, hours):
    day = ("2020-03-29", "2020-03-29")
    coarse = opened(every("h", 72), daily="maximum", time_zone=zone, dates=day).coarse
    begins, ends = times.spans_of(coarse)
    assert begins.astype("datetime64[s]") == [np.datetime64(begin)]
    assert ends - begins == [3600 * hours]


def test_a_file_of_months_gives_months(tmp_path):
    readings(["2020-01", "2020-02"]).rename(columns={"value": "tmin"}).to_csv(tmp_path / "m.csv")
    coarse = opened(read_stations(tmp_path / "m.csv", Hints("degC"))).coarse
    assert (coarse["period"] / times.DAY).values.tolist() == [31, 29]
    assert times.statistic_of(coarse) == "minimum"


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (PLACES, {"daily": "mean"}, "have no times"),
        (PLACES, {"dates": ("2020", "2021")}, "have no times"),
        (every("D", 2), {"dates": ("2001", "2002")}, "nothing from 2001"),
        (every("D", 2).assign(statistic="minimum"), {"statistic": "maximum"}, "is a minimum"),
        (every("7D", 2).assign(period=pd.Timedelta(days=7)), {}, "cover 7 days"),
        (every("h", 3), {"daily": "mean"}, "too few readings"),
        (PLACES.assign(lon=PLACES["lat"]), {}, "outside the region"),
    ],
)
def test_a_refusal_speaks_of_no_coarse_field(table, options, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        opened(table, **options)
    assert "coarse" not in str(refusal.value)


def test_a_date_whose_only_station_is_at_sea_is_left_out(shipped):
    coast = TERRAIN.copy()
    coast[ROWS[0], COLUMNS[0]] = np.nan
    table = every("D", 3).query("name == 'A' or time.dt.day != 29")
    result = shipped.downscale(None, coast, observations=table, method="shepard")
    assert times.dates_of(result["spread"]) == ["2020-03-28", "2020-03-30"]


def test_a_days_maximum_is_taken_from_its_hours(shipped):
    table = every("h", 24)
    table["value"] += table["time"].dt.hour
    result = shipped.downscale(None, TERRAIN, observations=table, daily="maximum", members=2)
    expected = 43 - 0.006 * HEIGHTS
    assert abs(result["posterior_mean"][0] - expected).mean() < 0.7
    assert "coarse" not in result.attrs["notes"] + result.attrs["read_as"]


def _projected():
    x, y = 590_000 + 2000.0 * np.arange(30), 4_880_000 + 2000.0 * np.arange(36)
    crs = pyproj.CRS(32633)
    lon, lat = pyproj.Proj(crs)(*np.meshgrid(x, y), inverse=True)
    heights = 900 + 700 * np.sin(9 * lat) * np.cos(7 * lon)
    coords = {"y": y, "x": x, "crs": ((), 0, crs.to_cf())}
    return xr.DataArray(heights, coords, ("y", "x"), attrs={"units": "m", "grid_mapping": "crs"})


USUAL = (12 - 0.006 * TERRAIN).assign_attrs(units="degC")
VARIANTS = {
    "one station": {"observations": PLACES[:1]},
    "no elevations": {"observations": PLACES.drop(columns="elevation")},
    "projected": {"terrain": _projected()},
    "resolution": {"resolution": 4},
    "land": {"land": (TERRAIN > 400).astype(float).assign_attrs(units="1")},
    "climatology": {"climatology": USUAL},
    "covariate": {"covariates": [np.cos(TERRAIN / 100).rename("forest")]},
}


@pytest.mark.parametrize("name", VARIANTS)
def test_stations_alone_recover_a_lapse_rate(shipped, name):
    given = {"terrain": TERRAIN, "observations": PLACES} | VARIANTS[name]
    result = shipped.downscale(None, members=2, statistic="mean", **given)
    mean, terrain = result["posterior_mean"], given["terrain"]
    heights = terrain if name == "projected" else terrain.interp_like(mean)
    assert abs(mean - (20 - 0.006 * heights.values)).mean() < (2 if name == "one station" else 1)
    assert "coarse" not in result.attrs["notes"] + result.attrs["inputs"]
    assert "One map" in json.loads(result.attrs["read_as"])["times"]
