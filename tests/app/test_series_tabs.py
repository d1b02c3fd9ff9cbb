"""The dashboard's tabs Record and Extremes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from playwright.sync_api import expect

from finefield.app.commands.own_files import open_source
from finefield.app.dashboard.both_extremes import ExtremesRequest, run_extremes
from finefield.app.dashboard.past_errors import RecordRequest, compare
from finefield.app.dashboard.runner import Runner, Ticket
from finefield.app.dashboard.service import Service
from finefield.app.dashboard.state import State


def test_hourly_files_give_both_extremes_and_a_record_for_a_date_without_stations(sample, tmp_path):
    terrain, fine = (field[304:336, 384:432] for field in (sample.terrain, sample.truth(0)))
    hours = pd.date_range("2011-07-01", periods=72, freq="h")
    cycle = xr.DataArray(5 * np.sin(np.arange(72) * np.pi / 12), {"time": hours})
    air = (cycle + fine.drop_vars("time")).drop_attrs(deep=False).assign_attrs(units="degC")
    air.coarsen(lat=8, lon=8).mean(keep_attrs=True).rename("t2m").to_netcdf(tmp_path / "hours.nc")
    terrain.to_netcdf(tmp_path / "terrain.nc")
    (air[:, 3::9, 3::9] + 3).to_dataframe("temperature (degC)").to_csv(tmp_path / "air.csv")
    files = {"coarse": [tmp_path / "hours.nc"], "terrain": [tmp_path / "terrain.nc"]}
    source = open_source(
        **files, stations=tmp_path / "air.csv", station_time_zone="UTC", daily="maximum"
    )
    state, service = State(source), Service(source, Runner())
    state.param.update(members=2, method="kalman")

    (found,) = compare(service, RecordRequest(state.request, 2, with_today=False), Ticket())
    assert list(found.record.time.dt.day) == [2, 3]
    assert found.corrected.outcome.stations.empty
    assert 1.5 < (found.corrected.outcome.estimate.mean - found.plain.estimate.mean).mean() < 3.5

    asked = ExtremesRequest(state.request, ("2011-07-02",), (-15, 9))
    both = next(run_extremes(service, asked, Ticket())).result
    assert both.tasmin_time_bounds[0, 1] == both.tasmax_time_bounds[0, 0] == hours[33]
    assert (both.tasmax - both.tasmin).mean() == pytest.approx(10, abs=1)
    assert str(tmp_path) not in str(both.attrs)


def test_the_station_sample_has_a_record_to_save_and_reuse_and_both_extremes(visitor):
    choices = {"region": "Mountains", "members": 2, "record_dates": 2, "span": 1}
    page = visitor.open(variable="station minima", tab="Record", **choices).page
    visitor.sees(".record-note", "2 time(s), 1991-12-01 to 1992-02-01")
    with_it, without = (visitor.image(f"record-{name}") for name in ("spread", "plain-spread"))
    assert not np.allclose(with_it, without, atol=0.01, equal_nan=True)
    with page.expect_download() as download:
        visitor.press("Save the record")
    saved = {"name": "r.nc", "mimeType": "", "buffer": Path(download.value.path()).read_bytes()}
    visitor.control("record-file", "input").set_input_files(saved | {"buffer": b"lon,lat\n"})
    visitor.sees(".failure", "r.nc is not a record")
    visitor.control("record-file", "input").set_input_files(saved)
    expect(page.locator(".failure")).to_have_count(0)
    visitor.settle()
    np.testing.assert_allclose(visitor.image("record-spread"), with_it, atol=1e-3)

    visitor.tab("Extremes")
    visitor.until("extremes-range", "data.image?.[0]?.length > 100", "field")
    low, high, between = (visitor.image(f"extremes-{n}") for n in ("minimum", "maximum", "range"))
    np.testing.assert_allclose(between, high - low, atol=0.01)
    assert 10 < np.nanmean(between) < 20
    with page.expect_download() as download:
        visitor.press("Save the period")
    assert xr.load_dataset(download.value.path(), engine="netcdf4").tasmin.sizes["member"] == 2
