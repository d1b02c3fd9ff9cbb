"""Each station reading is of the right quantity, and serves the right interval."""

import gzip
import io
import itertools

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from finefield import InputError, Settings
from finefield.data.domain import Domain
from finefield.data.inputs import Inputs
from finefield.data.station_report import Fate
from finefield.data.stations import checked_table
from finefield.data.tables import Hints, Upload, read_stations
from finefield.settings import Preparation
from finefield.variables import PRECIPITATION, TEMPERATURE

HOURS = pd.date_range("2020-06-29", "2020-07-05", freq="h")
DAYS = pd.date_range("2020-07-01", periods=3)
MONTHS = pd.date_range("2020-01-01", periods=3, freq="MS")
FIRST_DAYS = ("2020-07-01", "2020-07-03")


def domain(stamps, methods=None, variable=TEMPERATURE, height=800.0, **preparation):
    fine, steps = 0.04 * np.arange(-8, 8), 0.25 * np.arange(-4, 5)
    places = {"lat": 47 + fine, "lon": 8 + fine}
    terrain = xr.DataArray(np.full((16, 16), height), places, attrs={"units": "m"})
    attrs = {"units": variable.units} | ({"cell_methods": methods} if methods else {})
    places = {"time": stamps, "lat": 47 + steps, "lon": 8 + steps}
    coarse = xr.DataArray(np.ones((len(stamps), 9, 9)), places, attrs=attrs)
    inputs = Inputs.of(coarse, terrain, variable=variable, preparation=Preparation(**preparation))
    return Domain.of(inputs, region=None, stride=8)


def rain_days(**preparation):
    return domain(HOURS, "time: sum", PRECIPITATION, daily="sum", dates=FIRST_DAYS, **preparation)


def read(header, rows, variable=TEMPERATURE, **hints):
    hints = {"units": variable.units, "at": None if "lon" in header else (8, 47), **hints}
    text = "\n".join([header, *rows, ""])
    return read_stations(Upload("mine.csv", text.encode()), Hints(**hints), variable=variable)


def served(table, field, **options):
    """The value that each of the field's steps gets, or NaN."""
    checked = checked_table(table, field, Settings(**options))
    used = checked[checked["fate"] == Fate.USED].groupby("step")["value"].mean()
    return pytest.approx(used.reindex(range(field.steps)).tolist(), abs=1e-3, nan_ok=True)


@pytest.mark.parametrize(
    ("clock", "zone", "days"),
    [
        ("T00:00:00+02:00", None, {"time_zone": "Europe/Zurich"}),
        ("T00:00:00+02:00", None, {}),
        (" 09:00", "Australia/Sydney", {"time_zone": "Australia/Sydney", "day_start": -15}),
        (" 23:59", "America/Denver", {"time_zone": "America/Denver"}),
        (" 23:59", "America/Denver", {}),
        (" 24:00", "UTC", {}),
        (" 07:00", None, {"time_zone": "Asia/Tokyo"}),
        ("", None, {"time_zone": "America/Denver"}),
    ],
)
def test_one_reading_a_day_serves_its_local_date(clock, zone, days):
    rows = [f"2020-07-0{day}{clock},{15 + day}" for day in (1, 2, 3)]
    field = domain(HOURS, daily="maximum", dates=FIRST_DAYS, **days)
    assert served(read("time,tmax", rows, time_zone=zone), field) == [16, 17, 18]


def test_a_dataframes_daily_readings_serve_their_local_date_however_they_are_written():
    local = DAYS.tz_localize("Europe/Zurich")
    field = domain(HOURS, daily="maximum", dates=FIRST_DAYS, time_zone="Europe/Zurich")
    for stamps in (local, local.tz_convert(None), local.astype(str)):
        table = pd.DataFrame({"lon": 8, "lat": 47, "value": [16, 17, 18], "time": stamps})
        assert served(table, field) == [16, 17, 18]


def test_a_gauge_read_as_a_day_ends_serves_that_day():
    rows = [f"2020-07-0{day} 09:00,{day}" for day in (1, 2, 3, 4, 5)]
    table = read("time,rain", rows, PRECIPITATION, time_zone="Europe/London")
    assert served(table, rain_days(time_zone="Europe/London", day_start=9)) == [2, 3, 4]


def test_a_field_that_does_not_say_when_its_days_end_takes_readings_by_date():
    rows = [f"2020-07-0{day}T09:00+09:00,{day}" for day in (1, 2, 3)]
    assert served(read("time,tmax", rows), domain(DAYS, "time: maximum")) == [1, 2, 3]


def test_the_guard_for_unzoned_times_survives_merge_and_concat():
    table = read("time,temp", [f"{stamp},5" for stamp in HOURS])
    plain = pd.DataFrame({"lon": 8.1, "lat": 47, "value": 5.0, "time": HOURS})
    field, more = domain(DAYS, "time: mean"), pd.DataFrame({"lon": [8], "owner": ["us"]})
    assert table.attrs["unzoned"]
    for changed in (pd.concat([table, plain]), table.merge(more), table[list(plain)]):
        with pytest.raises(InputError, match="time_zone="):
            checked_table(changed, field)
    assert served(plain, field) == [5, 5, 5]
    assert served(table.assign(time=table["time"].dt.tz_localize("UTC")), field) == [5, 5, 5]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Data,tmax", "2020-07-0{}"),
        ("Päivä,tmax", "2020070{}"),
        ("YEAR,DOY,T2M_MAX", "2020,18{ordinal}"),
        ("YEAR,MO,DY,T2M_MAX", "2020,7,{}"),
        ("YYYY,MM,DD,tmax", "2020.0,7.0,{}.0"),
        (",tmax", "2020-07-0{}"),
        ("Quand,tmax", "0{}-Jul-2020"),
    ],
)
def test_dates_under_unusual_headings_are_found(header, row):
    rows = [f"{row.format(day, ordinal=day + 2)},{10 + 4 * day}" for day in (1, 2, 3)]
    assert served(read(header, rows), domain(DAYS, "time: maximum")) == [14, 18, 22]


@pytest.mark.parametrize(
    ("header", "row"),
    [("jour,tmax", "{}"), ("year,month,dia,tmax", "2020,7,{}"), ("date,uur,temp", "2020-07-01,{}")],
)
def test_readings_that_an_unknown_column_tells_apart_are_never_averaged(header, row):
    with pytest.raises(InputError, match="several readings of one station"):
        read(header, [f"{row.format(n)},{n}" for n in (1, 2, 3)])


def test_min_beside_an_hour_is_the_minute():
    table = read("date,hour,min,temp", ["2020-07-01,3,20,9"])
    assert table["time"].item() == pd.Timestamp("2020-07-01 03:20") and "statistic" not in table


@pytest.mark.parametrize(
    "header", ["TEMP,MAX,MIN", "temp,high,low", "TG,TX,TN", "temp,temp_hi,temp_lo", "temp,tmx,tmn"]
)
def test_a_mean_is_not_preferred_to_the_maximum_beside_it(header):
    with pytest.raises(InputError, match="value="):
        read(f"date,{header}", ["2020-07-01,10,15,5"])
    table = read(f"date,{header}", ["2020-07-01,10,15,5"], value=header.split(",")[1])
    assert served(table, domain(DAYS, "time: maximum")) == [15, np.nan, np.nan]
    assert "in degC, maximum, by date" in table.attrs["read_as"]


@pytest.mark.parametrize(
    ("header", "cells"),
    [("tmax", "9"), ("Max Temp (C)", "9"), ("tavg", "9"), ("element,value", "TMAX,9")],
)
def test_readings_of_another_statistic_are_refused(header, cells):
    table = read(f"date,{header}", [f"2020-07-01,{cells}"])
    for changed in (table, pd.concat([table, table]), table.drop(columns="time")):
        with pytest.raises(InputError, match="each coarse value a minimum"):
            checked_table(changed, domain(HOURS, daily="minimum", dates=FIRST_DAYS[:1] * 2))


def test_hourly_means_give_a_days_minimum():
    table = read("time (UTC),temp_avg", [f"{stamp},{stamp.hour + 1}" for stamp in HOURS])
    assert served(table, domain(DAYS, "time: minimum")) == [1, 1, 1]


def test_a_burst_of_reports_neither_loses_the_day_nor_weighs_on_its_mean():
    burst = pd.date_range("2020-07-01 12:01", periods=40, freq="min")
    table = pd.DataFrame({"lon": 8, "lat": 47, "time": HOURS[48:72].union(burst)})
    table["value"] = np.where(table["time"].dt.hour == 12, 24, 0)
    assert served(table, domain(DAYS, "time: mean")) == [1, np.nan, np.nan]


def test_one_report_a_day_among_hourly_stations_is_not_a_maximum():
    hourly = pd.DataFrame({"lon": 8, "lat": 47, "value": 20, "time": HOURS})
    rare = hourly[hourly["time"].dt.hour == 6].assign(lon=8.1, value=10)
    table = pd.concat([hourly, hourly.assign(lon=7.9), rare])
    assert served(table, domain(DAYS, "time: maximum")) == [20, 20, 20]


@pytest.mark.parametrize(
    ("header", "row"),
    [("year,month", "2020,{}"), ("DATE", "2020-0{}"), ("date", "0{}/2020"), ("month", "20200{}")],
)
def test_a_table_of_months_serves_months_and_no_day(header, row):
    table = read(f"{header},tavg", [f"{row.format(month)},{month + 2}" for month in (1, 2, 3)])
    assert served(table, domain(MONTHS, "time: mean")) == [3, 4, 5]
    with pytest.raises(InputError, match="no longer than its values"):
        checked_table(table, domain(pd.date_range("2020-01-01", periods=3), "time: mean"))


def test_months_dated_by_their_first_days_do_not_pass_for_days():
    rows = [f"{month:%F},9" for month in MONTHS]
    field = domain(pd.date_range("2020-01-01", periods=2), "time: maximum")
    with pytest.raises(InputError, match="period='1D'"):
        checked_table(read("date,tmax", rows), field)
    assert served(read("date,tmax", rows, period="1D"), field) == [9, np.nan]


def test_daily_maxima_give_a_month_the_statistic_that_it_states():
    table = read("date,tmax", [f"2020-01-{day:02},{day}" for day in range(1, 32)])
    usual = domain(MONTHS, "time: maximum within days time: mean over days")
    assert served(table, usual) == [16, np.nan, np.nan]
    assert served(table, domain(MONTHS, "time: maximum")) == [31, np.nan, np.nan]


def test_a_total_of_several_days_serves_none_of_them():
    header = "date,Rainfall amount (millimetres),Period over which rainfall was measured (days)"
    rows = ["2020-07-01,2,1", "2020-07-02,,", "2020-07-03,15,2"]
    table, field = read(header, rows, PRECIPITATION, units=None), rain_days()
    assert served(table, field) == [2, np.nan, np.nan]
    assert checked_table(table, field)["fate"][2] == Fate.OVER_ANOTHER_PERIOD


@pytest.mark.parametrize(
    "rows",
    [
        ["2020-07-01,2020-07-01,2", "2020-07-02,2020-07-03,15"],
        ["2020-07-01,2020-07-02,2", "2020-07-02,2020-07-04,15"],
        ["2020-07-01 00:00Z,2020-07-01 23:59Z,2", "2020-07-02 00:00Z,2020-07-03 23:59Z,15"],
    ],
)
def test_columns_of_starts_and_ends_give_each_readings_interval(rows):
    assert served(read("from,to,rain", rows, PRECIPITATION), rain_days()) == [2, np.nan, np.nan]


def test_two_days_a_month_apart_get_their_own_readings():
    days = pd.date_range("2020-07-01", "2020-08-31")
    table = read("date,tmax", [f"{day:%F},{day.day}" for day in days])
    assert served(table, domain(days[[0, 31]], "time: maximum")) == [1, 1]


@pytest.mark.parametrize("specials", [(15, 35), range(10, 50, 5)])
def test_special_reports_do_not_cost_an_asos_gauge_its_day(specials):
    reports = dict.fromkeys(specials, 0.01) | {51: 0.04}
    rows = [f"2020-07-01 {h:02}:{m},{total}" for h in range(24) for m, total in reports.items()]
    table = read("valid,p01i", rows, PRECIPITATION, units=None, time_zone="UTC")
    assert served(table, rain_days()) == [24 * 0.04 * 25.4, np.nan, np.nan]


@pytest.mark.parametrize(("code", "hints"), [(-1, {}), (-3, {"trace": ["-3"]})])
def test_a_trace_written_below_zero_is_no_rain(code, hints):
    rows = [f"20200701,{hour},{code if hour == 3 else 5}" for hour in range(1, 25)]
    hints = {"units": "0.1 mm", "value": "RH", "time_zone": "UTC", **hints}
    table = read("YYYYMMDD,HH,RH", rows, PRECIPITATION, **hints)
    assert served(table, rain_days()) == [11.5, np.nan, np.nan]


@pytest.mark.parametrize(("heading", "step"), [("rain", 0.2), ("precip_accum", 0)])
def test_a_counter_is_not_summed(heading, step):
    rows = [f"{stamp}Z,{8 + step * n:.1f}" for n, stamp in enumerate(HOURS[48:73])]
    with pytest.raises(InputError, match="totals='running'"):
        read(f"time,{heading}", rows, PRECIPITATION, value=heading)
    table = read(f"time,{heading}", rows, PRECIPITATION, value=heading, totals="running")
    assert served(table, rain_days()) == [24 * step, np.nan, np.nan]


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from(["UTC", "Europe/Zurich", "America/Denver"]))
def test_every_form_of_one_gauges_record_gives_the_same_days(seed, zone):
    rng, stamps = np.random.default_rng(seed), HOURS.tz_localize("UTC").tz_convert(zone)
    amounts = pd.Series(rng.integers(1, 9, len(HOURS)) * (rng.random(len(HOURS)) < 0.3), stamps)
    truth = amounts.groupby((stamps - pd.Timedelta("1s")).day).sum()[[1, 2, 3]].tolist()
    forms = [
        ("rain", amounts, None),
        ("rain", amounts.cumsum() + 300, "running"),
        ("rain_3h", amounts.rolling(3).sum(), None),
        ("rain_24h", amounts.rolling(24).sum(), None),
    ]
    for heading, series, totals in forms:
        rows = [f"{stamp},{value}" for stamp, value in series.items()]
        table = read(f"time,{heading}", rows, PRECIPITATION, value=heading, totals=totals)
        assert served(table, rain_days(time_zone=zone)) == truth, heading


def test_a_flag_after_a_comma_is_not_a_decimal():
    rows = ['8,47,"+0150,1"', '8.1,47,"+0210,7"', '8.2,47,"+9999,9"']
    hints = {"units": "0.1 degC", "value": "TMP"}
    np.testing.assert_array_equal(read("lon,lat,TMP", rows, **hints)["value"], [15, np.nan, np.nan])
    table = read("lon,lat,TMP", rows, good_flags=["7"], **hints)
    np.testing.assert_array_equal(table["value"], [np.nan, 21, np.nan])


@pytest.mark.parametrize("header", ["TX,Q_TX", "temp,qc_temp", "tmax_degC,tmax_flag"])
def test_a_columns_own_flags_are_found_however_they_are_headed(header):
    rows = ["2020-07-01,11,0", "2020-07-02,32,1"]
    with pytest.raises(InputError, match="good_flags="):
        read(f"date,{header}", rows)
    table = read(f"date,{header}", rows, good_flags=["0"])
    np.testing.assert_array_equal(table["value"], [11, np.nan])


def test_minus_99_is_a_code_in_whole_degrees():
    rows = [f"{stamp}Z,{-99 if stamp.hour == 3 else 11}" for stamp in HOURS]
    assert served(read("time,temp", rows), domain(DAYS, "time: mean")) == [11, 11, 11]


def test_a_station_is_one_though_its_coordinates_are_rounded_in_several_ways():
    hours = HOURS[48:72]
    table = pd.DataFrame({"name": "A", "lon": 8, "lat": 47, "time": hours, "value": hours.hour})
    field, rounded = domain(DAYS, "time: maximum"), 8 + 0.003 * (hours.hour % 3)
    assert served(table.assign(lon=rounded), field) == [23, np.nan, np.nan]
    namesakes = pd.concat([table, table.assign(lon=8.003)])
    moved = table.assign(lon=8 + 0.2 * (hours.hour > 20))
    for two in (namesakes, moved):
        assert checked_table(two, field)["station"].nunique() == 2


def test_blank_rows_between_regular_readings_cost_no_day():
    stamps = pd.date_range("2020-07-01 00:20", periods=72, freq="20min")
    rows = [f"{stamp}Z,{'' if stamp.minute else stamp.hour % 2}" for stamp in stamps]
    assert served(read("time,rain", rows, PRECIPITATION), rain_days()) == [12, np.nan, np.nan]
    rows[5] = f"{stamps[5]}Z,"
    assert served(read("time,rain", rows, PRECIPITATION), rain_days()) == [np.nan] * 3


@pytest.mark.parametrize(
    ("heading", "values", "total"),
    [("Rain (mm/h)", [0, 6, 0, 3], 54), ("rain_mm_h-1", [6], 144), ("Hourly rain (mm)", [1], 24)],
)
def test_rates_and_hourly_totals_every_ten_minutes_are_not_added_up(heading, values, total):
    stamps = pd.date_range("2020-07-01 00:10", periods=144, freq="10min")
    rows = [f"{stamp}Z,{value}" for stamp, value in zip(stamps, itertools.cycle(values))]
    table = read(f"time,{heading}", rows, PRECIPITATION, units=None, value=heading)
    assert served(table, rain_days()) == [total, np.nan, np.nan]


def test_weekly_totals_do_not_pass_for_days():
    weeks = pd.date_range("2020-06-11", periods=4, freq="7D")
    rows = [f"{week:%F},{total}" for week, total in zip(weeks, (3, 0, 9, 35), strict=True)]
    with pytest.raises(InputError, match="every 7 days"):
        checked_table(read("date,rain", rows, PRECIPITATION), rain_days())
    table = read("date,rain", rows, PRECIPITATION, period="1D")
    assert served(table, rain_days()) == [np.nan, 35, np.nan]


def test_too_few_readings_give_neither_a_days_maximum_nor_a_months_mean():
    rows = [f"{stamp}Z,9" for stamp in HOURS[6::12]]
    assert served(read("time,temp", rows), domain(DAYS, "time: maximum")) == [np.nan] * 3
    assert served(read("time,tmax", rows), domain(DAYS, "time: maximum")) == [9, 9, 9]
    assert served(read("date,temp", ["2020-01-07,5"]), domain(MONTHS, "time: mean")) == [np.nan] * 3


def test_a_column_for_each_month_serves_that_month():
    field = domain(MONTHS, "time: mean")
    assert served(read("Year,Jan,Feb,Mar,Annual", ["2020,3,4,5,9"]), field) == [3, 4, 5]
    assert served(read("lon,lat,2020-01,2020-02,2020-03", ["8,47,3,4,5"]), field) == [3, 4, 5]


def test_a_dataframe_of_running_totals_is_not_summed():
    table = pd.DataFrame({"lon": 8, "lat": 47, "time": HOURS[49:73], "value": np.arange(24.0)})
    with pytest.raises(InputError, match="running totals"):
        checked_table(table, rain_days())
    assert served(table.assign(period=pd.Timedelta("1h")), rain_days()) == [276, np.nan, np.nan]


def test_a_storm_that_grows_at_most_gauges_is_no_running_total():
    amounts = [(2, 20)] * 11 + [(3, 1)]
    rows = [f"8,47.0{n},2020-07-0{d + 1},{a[d]}" for n, a in enumerate(amounts, 10) for d in (0, 1)]
    assert len(read("lon,lat,date,rain", rows, PRECIPITATION)) == 24


def test_a_place_that_looks_like_a_missing_code_is_a_place():
    table = read(
        "lon,lat,elevation,temp", ["-99.9,40,999.9,1", "99.99,9,-999.9,2", "-999,-99.9,,3"]
    )
    expected = [[-99.9, 40, 999.9], [99.99, 9, np.nan], [np.nan] * 3]
    np.testing.assert_array_equal(table[["lon", "lat", "elevation"]], expected)


def test_a_line_of_units_may_have_digits():
    table = read("id,date,air_temp,solar", [",,Celsius,W/m**2", "A,2020-07-01,17,300"], units=None)
    assert table["value"].tolist() == [17]
    for lines in (["UTC,degree_C,1"], ["TS,℃,RN", ",Avg,Smp"]):
        table = read("date,temp,count", [*lines, "2020-07-01,17,300"], units=None)
        assert table["value"].tolist() == [17]


@pytest.mark.parametrize(
    ("elevation", "ground", "cause", "remedy"),
    [
        (2625, 800, "1,825 m above.*elevation_units='ft'", {"elevation_units": "ft"}),
        (328, 100, "elevation_units='ft'", {"elevation_units": "ft"}),
        (800, 2625, "terrain fits as feet", {"columns": "elevation="}),
        (2, 800, "798 m below.*columns='elevation='", {"columns": "elevation="}),
    ],
)
def test_stations_far_from_their_cells_heights_stop_the_run(elevation, ground, cause, remedy):
    header = "lon,lat,elevation,date,temp"
    rows = [f"{lon},47,{elevation},2020-07-01,15" for lon in (7.9, 8, 8.1)]
    with pytest.raises(InputError, match=cause):
        checked_table(read(header, rows), domain(DAYS, height=ground))
    assert served(read(header, rows, **remedy), domain(DAYS, height=ground)) == [15, np.nan, np.nan]
    assert served(read(header, rows), domain(DAYS, height=0.0)) == [15, np.nan, np.nan]


@pytest.mark.parametrize("resolution", [None, 8])
def test_real_alpine_stations_pass_in_metres_and_not_in_feet(shared, resolution):
    folder = shared / "thermometers"
    table = read_stations(folder / "trentino.parquet", Hints("degC", "tmax"))
    table = table[table["time"] == "2000-01-01"]
    terrain = xr.load_dataarray(folder / "terrain.nc").sel(lon=slice(10, 12.5), lat=slice(45, 47))
    places = {"lat": np.arange(44, 48, 0.25), "lon": np.arange(9, 14, 0.25)}
    coarse = xr.DataArray(np.zeros((16, 20)), places, attrs={"units": "degC"})
    inputs = Inputs.of(coarse, terrain, preparation=Preparation(resolution=resolution))
    alps = Domain.of(inputs, region=None, stride=8)
    for some in (table, table.nlargest(3, "elevation"), table.nsmallest(3, "elevation")):
        assert set(checked_table(some, alps)["fate"]) <= {Fate.USED, Fate.INCOMPLETE}
    with pytest.raises(InputError, match="fit as feet"):
        checked_table(table.assign(elevation=table["elevation"] / 0.3048), alps)


def test_parquet_and_gzip_read_as_the_text_does():
    frame = pd.DataFrame({"lon": [8.5, 9], "lat": 47.0, "temp": np.float32([1.1, np.nan])})
    frame["name"], frame["time"] = pd.Categorical(["a", None]), DAYS[:2].tz_localize("Asia/Tokyo")
    text = frame.to_csv(index=False).encode()
    expected = read_stations(Upload("mine.csv", text), "degC")
    for content in (gzip.compress(text), frame.to_parquet(), frame.set_index("time").to_parquet()):
        pd.testing.assert_frame_equal(read_stations(Upload("mine", content), "degC"), expected)
        with pytest.raises(InputError, match="Cannot read mine"):
            read_stations(Upload("mine", content[:-9]), "degC")


def test_an_upload_is_limited_by_its_decoded_size():
    packed = io.BytesIO()
    pd.DataFrame(np.zeros((1_500_000, 3)), columns=["lon", "lat", "value"]).to_parquet(packed)
    for content in (packed.getvalue(), gzip.compress(b"1" * (17 << 20), 1)):
        with pytest.raises(InputError, match="Cut it to"):
            read_stations(Upload("mine", content), "degC")


def test_a_tiled_run_stops_at_elevations_in_feet(model, coarse, terrain, stations):
    at = {axis: xr.DataArray(stations[axis].to_numpy()) for axis in ("lon", "lat")}
    feet = terrain.sel(at, method="nearest").to_numpy() / 0.3048
    with pytest.raises(InputError, match="fit as feet"):
        model.downscale(coarse, terrain, None, stations.assign(elevation=feet), tile=32)
