"""Without gauges, the members' mean rain over the coarse field's, on small grids of flat terrain.

Usage: python benchmarks/rain_amount.py DATA [METHOD [DRAWS]], where DATA holds rain/.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import finefield
from finefield.downscaler import Downscaler
from finefield.methods.base import BATCH_CELLS

FACTOR, SIDE = 4, 6  # fine cells per coarse cell; coarse cells per side
PEAKS = (1, 5, 25, 200)  # mm
HEAVY = 25  # mm
MEMBERS = 250  # per seed


def made_storms() -> Iterator[tuple[str, np.ndarray]]:
    rows, columns = np.indices((SIDE, SIDE)) - SIDE // 2
    for peak in PEAKS:
        yield f"uniform, {peak} mm", np.full((SIDE, SIDE), float(peak))
        yield f"peaked, {peak} mm", peak * np.exp(-(rows**2 + columns**2) / 2)


def real_storms(data: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Each storm of 2002 around its wettest coarse cell: its 24 hours, and its wettest hour."""
    hours = xr.open_dataset(data / "rain" / "stage4-iowa-hourly.nc")["pr"].sel(time="2002")
    hours = hours.coarsen(lat=FACTOR, lon=FACTOR).mean()
    for first in range(0, len(hours), 24):
        storm = hours[first : first + 24]
        wettest = storm[int(storm.max(("lat", "lon")).argmax("time"))]
        for name, rain in (("day", storm.sum("time").values), ("hour", wettest.values)):
            centre = np.array(np.unravel_index(np.nanargmax(rain), rain.shape))
            top, left = (centre - SIDE // 2).clip(0, np.array(rain.shape) - SIDE)
            date = np.datetime_as_string(storm["time"].values[0], "D")
            yield f"{date}, {name}", rain[top : top + SIDE, left : left + SIDE]


def measure(model: Downscaler, rain: np.ndarray, method: str, draws: int) -> dict[str, float]:
    steps = 0.04 * np.arange(SIDE * FACTOR)
    places = {"lat": 42 + steps, "lon": -93 + steps}
    terrain = xr.DataArray(np.full((len(steps),) * 2, 300.0), places, attrs={"units": "m"})
    coarse = terrain.coarsen(lat=FACTOR, lon=FACTOR).mean().copy(data=rain)
    coarse.attrs = {"units": "mm"}
    results = (
        model.downscale(coarse, terrain, method=method, members=MEMBERS, seed=seed)
        for seed in range(draws // MEMBERS)
    )
    blocks = np.concatenate([r.ensemble.coarsen(lat=FACTOR, lon=FACTOR).mean() for r in results])
    totals, heavy = blocks.mean((1, 2)) / rain.mean(), rain >= min(HEAVY, rain.max())
    return {
        "total": totals.mean(),
        "its standard error": totals.std() / len(totals) ** 0.5,
        "spread of the total": totals.std(),
        "heavy cells, or the peak": blocks[:, heavy].mean() / rain[heavy].mean(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("method", nargs="?", default="kalman-sda")
    parser.add_argument("draws", nargs="?", type=int, default=2000)
    arguments = parser.parse_args()
    BATCH_CELLS["cpu"] = 1 << 17  # on grids this small, batches are quicker on a CPU too
    shipped, storms = finefield.load_model("precipitation"), [*made_storms()]
    storms += real_storms(arguments.data)
    rows = {name: measure(shipped, x, arguments.method, arguments.draws) for name, x in storms}
    print(pd.DataFrame(rows).T.round(3).to_string())
