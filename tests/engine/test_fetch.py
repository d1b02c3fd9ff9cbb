"""Every test fetches from a server of its own, which has the archives' layouts."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from archives import (
    AORC,
    NEW_YEAR,
    build_aorc,
    build_dem,
    build_era5,
    build_ghcn,
    mirroring,
    plane,
)
from hypothesis import given
from hypothesis import strategies as st

from finefield.app.cli import main
from finefield.data.tables import read_stations
from finefield.fetch import bucket, dem
from finefield.variables import PRECIPITATION

pytest.importorskip("tenacity", reason="needs the fetch extra")

ROCKIES = "--region -106.4 39.1 -106.1 39.3"
GREENWICH = "--region -0.5 49.5 0.5 50.5"


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    root = tmp_path_factory.mktemp("archives")
    for build in (build_era5, build_aorc, build_dem, build_ghcn):
        build(root)
    return root


@pytest.fixture
def server(archives, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(bucket, "FIRST_PAUSE", 0)
    with mirroring(archives) as server:
        yield server


@pytest.fixture
def fetch(server, tmp_path, monkeypatch, capsys):
    """Runs the command into ./out, and returns what it said if it failed."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        mirror = f"http://127.0.0.1:{server.server_port}"
        status = main(["fetch", "--out", "out", *line.split(), "--mirror", mirror])
        return capsys.readouterr().err if status else ""

    return run


def files(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


def test_era5_is_cut_across_greenwich_with_its_orography(fetch, server, tmp_path):
    assert not fetch(f"era5 {GREENWICH} --start 2020-01-02")
    day = xr.load_dataarray("out/era5/temperature-2020-01-02.nc")
    np.testing.assert_array_equal(day["lon"], np.arange(-1.5, 1.6, 0.25))
    np.testing.assert_array_equal(day["lat"], np.arange(48.5, 51.6, 0.25))
    true = 230 + day["lat"] + np.sin(np.radians(day["lon"])) + 2.4 + day["time"].dt.hour / 10
    np.testing.assert_allclose(day, true.transpose(*day.dims), atol=1e-4)
    np.testing.assert_allclose(xr.load_dataarray("out/era5-orography.nc"), 100, rtol=1e-6)
    assert sum("2m_temperature" in key for key in server.asked) == 24
    assert server.headers_seen <= {"Host", "User-Agent", "Accept-Encoding", "Connection"}


def test_a_blank_day_is_named_and_not_kept_while_the_others_are(fetch, tmp_path):
    assert "temperature on 2020-01-03" in fetch(
        f"era5 {GREENWICH} --start 2020-01-03 --end 2020-01-04"
    )
    assert files(tmp_path / "out/era5") == ["temperature-2020-01-04.nc"]
    assert xr.load_dataarray("out/era5-land.nc").min() == 1


def test_rain_through_the_latest_new_years_eve_keeps_every_whole_day(fetch, server, tmp_path):
    latest = server.root / AORC / "2020.zarr"
    hidden = latest.rename(latest.with_name("unpublished"))
    try:
        period = "--start 2019-12-29 --end 2019-12-31 --variables precipitation temperature"
        message = fetch(f"aorc {ROCKIES} {period}")
    finally:
        hidden.rename(latest)
    assert "precipitation on 2019-12-31 lacks its last hour" in message
    written = sorted(path.stem for path in (tmp_path / "out/aorc").iterdir())
    assert written == [
        *(f"precipitation-2019-12-{day}" for day in (29, 30)),
        *(f"temperature-2019-12-{day}" for day in (29, 30, 31)),
    ]


def test_a_days_rain_ends_in_the_next_years_store_and_no_chunk_is_read_twice(fetch, server):
    line = f"aorc dem {ROCKIES} --start 2019-12-27 --end 2019-12-31 --variables precipitation"
    assert not fetch(line)
    day = xr.load_dataset("out/aorc/precipitation-2019-12-31.nc")
    rain = day["precipitation"]
    np.testing.assert_allclose(rain[:, 0, 0], 30 + np.arange(-23, 1) / 10, atol=1e-4)
    assert day["time_bnds"][0, 0] == pd.Timestamp("2019-12-31") and day["time"][-1] == NEW_YEAR
    assert rain.isnull().all(["time", "lon"]).sum() == 1
    assert rain.encoding["dtype"] == "float32" and "scale_factor" not in rain.encoding
    assert {count for key, count in server.asked.items() if "APCP" in key} == {1}
    terrain = xr.load_dataarray("out/aorc-terrain.nc")
    xr.align(terrain, rain, join="exact")
    np.testing.assert_allclose(
        terrain, plane(terrain["lon"].values, terrain["lat"].values[:, None]), atol=0.3
    )


@pytest.mark.parametrize(
    ("region", "sea"),
    [(GREENWICH, 60 * 60 + 12 * 30 - 1), ("--region 179.5 -16.8 -179.5 -16.2", 0)],
)
def test_terrain_has_no_seam_between_tiles_and_no_height_at_sea(fetch, region, sea):
    """The sea is an absent tile and a bay, whose corner cell is mostly land."""
    assert not fetch(f"dem {region}")
    terrain = xr.load_dataarray("out/terrain.nc")
    assert terrain.sizes["lon"] == 120 and terrain.isnull().sum() == sea
    error = terrain - plane(terrain["lon"].values, terrain["lat"].values[:, None])
    assert abs(error).max() < 0.7  # the plane rises 2.5 m from one cell to the next


@given(st.integers(2, 30), st.integers(1, 30), st.floats(-0.5, 0.5))
def test_the_shares_of_pixels_add_up_to_the_overlap(cells, pixels, shift):
    _, shares = dem.overlaps(np.linspace(0, 1, cells + 1), np.linspace(0, 1, pixels + 1) + shift)
    assert shares.sum() / cells == pytest.approx(1 - abs(shift))


def test_stations_are_read_back_in_true_units_without_flagged_readings(fetch, tmp_path):
    period = "--start 2020-01-01 --end 2020-01-02 --variables temperature precipitation"
    assert not fetch(f"ghcn-daily ghcn-hourly {GREENWICH} {period}")
    assert files(tmp_path) == ["fetch.json", "ghcn-hourly.csv", "ghcn-prcp.csv", "ghcn-tmax.csv"]
    for table in (
        read_stations(tmp_path / "out/ghcn-tmax.csv"),
        read_stations(tmp_path / "out/ghcn-prcp.csv", variable=PRECIPITATION),
    ):
        expected = [[-0.2, 50.1, 7.2, 5516], [0.3, 50.2, 7.2, np.nan]]
        np.testing.assert_allclose(table[["lon", "lat", "value", "elevation"]], expected, 1e-6)
        assert set(table["time"]) == {NEW_YEAR}
    hourly = read_stations(tmp_path / "out/ghcn-hourly.csv")
    kept = dict(zip(hourly["time"].dt.hour, hourly["value"], strict=True))
    assert kept == {16: 6.5, 17: 5.5, 20: -10.5, 23: 3.5}


def test_busy_servers_and_cut_connections_are_retried(fetch, server):
    server.fault = lambda key, attempt: {1: 503, 2: "cut"}.get(attempt)
    assert not fetch(f"aorc {ROCKIES} --start 2020-01-01")
    day = xr.load_dataarray("out/aorc/temperature-2020-01-01.nc")
    np.testing.assert_allclose(day[:, -1, -1], 270 + np.arange(24) / 10, atol=1e-4)


@pytest.mark.parametrize("fault", [500, 403, "portal"])
def test_a_failure_leaves_only_whole_files_and_a_rerun_gets_the_rest(
    fetch, server, tmp_path, fault
):
    line = f"aorc {ROCKIES} --start 2020-01-06 --end 2020-01-07"
    server.fault = lambda key, attempt: fault if key.endswith("ground/1.0.0") else None
    assert "again" in fetch(line)
    assert files(tmp_path) == ["fetch.json", "temperature-2020-01-06.nc"]
    server.fault = lambda key, attempt: None
    server.asked.clear()
    assert not fetch(line)
    assert len(files(tmp_path)) == 3 and not any("ground/0." in key for key in server.asked)
    server.asked.clear()
    assert not fetch(line) and not server.asked


def test_stations_and_tiles_are_resumed_too(fetch, server, tmp_path):
    line = f"ghcn-daily dem {GREENWICH} --start 2020-01-01"
    server.fault = lambda key, attempt: "portal" if "0002" in key or "N50_00_E" in key else None
    assert "damaged" in fetch(line)
    assert not {"terrain.nc", "ghcn-tmax.csv"} & set(files(tmp_path))
    server.fault = lambda key, attempt: None
    assert not fetch(line)
    assert {count for key, count in server.asked.items() if "0001" in key or "W001" in key} == {1}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"era5 {GREENWICH} --start 2019-12-31", "outside its data, 2020-01-01"),
        (f"era5 {GREENWICH} --start 2020-01-05 --variables precipitation", "to 2020-01-05 23:00"),
        (f"aorc {ROCKIES} --start 2020-01-01 --end 2021-01-01", "no store 2021.zarr"),
        (f"aorc {GREENWICH} --start 2020-01-01", "holds 0 of its cells"),
        (f"ghcn-daily {ROCKIES} --start 2020-01-01", "No station"),
        (f"era5 {GREENWICH}", "--start"),
        (f"era5 {GREENWICH} --start 2020-01-02 --end 2020-01-01", "in that order"),
        ("dem --region 10 10 11 11", "no land"),
        ("dem --region 0 50 1 49", "west, south, east and north"),
        ("dem --region 1 0 0 50", "cells"),
    ],
)
def test_an_order_that_cannot_be_met_says_why_and_writes_no_data(fetch, tmp_path, line, cause):
    assert cause in fetch(line)
    assert set(files(tmp_path)) <= {"fetch.json"}


def test_a_folder_never_mixes_two_orders_or_takes_over_other_files(fetch, tmp_path):
    assert not fetch(f"dem {ROCKIES}")
    assert "was fetched with the region" in fetch(f"dem {GREENWICH}")
    assert not fetch(f"aorc {ROCKIES} --start 2020-01-01")
    assert "was fetched with the period" in fetch(f"aorc {ROCKIES} --start 2020-01-02")
    assert "holds other files" in fetch(f"dem {ROCKIES} --out .")


def test_a_missing_extra_is_named(fetch, monkeypatch):
    monkeypatch.setitem(sys.modules, "tenacity", None)
    assert "finefield[fetch]" in fetch(f"ghcn-daily {GREENWICH} --start 2020-01-01")


def test_the_manuals_fetch_gives_files_that_downscale_reads(fetch):
    page = (Path(__file__).parents[2] / "docs" / "fetch.md").read_text("utf-8")
    block = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].replace("\\\n", " ")
    fetching, downscaling = block.splitlines()
    assert not fetch(fetching.removeprefix("finefield fetch"))
    evening = "--dates 2020-01-02T21:00 2020-01-02T21:00 --members 2"
    assert main(f"{downscaling} {evening}".split()[1:]) == 0
    result = xr.load_dataset("result.nc")
    assert (result["observation_fate"] == 0).sum() == 1
    station = result["posterior_mean"].sel(lat=50.1, lon=-0.2, method="nearest")
    assert result["posterior_mean"].shape == (1, 120, 120) and np.isfinite(station)
