"""Files of each format as lazy datasets. A file is known by its first bytes, not by its name."""

import atexit
import bz2
import functools
import gzip
import re
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cftime
import netCDF4
import numpy as np
import pandas as pd
import xarray as xr
from xarray.backends import CachingFileManager
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK, NetCDF4DataStore

from finefield.core.observations import Window
from finefield.data import times
from finefield.data.lazy import lazy_maps, map_at
from finefield.data.stored import check_finished
from finefield.errors import InputError

RASTERS = (".tif", ".tiff", ".bil", ".bip", ".bsq", ".asc", ".img", ".hgt", ".vrt")
WRF_DIMENSIONS = ("Time", "south_north", "west_east")
LARGEST_METADATA = 256 << 20
LARGEST_UNPACKED = 8 << 30
COMPRESSIONS: dict[bytes, Callable[[Path], Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open}


def _months_as_seconds(counts: np.ndarray, year: int, month: int, calendar: str) -> np.ndarray:
    """Seconds since 1970, from counts of calendar months, which CF's libraries do not read."""
    whole = np.floor(counts + 1e-3).astype(int)

    def starts(months: np.ndarray) -> np.ndarray:
        pairs = (divmod(12 * year + month - 1 + int(count), 12) for count in months.flat)
        dates = [cftime.datetime(y, m + 1, 1, calendar=calendar) for y, m in pairs]
        return times.to_seconds(np.array(dates)).reshape(months.shape)

    begins, ends = starts(whole), starts(whole + 1)
    return begins + ((counts - whole).clip(0) * (ends - begins)).round()


def _wrf_dates(texts: list[str]) -> np.ndarray:
    return pd.to_datetime(texts, format="%Y-%m-%d_%H:%M:%S", errors="coerce").to_numpy()


def _wrf_precipitation(dataset: xr.Dataset) -> xr.DataArray:
    """The sum of the schemes' totals since the run began, with any buckets that were emptied."""
    weights = dict.fromkeys(("RAINC", "RAINNC", "RAINSH"), 1.0)
    weights |= dict.fromkeys(("I_RAINC", "I_RAINNC"), max(0, dataset.attrs.get("BUCKET_MM", 0)))
    parts = [(dataset[name], weight) for name, weight in weights.items() if name in dataset]

    def read(step: int, window: Window) -> np.ndarray:
        return np.sum([weight * map_at(part, step, window) for part, weight in parts], axis=0)

    stamps = dataset["Time"].values
    start = _wrf_dates([str(dataset.attrs.get("SIMULATION_START_DATE"))])
    start = stamps[:1] if np.isnat(start[0]) else start
    period = times.to_seconds(stamps) - times.to_seconds(start)
    values = lazy_maps(read, WRF_DIMENSIONS, dataset["RAINNC"].shape)
    attrs = {"units": "mm", "cell_methods": "time: sum"}
    return xr.DataArray(values, times.intervals(("Time",), period, period), attrs=attrs)


def _from_wrf(dataset: xr.Dataset) -> list[xr.Dataset]:
    """With one place for each cell and dates along Time. Precipitation is a dataset of its own."""
    for name in {"XLAT", "XLONG", "XLAT_M", "XLONG_M"} & set(dataset.variables):
        places = dataset[name].variable
        if "Time" in places.dims and not places[0].equals(places[-1]):
            raise ValueError("its nest moves, so it has no one grid")
        dataset = dataset.assign_coords({name: places.isel(Time=0, missing_dims="ignore")})
    stamps = np.asarray(dataset.get("XTIME"))
    if "Times" in dataset.variables:
        stamps = _wrf_dates(dataset["Times"].values.astype(str).tolist())
    dataset = dataset.drop_vars(["Times", "XTIME"], errors="ignore")
    if stamps.dtype.kind != "M" or np.isnat(stamps).any():  # static files are of the year 0
        return [dataset]
    dataset = dataset.assign_coords(Time=stamps)
    if "T2" in dataset:
        dataset["T2"].attrs.setdefault("cell_methods", "time: point")
    if "RAINNC" not in dataset:
        return [dataset]
    return [dataset, xr.Dataset({"precipitation": _wrf_precipitation(dataset)}, dataset.coords)]


def _decoded(raw: xr.Dataset) -> list[xr.Dataset]:
    """By the CF conventions. Times that no calendar reads are left as numbers, to be replaced."""
    for name, array in dict(raw.variables).items():
        units = str(array.attrs.get("units", "")).lower()
        if origin := re.match(r"months? since (\d+)-(\d+)", units):
            calendar = str(array.attrs.get("calendar", "standard"))
            calendar = {"360": "360_day", "365": "noleap"}.get(calendar, calendar)
            year, month = map(int, origin.groups())
            for key in {name, array.attrs.get("bounds")} & set(raw.variables):
                seconds = _months_as_seconds(raw[key].values, year, month, calendar)
                attrs = raw[key].attrs | {"units": times.EPOCH, "calendar": calendar}
                raw[key] = raw[key].dims, seconds, attrs
            raw.attrs.setdefault("frequency", "mon")
        elif re.match(r"days since \d", units) and array.dtype.kind == "f":
            # An hour is no round share of a day, so files hold it to some seconds only.
            raw[name] = array.copy(data=np.round(array.values.astype(float) * 1440) / 1440)
        elif re.match(r"years? since|\w+ since \D", units):
            del array.attrs["units"]
    dataset = xr.decode_cf(raw, decode_coords="all", decode_timedelta=False)
    return _from_wrf(dataset) if set(WRF_DIMENSIONS) <= set(dataset.dims) else [dataset]


def _netcdf(path: Path) -> list[xr.Dataset]:
    # All readers of a file share one handle. Once one of two is closed, HDF5 crashes on the next
    # opening of a file that holds strings, as ERA5's do (Unidata/netcdf4-python#1444).
    version, lock = (path.stat().st_ino, path.stat().st_mtime_ns), NETCDF4_PYTHON_LOCK
    opener: Any = netCDF4.Dataset
    handle = CachingFileManager(opener, str(path.resolve()), lock=lock, manager_id=version)
    raw = xr.open_dataset(NetCDF4DataStore(handle), engine="store", decode_cf=False, cache=False)
    # The library reads the missing end of a classic file as zeros.
    stored = sum(array.size * array.dtype.itemsize for array in raw.variables.values())
    if head_of(path).startswith(b"CDF") and path.stat().st_size < stored:
        raise ValueError("it is cut short")
    return _decoded(raw)


def _zarr(path: Path) -> list[xr.Dataset]:
    if any(file.stat().st_size > LARGEST_METADATA for file in path.glob("[.z]*")):
        raise ValueError(f"its metadata are over {LARGEST_METADATA >> 20} MiB")
    raw = xr.open_dataset(path, engine="zarr", chunks=None, decode_cf=False, cache=False)
    return [check_finished(dataset, path) for dataset in _decoded(raw)]


def _grib(path: Path) -> list[xr.Dataset]:
    from finefield.data.grib import open_grib  # ecCodes is slow to import

    return open_grib(path.resolve(), path.stat().st_mtime_ns)


@functools.cache
def _unpacked(path: Path, modified: int) -> Path:
    """A copy in a temporary folder that lasts as long as the process. `modified` keys the cache."""
    folder = tempfile.mkdtemp(prefix="finefield-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    opener = next(f for start, f in COMPRESSIONS.items() if head_of(path).startswith(start))
    copy = Path(folder, re.sub(r"\.(gz|bz2)$", "", path.name))
    with opener(path) as source, copy.open("wb") as target:
        while block := source.read(1 << 24):
            target.write(block)
            if target.tell() > LARGEST_UNPACKED:
                raise ValueError(f"it unpacks to over {LARGEST_UNPACKED >> 30} GiB. Unzip it first")
    if head_of(copy).startswith(tuple(COMPRESSIONS)):
        raise ValueError("it is compressed twice. Unzip it first")
    return copy


def _compressed(path: Path) -> list[xr.Dataset]:
    copy = _unpacked(path.resolve(), path.stat().st_mtime_ns)
    try:
        return open_datasets(copy)
    except InputError as error:
        raise InputError(str(error).replace(str(copy), f"{path}, once unpacked,")) from None


def _raster(path: Path | str) -> list[xr.Dataset]:
    import rasterio
    import rioxarray

    with rasterio.open(path) as source:
        tags = [source.tags() | source.tags(band) for band in source.indexes]
        units = source.units[0]
        if source.transform.is_identity:
            raise ValueError("it is a picture that does not say where it lies")
    field = rioxarray.open_rasterio(path, mask_and_scale=True, cache=False)
    assert isinstance(field, xr.DataArray)
    lower = {key.lower(): value for key, value in tags[0].items()}
    units = units or lower.get("units") or lower.get("unit")
    kept = {key: lower[key] for key in ("standard_name", "cell_methods") if key in lower}
    field.attrs = kept | ({"units": units} if units else {})
    if not field.rio.crs:
        field = field.drop_vars("spatial_ref", errors="ignore")
    if all("DATE_TIME" in band for band in tags):
        stamps = pd.to_datetime([band["DATE_TIME"] for band in tags], format="ISO8601", utc=True)
        field = field.rename(band="time").assign_coords(time=stamps.tz_localize(None))
    return [field.to_dataset(name=Path(path).stem)]


def _zipped(path: Path) -> list[xr.Dataset]:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    rasters = [name for name in names if name.lower().endswith(RASTERS)]
    if len(rasters) != 1:
        raise InputError(f"{path} is a ZIP archive of {', '.join(names[:6])}. Unzip it first.")
    return _raster(f"/vsizip/{{{path.resolve()}}}/{rasters[0]}")


# Each format's reader, its first bytes, and the suffixes of files that may start otherwise.
FORMATS: dict[str, tuple[Callable[[Path], list[xr.Dataset]], tuple[bytes, ...], tuple[str, ...]]]
FORMATS = {
    "NetCDF": (_netcdf, (b"CDF", b"\x89HDF"), ()),
    "GRIB": (_grib, (b"GRIB",), (".grib", ".grib2", ".grb", ".grb2")),
    "a raster": (_raster, (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), RASTERS),
    "ZIP": (_zipped, (b"PK\x03\x04",), ()),
    "gzip or bzip2": (_compressed, tuple(COMPRESSIONS), ()),
    "Zarr": (_zarr, (), ()),
}


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def _format_of(path: Path) -> str:
    if path.is_dir():
        return "Zarr"
    head = head_of(path)
    by_content = [name for name, (_, starts, _) in FORMATS.items() if head.startswith(starts)]
    by_name = [name for name, (_, _, ends) in FORMATS.items() if path.suffix.lower() in ends]
    if not by_content + by_name:
        raise InputError(f"{path} is not NetCDF, Zarr, GRIB or GeoTIFF. Check the download.")
    return (by_content + by_name)[0]


def open_datasets(path: Path) -> list[xr.Dataset]:
    name = "a grid"
    try:
        name = _format_of(path)
        # The libraries warn of flaws that they then put up with, such as an absent grid mapping.
        with warnings.catch_warnings(action="ignore"):
            return FORMATS[name][0](path)
    except InputError, ImportError:
        raise
    except Exception as error:  # each library has error types of its own
        cause = (str(error) or type(error).__name__).splitlines()[0]
        raise InputError(f"Cannot read {path} as {name}: {cause}") from None
