"""Rebuild assets/projection-sample.nc from `iris-sample-data` and the temperature sample's terrain.

python -m finefield.training.builders.projection_sample OUT.nc
"""

import sys
from pathlib import Path

import iris_sample_data
import numpy as np
import xarray as xr

from finefield.downscaler import asset

SCENARIOS = ("A1B", "E1")
# Four by four whole cells of the projection, from Utah's canyons to Colorado's Front Range.
WEST, SOUTH, EAST, NORTH = -111.5625, 36.875, -104.0625, 41.875
MARGIN = 6  # degrees of the projection around them
CELLS_PER_DEGREE = 16  # factors of 20 and 30, within what the model was trained on
AXES = {
    "lat": {"standard_name": "latitude", "units": "degrees_north"},
    "lon": {"standard_name": "longitude", "units": "degrees_east"},
}


def read_scenario(name: str) -> xr.DataArray:
    path = Path(iris_sample_data.path, f"{name}_north_america.nc")
    field = xr.load_dataset(path)["air_temperature"].reset_coords(drop=True)
    field = field.assign_coords(longitude=field["longitude"] - 360).sel(
        latitude=slice(SOUTH - MARGIN, NORTH + MARGIN),
        longitude=slice(WEST - MARGIN, EAST + MARGIN),
    )
    field["latitude"].attrs, field["longitude"].attrs = AXES.values()
    field["time"].attrs = {"standard_name": "time"}
    field.attrs = {"standard_name": "air_temperature", "units": "K", "cell_methods": "time: mean"}
    return field.drop_encoding()


def read_terrain() -> xr.DataArray:
    """Each cell is the mean of six by six points, each read from the 4 km cell that holds it."""
    step = 1 / (6 * CELLS_PER_DEGREE)
    points = {
        axis: np.arange(low + step / 2, high, step)
        for axis, low, high in (("lat", SOUTH, NORTH), ("lon", WEST, EAST))
    }
    heights = xr.load_dataset(asset("temperature-sample.nc"))["elevation"]
    terrain = heights.sel(points, method="nearest").assign_coords(points)
    terrain = terrain.coarsen(lat=6, lon=6).reduce(np.mean).round().drop_encoding()
    for axis, attributes in AXES.items():
        terrain[axis].attrs = attributes
    return terrain.assign_attrs(standard_name="surface_altitude", units="m")


def build(out: str) -> None:
    sample = xr.Dataset({name: read_scenario(name) for name in SCENARIOS})
    sample["elevation"] = read_terrain()
    sample.attrs["source"] = (
        "Met Office Unified Model 6.05, British Crown copyright, Open Government Licence; "
        "terrain by the PRISM Group, Oregon State University, https://prism.oregonstate.edu"
    )
    packed = {"dtype": "int16", "_FillValue": -32767, "zlib": True, "complevel": 9}
    kelvin = packed | {"scale_factor": 0.01, "add_offset": 280.0}
    sample.to_netcdf(out, encoding={"elevation": packed, **dict.fromkeys(SCENARIOS, kelvin)})


if __name__ == "__main__":
    build(*sys.argv[1:])
