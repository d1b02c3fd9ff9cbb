"""How alike errors are from one day to the next."""

import numpy as np
import xarray as xr

from finefield.errors import InputError


def day_to_day(errors: xr.DataArray) -> float:
    """The correlation, about zero, between errors one day apart; pooled over all else."""
    times = errors.indexes["time"]
    later = times.get_indexer(times + np.timedelta64(1, "D").item())
    if (later < 0).all():
        raise InputError("No two of the times are one day apart. Give consecutive days.")
    first, second = errors.isel(time=later >= 0).values, errors.isel(time=later[later >= 0]).values
    both = np.isfinite(first + second)
    first, second = first[both].astype(float), second[both].astype(float)
    return float(first @ second / np.sqrt((first @ first) * (second @ second)))
