"""Real ERA5 to 1 km over west Cornwall in May 2018, scored against HadUK-Grid.

Usage: python benchmarks/cornwall.py FOLDER, where FOLDER holds cornwall-2018-05.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from finefield import Settings, load_model
from finefield.data.inputs import Inputs
from finefield.data.reading import open_field
from finefield.diagnostics.skill import rmse
from finefield.settings import Preparation

STATIONS, NETWORKS = 20, 3
# Days from midnight give all 31. HadUK-Grid's minimum is of the 24 hours to 09 UTC, which the
# download holds for 30 of them.
DAYS = [("maximum", 0), ("minimum", 0), ("minimum", -15)]
METHODS = {
    0: ["bilinear", "first-guess", "kalman-sda"],
    STATIONS: ["kriging", "drift-kriging", "height-kriging", "kalman-sda"],
}
EXACT = 0.05  # K: the stations are cells of the truth


def open_inputs(folder: Path, statistic: str, start: int) -> Inputs:
    era5 = folder / "era5_-7_-3_49.5_51.5_may_2018.nc"
    return Inputs.of(
        open_field(era5).load(),
        open_field(folder / "dtmm.tif", "height", units="m").load(),
        coarse_land=open_field(era5, "land"),
        truth=open_field(folder / f"tas{statistic[:3]}1km.tif").load(),
        preparation=Preparation(daily=statistic, day_start=start),
    )


def stations_at(cells: np.ndarray, truth: np.ndarray, inputs: Inputs) -> pd.DataFrame:
    lon, lat = (places.ravel()[cells] for places in inputs.grid.lonlat())
    days = zip(inputs.dates, truth.reshape(len(truth), -1)[:, cells], strict=True)
    return pd.concat(pd.DataFrame({"lon": lon, "lat": lat, "value": v, "time": d}) for d, v in days)


def scores(result: xr.Dataset, truth: np.ndarray, hidden: np.ndarray) -> dict[str, float]:
    """Pooled over days and hidden cells. Results keep the DEM's order, north first."""
    wanted = truth[:, hidden]
    error = result["posterior_mean"].values[:, ::-1][:, hidden] - wanted
    found = {"rmse": rmse(error), "bias": error.mean()}
    if result.sizes["member"] > 1:
        found["spread / skill"] = rmse(result["spread"].values[:, ::-1][:, hidden]) / rmse(error)
    return found


def main(folder: Path) -> None:
    model, rows = load_model("temperature"), []
    for statistic, start in DAYS:
        inputs = open_inputs(folder / "cornwall-2018-05", statistic, start)
        assert inputs.truth is not None
        truth = inputs.truth.values
        known = np.isfinite(truth + inputs.terrain.values).all(0)
        for count, seed in [(0, 0), *((STATIONS, seed) for seed in range(NETWORKS))]:
            cells = np.random.default_rng(seed).choice(np.flatnonzero(known), count, replace=False)
            hidden, table = known.copy(), stations_at(cells, truth, inputs)
            hidden.flat[cells] = False
            for method in METHODS[count]:
                settings = Settings(method, obs_error=EXACT, represents="analysis")
                result = model.run(inputs, settings, table)
                case = {"daily": statistic, "start": start, "stations": count, "method": method}
                rows.append(case | scores(result, truth, hidden))
    table = pd.DataFrame(rows).groupby(list(case), sort=False).mean()
    print(table.to_string(float_format="{:.3f}".format, na_rep=""))
    print(result.attrs["notes"])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
