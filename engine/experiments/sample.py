"""The embedded samples: four days of maximum temperature, and Hurricane Florence's rain."""

import xarray as xr

from finefield.data import fields, times
from finefield.downscaler import asset
from finefield.errors import InputError
from finefield.experiments.testbed import Testbed
from finefield.settings import Region
from finefield.variables import PRECIPITATION

# Each is 256 x 256 cells of the sample's grid.
BENCHMARK_REGIONS: dict[str, Region] = {
    "Rockies": (-114.34, 32.61, -103.70, 43.26),
    "Northwest": (-122.01, 38.24, -111.36, 48.89),
    "Plains": (-103.01, 33.03, -92.36, 43.68),
    "Appalachians": (-91.26, 30.95, -80.61, 41.60),
}
REGIONS: dict[str, Region] = {
    **BENCHMARK_REGIONS,
    "California": (-124.6, 32.4, -114.0, 42.1),
    "Colorado": (-109.1, 36.9, -102.0, 41.1),
    "Puget Sound": (-124.8, 46.0, -120.0, 49.0),
    "New England": (-74.0, 40.9, -66.8, 47.6),
    "Western states": (-124.9, 31.0, -102.0, 49.1),
}


def _temperature() -> Testbed:
    """A day's climatology is the mean of the other three, which knows more than a real one."""
    sample = xr.load_dataset(asset("temperature-sample.nc"))
    return Testbed.of({"sample": sample["tasmax"]}, sample["elevation"], climatology="other-days")


def _precipitation() -> Testbed:
    sample = xr.load_dataset(asset("precipitation-sample.nc"), decode_coords="all")
    hours = times.with_periods(fields.canonical(sample["pr"], "Florence"))
    return Testbed.of(
        {"Florence": hours}, sample["elevation"], factor=4, coarse_error=0.3, variable=PRECIPITATION
    )


SAMPLES = {"temperature": _temperature, "precipitation": _precipitation}


def load_sample(name: str = "temperature") -> Testbed:
    """An embedded sample, with `terrain`, and `truth(i)`, `coarse(i)` and `climatology(i)`."""
    if name not in SAMPLES:
        raise InputError(f"There is no sample {name!r}. Choose {' or '.join(SAMPLES)}.")
    return SAMPLES[name]()
