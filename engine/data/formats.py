"""Files of each format as lazy datasets. A file is known by its first bytes, not by its name."""

import functools
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from finefield.data.stored import check_finished
from finefield.errors import InputError

RASTERS = (".tif", ".tiff", ".bil", ".bip", ".bsq", ".asc", ".img", ".hgt", ".vrt")
LARGEST_METADATA = 256 << 20
_DECODING = {"decode_coords": "all", "decode_timedelta": False, "cache": False}


def _netcdf(path: Path) -> list[xr.Dataset]:
    dataset = xr.open_dataset(path, engine="netcdf4", **_DECODING)  # type: ignore[arg-type]
    # The library reads the missing end of a classic file as zeros.
    arrays = dataset.variables.values()
    stored = sum(a.size * np.dtype(a.encoding.get("dtype", "S1")).itemsize for a in arrays)
    if _head(path).startswith(b"CDF") and path.stat().st_size < stored:
        raise ValueError("it is cut short")
    return [dataset]


def _zarr(path: Path) -> list[xr.Dataset]:
    if any(file.stat().st_size > LARGEST_METADATA for file in path.glob("[.z]*")):
        raise ValueError(f"its metadata are over {LARGEST_METADATA >> 20} MiB")
    dataset = xr.open_dataset(path, engine="zarr", chunks=None, **_DECODING)  # type: ignore[arg-type]
    return [check_finished(dataset, path)]


def _grib(path: Path) -> list[xr.Dataset]:
    return _indexed(path.resolve(), path.stat().st_mtime_ns)


@functools.lru_cache(maxsize=1)  # indexing is slow, and a file may also serve as its own land mask
def _indexed(path: Path, version: int) -> list[xr.Dataset]:
    """One dataset for each kind of level and step, with no index file left beside it."""
    from cfgrib import xarray_store

    options = {"indexpath": "", "errors": "raise", "time_dims": ("valid_time",)}
    try:
        return xarray_store.raw_open_datasets(str(path), options, decode_timedelta=False)
    except (ValueError, IndexError):  # parameters that do not fit one dataset
        return xarray_store.open_variable_datasets(str(path), options, decode_timedelta=False)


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
    "Zarr": (_zarr, (), ()),
}


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def _format_of(path: Path) -> str:
    if path.is_dir():
        return "Zarr"
    head = _head(path)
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
    except (InputError, ImportError):
        raise
    except Exception as error:  # each library has error types of its own
        cause = (str(error) or type(error).__name__).splitlines()[0]
        raise InputError(f"Cannot read {path} as {name}: {cause}") from None
