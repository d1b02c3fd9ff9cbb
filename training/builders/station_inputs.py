"""Two kinds of input that the recipe `thermometers` needs, made from its station tables.

python -m finefield.training.builders.station_inputs DATA

Daily means are the midpoints of minima and maxima. The Pacific Northwest's forecasts are given only
at the stations, so they are brought to sea level, gridded, and lifted to the grid's terrain.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.interpolate import griddata

from finefield.core.networks.stations import STANDARD_LAPSE

MODEL_CELLS, COARSE_CELLS = 3, 6  # of the 4 km terrain: the forecasts' 12 km, and a quarter degree
BOX = {"lon": slice(-125, -114.5), "lat": slice(40.5, 49.5)}


def daily_means(table: pd.DataFrame) -> pd.DataFrame:
    means = table.assign(tmean=(table["tmin"] + table["tmax"]) / 2)
    return means[["name", "lon", "lat", "elevation", "time", "tmean"]].dropna(subset="tmean")


def gridded_forecasts(table: pd.DataFrame, terrain: xr.DataArray) -> xr.DataArray:
    heights = terrain.sel(BOX) / 1000
    seen = heights.rolling(lat=MODEL_CELLS, lon=MODEL_CELLS, center=True, min_periods=1).mean()
    own = seen.interp(lon=xr.DataArray(table["lon"]), lat=xr.DataArray(table["lat"])).values
    table = table.assign(level=table["forecast"] - STANDARD_LAPSE * own).dropna(subset="level")
    blocks = heights.coarsen(lat=COARSE_CELLS, lon=COARSE_CELLS, boundary="trim").mean()
    nodes, maps = tuple(np.meshgrid(blocks["lon"], blocks["lat"])), []
    for time, rows in table.groupby("time"):
        known = rows[["lon", "lat"]].to_numpy(), rows["level"].to_numpy()
        inside, outside = (griddata(*known, nodes, method) for method in ("linear", "nearest"))
        field = np.where(np.isnan(inside), outside, inside) + STANDARD_LAPSE * blocks
        maps.append(field.expand_dims(time=[pd.Timestamp(time).tz_localize(None)]))
    forecasts = xr.concat(maps, "time").rename("t2m").astype(np.float32)
    forecasts.attrs = {"units": "degC", "cell_methods": "time: point"}
    return forecasts


def main(folder: Path) -> None:
    tables, out = folder / "thermometers", folder / "derived"
    out.mkdir(exist_ok=True)
    for name in ("gsod-2011-07.parquet", "trentino.parquet"):
        daily_means(pd.read_parquet(tables / name)).to_parquet(out / name)
    terrain = xr.open_dataset(folder / "conus" / "elevation.nc")["elevation"]
    gridded_forecasts(pd.read_parquet(tables / "pnw-2004.parquet"), terrain).to_netcdf(
        out / "pnw-2004.nc"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
