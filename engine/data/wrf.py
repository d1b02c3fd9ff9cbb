"""Raw WRF output in CF's terms."""

import numpy as np
import pandas as pd
import xarray as xr

from finefield.core.observations import Window
from finefield.data import times
from finefield.data.lazy import lazy_maps, map_at

DIMENSIONS = ("Time", "south_north", "west_east")


def _dates(texts: list[str]) -> np.ndarray:
    return pd.to_datetime(texts, format="%Y-%m-%d_%H:%M:%S", errors="coerce").to_numpy()


def _precipitation(dataset: xr.Dataset) -> xr.DataArray:
    """The sum of the schemes' totals since the run began, with any buckets that were emptied."""
    weights = dict.fromkeys(("RAINC", "RAINNC", "RAINSH"), 1.0)
    weights |= dict.fromkeys(("I_RAINC", "I_RAINNC"), max(0, dataset.attrs.get("BUCKET_MM", 0)))
    parts = [(dataset[name], weight) for name, weight in weights.items() if name in dataset]

    def read(step: int, window: Window) -> np.ndarray:
        return np.sum([weight * map_at(part, step, window) for part, weight in parts], axis=0)

    stamps = dataset["Time"].values
    start = _dates([str(dataset.attrs.get("SIMULATION_START_DATE"))])
    start = stamps[:1] if np.isnat(start[0]) else start
    period = times.to_seconds(stamps) - times.to_seconds(start)
    coords = {"period": ("Time", period, {"units": "s"}), "elapsed": ("Time", period)}
    attrs = {"units": "mm", "cell_methods": "time: sum"}
    return xr.DataArray(lazy_maps(read, DIMENSIONS, dataset["RAINNC"].shape), coords, attrs=attrs)


def as_cf(dataset: xr.Dataset) -> list[xr.Dataset]:
    """With one place for each cell and dates along Time. Precipitation is a dataset of its own."""
    for name in {"XLAT", "XLONG", "XLAT_M", "XLONG_M"} & set(dataset.variables):
        places = dataset[name].variable
        if "Time" in places.dims and not places[0].equals(places[-1]):
            raise ValueError("its nest moves, so it has no one grid")
        dataset = dataset.assign_coords({name: places.isel(Time=0, missing_dims="ignore")})
    if "Times" in dataset.variables:
        stamps = _dates(dataset["Times"].values.astype(str).tolist())
    elif "XTIME" in dataset.variables and times.is_time(dataset["XTIME"]):
        stamps = dataset["XTIME"].values
    else:
        return [dataset]
    dataset = dataset.drop_vars(["Times", "XTIME"], errors="ignore")
    if np.isnat(stamps).any():  # the year 0 of static files
        return [dataset]
    dataset = dataset.assign_coords(Time=stamps)
    if "T2" in dataset:
        dataset["T2"].attrs.setdefault("cell_methods", "time: point")
    if "RAINNC" not in dataset:
        return [dataset]
    return [dataset, xr.Dataset({"precipitation": _precipitation(dataset)}, dataset.coords)]
