"""Fields that are computed only where they are read, one map at a time.

Dask would do the same, but its import and its graphs cost more than reading a region does.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from finefield.core.observations import Window
from finefield.data import times

ReadMap = Callable[[int, Window], np.ndarray]  # a step and a window -> (y, x)
ORIGIN = ("source", "role", "level", "select")  # the keys of an encoding that a derived field keeps


class _Maps(BackendArray):
    def __init__(self, read: ReadMap, shape: tuple[int, ...]) -> None:
        self.read, self.shape, self.dtype = read, shape, np.dtype(np.float32)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._gather)

    def _gather(self, key: tuple[Any, ...]) -> np.ndarray:
        wanted = [np.arange(n)[part] for n, part in zip(self.shape, key, strict=True)]
        *steps, rows, columns = map(np.atleast_1d, wanted)
        values = np.empty([np.size(axis) for axis in wanted], np.float32)
        if values.size:
            window = slice(rows.min(), rows.max() + 1), slice(columns.min(), columns.max() + 1)
            maps = values.reshape(-1, len(rows), len(columns))
            for out, step in zip(maps, steps[0] if steps else [0], strict=True):
                out[:] = self.read(int(step), window)[rows - rows.min()][:, columns - columns.min()]
        return values.reshape([len(axis) for axis in wanted if axis.ndim])


def lazy_maps(read: ReadMap, dims: tuple[Hashable, ...], shape: tuple[int, ...]) -> xr.Variable:
    return xr.Variable(dims, indexing.LazilyIndexedArray(_Maps(read, shape)))


def origin_of(field: xr.DataArray) -> dict[str, str]:
    """The rest of an encoding packs values in a range that suits its own file only."""
    return {key: field.encoding[key] for key in ORIGIN if key in field.encoding}


def role_of(field: xr.DataArray) -> str:
    """The input that a field was given as, such as "coarse", for the remedies in messages."""
    return field.encoding.get("role", "field")


def derived(
    read: ReadMap, ground: xr.DataArray, timeline: xr.DataArray | None, like: xr.DataArray
) -> xr.DataArray:
    """A field with the grid of `ground`, the times of `timeline` and the attributes of `like`."""
    dims, shape = ground.dims[-2:], ground.shape[-2:]
    coords = {
        name: array.variable
        for name, array in ground.coords.items()
        if name == "crs" or set(array.dims) & set(dims)
    }
    if timeline is not None:
        for name in times.COORDINATES:
            if name in timeline.coords:
                coords[name] = timeline[name].variable
        if "time" in timeline.dims:
            dims, shape = ("time", *dims), (timeline.sizes["time"], *shape)
    field = xr.DataArray(lazy_maps(read, dims, shape), coords, name=like.name, attrs=like.attrs)
    field.encoding = origin_of(like)
    return field


def map_at(field: xr.DataArray, step: int, window: Window) -> np.ndarray:
    """A window of a canonical field's values. A field without a time axis serves every step."""
    return field.variable[(step, *window) if field.ndim == 3 else window].values


def combined(function: Callable[..., np.ndarray], *fields: xr.DataArray) -> xr.DataArray:
    """A function of the maps of fields that share a grid, with the first's times and attributes."""

    def read(step: int, window: Window) -> np.ndarray:
        return function(*(map_at(field, step, window) for field in fields))

    return derived(read, fields[0], fields[0], fields[0])


def retimed(
    field: xr.DataArray, steps: Sequence[int | None], timeline: xr.DataArray
) -> xr.DataArray:
    """The maps of these steps at the times of `timeline`. For None, the map is all missing."""

    def read(step: int, window: Window) -> np.ndarray:
        if (own := steps[step]) is None:
            return np.full([axis.stop - axis.start for axis in window], np.nan)
        return map_at(field, own, window)

    return derived(read, field, timeline, field)
