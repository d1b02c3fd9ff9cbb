"""The embedded samples: days of maximum temperature, a hurricane's rain, and real stations."""

from dataclasses import dataclass
from typing import Literal, overload

import pandas as pd
import xarray as xr

from finefield.data import fields, times
from finefield.data.input_files import matched
from finefield.data.inputs import Inputs
from finefield.downscaler import asset
from finefield.errors import InputError
from finefield.experiments.testbed import Testbed
from finefield.settings import Preparation, Region
from finefield.variables import PRECIPITATION, TEMPERATURE

ENGINE = "netcdf4"  # or xarray takes over a second to import every reader that is installed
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
    sample = xr.load_dataset(asset("temperature-sample.nc"), engine=ENGINE)
    return Testbed.of({"sample": sample["tasmax"]}, sample["elevation"], climatology="other-days")


def _precipitation() -> Testbed:
    sample = xr.load_dataset(asset("precipitation-sample.nc"), engine=ENGINE, decode_coords="all")
    hours = times.with_periods(fields.canonical(sample["pr"], "Florence"))
    return Testbed.of(
        {"Florence": hours}, sample["elevation"], factor=4, coarse_error=0.3, variable=PRECIPITATION
    )


@dataclass(frozen=True, eq=False)
class StationSample:
    """Monthly means of the daily minima and maxima in and around Colorado, as observations."""

    terrain: xr.DataArray
    minima: pd.DataFrame
    maxima: pd.DataFrame

    def __repr__(self) -> str:
        stations, months = self.minima["name"].nunique(), self.minima["time"].nunique()
        return f"<StationSample: {stations} stations, {months} months>"

    def inputs(self, observations: pd.DataFrame) -> Inputs:
        """The terrain, at the times of one of its tables."""
        return matched({"terrain": self.terrain}, TEMPERATURE, Preparation(), observations)


def _stations() -> StationSample:
    sample = xr.load_dataset(asset("station-sample.nc"), engine=ENGINE)
    with xr.open_dataset(asset("temperature-sample.nc"), engine=ENGINE) as grids:
        terrain = grids["elevation"].sel(lat=slice(36.4, 41.6), lon=slice(-109.6, -100.9)).load()

    def table(name: str, statistic: str) -> pd.DataFrame:
        rows = sample[name].to_dataframe("value").dropna().reset_index().drop(columns="station")
        period = pd.to_timedelta(rows["time"].dt.days_in_month, "D")
        rows = rows.assign(value=rows["value"].round(1), statistic=statistic, period=period)
        rows.attrs = {
            "read_as": f"The sample's monthly means of the daily {statistic}.",
            "notes": [],
        }
        return rows

    return StationSample(terrain, table("tasmin", "minimum"), table("tasmax", "maximum"))


@overload
def load_sample(name: Literal["stations"]) -> StationSample: ...  # type: ignore[overload-overlap]
@overload
def load_sample(name: str = "temperature") -> Testbed: ...
def load_sample(name: str = "temperature") -> Testbed | StationSample:
    """An embedded sample, with its `terrain`. "temperature" and "precipitation" have `truth(i)`,
    `coarse(i)` and `climatology(i)`. "stations" has real readings, as `minima` and `maxima`.
    """
    samples = {"temperature": _temperature, "precipitation": _precipitation, "stations": _stations}
    if name not in samples:
        raise InputError(f"There is no sample {name!r}. Choose {', '.join(samples)}.")
    return samples[name]()  # type: ignore[return-value]
