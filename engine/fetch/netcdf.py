"""Fetched grids as CF NetCDF."""

from pathlib import Path

import xarray as xr

from finefield.files import replacing

AXES = {
    "lat": {"standard_name": "latitude", "units": "degrees_north", "axis": "Y"},
    "lon": {"standard_name": "longitude", "units": "degrees_east", "axis": "X"},
}
HEIGHT = {"standard_name": "surface_altitude", "units": "m"}


def write(grid: xr.Dataset, path: Path, source: str) -> None:
    """Unpacked, since the archive's packing would be applied to whatever is derived from it."""
    grid = grid.drop_encoding().assign_attrs(Conventions="CF-1.11", source=source)
    for name, attributes in AXES.items():
        grid[name].attrs, grid[name].encoding = attributes, {"_FillValue": None}
    for field in grid.data_vars.values():
        if "lat" in field.dims:
            field.encoding = {"dtype": "float32", "zlib": True, "complevel": 1}
    if "time" in grid.dims:
        grid["time"].encoding = {"units": "hours since 1900-01-01", "dtype": "int32"}
    with replacing(path) as draft:
        grid.to_netcdf(draft, engine="netcdf4")
