"""Minima and maxima in one result, under the names tasmin and tasmax.

Those two are the members. Any other variable V of a plain result is tasmin_V and tasmax_V, as is
each attribute that the two runs need not share.
"""

import numpy as np
import xarray as xr

from finefield.data import times
from finefield.errors import InputError, Option

NAMES = {"minimum": "tasmin", "maximum": "tasmax"}
ORDERED = ("ensemble", "posterior_mean", "point_ensemble", "point_mean")
OWN_DIMS = ("observation", "unused")
OWN_ATTRIBUTES = ("settings", "inputs", "read_as", "notes", "leave_one_out")


def is_pair(result: xr.Dataset) -> bool:
    return all(f"{name}_settings" in result.attrs for name in NAMES.values())


def _renaming(name: str, own: list[str]) -> dict[str, str]:
    return {old: name if old == "ensemble" else f"{name}_{old}" for old in own}


def one_extreme(result: xr.Dataset, statistic: str) -> xr.Dataset:
    """The "minimum" or the "maximum" of a result that has both, as a result of its own."""
    if statistic not in NAMES or not is_pair(result):
        raise InputError("Choose the minimum or the maximum of a result that has both.")
    name = NAMES[statistic]
    (other,) = set(NAMES.values()) - {name}
    part = result.drop_vars([key for key in map(str, result.variables) if key.startswith(other)])
    own = [key for key in map(str, {*part.variables, *part.dims}) if key.startswith(f"{name}_")]
    names = {key: key.removeprefix(f"{name}_") for key in own}
    part = part.rename(names | {name: "ensemble"} if name in part else names)
    if "time_bounds" in part:
        part["time"].attrs = part["time"].attrs | {"bounds": "time_bounds"}
    attrs = {key: value for key, value in result.attrs.items() if not key.startswith(other)}
    part.attrs = {key.removeprefix(f"{name}_"): value for key, value in attrs.items()}
    part.attrs["notes"] = attrs[f"{name}_notes"]
    return part


def shared_days(minima: xr.DataArray, maxima: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """Each series' steps on the dates that both have. They may be stamped at different hours."""
    lows, highs = ([date[:10] for date in times.dates_of(field)] for field in (minima, maxima))
    _, ours, theirs = np.intersect1d(lows, highs, return_indices=True)
    if not len(ours):
        raise InputError("The minima and the maxima have no date in common.")
    if all(times.is_dated(field) and "period" in field.coords for field in (minima, maxima)):
        (begins, ends), (starts, stops) = times.spans_of(minima), times.spans_of(maxima)
        if ((ends[ours] < starts[theirs]) | (stops[theirs] < begins[ours])).any():
            raise InputError(
                "A date's minimum and maximum must be of days that overlap or meet. Bring their ",
                Option("day_start"),
                " within 24 hours of each other.",
            )
    return ours, theirs


def paired(minima: xr.Dataset, maxima: xr.Dataset) -> xr.Dataset:
    """Two results of the same dates as one. Where a minimum is above its maximum they swap, which
    keeps the day's mean. Maps that are Dask arrays stay so."""
    parts = {"tasmin": minima.copy(), "tasmax": maxima.copy()}
    for name in minima.data_vars.keys() & set(ORDERED):
        low, high = minima[name].data, maxima[name].data
        parts["tasmin"][name].data = np.where(low > high, high, low)
        parts["tasmax"][name].data = np.where(low > high, low, high)
    result, attrs = xr.Dataset(), dict(minima.attrs)
    for name, part in parts.items():
        part = part.reset_coords([key for key in ("time_bounds",) if key in part.coords])
        own = [*map(str, part.data_vars), *(dim for dim in OWN_DIMS if dim in part.dims)]
        result = result.assign(part.rename(_renaming(name, own)).drop_vars("time", errors="ignore"))
        attrs |= {f"{name}_{key}": part.attrs[key] for key in OWN_ATTRIBUTES if key in part.attrs}
    if "time" in minima.coords:
        time = minima["time"].variable.copy()
        time.attrs.pop("bounds", None)  # each extreme has its own
        time.encoding.pop("bounds", None)
        result = result.assign_coords(time=time)
    notes = [f"{n}: {line}" for n, p in parts.items() for line in p.attrs["notes"].splitlines()]
    attrs = {key: value for key, value in attrs.items() if key not in OWN_ATTRIBUTES}
    attrs.pop("finefield_run", None)
    return result.assign_attrs(attrs, title="Downscaled minima and maxima", notes="\n".join(notes))
