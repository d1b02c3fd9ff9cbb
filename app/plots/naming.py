"""What a map's values are called: their quantity, and the estimate that a method makes of it."""

import numpy as np
import xarray as xr

from finefield.data import times
from finefield.experiments.outcome import Outcome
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


def estimate_name(method: str, outcome: Outcome) -> str:
    """What a method's central map is. Only an ensemble that took in stations has a posterior."""
    estimate = outcome.estimate
    if method not in METHODS:
        return "Estimate"
    if not METHODS[method].is_ensemble:
        return WITHOUT_STATIONS.get(method, f"Estimate by {method}")
    if METHODS[method].mean_only is None:
        count = len(estimate.members)
        return f"Mean of {count} members" if count > 1 else "The only member"
    return "Posterior mean" if estimate.guidance and len(outcome.stations) else "Prior mean"
