"""Rebuild assets/temperature-sample.nc. assets/CREDITS.md says where the two inputs come from.

python -m finefield.training.builders.temperature_sample ds.maxt.bin PRISMelevation.rda OUT.nc
"""

import sys

import numpy as np
import pandas as pd
import pygrib
import pyproj
import rdata
import xarray as xr
from scipy import ndimage

CELLS_PER_DEGREE = 24


def read_terrain(path: str) -> xr.DataArray:
    grid = rdata.read_rda(path, default_encoding="ascii")["PRISMelevation"]
    lat, lon = (np.round(grid[axis] * CELLS_PER_DEGREE) / CELLS_PER_DEGREE for axis in "yx")
    coords = {
        "lat": ("lat", lat, {"standard_name": "latitude", "units": "degrees_north"}),
        "lon": ("lon", lon, {"standard_name": "longitude", "units": "degrees_east"}),
    }
    attrs = {"standard_name": "surface_altitude", "units": "m"}
    return xr.DataArray(np.asarray(grid["z"]).T, coords, ("lat", "lon"), attrs=attrs)


def read_forecasts(path: str, terrain: xr.DataArray) -> xr.DataArray:
    """The Lambert conformal forecasts, interpolated bilinearly to the terrain's cells."""
    days, maps = [], []
    for message in pygrib.open(path):
        project = pyproj.Proj(message.projparams)
        lat, lon = message.latlons()
        west, south = project(lon[0, 0], lat[0, 0])
        x, y = project(*np.meshgrid(terrain["lon"], terrain["lat"]))
        places = (y - south) / message["DyInMetres"], (x - west) / message["DxInMetres"]
        kelvin = np.ma.filled(message.values, np.nan)
        maps.append(ndimage.map_coordinates(kelvin, places, order=1, cval=np.nan) - 273.15)
        days.append(message.validDate.date())
    attrs = {"standard_name": "air_temperature", "units": "degC", "cell_methods": "time: maximum"}
    coords = {"time": pd.to_datetime(days), "lat": terrain["lat"], "lon": terrain["lon"]}
    return xr.DataArray(np.stack(maps), coords, attrs=attrs)


def build(forecasts: str, elevation: str, out: str) -> None:
    terrain = read_terrain(elevation)
    tasmax = read_forecasts(forecasts, terrain)
    # PRISM puts the sea at exactly 0 m, and the forecasts end at the country's borders.
    land = tasmax.notnull().all("time") & terrain.notnull() & (terrain != 0)
    sample = xr.Dataset({"tasmax": tasmax.where(land), "elevation": terrain.where(land)})
    sample.attrs["source"] = (
        "NOAA National Digital Forecast Database; terrain by the PRISM Group, "
        "Oregon State University, https://prism.oregonstate.edu"
    )
    packed = {"dtype": "int16", "_FillValue": -32767, "zlib": True, "complevel": 9}
    days = {"scale_factor": np.float32(0.02), "chunksizes": (1, *terrain.shape)}
    sample.to_netcdf(out, encoding={"tasmax": packed | days, "elevation": packed})


if __name__ == "__main__":
    build(*sys.argv[1:])
