"""A result as a file, in the format that its name asks for."""

import csv
import filecmp
import json
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from finefield.data import fields, times
from finefield.data.grids import Curvilinear, Projected, grid_of, spacing
from finefield.data.places import Grid
from finefield.errors import InputError
from finefield.files import check_writable, replacing
from finefield.methods.validation import INTERVAL
from finefield.variables import VARIABLES

MOST_BANDS = 65_535  # TIFF's own limit
GEOTIFF = (".tif", ".tiff")
FORMULA = r"^(?=\s*[=+@-])"  # the start of a text that a spreadsheet would evaluate


def _netcdf(result: xr.Dataset, path: Path) -> None:
    result.to_netcdf(path, engine="netcdf4")


def _geotiff(result: xr.Dataset, path: Path) -> None:
    """Bands run through the times of posterior_mean, then of spread, then of each member.

    The file is built in memory, because libtiff can fail on its last write without an error.
    """
    import rasterio

    layers = {name: result[name] for name in ("posterior_mean", "spread")}
    layers |= {f"member {i}": member for i, member in enumerate(result.get("ensemble", ()))}
    layers = {name: fields.canonical(layer, "The result") for name, layer in layers.items()}
    mean = layers["posterior_mean"]
    grid, dates = grid_of(mean), times.dates_of(mean)
    check_destination(path, grid, len(layers) * len(dates), overwrite=True)
    dy, dx = spacing(grid.y), spacing(grid.x)
    profile = {
        "driver": "GTiff",
        "height": grid.shape[0],
        "width": grid.shape[1],
        "count": len(layers) * len(dates),
        "crs": result["crs"].attrs.get("crs_wkt", "EPSG:4326"),
        "transform": rasterio.Affine(dx, 0, grid.x[0] - dx / 2, 0, -dy, grid.y[-1] + dy / 2),
    }
    packing = {"interleave": "band", "compress": "deflate", "zlevel": 1, "bigtiff": "if_safer"}
    with rasterio.MemoryFile() as memory:
        with memory.open(dtype="float32", nodata=np.nan, **profile, **packing) as file:
            file.update_tags(**{k: v for k, v in result.attrs.items() if k != "Conventions"})
            if "unused_station" in result:
                unused = [
                    result[f"unused_{name}"].values.tolist() for name in ("station", "reason")
                ]
                file.update_tags(unused_station=json.dumps(list(zip(*unused, strict=True))))
            bands = iter(file.indexes)
            for name, layer in layers.items():
                for date, values in zip(dates, layer.values.reshape(-1, *grid.shape), strict=True):
                    file.write(values[::-1], band := next(bands))
                    file.set_band_description(band, f"{name} {date}".strip())
                    file.set_band_unit(band, layer.attrs["units"])
        path.write_bytes(memory.getbuffer())


WRITERS = {".nc": _netcdf, ".nc4": _netcdf, **dict.fromkeys(GEOTIFF, _geotiff)}


def check_destination(path: Path, grid: Grid, maps: int, *, overwrite: bool) -> None:
    """Refuse what could not be written, before the work is done."""
    check_writable(path, overwrite=overwrite)
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"{path} must end in .nc for NetCDF, .tif for GeoTIFF or .zarr for Zarr.")
    if path.suffix.lower() in GEOTIFF:
        if isinstance(grid, Curvilinear) or (
            isinstance(grid, Projected) and grid.crs.is_geographic
        ):
            raise InputError("GeoTIFF cannot hold a rotated or curvilinear grid. Write NetCDF.")
        if maps > MOST_BANDS:
            raise InputError(f"GeoTIFF holds {MOST_BANDS:,} bands, not {maps:,}. Write NetCDF.")


def write_result(result: xr.Dataset, path: Path, *, overwrite: bool = False) -> None:
    """The file appears whole or not at all."""
    with replacing(path) as draft:
        WRITERS[path.suffix.lower()](result, draft)
        check_writable(path, overwrite=overwrite)  # another run may have taken the name meanwhile


def _interval(result: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The 5th and 95th percentiles at the points; missing for a single member."""
    mean, spread = result["point_mean"], result["point_spread"].values
    if not any(v.accumulates and v.units == mean.attrs["units"] for v in VARIABLES.values()):
        return mean.values - INTERVAL * spread, mean.values + INTERVAL * spread
    # Weibull's positions, k / (n + 1), are those at which one more member would fall.
    ends = np.quantile(result["point_ensemble"].values, [0.05, 0.95], axis=0, method="weibull")
    low, high = np.where(np.isnan(spread), np.nan, ends)
    return low, high


def _points_table(result: xr.Dataset) -> pd.DataFrame:
    """A row for each point and time."""
    mean = result["point_mean"]
    dates = times.dates_of(mean)
    if any(":" in date for date in dates):
        dates = [date if ":" in date else f"{date} 00:00" for date in dates]
    places = pd.DataFrame(
        {
            "name": pd.Series(result["point_name"].values).str.replace(FORMULA, "'", regex=True),
            "lon": result["point_lon"].values,
            "lat": result["point_lat"].values,
            "elevation": result["point_elevation"].values.astype(float).round(1),
        }
    )
    low, high = _interval(result)
    values = {"mean": mean.values, "spread": result["point_spread"].values, "p05": low, "p95": high}
    columns = {name: array.ravel().astype(float).round(3) for name, array in values.items()}
    rows = places.merge(pd.DataFrame({"time": dates}), how="cross")
    return rows.assign(**columns, units=mean.attrs["units"])


def write_points(result: xr.Dataset, path: Path, *, overwrite: bool = False) -> None:
    """The result's points as CSV. A file that already holds just that may be written again."""
    with replacing(path) as draft:
        # Without a byte order mark, Excel misreads accents.
        options = {"index": False, "encoding": "utf-8-sig", "quoting": csv.QUOTE_NONNUMERIC}
        _points_table(result).to_csv(draft, **options)
        if not (path.is_file() and filecmp.cmp(draft, path, shallow=False)):
            check_writable(path, overwrite=overwrite)
