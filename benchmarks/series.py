"""Long series, beside gridpp in the same run: python benchmarks/series.py DATA [maps points]

The series is the Alpine benchmark's 31 times with all their stations, on Switzerland at 1 km. A
year of hours repeats them under new dates. Nothing is scored, as these stations are test data.
gridpp is timed on its interpolation alone; Finefield from arrays or files to its result.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import gridpp
import numpy as np
import pandas as pd
import torch
import xarray as xr
from scipy import ndimage
from thermometers import LAPSE, alps

import finefield
from finefield.settings import Region

MEMBERS, NEIGHBOURS, GRIDPP_DATES = 8, 20, 2
OVER_ENSEMBLE, OVER_INTERPOLATION = 15, 25  # the targets, as ratios of seconds a date
YEAR, FIRST_HOURS, MOST_MINUTES = 8760, 3, 5


class Series(NamedTuple):
    coarse: xr.DataArray
    terrain: xr.DataArray
    stations: pd.DataFrame
    region: Region

    @property
    def places(self) -> pd.DataFrame:
        return self.stations.drop_duplicates("name")[["name", "lon", "lat", "elevation"]]

    def as_hours(self, count: int) -> Series:
        hours = pd.date_range("2023-01-01", periods=count, freq="h")
        coarse = self.coarse.isel(time=np.arange(count) % self.coarse.sizes["time"])
        stamps = {"time": coarse["time"].to_index(), "hour": hours}
        times = pd.DataFrame({name: index.tz_localize("UTC") for name, index in stamps.items()})
        stations = times.merge(self.stations).assign(time=lambda rows: rows.pop("hour"))
        return self._replace(coarse=coarse.assign_coords(time=hours), stations=stations)


def swiss(data: Path) -> Series:
    given = alps(data)
    columns = ["time", "name", "lon", "lat", "elevation", "value"]
    stations = given.table.loc[given.table["draw"] == 0, columns]
    return Series(given.coarse.load(), given.terrain.load(), stations, given.settings.region)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_python(series: Series, **options: object) -> float:
    model, (coarse, terrain, stations, region) = finefield.load_model(device="cpu"), series
    return seconds(lambda: model.downscale(coarse, terrain, region, stations, **options))


def in_a_shell(series: Series, flags: str) -> float:
    """With Python's start, the reading of the files and the writing of the result."""
    with tempfile.TemporaryDirectory() as folder:
        series.coarse.to_netcdf(Path(folder, "coarse.nc"))
        series.terrain.to_netcdf(Path(folder, "terrain.nc"))
        series.stations.to_csv(Path(folder, "stations.csv"), index=False)
        series.places.to_csv(Path(folder, "points.csv"), index=False)
        line = (
            "-m finefield.app downscale --coarse coarse.nc --terrain terrain.nc --stations "
            "stations.csv --station-units degC --device cpu --no-scores --out out.nc "
            f"--region {' '.join(map(str, series.region))} {flags}"
        )
        words = [sys.executable, *line.split()]
        return seconds(
            lambda: subprocess.run(words, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        )


def by_gridpp(series: Series, step: int) -> tuple[float, float]:
    """The seconds of its ensemble interpolation and of its plain one, at one time."""
    west, south, east, north = series.region
    terrain = series.terrain.sel(lon=slice(west, east), lat=slice(south, north))
    lon, lat = np.meshgrid(terrain["lon"], terrain["lat"])
    heights, coarse = terrain.fillna(0).values, series.coarse[step]
    rows = series.stations[series.stations["time"].dt.tz_localize(None) == coarse["time"].values]
    grid = gridpp.Grid(lat, lon, heights)
    stations = gridpp.Points(*rows[["lat", "lon", "elevation"]].to_numpy().T.copy())
    background = coarse.interp(lat=terrain["lat"], lon=terrain["lon"]).values - 273.15
    background += LAPSE * (heights - ndimage.uniform_filter(heights, 30))
    white = np.random.default_rng(0).normal(size=(MEMBERS, *heights.shape))
    members = background + 35 * ndimage.gaussian_filter(white, (0, 10, 10))
    at_stations = np.stack([gridpp.nearest(grid, stations, member) for member in members], -1)
    readings = stations, rows["value"].to_numpy(), np.full(len(rows), 0.5)
    how = gridpp.BarnesStructure(60e3, 600), NEIGHBOURS
    ensemble = grid, np.moveaxis(members, 0, -1).copy(), *readings, at_stations, *how
    plain = grid, background, *readings, gridpp.nearest(grid, stations, background), *how
    return (
        seconds(lambda: gridpp.optimal_interpolation_ensi(*ensemble)),
        seconds(lambda: gridpp.optimal_interpolation(*plain)),
    )


def maps(series: Series) -> bool:
    gridpp.set_omp_threads(torch.get_num_threads())
    ensemble, plain = np.min([by_gridpp(series, step) for step in range(GRIDPP_DATES)], axis=0)
    rows, dates = {}, series.coarse.sizes["time"]
    for name, only, theirs, target in (
        (f"{MEMBERS} members", None, ensemble, OVER_ENSEMBLE),
        ("mean and spread", "mean", plain, OVER_INTERPOLATION),
    ):
        found = in_python(series, only=only), in_a_shell(series, f"--only {only}" if only else "")
        for route, ours in zip(("Python", "command"), found, strict=True):
            rows[name, route] = {"s a date": ours / dates, "gridpp": theirs, "target": target}
    table = pd.DataFrame(rows).T
    table["ratio"] = table["gridpp"] / table["s a date"]
    print(table.round(3).to_string(), flush=True)
    return bool((table["ratio"] >= table["target"]).all())


def points(series: Series, hours: int) -> bool:
    """From fewer hours than a year's, the rest are taken at the cost of those beyond the start."""

    def timed(count: int) -> pd.Series:
        part = series.as_hours(count)
        ours = in_python(part, points=part.places, only="points")
        command = in_a_shell(part, "--points points.csv --only points")
        return pd.Series({"Python": ours, "command": command})

    long, start = timed(hours), timed(FIRST_HOURS)
    minutes = (long + (long - start) * (YEAR - hours) / (hours - FIRST_HOURS)) / 60
    print(f"Points alone, minutes for a year, from {hours:,} hours:", minutes.round(1).to_dict())
    return bool(minutes.max() < MOST_MINUTES)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["maps", "points"])
    parser.add_argument("--hours", type=int, default=YEAR, help="For points. Default: a year's.")
    arguments = parser.parse_args()
    series = swiss(arguments.data)
    parts = {"maps": lambda: maps(series), "points": lambda: points(series, arguments.hours)}
    met = [parts[name]() for name in arguments.parts]
    sys.exit(int(not all(met)))
