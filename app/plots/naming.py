"""What a map's values are called: their quantity, and the estimate that a method makes of it."""

import json

import numpy as np
import xarray as xr

from finefield.data import times
from finefield.data.station_report import Fate
from finefield.methods import METHODS
from finefield.variables import Variable

WITHOUT_STATIONS = {"bilinear": "Interpolated coarse field", "first-guess": "First guess"}


def quantity_name(series: xr.DataArray, variable: Variable) -> str:
    """Such as "Daily maximum temperature". It says no more than the canonical `series` does."""
    statistic = "sum" if variable.accumulates else times.statistic_of(series)
    if statistic == "point":
        return variable.name.capitalize()
    name = variable.name if variable.accumulates else f"{statistic} {variable.name}"
    seconds = float(np.median(times.with_periods(series).coords.get("period", 0)))
    if seconds == 0:
        return name.capitalize()
    if seconds == times.HOUR:
        return f"Hourly {name}"
    if abs(seconds - times.DAY) <= times.HOUR:
        return f"Daily {name}"
    # A month's "maximum" may be its highest value or the mean of its days' highest.
    return f"{name.capitalize()} for {times.length_text(seconds)}"


def estimate_name(method: str, members: int, *, used_stations: bool) -> str:
    """What a method's central map is. Only an ensemble that took in stations has a posterior."""
    if method not in METHODS:
        return "Estimate"
    if not METHODS[method].is_ensemble:
        return WITHOUT_STATIONS.get(method, f"Estimate by {method}")
    if METHODS[method].mean_only is None:
        return f"Mean of {members} members" if members > 1 else "The only member"
    return "Posterior mean" if used_stations else "Prior mean"


def mean_name(result: xr.Dataset) -> str:
    """What a result's `posterior_mean` really is."""
    method = json.loads(result.attrs.get("settings", "{}")).get("method", "")
    has_readings = np.any(result.get("observation_fate", np.nan) == Fate.USED)
    used_stations = bool(has_readings and np.any(result.get("guidance", 0) > 0))
    return estimate_name(method, result.sizes.get("member", 1), used_stations=used_stations)


def faults_of(result: xr.Dataset, dates: int) -> list[str]:
    """What went wrong on each of a result's dates, if anything did."""
    flags = [
        np.broadcast_to(result.get(n, 0), dates) != 0 for n in ("diverged", "worse_than_prior")
    ]
    return np.select(flags, ["diverged", "worse than no stations"], "").tolist()
