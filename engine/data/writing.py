"""A result as a file, in the format that its name asks for."""

import json
from pathlib import Path

import numpy as np
import xarray as xr

from finefield.data import fields, times
from finefield.data.grids import Curvilinear, Projected, grid_of, spacing
from finefield.data.places import Grid
from finefield.errors import InputError
from finefield.files import check_writable, replacing

MOST_BANDS = 65_535  # TIFF's own limit
GEOTIFF = (".tif", ".tiff")


def _netcdf(result: xr.Dataset, path: Path) -> None:
    result.to_netcdf(path, engine="netcdf4")


def _geotiff(result: xr.Dataset, path: Path) -> None:
    """Bands run through the times of posterior_mean, then of spread, then of each member.

    The file is built in memory, because libtiff can fail on its last write without an error.
    """
    import rasterio

    layers = {name: result[name] for name in ("posterior_mean", "spread")}
    layers |= {f"member {i}": member for i, member in enumerate(result["ensemble"])}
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
