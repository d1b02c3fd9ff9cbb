"""A GPU against this machine's CPU: python benchmarks/gpu.py [series tiled]"""

import argparse
import sys
import time

import numpy as np
import torch
import xarray as xr
from cases import Given, mirrored
from torch.profiler import ProfilerActivity, profile

import finefield

MOST_MILLISECONDS = 10


def _run(model: finefield.Downscaler, given: Given) -> tuple[float, xr.Dataset]:
    start = time.perf_counter()
    result = model.downscale(given.coarse, given.terrain, observations=given.stations)
    return time.perf_counter() - start, result


def _compare(name: str, given: Given, first: Given) -> float:
    """Seconds for each date on the GPU. `first` warms each device up."""
    dates, found = given.coarse.sizes["time"], {}
    for device in ("cpu", "cuda"):
        model = finefield.load_model(device=device)
        _run(model, first)
        found[device] = _run(model, given)
    (slow, expected), (quick, result) = found.values()
    with profile(activities=[ProfilerActivity.CUDA]) as record:
        _run(model, first)
    kernels = [event for event in record.events() if event.device_type.name == "CUDA"]
    counted = first.coarse.sizes["time"]
    busy = sum(event.device_time for event in kernels) / 1e6 / counted * dates / quick
    apart = (result["ensemble"] - expected["ensemble"]) / expected["spread"]
    print(
        f"{name}, a date: {1000 * slow / dates:,.0f} ms on {torch.get_num_threads()} threads, "
        f"{1000 * quick / dates:,.1f} ms on the GPU, {slow / quick:.1f} times quicker\n"
        f"  {len(kernels) // counted:,} kernels keep it busy for {busy:.0%} of that\n"
        f"  The members differ by {float(np.sqrt((apart**2).mean())):.2%} of the spread in RMS"
    )
    return quick / dates


def series() -> bool:
    many, few = (mirrored(256, 256, 655, dates) for dates in (24, 3))
    return 1000 * _compare("256 x 256, 655 stations", many, few) < MOST_MILLISECONDS


def tiled() -> bool:
    given = mirrored(1024, 1536, 5000)
    _compare("1024 x 1536 in six tiles, 5,000 stations", given, given)
    return True


if __name__ == "__main__":
    parts = {part.__name__: part for part in (series, tiled)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    sys.exit(int(False in [parts[name]() for name in parser.parse_args().parts]))
