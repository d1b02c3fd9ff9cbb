"""Thresholds that follow the local climate."""

import numpy as np
import xarray as xr

from finefield.data.fields import read_variable
from finefield.errors import InputError
from finefield.settings import check_number
from finefield.variables import Variable

BLOCK_VALUES = 1 << 25  # read at once


def local_percentile(archive: xr.DataArray, percentile: float, variable: Variable) -> np.ndarray:
    """(time, y, x) -> (y, x), over the times at which each cell has a value."""
    check_number("percentile", percentile, 0, 100)
    if archive.sizes.get("time", 1) < 2:
        raise InputError("A percentile needs an archive of fine fields at several times.")
    rows, found = max(1, BLOCK_VALUES // (archive.shape[0] * archive.shape[2])), []
    for first in range(0, archive.shape[1], rows):
        # Sorting puts missing values last; numpy's nanquantile would loop over the cells.
        ordered = np.sort(
            read_variable(archive[:, first : first + rows], variable, "The archive"), axis=0
        )
        rank = (np.isfinite(ordered).sum(0, keepdims=True) - 1).clip(0) * percentile / 100
        low, high = (
            np.take_along_axis(ordered, f(rank).astype(int), 0) for f in (np.floor, np.ceil)
        )
        found.append((low + (high - low) * (rank % 1))[0])
    return np.concatenate(found).astype(np.float32)
