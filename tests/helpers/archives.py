"""Small stores with the public archives' layouts, and a local server for them."""

import collections
import contextlib
import http.server
import threading
import urllib.parse

import numpy as np
import pandas as pd
import rasterio
import xarray as xr

ERA5 = "gcp-public-data-arco-era5/ar/full_37-1h-0p25deg-chunk-1.zarr-v3"
AORC = "noaa-nws-aorc-v1-1-1km"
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


@contextlib.contextmanager
def mirroring(root):
    """`fault` may be set to give a key's nth request a status, "cut" or "portal"."""
    with Server(("127.0.0.1", 0), Handler) as server:
        server.root, server.asked, server.headers_seen = root, collections.Counter(), set()
        server.fault = lambda key, attempt: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
