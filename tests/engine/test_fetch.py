"""Every test fetches from a server of its own, which has the archives' layouts."""

import collections
import http.server
import re
import sys
import threading
import urllib.parse
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from finefield.app.cli import main
from finefield.data.tables import read_stations
from finefield.fetch import bucket, dem
from finefield.variables import PRECIPITATION

pytest.importorskip("tenacity", reason="needs the fetch extra")

ERA5 = "gcp-public-data-arco-era5/ar/full_37-1h-0p25deg-chunk-1.zarr-v3"
AORC = "noaa-nws-aorc-v1-1-1km"
ROCKIES = "--region -106.4 39.1 -106.1 39.3"
GREENWICH = "--region -0.5 49.5 0.5 50.5"
NEW_YEAR = pd.Timestamp("2020-01-01")


def hours_since_new_year(times):
    return ((pd.DatetimeIndex(times) - NEW_YEAR) / pd.Timedelta(hours=1)).to_numpy()


def build_era5(root):
    """A band around the globe. The axis outruns the data, and 3 January is blank."""
    time = pd.date_range("2019-12-31", "2020-01-06 23:00", freq="h")
    lat, lon = np.arange(52, 47.9, -0.25), np.arange(0, 360, 0.25)
    hour = hours_since_new_year(time)[:, None, None]
    blank = np.where((hour < 0) | (hour // 24 == 2) | (hour >= 120), np.nan, 0 * lat[:, None] * lon)
    fields = {
        "2m_temperature": (230 + lat[:, None] + np.sin(np.radians(lon)) + hour / 10, "K"),
        "total_precipitation": (hour / 1e4, "m"),
        "geopotential_at_surface": (980.665, "m**2 s**-2"),
        "land_sea_mask": (1, "(0 - 1)"),
    }
    dims = ("time", "latitude", "longitude")
    store = xr.Dataset(
        {k: (dims, (v + blank).astype("f4"), {"units": u}) for k, (v, u) in fields.items()},
        {"time": time, "latitude": lat.astype("f4"), "longitude": lon.astype("f4")},
        {
            "valid_time_start": "2020-01-01",
            "valid_time_stop": "2020-01-03",
            "valid_time_stop_era5t": "2020-01-05",
        },
    )
    encoding = {name: {"chunks": (1, len(lat), len(lon))} for name in fields}
    store.to_zarr(root / ERA5, zarr_format=2, consolidated=True, encoding=encoding)


def build_aorc(root):
    """The end of one year and the start of the next, packed differently, with a masked row."""
    lat, lon = 20 + 0.008333 * np.arange(2280, 2330), -130 + 0.008333 * np.arange(2820, 2880)
    for year, first, scale in ((2019, "2019-12-23", 0.1), (2020, "2020-01-01", 0.05)):
        time = pd.date_range(first, periods=9 * 24, freq="h")
        values = np.tile(hours_since_new_year(time)[:, None, None] / 10, (1, len(lat), len(lon)))
        values[:, 20] = np.nan
        dims = ("time", "latitude", "longitude")
        fields = {
            "TMP_2maboveground": (dims, 270 + values, {"units": "K"}),
            "APCP_surface": (dims, 30 + values, {"units": "kg/m^2"}),
        }
        packing = {"dtype": "i2", "scale_factor": scale, "_FillValue": -32767}
        encoding = {name: {**packing, "chunks": (144, 32, 32)} for name in fields}
        store = xr.Dataset(fields, {"time": time, "latitude": lat, "longitude": lon})
        store.to_zarr(root / AORC / f"{year}.zarr", zarr_format=2, encoding=encoding)


def build_dem(root):
    """A tilted plane, on tiles that narrow above 50 degrees; the one at 49 N, 1 W is ocean."""
    tiles = {
        "N49_00_E000": (0, 49, 240),
        "N50_00_E000": (0, 50, 160),
        "N50_00_W001": (-1, 50, 160),
        "N39_00_W107": (-107, 39, 240),
        "S17_00_E179": (179, -17, 240),
        "S17_00_W180": (-180, -17, 240),
    }
    stems = [f"Copernicus_DSM_COG_30_{corner}_00_DEM" for corner in tiles]
    for stem, (west, south, width) in zip(stems, tiles.values(), strict=True):
        lon, lat = west + np.arange(width) / width, south + 1 - np.arange(240)[:, None] / 240
        heights = plane(lon, lat) * ~((lat > 50.4) & (lon < -0.25) & (west == -1))  # a bay
        corner = rasterio.Affine(1 / width, 0, west - 0.5 / width, 0, -1 / 240, south + 1 + 1 / 480)
        (folder := root / "copernicus-dem-90m" / stem).mkdir(parents=True)
        profile = {"count": 1, "dtype": "float32", "crs": "EPSG:4326", "transform": corner}
        with rasterio.open(folder / f"{stem}.tif", "w", "GTiff", width, 240, **profile) as tile:
            tile.write(heights, 1)
    (root / "copernicus-dem-90m" / "tileList.txt").write_bytes("\r\n".join(stems).encode())


def plane(lon, lat):
    return 500 + 300 * (lat - lat.round(-1)) + 4000 * np.sin(np.radians(lon)) + 5000


def build_ghcn(root):
    stations = {"UKM00000001": (50.1, -0.2, 5516.0), "UKM00000002": (50.2, 0.3, -999.9)}
    stations["FRM00000003"] = (45.0, 0.1, 80.0)
    daily, hourly = root / "noaa-ghcn-pds", root / "global-historical-climatology-network/hourly"
    places, inventory = [], []
    for name, (lat, lon, elevation) in stations.items():
        places.append(f"{name} {lat:8.4f} {lon:9.4f} {elevation:6.1f}    SOME PLACE, É")
        for element in ("TMAX", "PRCP"):
            inventory.append(f"{name} {lat:8.4f} {lon:9.4f} {element} 1990 2020")
            folder = daily / f"parquet/by_station/STATION={name}/ELEMENT={element}"
            folder.mkdir(parents=True)
            rows = {"ID": name, "DATE": ["20191231", "20200101", "20200102", "20200103"]}
            rows |= {"DATA_VALUE": [10, 72, 555, 30], "Q_FLAG": [None, None, "X", None]}
            pd.DataFrame(rows).to_parquet(folder / "0a1b_0.snappy.parquet")
    (daily / "ghcnd-stations.txt").write_text("\n".join(places), "utf-8")
    (daily / "ghcnd-inventory.txt").write_text("\n".join(inventory))
    (hourly / "doc").mkdir(parents=True)
    listed = pd.DataFrame(stations, ["LATITUDE", "LONGITUDE", "ELEVATION"]).T
    listed.to_csv(hourly / "doc/ghcnh-station-list.csv", index_label="GHCN_ID")
    (folder := hourly / "access/by-year/2020/parquet").mkdir(parents=True)
    rows = {"DATE": [f"2020-01-02T{hour}:50:00" for hour in range(16, 24)]}
    rows["temperature"] = [6.5, 5.5, 40, 41, -10.5, 45, None, 3.5]
    rows["temperature_Quality_Code"] = ["5", "4", "5", "1", "1", "3", "", None]
    rows["temperature_Source_Code"] = ["343", "343", "223", "345", "223", "343", None, "223"]
    pd.DataFrame(rows).to_parquet(folder / "GHCNh_UKM00000001_2020.parquet")


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    root = tmp_path_factory.mktemp("archives")
    for build in (build_era5, build_aorc, build_dem, build_ghcn):
        build(root)
    return root


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        key = urllib.parse.unquote(url.path)
        path = self.server.root / key.strip("/")
        self.server.asked[key] += 1
        self.server.headers_seen.update(self.headers.keys())
        fault = self.server.fault(key, self.server.asked[key])
        if isinstance(fault, int) or not path.exists():
            return self.send_error(fault or 404)
        if url.query:
            files = (path / urllib.parse.parse_qs(url.query)["prefix"][0]).glob("*")
            keys = "".join(f"<Contents><Key>{f.relative_to(path)}</Key></Contents>" for f in files)
            space = "http://s3.amazonaws.com/doc/2006-03-01/"
            content = f'<ListBucketResult xmlns="{space}">{keys}</ListBucketResult>'.encode()
        else:
            content = b"<html>Sign in</html>" if fault == "portal" else path.read_bytes()
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 64


@pytest.fixture
def server(archives, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(bucket, "FIRST_PAUSE", 0)
    with Server(("127.0.0.1", 0), Handler) as server:
        server.root, server.asked, server.headers_seen = archives, collections.Counter(), set()
        server.fault = lambda key, attempt: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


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
