"""Time and memory against size: python benchmarks/scale.py [ratios dates sample seams continent]"""

import argparse
import sys

import numpy as np
from cases import in_a_shell, in_python, mirrored, whole_sample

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


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ratios, dates, sample, seams, continent)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    sys.exit(int(False in [parts[name]() for name in parser.parse_args().parts]))
