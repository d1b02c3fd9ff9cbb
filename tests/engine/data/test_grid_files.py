"""Gridded files as users save them give the right value, or a message whose remedy works."""

import bz2
import gc
import gzip
from unittest.mock import Mock

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from finefield import InputError
from finefield.data import fields, times
from finefield.data.grid_file import GridFile
from finefield.data.grids import grid_of
from finefield.data.inputs import Inputs
from finefield.data.reading import from_dataset, open_field, open_grid
from finefield.data.writing import write_result
from finefield.errors import Option
from finefield.settings import Preparation
from finefield.variables import PRECIPITATION, TEMPERATURE

STEPS = 0.25 * np.arange(-4, 5)
PLACES = {"latitude": 47 - STEPS, "longitude": 8 + STEPS}
TERRAIN = xr.DataArray(
    np.full((16, 20), 500.0),
    {"lat": 46.7 + 0.04 * np.arange(16), "lon": 7.6 + 0.04 * np.arange(20)},
    name="elevation",
    attrs={"units": "m"},
)
JULY = pd.Timestamp("2020-07-01")
HOUR = pd.Timedelta("1h")


def maps(values, stamps, units, name="field", dim="time", **attrs):
    """One uniform map for each value."""
    values = np.multiply.outer(np.asarray(values, float), np.ones((9, 9)))
    coords = {dim: stamps, **PLACES}
    return xr.DataArray(values, coords, tuple(coords), name, {"units": units, **attrs})


def with_bounds(field, begins, ends):
    dataset = field.to_dataset().assign(edges=(("time", "side"), np.stack([begins, ends], 1)))
    dataset["time"].attrs["bounds"] = "edges"
    dataset["time"].encoding["units"] = "hours since 2000-01-01"
    return dataset


def message(values, run=JULY, grid=None, **keys):
    import eccodes

    handle = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
    grid = grid or {
        **{"Ni": 9, "Nj": 9, "iDirectionIncrement": 250_000, "jDirectionIncrement": 250_000},
        **{"latitudeOfFirstGridPointInDegrees": 48, "latitudeOfLastGridPointInDegrees": 46},
        **{"longitudeOfFirstGridPointInDegrees": 7, "longitudeOfLastGridPointInDegrees": 9},
    }
    run_keys = {"dataDate": int(f"{run:%Y%m%d}"), "dataTime": 100 * run.hour}
    for key, value in {**grid, **run_keys, **keys, "bitsPerValue": 16}.items():
        eccodes.codes_set(handle, key, value)
    eccodes.codes_set_values(handle, (np.zeros((9, 9)) + values).ravel())
    content = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return content


def total(mm, first, last, run=JULY, parameter=8, processing=1):
    keys = {"centre": 7, "productDefinitionTemplateNumber": 8, "parameterCategory": 1}
    keys |= {"parameterNumber": parameter, "typeOfStatisticalProcessing": processing}
    return message(float(mm), run, **keys, stepRange=f"{first}-{last}")


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    """Writes an array, a dataset or GRIB messages to a new file."""

    def write(content, name="file"):
        path = tmp_path_factory.mktemp("grid") / name
        if isinstance(content, list):
            path.write_bytes(b"".join(content))
        else:
            content.to_netcdf(path)
        return path

    return write


def read(field, variable=TEMPERATURE, **how):
    """The middle cell's value on each date."""
    inputs = Inputs.of(field, TERRAIN, variable=variable, preparation=Preparation(**how))
    values = fields.read_variable(inputs.coarse, variable, "")[..., 4, 4]
    return dict(zip(inputs.dates, np.atleast_1d(values).round(3).astype(float), strict=True))


def rain(paths, facts=None, **how):
    return read(open_field(paths, "precipitation", **facts or {}), PRECIPITATION, **how)


def amounts(*arguments, **how):
    return pytest.approx(list(rain(*arguments, **how).values()), abs=2e-3)


ZONES = ("UTC", "Europe/Zurich", "America/Denver", "Asia/Tokyo", "UTC-6")
FORMS = ("amounts", "rates", "buckets", "since midnight", "since the start")
RESTARTS = {"buckets": "6h", "since midnight": "day", "since the start": "start"}


@settings(max_examples=40)
@given(
    seed=st.integers(0, 99),
    form=st.sampled_from(FORMS),
    stating=st.sampled_from(["GRIB", "bounds from the start", "bounds to the end", "nothing"]),
    zone=st.sampled_from(ZONES),
    step=st.sampled_from([1, 1, 3]),
)
def test_every_form_of_one_series_gives_its_daily_totals_or_is_refused(
    save, seed, form, stating, zone, step
):
    rng, start = np.random.default_rng(seed), pd.Timestamp("2020-03-27")  # Zurich's clocks change
    hourly = rng.gamma(1, 2, 96).round(2) * (rng.random(96) < 0.6)
    clock = pd.date_range(start, periods=97, freq="h")
    local = clock[:-1].tz_localize("UTC").tz_convert(times.zone(zone))
    by_day = pd.Series(hourly).groupby(local.strftime("%Y-%m-%d"))
    truth = (by_day.sum() if zone == "UTC" else by_day.sum()[1:-1]).to_dict()

    ends = np.arange(step, 97, step)
    cycle = {"buckets": 6, "since midnight": 24, "since the start": 96}.get(form, step)
    begins = (ends - 1) // cycle * cycle
    values = np.array([hourly[begin:end].sum() for begin, end in zip(begins, ends, strict=True)])
    values = values / (3600 * step) if form == "rates" else values
    if stating == "GRIB":
        kind = {"parameter": 7, "processing": 0} if form == "rates" else {}
        path = save([total(*r, start, **kind) for r in zip(values, begins, ends, strict=True)])
    else:
        stamps = clock[ends - step if stating == "bounds from the start" else ends]
        field = maps(values, stamps, "kg m-2 s-1" if form == "rates" else "mm")
        path = save(
            field if stating == "nothing" else with_bounds(field, clock[begins], clock[ends])
        )

    facts, how = {"step": f"{step}h"}, {"daily": "sum", "time_zone": zone}
    if stating == "nothing" and form in RESTARTS:
        with pytest.raises(InputError, match=f"running totals.*'{RESTARTS[form]}'"):
            rain(path, facts, **how)
        how["running_total"] = RESTARTS[form]
        if form == "since the start" and zone == "UTC":  # nothing says when the first total began
            del truth["2020-03-27"]
    if step == 3 and zone == "Europe/Zurich":  # its days end inside a total
        with pytest.raises(InputError, match="do not end with the day"):
            rain(path, facts, **how)
    else:
        assert rain(path, facts, **how) == pytest.approx(truth, abs=2e-3)


@pytest.mark.parametrize("wet_hours", [1, 3, 10])
def test_running_totals_are_noticed_after_a_dry_start(save, wet_hours):
    own = np.zeros((5, 24))
    own[3, 6 : 6 + wet_hours] = 0.001
    path = save(maps(own.cumsum(1).ravel(), pd.date_range(JULY + HOUR, periods=120, freq="h"), "m"))
    with pytest.raises(InputError, match="running_total='day'"):
        rain(path, daily="sum")
    assert amounts(path, daily="sum", running_total="day") == [0, 0, 0, wet_hours, 0]


@pytest.mark.parametrize(
    ("values", "step", "name", "advice"),
    [
        (np.arange(1, 11), "24h", "rain", "running_total='start'"),
        ([6, 12, 18, 24], "6h", "accumulated_rain", "running_total='start'"),
        ([3, 6] * 4, "3h", "APCP_surface", "running_total='6h'"),
        (np.r_[1:31, 1:31], "24h", "rain", "time bounds"),  # they restart each month
        (np.r_[19:25, 1:25, 1:25], "1h", "rain", "time bounds"),  # and these at 06 UTC
    ],
)
def test_running_totals_in_a_plain_file_are_noticed(values, step, name, advice):
    stamps = pd.date_range(JULY + pd.Timedelta(step), periods=len(values), freq=step)
    field = maps(values, stamps, "mm", name)
    for given_order in (field, field[::-1]):
        with pytest.raises(InputError, match=advice):
            read(given_order, PRECIPITATION)


def test_a_pattern_that_stays_betrays_a_short_running_total():
    own = maps([0] * 3, pd.date_range(JULY, periods=3), "mm")
    own[0, :5], own[1, 3:], own[2, :, :3] = np.arange(1, 10), 2, 1
    assert list(read(own, PRECIPITATION).values()) == [5, 2, 0]
    with pytest.raises(InputError, match="running totals"):
        read(own.copy(data=own.values.cumsum(0)), PRECIPITATION)


def test_a_gap_at_midnight_does_not_hide_running_totals():
    field = maps(np.r_[1:25, 1:25, 1:25], pd.date_range(JULY + HOUR, periods=72, freq="h"), "mm")
    with pytest.raises(InputError, match="running_total='day'"):
        read(field.drop_isel(time=[23, 24]), PRECIPITATION, daily="sum")


def test_a_forecast_that_lacks_its_first_day_gives_no_total_of_two(save):
    path = save([total(hour, 0, hour) for hour in (48, 72, 96)])
    assert rain(path) == {"2020-07-03": 24, "2020-07-04": 24}


def test_steadily_growing_rain_can_be_declared_to_be_amounts():
    field = maps(np.arange(24), pd.date_range(JULY + HOUR, periods=24, freq="h"), "mm")
    assert read(field, PRECIPITATION, daily="sum", running_total="no") == {"2020-07-01": 276}


def test_a_dip_of_packing_cancels_and_a_real_fall_is_named(save):
    stamps = pd.date_range(JULY, periods=9, freq="3h")
    path = save(maps([0, 3, 6, 9, 12, 11.9375, 15, 18, 21], stamps, "kg m-2"))
    assert rain(path, daily="sum", running_total="start") == {"2020-07-01": 21}
    path = save(maps([0, 3, 6, 3, 6, 3, 6, 3, 6], stamps, "kg m-2"))
    with pytest.raises(InputError, match="falls by 3 mm at 2020-07-01 09:00"):
        rain(path, daily="sum", running_total="start")


@pytest.mark.parametrize("running_total", [None, "start"])
def test_a_forecasts_daily_totals_are_dated_by_the_days_that_they_cover(save, running_total):
    files = [save([total(hour, 0, hour)]) for hour in (0, 24, 48, 72)]
    found = rain(files, running_total=running_total)
    assert found == {"2020-07-01": 24, "2020-07-02": 24, "2020-07-03": 24}


def test_two_totals_for_one_time_need_a_choice_unless_they_agree(save):
    path = save([total(6, 18, 24), total(24, 0, 24)])
    with pytest.raises(InputError, match=r"two totals.* over 6 h and 24 h"):
        rain(path)
    assert rain(path, {"select": "period=longest"}) == {"2020-07-01": 24}
    assert rain(path, {"select": "period=shortest"}) == {"2020-07-02": 6}
    both = [total(n - first, first, n) for n in range(3, 25, 3) for first in (0, (n - 1) // 6 * 6)]
    assert rain(save(both), daily="sum") == {"2020-07-01": 24}


def test_overlapping_runs_need_a_choice(save):
    runs = {JULY: 280.0, JULY + 6 * HOUR: 290.0}
    path = save(
        [message(k, run, shortName="2t", step=n) for run, k in runs.items() for n in (0, 6)]
    )
    with pytest.raises(InputError, match="overlap at 2020-07-01 06:00"):
        open_field(path)
    for select, expected in (("run=2020-07-01T00", [280, 280]), ("run=latest", [280, 290, 290])):
        assert open_field(path, select=select)[:, 0, 0].values.tolist() == expected


def test_runs_and_lead_times_become_one_series(save):
    runs = pd.date_range("2020-06-30 18:00", periods=3, freq="12h")
    table = maps([0.001] * 3, runs, "m").expand_dims(
        step=HOUR.to_numpy() * np.arange(1, 13), axis=1
    )
    for field in (table, table.assign_coords(valid_time=table.time + table.step)):
        assert rain(save(field), daily="sum") == {"2020-07-01": 24}
        assert read(field, PRECIPITATION, daily="sum") == {"2020-07-01": 24}
    assert min(rain(save(table), {"select": "step=6"})) == "2020-07-01"
    with pytest.raises(InputError, match="runs that overlap"):
        read(table.assign_coords(time=runs[0] + (runs - runs[0]) / 2), PRECIPITATION)


def test_ecmwf_totals_at_midnight_must_be_explained(save):
    path = save(maps([0, 0, 0.02, 0], pd.date_range(JULY, periods=4), "m", GRIB_stepType="accum"))
    with pytest.raises(InputError, match="does not say what its totals cover"):
        rain(path)
    assert rain(path, running_total="day", dates=("2020-07-02",) * 2) == {"2020-07-02": 20}
    assert rain(path, {"step": "1D"})["2020-07-03"] == 20


def test_months_stamped_at_their_end_are_chosen_dated_and_bounded_as_months(save, model):
    edges = xr.date_range("2020-01-01", periods=4, freq="MS", calendar="noleap", use_cftime=True)
    field = maps([0, 5, 10], edges[1:], "degC", cell_methods="time: mean")
    field = open_field(save(with_bounds(field, edges[:-1], edges[1:])))
    result = model.downscale(field, TERRAIN, dates=("2020-02", "2020-02"), method="bilinear")
    np.testing.assert_allclose(result.posterior_mean, 5, atol=1e-4)
    assert result.time.values.tolist() == [edges[1]]
    assert result.time_bounds.values.tolist() == [[edges[1], edges[2]]]


def test_an_array_opened_by_xarray_keeps_the_bounds_of_its_file(save):
    edges = pd.date_range("2020-01-01", periods=4, freq="MS")
    path = save(with_bounds(maps([0, 5, 10], edges[1:], "degC"), edges[:-1], edges[1:]))
    with xr.open_dataset(path) as dataset:
        assert read(dataset["field"][1:]) == {"2020-02-01": 5, "2020-03-01": 10}


@pytest.mark.parametrize("edge", [0, 1])
def test_a_local_day_stamped_at_either_edge_takes_the_date_of_its_middle(save, edge):
    edges = pd.date_range("2020-06-30 22:00", periods=3)
    field = maps([1, 2], edges[edge : edge + 2], "mm")
    found = rain(save(with_bounds(field, edges[:-1], edges[1:])))
    assert found == {"2020-07-01": 1, "2020-07-02": 2}


def test_a_short_forecast_in_netcdf_is_noticed_and_counted_from_its_run(save):
    field = maps([6, 12, 18, 24], pd.to_timedelta([6, 12, 18, 24], "h"), "mm", dim="step")
    path = save(field.assign_coords(time=JULY))
    with pytest.raises(InputError, match="running totals"):
        rain(path)
    assert rain(path, running_total="start", daily="sum") == {"2020-07-01": 24}


def test_a_date_takes_the_hourly_totals_that_cover_it():
    field = maps(np.arange(72) % 2, pd.date_range(JULY, periods=72, freq="h"), "mm")
    found = read(field, PRECIPITATION, dates=("2020-07-02",) * 2, running_total="no")
    assert (min(found), max(found), len(found)) == ("2020-07-02 01:00", "2020-07-03", 24)


@pytest.mark.parametrize("units", ["mm 3h-1", "mm/3hr", "mm (3 h)-1", "kg m-2 3h-1", "MM/3H"])
def test_units_with_a_count_are_an_amount_in_that_time(save, units):
    stamps = pd.date_range(JULY + 3 * HOUR, periods=8, freq="3h")
    assert amounts(save(maps([1.5] * 8, stamps, units)), daily="sum") == [12]


def test_monthly_rain_is_that_of_each_calendar_month(save):
    months = pd.date_range("2021-01-01", periods=3, freq="MS")
    assert amounts(save(maps([100] * 3, months + 14 * 24 * HOUR, "mm/month"))) == [100] * 3
    assert amounts(save(maps([100], months[1:2], "mm month-1"))) == [100]
    assert amounts(save(maps([0.003] * 3, months, "m", GRIB_stepType="avgad"))) == [93, 84, 93]


@pytest.mark.parametrize("dates", [["2021-01-01", "2021-02-01"], ["2021-07-05", "2021-08-04"]])
def test_two_days_a_month_apart_are_not_taken_for_months(save, dates):
    assert (
        "period"
        not in Inputs.of(maps([1, 1], pd.to_datetime(dates), "degC"), TERRAIN).coarse.coords
    )
    path = save(maps([1, 1], pd.to_datetime(dates), "mm/day"))
    with pytest.raises(InputError, match="how long each value lasts"):
        rain(path)
    assert amounts(path, {"step": "1D"}) == [1, 1]
    assert rain(path, {"step": "1month"})[dates[0]] == 31


def test_daily_rain_on_the_first_of_each_month_is_not_taken_for_months(save):
    field = maps([1] * 3, pd.date_range(JULY, periods=3, freq="MS"), "mm/day")
    named = field.assign_attrs(long_name="Daily precipitation")
    for content in (named, field.to_dataset().assign_attrs(frequency="day")):
        with pytest.raises(InputError, match="how long each value lasts"):
            rain(save(content))
        assert amounts(save(content), {"step": "1D"}) == [1] * 3


@pytest.mark.parametrize("day_start", [-15, 0, 9])
def test_a_result_keeps_its_dates_as_an_input(tmp_path, model, day_start):
    hours = maps(np.arange(72) / 4, pd.date_range(JULY, periods=72, freq="h"), "degC")
    how = {"daily": "maximum", "time_zone": "Asia/Tokyo", "day_start": day_start}
    write_result(model.downscale(hours, TERRAIN, method="bilinear", **how), tmp_path / "out.nc")
    assert read(open_field(tmp_path / "out.nc", variable="posterior_mean")) == read(hours, **how)


def test_hours_kept_as_rounded_shares_of_a_day_make_a_whole_day(save):
    days = (7487 + np.arange(24) / 24).astype(np.float32)
    stamps = xr.Variable("time", days, {"units": "days since 2000-01-01"})
    field = open_field(save(maps(np.arange(24), stamps, "degC")))
    assert read(field, daily="maximum") == {"2020-07-01": 23}


def test_a_truth_of_another_kind_is_refused():
    days, hours = pd.date_range(JULY, periods=2), pd.date_range(JULY, periods=48, freq="h")
    daily, hourly = maps([24, 20], days, "mm"), maps([1, 0] * 24, hours, "mm")
    with pytest.raises(InputError, match="several times a day"):
        Inputs.of(daily, TERRAIN, variable=PRECIPITATION, truth=hourly)
    high, low = (
        maps([5], [JULY], "degC", cell_methods=f"time: {s}") for s in ("maximum", "minimum")
    )
    with pytest.raises(InputError, match="opposite extremes"):
        Inputs.of(high, TERRAIN, truth=low)


def test_months_since_and_integer_dates_are_dates(save):
    counted = xr.Variable("time", [1480.0, 1481.0], {"units": "months since 1900-01-01 00:00:00"})
    assert rain(save(maps([1, 1], counted, "mm/day"))) == {"2023-05-01": 31, "2023-06-01": 30}
    field = open_field(save(maps([5, 10], [20200101, 20200201], "degC", dim="date")))
    assert read(field) == {"2020-01-01": 5, "2020-02-01": 10}
    assert list(read(maps([5], [202002], "degC", dim="date"))) == ["2020-02-01"]
    assert list(read(maps([5], [20200701.25], "degC"))) == ["2020-07-01 06:00"]


def test_a_truth_is_matched_by_what_it_covers():
    hours = pd.date_range(JULY, periods=3, freq="h")
    truth = with_bounds(maps([1, 2, 0], hours, "mm"), hours, hours + HOUR)
    truth = from_dataset(truth, "precipitation", "truth")
    inputs = Inputs.of(maps([0] * 3, hours, "mm"), TERRAIN, variable=PRECIPITATION, truth=truth)
    np.testing.assert_allclose(inputs.truth[:, 0, 0], [np.nan, 1, 2])
    months = maps([0] * 3, pd.date_range(JULY, periods=3, freq="MS"), "degC")
    with pytest.raises(InputError, match=r"cover 24 h.* a month"):
        Inputs.of(months, TERRAIN, truth=maps([0] * 3, pd.date_range(JULY, periods=3), "degC"))


def test_a_dated_climatology_is_matched_by_date():
    days = pd.date_range(JULY, periods=3)
    coarse, usual = maps([0] * 3, days, "degC"), maps([1, 2, 3], days, "degC")
    year = maps(np.arange(365) / 10, pd.date_range("1999-01-01", periods=365), "degC")
    for climatology, expected in ((usual[::-1], [1, 2, 3]), (year, [18.1, 18.2, 18.3])):
        found = Inputs.of(coarse, TERRAIN, climatology=climatology).climatology
        np.testing.assert_allclose(found[:, 0, 0], expected, rtol=1e-6)
    with pytest.raises(InputError, match="lacks some of the coarse field's dates"):
        Inputs.of(coarse, TERRAIN, climatology=usual.assign_coords(time=days + 48 * HOUR))


def test_january_does_not_serve_september():
    september = maps([0], pd.to_datetime(["2020-09-15"]), "degC")
    january = maps([1] * 9, pd.date_range("2020-01-01", periods=9), "degC")
    for given_as in ({"archive": january}, {"climatology": january.groupby("time.month").mean()}):
        with pytest.raises(InputError, match="2020-09-15"):
            Inputs.of(september, TERRAIN, **given_as).climatology.load()


def aloft(values, name, level):
    return message(values, typeOfLevel="isobaricInhPa", level=level, shortName=name)


def test_the_air_near_the_ground_is_preferred_and_another_level_must_be_named(save):
    upper = [aloft(270.0, "t", 850), aloft(250.0, "t", 500)]
    path = save([*upper, message(300.0, shortName="t"), message(288.0, shortName="2t")])
    assert open_field(path)[0, 0] == 288
    assert open_field(path, variable="t", select="level=850")[0, 0] == 270
    in_netcdf = maps([270], [JULY], "K", "ta", standard_name="air_temperature")
    in_netcdf = in_netcdf.assign_coords(plev=((), 85000.0, {"units": "Pa"}))
    for content in (upper, in_netcdf, maps([280], [JULY], "K", "d2m")):
        with pytest.raises(InputError, match="no temperature near the ground"):
            open_field(save(content))


def test_a_level_that_belongs_to_another_variable_is_ignored(save):
    upper = maps([270], [JULY], "K", standard_name="air_temperature")
    upper = upper.assign_coords(pressure_level=850)
    field = open_field(save(xr.Dataset({"t": upper, "t2m": maps([288], [JULY], "K")})))
    assert field[0, 0, 0] == 288


def test_the_height_of_a_pressure_level_is_no_terrain(save):
    upper = aloft(55000.0, "z", 500)
    assert open_field(save([upper, message(4000.0, shortName="z")]), "height")[0, 0] == 4000
    in_netcdf = maps([55000], [500], "m2 s-2", "z", "pressure_level")
    for content in ([upper], in_netcdf):
        with pytest.raises(InputError, match="air at 500 hPa"):
            open_field(save(content), "height", variable="z")
    with pytest.raises(InputError, match="air at 500 hPa"):
        Inputs.of(maps([0], [JULY], "degC"), TERRAIN, coarse_terrain=in_netcdf)


def test_a_member_is_picked_as_the_message_says(save):
    members = maps([10, 20], [0, 1], "degC", dim="number")
    keys = {"productDefinitionTemplateNumber": 1, "shortName": "2t"}
    for content in (members, [message(283.15 + 10 * n, **keys, number=n) for n in (0, 1)]):
        path = save(content)
        with pytest.raises(InputError) as error:
            read(open_grid(GridFile((path,)), "temperature", "coarse"))
        assert error.value.options == [Option("select", "coarse", "number=0")]
        assert list(read(open_field(path, select="number=1")).values()) == [20]
        with pytest.raises(InputError, match="choices are: number 0, 1"):
            open_field(path, select="number=7")


@pytest.mark.parametrize("by_columns", [0, 1])
@pytest.mark.parametrize("northward", [0, 1])
@pytest.mark.parametrize("westward", [0, 1])
def test_grib_is_placed_in_every_scanning_order(save, westward, northward, by_columns):
    lat, lon = 47 + STEPS * (1 if northward else -1), 8 + STEPS * (-1 if westward else 1)
    kelvin = 280 + 8 * (lon - 8) + (lat[:, None] - 47)
    keys = {"iScansNegatively": westward, "jScansPositively": northward}
    keys |= {"jPointsAreConsecutive": by_columns, "shortName": "2t"}
    for name, axis in (("latitude", lat), ("longitude", lon)):
        keys[f"{name}OfFirstGridPointInDegrees"] = axis[0]
        keys[f"{name}OfLastGridPointInDegrees"] = axis[-1]
    field = open_field(save([message(kelvin.T if by_columns else kelvin, **keys)]))
    np.testing.assert_allclose(
        fields.canonical(field, ""), 280 + 8 * STEPS + STEPS[:, None], atol=1e-3
    )


def test_a_lambert_grib_that_runs_south_lies_south_of_its_first_point(save):
    grid = {"gridType": "lambert", "Nx": 9, "Ny": 9, "DxInMetres": 27800, "DyInMetres": 27800}
    grid |= dict.fromkeys(("LaDInDegrees", "Latin1InDegrees", "Latin2InDegrees"), 47)
    grid |= {"LoVInDegrees": 8, "jScansPositively": 0, "latitudeOfFirstGridPointInDegrees": 48}
    grid |= {"longitudeOfFirstGridPointInDegrees": 8}
    field = open_field(save([message(280.0, grid=grid, shortName="2t")]))
    np.testing.assert_allclose(field.latitude[:, 0], 47 - STEPS, atol=0.01)


@pytest.mark.parametrize("offset", [400.0, 400_000.0])
def test_a_false_easting_is_in_the_units_of_its_axis(offset):
    mapping = {"grid_mapping_name": "lambert_conformal_conic", "standard_parallel": [46.0, 49.0]}
    mapping |= {"latitude_of_projection_origin": 47.0, "longitude_of_central_meridian": 8.0}
    mapping |= {"false_easting": offset, "false_northing": offset}
    axes = {axis: (axis, 400 + 100 * STEPS, {"units": "km"}) for axis in "yx"}
    field = xr.DataArray(np.zeros((9, 9)), axes | {"crs": ((), 0, mapping)}, ("y", "x"))
    grid = grid_of(fields.canonical(fields.canonical(field, ""), ""))
    np.testing.assert_allclose(np.ravel(grid.lonlat_at(*grid.middle())), [8, 47])


def test_raw_wrf_output_gives_its_temperature_land_and_rain(save):
    lon, lat = np.meshgrid(8 + STEPS, 47 + STEPS)
    dims, ones = ("Time", "south_north", "west_east"), np.ones((3, 9, 9))
    so_far = np.arange(3)[:, None, None] * ones
    variables = {
        "T2": (dims, 288.15 * ones, {"units": "K"}),
        "RAINC": (dims, so_far, {"units": "mm"}),
        "RAINNC": (dims, 2 * so_far, {"units": "mm"}),
        "LANDMASK": (dims, ones),
        "Times": ("Time", np.array([f"2020-07-01_0{hour}:00:00" for hour in range(3)], "S19")),
    }
    places = {"XLAT": (dims, lat * ones), "XLONG": (dims, lon * ones)}
    path = save(xr.Dataset(variables, places))
    assert read(open_field(path)) == dict.fromkeys(
        ["2020-07-01", "2020-07-01 01:00", "2020-07-01 02:00"], 15
    )
    assert Inputs.of(open_field(path), TERRAIN).coarse_land is not None
    assert rain(path) == {"2020-07-01 01:00": 3, "2020-07-01 02:00": 3}


def test_the_land_mask_of_a_file_follows_its_temperature(save):
    days = pd.date_range(JULY, periods=2)
    shares = maps([1, 1], days, "(0 - 1)") * np.linspace(0, 1, 9)[:, None]
    dataset = xr.Dataset({"t2m": maps([288, 289], days, "K"), "lsm": shares})
    field = open_field(save(dataset))
    apart = open_field([save(dataset.isel(time=[n])) for n in (0, 1)])
    for coarse in (field, apart, (field[0] - 273.15).assign_attrs(units="degC")):
        mask = Inputs.of(coarse, TERRAIN).coarse_land
        np.testing.assert_allclose(mask[:, 0], np.linspace(1, 0, 9))


def test_voids_are_refused_before_they_are_averaged_until_their_code_is_given(save):
    terrain = TERRAIN.copy()
    terrain[5, 5] = -32768
    coarse, how = maps([0], [JULY], "degC"), Preparation(resolution=18)
    with pytest.raises(InputError) as error:
        Inputs.of(coarse, terrain, preparation=how).terrain.load()
    assert Option("missing", "terrain", "-32768") in error.value.options
    terrain = open_field(save(terrain), "height", missing=-32768)
    np.testing.assert_array_equal(Inputs.of(coarse, terrain, preparation=how).terrain, 500)


@pytest.mark.parametrize(
    ("code", "units", "variable"), [(-99.9, "degC", TEMPERATURE), (9999, "mm", PRECIPITATION)]
)
def test_a_code_that_could_be_a_value_is_refused_where_it_stands_alone(save, code, units, variable):
    field = maps([15], [JULY], units)
    field[0, 0, 0] = code
    with pytest.raises(InputError, match=f"missing='{code}'"):
        read(field, variable)
    assert read(open_field(save(field), variable.name, missing=code), variable) == {
        "2020-07-01": 15
    }


def test_a_sea_floor_at_999_metres_is_no_code():
    floor = TERRAIN.copy(data=np.linspace(-999, 0, TERRAIN.size).reshape(TERRAIN.shape))
    assert fields.read_heights(floor, "").min() == -999


def test_a_code_in_any_finer_input_is_refused_before_it_is_averaged():
    fine = xr.full_like(TERRAIN, 10).assign_attrs(units="degC")
    fine[5, 5] = -999
    coarse, terrain = maps([0], [JULY], "degC"), TERRAIN.coarsen(lat=4, lon=4).mean(keep_attrs=True)
    with pytest.raises(InputError, match="missing="):
        Inputs.of(coarse, terrain, climatology=fine).climatology.load()
    with pytest.raises(InputError, match="missing='-9999'"):
        Inputs.of(coarse, terrain, covariates=fine.where(fine > 0, -9999)).covariates[0].load()


@pytest.mark.parametrize(
    ("value", "units", "variable"),
    [
        (150, "0.1 degC", TEMPERATURE),
        (150, "degC/10", TEMPERATURE),
        (590, "tenths of degrees F", TEMPERATURE),
        (15, "celcius", TEMPERATURE),
        (15, "Deg. C", TEMPERATURE),
        (15, "MM", PRECIPITATION),
        (15, "Mm", PRECIPITATION),
        (150, "0.1 mm", PRECIPITATION),
        (15, "KG M-2", PRECIPITATION),
    ],
)
def test_units_are_read_as_files_spell_them(value, units, variable):
    assert read(maps([value], [JULY], units), variable) == {"2020-07-01": 15}


@pytest.mark.parametrize("compression", [gzip, bz2])
def test_a_compressed_file_is_read_and_leaves_nothing_beside_it(save, compression):
    path = save([compression.compress(total(24, 0, 24))], "rain.grib2.gz")
    assert rain(path) == {"2020-07-01": 24}
    assert list(path.parent.iterdir()) == [path]


def test_readers_of_one_file_share_a_handle_as_closing_a_second_can_crash_hdf5(save, monkeypatch):
    path, opener = save(maps([15], [JULY], "degC")), Mock(wraps=netCDF4.Dataset)
    monkeypatch.setattr("finefield.data.formats.netCDF4", Mock(Dataset=opener))
    first, second = open_field(path), open_field(path)
    del first
    gc.collect()
    assert (second[0, 0, 0], opener.call_count) == (15, 1)


def test_each_input_says_how_it_was_read(save):
    path = save([total(hour, 0, hour) for hour in range(6, 25, 6)], "run.grib")
    how = Preparation(daily="sum")
    field = open_field(path, "precipitation")
    assert Inputs.of(field, TERRAIN, variable=PRECIPITATION, preparation=how).read_as == {
        "coarse": "tp in run.grib, in mm; each the total over 6 h up to its time, from running "
        "totals. Reduced to the sum of days that start at 0 h UTC.",
        "terrain": "elevation, in m.",
    }
    field = open_field(save([message(288.0, shortName="2t")], "now.grib"))
    said = Inputs.of(field, TERRAIN).read_as["coarse"]
    assert said == "t2m at 2 m in now.grib, in K; values of a moment."
