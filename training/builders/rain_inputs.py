"""The inputs that the recipe `precipitation` needs, made from its radar files.

python -m finefield.training.builders.rain_inputs DATA

Hours are summed to longer steps, and 1 km cells averaged to 2 km, so that the networks see the
scales between. Each grid gets a terrain. Only southern Germany has a real one, so the whole
country is given a flat one too. Iowa's storms of 2003 are test data, and are left out.
"""

import sys
from pathlib import Path

import numpy as np
import xarray as xr

from finefield.data.grids import grid_of

SOUTH = {"y": slice(0, 310), "x": slice(150, 800)}  # the radar's cells below 50 N
HOUR = np.timedelta64(1, "h")


def summed(hourly: xr.Dataset, hours: int) -> xr.Dataset:
    """Totals of successive hours. Each storm's length must be a multiple of `hours`."""
    rain = hourly["pr"].coarsen(time=hours, coord_func="max").reduce(np.sum, keep_attrs=True)
    ends = rain["time"].values
    bounds = ("time", "nv"), np.stack([ends - hours * HOUR, ends], axis=1)
    return hourly.drop_dims("time").assign(pr=rain, time_bounds=bounds)


def halved(radar: xr.Dataset) -> xr.Dataset:
    rain = radar["pr"].coarsen(y=2, x=2).reduce(np.mean, keep_attrs=True)
    return radar.drop_dims(["y", "x"]).assign(pr=rain)


def terrain_under(rain: xr.Dataset, heights: xr.DataArray | None) -> xr.Dataset:
    """The nearest of `heights` for each cell, or else flat."""
    field = rain.set_coords([name for name in rain if name == "crs"])["pr"][0]
    values = np.full(field.shape, 200.0)
    if heights is not None:
        grid = grid_of(field)
        places = np.broadcast_arrays(*grid.lonlat_at(*grid.cells((slice(None),) * 2)))
        lon, lat = (xr.DataArray(degrees) for degrees in places)
        values = heights.sel(lon=lon, lat=lat, method="nearest").values
    mapping = {"grid_mapping": "crs"} if "crs" in rain else {}
    return rain.drop_dims("time").assign(elevation=(field.dims, values, {"units": "m", **mapping}))


def main(folder: Path) -> None:
    out = folder / "derived"
    out.mkdir(exist_ok=True)
    iowa, hourly, daily = (
        xr.load_dataset(folder / "rain" / f"{name}.nc").drop_encoding()
        for name in ("stage4-iowa-hourly", "radolan-hourly", "radolan-daily")
    )
    america = xr.load_dataset(folder / "conus" / "elevation.nc")["elevation"]
    europe = xr.load_dataset(folder / "thermometers" / "terrain.nc")["elevation"]
    iowa = iowa.sel(time="2002")
    files = {
        "iowa-terrain": terrain_under(iowa, america),
        **{f"iowa-{hours}h": summed(iowa, hours) for hours in (1, 3, 6, 24)},
        "germany-terrain": terrain_under(daily, None),
        "germany-4h": summed(hourly.sel(time="2022"), 4),
        "germany-south-terrain": terrain_under(daily.isel(SOUTH), europe),
        "germany-2km-terrain": terrain_under(halved(daily), None),
        "germany-2km-1h": halved(hourly),
        "germany-2km-24h": halved(daily),
    }
    for name, dataset in files.items():
        encoding = {variable: {"zlib": True} for variable in dataset if variable != "crs"}
        if "time" in dataset:
            dataset["time"].attrs["bounds"] = "time_bounds"
            encoding["time"] = {"units": "minutes since 2000-01-01"}  # type: ignore[dict-item]
        dataset.to_netcdf(out / f"{name}.nc", encoding=encoding)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
