"""Rebuild assets/precipitation-sample.nc. assets/CREDITS.md says where the inputs come from.

python -m finefield.training.builders.rain_sample test_stageiv_xyt.nc temperature-sample.nc OUT.nc
"""

import sys

import numpy as np
import pyproj
import xarray as xr

# Stage IV's own grid, HRAP. Keeping it spares the rain's texture an interpolation.
HRAP = {
    "grid_mapping_name": "polar_stereographic",
    "latitude_of_projection_origin": 90.0,
    "straight_vertical_longitude_from_pole": -105.0,
    "standard_parallel": 60.0,
    "earth_radius": 6371200.0,
    "false_easting": 0.0,
    "false_northing": 0.0,
}
CELL = 4762.5  # m


def _axis(name: str, places: np.ndarray) -> tuple[str, np.ndarray, dict[str, str]]:
    """`places` is (cell along this axis, cell along the other)."""
    steps = CELL * np.arange(len(places)) * np.sign(places[-1, 0] - places[0, 0])
    first = places - steps[:, None]
    if np.ptp(first) > 0.02 * CELL:
        raise ValueError("The file is not on the HRAP grid.")
    attrs = {"standard_name": f"projection_{name}_coordinate", "units": "m"}
    return name, round(float(first.mean())) + steps, attrs


def build(stage_iv: str, temperature_sample: str, out: str) -> None:
    rain = xr.load_dataset(stage_iv)["Total_precipitation_surface_1_Hour_Accumulation"]
    x, y = pyproj.Proj(pyproj.CRS.from_cf(HRAP))(rain["lon"].values, rain["lat"].values)
    heights = xr.load_dataset(temperature_sample)["elevation"].fillna(0)  # the radar sees the sea
    heights = heights.interp(lat=rain["lat"], lon=rain["lon"])
    mapped = {"grid_mapping": "crs"}
    amount = {"standard_name": "lwe_thickness_of_precipitation_amount", "cell_methods": "time: sum"}
    sample = xr.Dataset(
        {
            "pr": (rain.dims, rain.values, amount | mapped | {"units": "mm"}),
            "elevation": (heights.dims, heights.values, heights.attrs | mapped),
        },
        {
            "time": rain["time"].values,
            "y": _axis("y", y),
            "x": _axis("x", x.T),
            "crs": ((), 0, HRAP),
        },
        {
            "source": "NOAA NCEP Stage IV; terrain by the PRISM Group, Oregon State University, "
            "https://prism.oregonstate.edu"
        },
    )
    packed = {"dtype": "int16", "_FillValue": -32767, "zlib": True, "complevel": 9}
    sample.to_netcdf(out, encoding={"pr": packed | {"scale_factor": 0.01}, "elevation": packed})


if __name__ == "__main__":
    build(*sys.argv[1:])
