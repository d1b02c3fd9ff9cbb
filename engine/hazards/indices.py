"""Two measures of what counts as extreme: the local percentile and the heat index."""

import numpy as np
import xarray as xr

from finefield.data.fields import read_variable
from finefield.errors import InputError, Option
from finefield.settings import check_number
from finefield.variables import Variable

BLOCK_VALUES = 1 << 25  # sorted at once: 128 MiB
READ_VALUES = 1 << 21  # read at once, as converting units makes several copies


def _block_percentile(block: xr.DataArray, percentile: float, variable: Variable) -> np.ndarray:
    ordered = np.empty(block.shape, np.float32)
    steps = max(1, READ_VALUES // ordered[0].size)
    for first in range(0, len(block), steps):
        part = slice(first, first + steps)
        ordered[part] = read_variable(block[part], variable, "The archive")
    ordered.sort(axis=0)  # missing values go last; numpy's nanquantile would loop over the cells
    rank = (np.isfinite(ordered).sum(0, keepdims=True) - 1).clip(0) * percentile / 100
    low = np.take_along_axis(ordered, np.floor(rank).astype(int), 0)
    high = np.take_along_axis(ordered, np.ceil(rank).astype(int), 0)
    return (low + (high - low) * (rank % 1))[0]


def local_percentile(archive: xr.DataArray, percentile: float, variable: Variable) -> np.ndarray:
    """(time, y, x) -> (y, x), over the times at which each cell has a value."""
    check_number("percentile", percentile, 0, 100)
    if archive.sizes.get("time", 1) < 2:
        raise InputError("A percentile needs an archive of fine fields at several times.")
    rows = max(1, BLOCK_VALUES // (archive.shape[0] * archive.shape[2]))
    blocks = (archive[:, first : first + rows] for first in range(0, archive.shape[1], rows))
    found = [_block_percentile(block, percentile, variable) for block in blocks]
    return np.concatenate(found).astype(np.float32)


def heat_index(temperature: np.ndarray, humidity: np.ndarray) -> np.ndarray:
    """The US National Weather Service's, in degC, from maps in degC and in percent."""
    from metpy import calc  # takes seconds to import
    from metpy.units import units

    if np.isnan(humidity).all():
        raise InputError("The humidity has no values in the region at one of the times.")
    if ((humidity < 0) | (humidity > 110)).any():
        raise InputError(
            f"The humidity runs from {np.nanmin(humidity):.3g} to {np.nanmax(humidity):.3g}%. "
            "Give relative humidity, and check ",
            Option("units", "humidity"),
            ".",
        )
    relative = units.Quantity(np.minimum(humidity, 100), "percent")
    felt = calc.heat_index(units.Quantity(temperature, "degC"), relative, mask_undefined=False)
    return np.where(np.isfinite(humidity), felt.m_as("degC"), np.nan).astype(np.float32)
