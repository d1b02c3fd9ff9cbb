"""Time, memory and disk against size: python benchmarks/scale.py [PART ...]"""

import argparse
import ctypes
import os
import platform
import sys
import time
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import torch
from cases import Given, in_a_shell, in_python, mirrored, whole_sample
from pretend import pretend_gpu

import finefield
from finefield.runs.precision import precision_of
from finefield.runs.store import COMPRESSOR
from finefield.variables import VARIABLES

DATA = Path(os.environ.get("FINEFIELD_DATA", "../shared/data"))
MOST_RATIO, MOST_DIFFERENCE, MOST_GROWTH = 12, 0.05, 1.1
TENFOLD = {  # height, width, stations and dates
    "cells, 81² to 256²": ((81, 81, 65), (256, 256, 655)),
    "cells, 256² in one piece to 810² in 4 tiles": ((256, 256, 655), (810, 810, 6550)),
    "cells, 640² in 4 tiles to 2024² in 16": ((640, 640, 4096), (2024, 2024, 40960)),
    "dates, 1 to 10": ((256, 256, 655), (256, 256, 655, 10)),
    "observations, 655 to 6,550": ((256, 256, 655), (256, 256, 6550)),
    "observations, 10,000 to 100,000 on 1024²": ((1024, 1024, 10_000), (1024, 1024, 100_000)),
}


def ratios() -> bool:
    met = True
    for name, sizes in TENFOLD.items():
        small, large = (in_python(mirrored(*size))[0] for size in sizes)
        print(f"Ten times the {name}: {small:.2f} s to {large:.2f} s, {large / small:.1f} times")
        met &= large / small <= MOST_RATIO
    return met


def dates() -> bool:
    few, many = (in_a_shell(mirrored(256, 256, 655, n), "run.zarr")[:2] for n in (20, 200))
    for count, (seconds, peak) in ((20, few), (200, many)):
        print(f"{count} dates into Zarr: {peak:.2f} GiB, {seconds:.0f} s")
    return many[1] < MOST_GROWTH * few[1]


def sample() -> bool:
    seconds, peak, _ = in_a_shell(whole_sample(5000), "run.nc")
    print(f"621 x 1405, 5,000 stations, into NetCDF: {peak:.2f} GiB, {seconds:.0f} s")
    return peak < 3


def continent() -> bool:
    seconds, peak, _ = in_a_shell(mirrored(4201, 8401, 5000), "run.zarr")
    print(f"4201 x 8401, 5,000 stations, into Zarr: {peak:.2f} GiB, {seconds:.0f} s")
    return peak < 8


def seams() -> bool:
    given = whole_sample(5000)
    tiled, whole = (in_python(given, tile=tile)[1] for tile in (512, 2048))
    apart = abs(tiled["ensemble"] - whole["ensemble"]) / np.sqrt((whole["spread"] ** 2).mean())
    typical, dims = float(np.sqrt((apart**2).mean())), given.terrain.dims
    print(f"Tiled less whole, 621 x 1405: RMS {typical:.2%} of the spread, most {apart.max():.1%}")
    for dim in dims:
        ours, theirs = (
            np.sqrt((result["ensemble"].diff(dim) ** 2).mean({"member", *dims} - {dim}))
            for result in (tiled, whole)
        )
        print(f"  The steps along {dim} are at most {(ours / theirs).max():.4f} times the whole's")
    return typical < MOST_DIFFERENCE


def _alps() -> Any:
    from thermometers import alps  # it needs gridpp, which the other parts do without

    return alps(DATA)


def _swiss_dem(side: int) -> Given:
    """The Alps interpolated to 3 arc seconds, under one GFS forecast with its stations."""
    swiss = _alps()
    steps = (np.arange(side) - side / 2) / 1200
    near = swiss.terrain.sel(lat=slice(42, 51), lon=slice(3, 13)).fillna(0)
    terrain = near.interp(lat=46.6 + steps, lon=8.2 + steps).astype("f4")
    first = swiss.table[swiss.table["time"] == swiss.table["time"].min()]
    stations = first[["lon", "lat", "elevation", "value"]].drop_duplicates(["lon", "lat"])
    coarse = (swiss.coarse[0] - 273.15).drop_attrs(deep=False).assign_attrs(units="degC")
    return Given("temperature", coarse.drop_encoding(), terrain, stations, np.zeros((side, side)))


def fine(side: int = 1200) -> bool:
    """100 m cells against as many of 1 km, with as many stations."""
    dem, met = _swiss_dem(side), True
    both = dem, mirrored(side, side, len(dem.stations))
    seconds = [in_python(given)[0] for given in both]
    shell = [in_a_shell(given, "run.zarr") for given in both]
    for name, (small, large) in {
        "seconds in Python": seconds,
        "seconds into Zarr": [found[0] for found in shell],
        "GiB into Zarr": [found[1] for found in shell],
    }.items():
        print(f"{side}², {name}: {small:.2f} at 100 m, {large:.2f} at 1 km: {small / large:.2f}")
        met &= small / large <= 2
    return met


def fine_in_full() -> bool:
    return fine(4000)


def _keep_freed_memory() -> None:
    """As a GPU's allocator does. Unmapping its large tensors would count as the host's work."""
    most_mapped, trim_threshold = -4, -1  # from glibc's malloc.h
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(most_mapped, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)


def host() -> bool:
    """What a tiled run leaves to the host beside a pretend GPU, as a share of a CPU's own time."""
    given, threads = mirrored(400, 1000, 2000), torch.get_num_threads()
    torch.set_num_threads(1)  # so that CPU time is time

    def seconds(model: finefield.Downscaler) -> float:
        start = time.process_time()
        model.downscale(given.coarse, given.terrain, observations=given.stations)
        return time.process_time() - start

    in_python(mirrored(32, 32, 10))  # so that neither pays for imports
    whole = seconds(finefield.load_model(device="cpu"))
    _keep_freed_memory()
    with pretend_gpu() as gpu:
        model = finefield.load_model()
        gpu.seconds = gpu.overhead = 0
        left = seconds(model) - gpu.seconds - gpu.overhead
    torch.set_num_threads(threads)
    print(f"400 x 1000 in two tiles, 2,000 stations: {whole:.1f} s on one core")
    print(
        f"  {left:.2f} s stay on the host, {left / whole:.1%}, with {gpu.calls:,} calls to the GPU"
    )
    return left / whole < 0.1


def stores() -> bool:
    """Against float32 under Blosc's LZ4, as in result format 1. A chunk is one map here."""
    swiss, met = _alps(), True
    rain, summer = mirrored(256, 256, 655, variable="precipitation"), mirrored(256, 256, 655)
    table = swiss.table[swiss.table["draw"] == 0].drop(columns="draw")
    some = swiss.coarse[::8], swiss.terrain, swiss.settings.region, table
    for name, given, result in (
        ("Swiss series", None, finefield.load_model().downscale(*some)),
        ("Rockies", summer, in_python(summer)[1]),
        ("Rain", rain, in_python(rain)[1]),
    ):
        variable = VARIABLES[given.variable if given else "temperature"]
        stored, before, after = result.copy(deep=True), 0, 0
        for key in result.keys() & {"ensemble", "posterior_mean", "spread", "lapse_rate"}:
            stored[key].values = precision_of(key, variable).rounded(result[key].values)
            old, new = (r[key].values.reshape(-1, *r[key].shape[-2:]) for r in (result, stored))
            before += sum(len(numcodecs.Blosc().encode(chunk.copy())) for chunk in old)
            after += sum(len(COMPRESSOR.encode(chunk)) for chunk in new)
        moved = (stored["ensemble"] - result["ensemble"]).std()
        error = float(moved / (result["spread"] ** 2).mean() ** 0.5)
        print(f"{name}: {after / before:.2f} of the size; rounding is {error:.2%} of the spread")
        met &= after / before <= 0.5
        if given:
            change = given.crps(stored) / given.crps(result) - 1
            print(f"  The CRPS moves by {change:.3%}")
            met &= abs(change) < 0.01
    return met


if __name__ == "__main__":
    every = ratios, dates, sample, seams, continent, fine, fine_in_full, host, stores
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    sys.exit(int(False in [parts[name]() for name in parser.parse_args().parts]))
