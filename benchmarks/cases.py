"""Inputs of any size for the timings, and the two ways of running them."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil
import xarray as xr

import finefield
from finefield.diagnostics.skill import fair_crps

# A sample's date and cells, and the factor that it is coarsened by.
PATCHES = {
    "temperature": (0, np.s_[205:461, 280:536], 16),
    "precipitation": (16, np.s_[40:104, 10:74], 4),
}


class Given(NamedTuple):
    variable: str
    coarse: xr.DataArray
    terrain: xr.DataArray
    stations: pd.DataFrame
    truth: np.ndarray  # (y, x), the same on every date

    def crps(self, result: xr.Dataset) -> float:
        """Of the first date, over all cells."""
        members = result["ensemble"].isel(time=0, missing_dims="ignore").values
        known = np.isfinite(members[0] + self.truth)
        return fair_crps(members[:, known], self.truth[known])


def mirrored(
    height: int, width: int, stations: int, dates: int = 1, variable: str = "temperature"
) -> Given:
    """A patch of a sample, mirrored until it fills a grid of 30 arc seconds: no sea to skip."""
    sample, (date, patch, factor) = finefield.load_sample(variable), PATCHES[variable]
    truth, heights = (
        np.pad(field[patch].fillna(0), ((0, height), (0, width)), "symmetric")[:height, :width]
        for field in (sample.truth(date), sample.terrain)
    )
    grid = {"lat": 20 + np.arange(height) / 120, "lon": -130 + np.arange(width) / 120}
    terrain = xr.DataArray(heights.astype("f4"), grid, name="orog", attrs={"units": "m"})
    blocks = xr.DataArray(truth, grid).coarsen(lat=factor, lon=factor, boundary="trim").mean()
    days = pd.date_range("2020-06-01", periods=dates)
    coarse = blocks.expand_dims(time=days).astype("f4").rename(variable)
    coarse.attrs = {"units": sample.variable.units, "cell_methods": "time: mean"}
    chosen = np.random.default_rng(0).choice(truth.size, stations, replace=False)
    rows, columns = np.divmod(chosen, width)
    table = pd.DataFrame({"lon": grid["lon"][columns], "lat": grid["lat"][rows]})
    readings = pd.concat(table.assign(time=day, value=truth[rows, columns]) for day in days)
    return Given(variable, coarse, terrain, readings, truth)


def whole_sample(stations: int) -> Given:
    sample = finefield.load_sample()
    truth = sample.truth(0)
    cells = truth.drop_vars("time").to_dataframe("value").reset_index().dropna()
    table = cells.sample(stations, random_state=0)
    return Given("temperature", sample.coarse(0), sample.terrain, table, truth.values)


def timed(work: Callable[[], Any], least: float = 2.0) -> tuple[float, Any]:
    """The median seconds of up to five calls, as many as fit in `least`, and the last result."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < least:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def in_python(given: Given, **options: Any) -> tuple[float, xr.Dataset]:
    """A whole call, which keeps nothing but the loaded model from the one before."""
    model, inputs = finefield.load_model(given.variable), (given.coarse, given.terrain)
    return timed(lambda: model.downscale(*inputs, observations=given.stations, **options))


def in_a_shell(given: Given, out: str, *flags: str) -> tuple[float, float, float]:
    """The seconds of `finefield downscale`, its peak GiB with all its workers, and its CRPS."""
    with tempfile.TemporaryDirectory() as folder:
        given.coarse.to_netcdf(Path(folder, "coarse.nc"))
        given.terrain.to_netcdf(Path(folder, "terrain.nc"))
        given.stations.to_csv(Path(folder, "stations.csv"), index=False)
        line = (
            f"-m finefield.app downscale --model {given.variable} --coarse coarse.nc --terrain "
            f"terrain.nc --stations stations.csv --station-units {given.coarse.units} --out {out}"
        )
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(
            [sys.executable, *line.split(), *flags], cwd=folder, stdout=subprocess.DEVNULL
        )
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.05)
        seconds = time.perf_counter() - start
        with finefield.open_result(Path(folder, out)) as result:
            made = np.isfinite(result["posterior_mean"].values).mean()
            assert made > 0.99 * np.isfinite(given.terrain.values).mean(), "Maps are missing."
            return seconds, peak / 2**30, given.crps(result)
