"""Time and memory against size: python benchmarks/scale.py [ratios dates sample continent seams]

Times are CPU seconds. Memory is the peak of the command and all its workers together.
"""

import argparse
import contextlib
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import xarray as xr

import finefield
from finefield.data.stored import open_result

MOST_RATIO, MOST_DIFFERENCE, MOST_GROWTH = 12, 0.05, 1.1
FACTOR = 24
Given = tuple[xr.DataArray, xr.DataArray, pd.DataFrame]


def synthetic(height: int, width: int, stations: int, dates: int = 1) -> Given:
    """The sample's Rockies, mirrored until they fill a grid of 30 arc seconds: no sea to skip."""
    hills = finefield.load_sample().terrain.values[205:461, 280:536].astype(np.float32)
    heights = np.pad(hills, ((0, height), (0, width)), "symmetric")[:height, :width]
    lat, lon = 20 + np.arange(height) / 120, -130 + np.arange(width) / 120
    terrain = xr.DataArray(heights, {"lat": lat, "lon": lon}, name="orog", attrs={"units": "m"})
    days, rng = pd.date_range("2020-06-01", periods=dates), np.random.default_rng(0)
    blocks = terrain.coarsen(lat=FACTOR, lon=FACTOR, boundary="trim").mean()
    coarse = (25 - 0.0065 * blocks).expand_dims(time=days).astype(np.float32).rename("tas")
    rows, columns = np.divmod(rng.choice(heights.size, stations, replace=False), width)
    table = pd.DataFrame({"lon": lon[columns], "lat": lat[rows]})
    usual = 25 - 0.0065 * heights[rows, columns] + np.sin(rows / 40) * np.cos(columns / 60)
    readings = [table.assign(time=d, value=usual + rng.normal(0, 0.7, stations)) for d in days]
    coarse.attrs = {"units": "degC", "cell_methods": "time: mean"}
    return coarse, terrain, pd.concat(readings)


def whole_sample(stations: int) -> Given:
    sample = finefield.load_sample()
    cells = sample.truth(0).drop_vars("time").to_dataframe("value").reset_index().dropna()
    return sample.coarse(0), sample.terrain, cells.sample(stations, random_state=0)


def command(given: Given, out: str, *flags: str) -> tuple[float, float]:
    """The peak GiB and the CPU seconds of `finefield downscale`."""
    with tempfile.TemporaryDirectory() as folder:
        given[0].to_netcdf(Path(folder, "coarse.nc"))
        given[1].to_netcdf(Path(folder, "terrain.nc"))
        given[2].to_csv(Path(folder, "stations.csv"), index=False)
        files = "--coarse coarse.nc --terrain terrain.nc --stations stations.csv"
        line = f"-m finefield.app downscale {files} --station-units degC --out {out}".split()
        before, peak = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), 0
        process = psutil.Popen(
            [sys.executable, *line, *flags], cwd=folder, stdout=subprocess.DEVNULL
        )
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.1)
        with open_result(Path(folder, out)) as result:
            made = np.isfinite(result["spread"].values).mean()
        assert made > 0.99 * np.isfinite(given[1].values).mean(), "Maps are missing."
        return peak / 2**30, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def ratios() -> bool:
    model = finefield.load_model()

    def seconds(*size: int) -> float:
        coarse, terrain, stations = synthetic(*size)
        start = time.process_time()
        model.downscale(coarse, terrain, observations=stations)
        return time.process_time() - start

    seconds(256, 256, 655)  # the first call pays for imports
    usual, met = seconds(256, 256, 655), True
    pairs = {
        "cells, 256² in one piece to 810² in 4 tiles": (usual, seconds(810, 810, 6550)),
        "cells, 640² in 4 tiles to 2024² in 16": (
            seconds(640, 640, 4096),
            seconds(2024, 2024, 40960),
        ),
        "dates, 1 to 10": (usual, seconds(256, 256, 655, 10)),
        "observations, 655 to 6,550": (usual, seconds(256, 256, 6550)),
    }
    for name, (small, large) in pairs.items():
        print(f"Ten times the {name}: {small:.1f} s to {large:.1f} s, {large / small:.1f} times")
        met &= large / small <= MOST_RATIO
    return met


def dates() -> bool:
    flags = "--workers=1", "--members=4", "--method=kalman", "--no-scores"
    few, many = (command(synthetic(256, 256, 100, n), "run.zarr", *flags)[0] for n in (10, 100))
    print(f"Peak memory into Zarr: {few:.2f} GiB for 10 dates, {many:.2f} GiB for 100")
    return many < MOST_GROWTH * few


def sample() -> bool:
    peak, seconds = command(whole_sample(5000), "run.nc")
    print(f"621 x 1405, 8 members, 5,000 stations, into NetCDF: {peak:.2f} GiB, {seconds:.0f} s")
    return peak < 3


def continent() -> bool:
    peak, seconds = command(synthetic(4201, 8401, 5000), "run.zarr", "--members=2", "--workers=1")
    print(f"4201 x 8401, 2 members, 5,000 stations, into Zarr: {peak:.2f} GiB, {seconds:.0f} s")
    return peak < 8


def seams() -> bool:
    model, (coarse, terrain, stations) = finefield.load_model(), whole_sample(5000)
    tiled, whole = (
        model.downscale(coarse, terrain, observations=stations, members=4, tile=tile)
        for tile in (512, 2048)
    )
    apart = abs(tiled["ensemble"] - whole["ensemble"]) / np.sqrt((whole["spread"] ** 2).mean())
    typical = float(np.sqrt((apart**2).mean()))
    print(f"Tiled less whole, 621 x 1405: RMS {typical:.2%} of the spread, most {apart.max():.1%}")
    for dim in terrain.dims:
        ours, theirs = (
            np.sqrt((result["ensemble"].diff(dim) ** 2).mean({"member", *terrain.dims} - {dim}))
            for result in (tiled, whole)
        )
        print(f"  The steps along {dim} are at most {(ours / theirs).max():.4f} times the whole's")
    return typical < MOST_DIFFERENCE


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ratios, dates, sample, seams, continent)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    sys.exit(int(False in [parts[name]() for name in parser.parse_args().parts]))
