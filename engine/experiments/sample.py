"""The embedded sample: four days of maximum temperature over the contiguous United States."""

import xarray as xr

from finefield.downscaler import asset
from finefield.experiments.testbed import Testbed
from finefield.settings import Region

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


def load_sample() -> Testbed:
    """`truth(day)`, `coarse(day)` and `climatology(day)` for days 0 to 3, and `terrain`.

    A day's climatology is the mean of the other three, which knows more than a real one would.
    """
    sample = xr.load_dataset(asset("temperature-sample.nc"))
    return Testbed.of({"sample": sample["tasmax"]}, sample["elevation"], climatology="other-days")
