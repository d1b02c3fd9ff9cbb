"""Moving a canonical field to another grid, lazily."""

import math
from collections.abc import Callable

import numpy as np
import xarray as xr
from scipy import ndimage

from finefield.core.observations import Window
from finefield.data import fields, times
from finefield.data.grids import grid_of, spacing
from finefield.data.lazy import derived, map_at
from finefield.data.places import SAME_CELL, Grid, Pair, near
from finefield.errors import InputError
from finefield.variables import Variable

STRIP = 1 << 21  # values read at once, so that a fine raster never has to fit in memory
SAMPLES = (4, 32)  # the fewest and most along a side of a cell that is averaged
Check = Callable[[xr.DataArray, str], object]  # raises InputError for bad values, given a label


def centred(field: xr.DataArray, lon: float) -> xr.DataArray:
    """A field that circles the globe, with its seam moved to the far side from `lon`."""
    if "lon" not in field.dims or spacing(field["lon"].values) * field.sizes["lon"] < 359.9:
        return field
    moved = near(field["lon"].values, lon)
    order = np.argsort(moved)
    return field.isel(lon=order).assign_coords(lon=moved[order])


def covering(positions: Pair, margin: float, shape: tuple[int, int]) -> Window | None:
    """The cells within `margin` of any of the positions; None if there are none."""
    if not all(np.isfinite(axis).any() for axis in positions):
        return None
    rows, columns = (
        slice(max(0, math.ceil(np.nanmin(p) - margin)), min(n, int(np.nanmax(p) + margin + 1)))
        for p, n in zip(positions, shape, strict=True)
    )
    return (rows, columns) if rows.start < rows.stop and columns.start < columns.stop else None


def strides(source: Grid, target: Grid, window: Window | None = None) -> np.ndarray:
    """(2, 2): the source's rows and columns that a step along each axis of the target crosses."""
    row, column = (axis.item() for axis in target.middle(window))
    steps = np.array([[-0.5, 0.5, 0, 0], [0, 0, -0.5, 0.5]])
    found = np.stack(source.positions_of(target, row + steps[0], column + steps[1]), axis=1)
    return found[1::2] - found[::2]


def coarsen(field: xr.DataArray, factors: tuple[int, int]) -> xr.DataArray:
    """Means of whole blocks of one map. A block with under half of its cells is missing."""
    down, across = factors
    blocks = dict(zip(field.dims, factors, strict=True))
    ground = xr.Dataset(coords=field.coords)
    if "lat" in field.coords and field["lat"].ndim == 2:
        ground = ground.assign_coords(lon=(field.dims, grid_of(field).lonlat()[0]))
    coords = ground.coarsen(blocks, boundary="trim").mean().coords
    shape = [field.sizes[dim] // factor for dim, factor in blocks.items()]

    def read(step: int, window: Window) -> np.ndarray:
        rows, columns = window
        width = columns.stop - columns.start
        band = slice(columns.start * across, columns.stop * across)
        count, strips = max(1, STRIP // (width * down * across)), []
        for start in range(rows.start, rows.stop, count):
            stop = min(start + count, rows.stop)
            cells = slice(start * down, stop * down), band
            values = map_at(field, 0, cells).reshape(-1, down, width, across)
            present = np.isfinite(values)
            total, number = np.where(present, values, 0).sum((1, 3), float), present.sum((1, 3))
            strips.append(total / np.where(2 * number >= down * across, number, np.nan))
        return np.concatenate(strips)

    return derived(read, xr.DataArray(np.broadcast_to(0, shape), coords, field.dims), None, field)


def _interpolated(field: xr.DataArray, step: int, positions: Pair, order: int) -> np.ndarray:
    """Missing wherever the nearest cell is."""
    places = np.stack(np.broadcast_arrays(*positions))
    places = np.where(np.abs(places - places.round()) <= SAME_CELL, places.round(), places)
    if (cut := covering(positions, 1, (field.shape[-2], field.shape[-1]))) is None:
        return np.full(places.shape[1:], np.nan)
    values = np.pad(map_at(field, step, cut).astype(float), 1, constant_values=np.nan)
    places = np.nan_to_num(places - np.reshape([a.start - 1 for a in cut], (2, 1, 1)), nan=0)

    def sample(array: np.ndarray, order: int) -> np.ndarray:
        return ndimage.map_coordinates(array, places, order=order, mode="nearest")

    present = np.isfinite(values).astype(float)
    weight = np.where(sample(present, 0) > 0, sample(present, order), np.nan)
    return sample(np.where(present, values, 0), order) / weight


def _averaged(
    field: xr.DataArray, step: int, target: Grid, window: Window, ratio: float, amount: bool
) -> np.ndarray:
    """The mean of evenly spread samples of the finer field that fall in each cell."""
    source, (rows, columns) = grid_of(field), target.cells(window)
    shape = rows.size, columns.size
    total, number = np.zeros((2, math.prod(shape)))
    cut = covering(source.positions_of(target, rows, columns), ratio + 1, source.shape)
    if cut is None:
        return np.full(shape, np.nan)
    parts = max(1, math.ceil(SAMPLES[0] / ratio - SAME_CELL))
    skip = 1 if amount else max(1, int(ratio // SAMPLES[1]))
    down, across = (
        (np.arange(a.start * parts, a.stop * parts, skip) + 0.5) / parts - 0.5 for a in cut
    )
    count = max(1, STRIP // (len(across) * skip**2))
    for strip in np.split(down, range(count, len(down), count)):
        at_rows, at_columns = (axis.round().astype(int) for axis in (strip, across))
        values = map_at(field, step, (slice(at_rows[0], at_rows[-1] + 1), cut[1]))
        values = values[at_rows - at_rows[0]][:, at_columns - cut[1].start]
        found = target.positions_of(source, strip[:, None], across[None])
        row, column = (np.floor(p + 0.5) - a.start for p, a in zip(found, window, strict=True))
        kept = (row >= 0) & (row < shape[0]) & (column >= 0) & (column < shape[1])
        kept &= np.isfinite(values)
        owner = (row * shape[1] + column)[kept].astype(int)
        total += np.bincount(owner, values[kept], len(total))
        number += np.bincount(owner, minlength=len(total))
    return (total / np.where(number, parts**2 if amount else number, np.nan)).reshape(shape)


def checked(field: xr.DataArray, check: Check, label: str) -> xr.DataArray:
    """`field`, with a check on every read: once averaged, a bad value may pass for a good one."""

    def read(step: int, window: Window) -> np.ndarray:
        part = field[(step, *window) if field.ndim == 3 else window]
        part = part.copy(deep=False, data=fields.raw_values(part, label))
        check(part, label)
        return part.values

    return derived(read, field, field, field)


def onto(
    field: xr.DataArray,
    terrain: xr.DataArray,
    label: str,
    *,
    amount: bool = False,
    check: Check = fields.checked_values,
) -> xr.DataArray:
    """`field` on the grid of a canonical `terrain`: averaged if finer, interpolated if coarser.

    An `amount` is a count per cell, such as people. It is shared out, so that totals are kept.
    `check` sees the values before they are resampled.
    """
    field = fields.canonical(field, label)
    if (same := fields.matched(field, terrain)) is not None:
        return same
    target = grid_of(terrain)
    field = centred(field, target.lonlat_at(*target.middle())[0].item())
    source, field = grid_of(field), checked(field, check, label)
    if not source.overlaps(target):
        raise InputError(
            f"{label} covers {source.describe()}, and the terrain {target.describe()}. "
            "They must overlap."
        )
    cells_in_one = abs(np.linalg.det(np.nan_to_num(strides(source, target))))
    ratio = math.sqrt(cells_in_one or math.prod(target.cell_km()) / math.prod(source.cell_km()))

    def read(step: int, window: Window) -> np.ndarray:
        if ratio > 1 + SAME_CELL:
            return _averaged(field, step, target, window, ratio, amount)
        positions = source.positions_of(target, *target.cells(window))
        if not amount:
            return _interpolated(field, step, positions, 1)
        share = abs(np.linalg.det(strides(source, target, window)))
        return share * _interpolated(field, step, positions, 0)

    return derived(read, terrain, field, field)


def variable_onto(
    field: xr.DataArray, terrain: xr.DataArray, variable: Variable, label: str
) -> xr.DataArray:
    """`onto`, refusing values that the variable cannot have before they are averaged away."""

    def check(part: xr.DataArray, label: str) -> None:
        if "period" not in part.coords:  # a climatology's rate has none of its own
            part = part.assign_coords(period=times.HOUR)
        fields.read_variable(part, variable, label)

    return onto(field, terrain, label, check=check)
