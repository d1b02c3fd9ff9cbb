"""A fine reference, as means over the cells of a climate model."""

import math
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from scipy import sparse

from finefield.core.observations import Window
from finefield.data import fields, series, times
from finefield.data.formats import open_datasets
from finefield.data.grid_file import GridFile
from finefield.data.grids import grid_of
from finefield.data.inputs import Inputs
from finefield.data.places import Grid
from finefield.data.reading import expand, from_dataset, open_grid, with_lost_bounds
from finefield.data.resampling import centred, covering
from finefield.errors import InputError
from finefield.variables import Variable

LABEL = "The reference"
MOST_PLACES = 1 << 20  # of the terrain's cells, at which the reference is read
MARGIN = 5  # coarse cells around the terrain, which interpolation and the lapse rate look at
COVERED = 0.9  # the share of a coarse cell's terrain at which the reference must have values


def _mean_in(result: xr.Dataset, inputs: Inputs) -> str:
    """A result of minima and maxima has a mean for each."""
    prefixes = {"minimum": "tasmin_", "maximum": "tasmax_"}
    own = prefixes.get(times.statistic_of(inputs.coarse), "") + "posterior_mean"
    return own if own in result else "posterior_mean"


def open_reference(given: GridFile | xr.Dataset | xr.DataArray, inputs: Inputs) -> xr.DataArray:
    """Fine fields, or the posterior mean of a result of ours."""
    quantity = inputs.variable.name
    if isinstance(given, xr.DataArray):
        return given
    if isinstance(given, xr.Dataset):
        if "finefield_format" in given.attrs:
            given = given[[_mean_in(given, inputs), *given.keys() & {"time_bounds"}]]
        return from_dataset(given, quantity, "reference")
    first = open_datasets(expand(given.paths)[0])[0]
    if "finefield_format" in first.attrs and given.variable is None:
        given = replace(given, variable=_mean_in(first, inputs))
    return open_grid(given, quantity, "reference")


def _cells(grid: Grid, positions: np.ndarray, margin: int) -> tuple[Window | None, np.ndarray]:
    """The window around some positions, and their cells in it when flat; -1 off the grid."""
    inside = grid.holds(*positions)
    if (window := covering(tuple(positions[:, inside]), 0.51 + margin, grid.shape)) is None:
        return None, np.full(len(inside), -1)
    nearest = np.nan_to_num(positions).round().astype(int) - [[axis.start] for axis in window]
    shape = [axis.stop - axis.start for axis in window]
    return window, np.where(inside, np.ravel_multi_index(tuple(nearest), shape, mode="clip"), -1)


def _checked(given: xr.DataArray, coarse: xr.DataArray) -> xr.DataArray:
    field = series.resolved(series.along_time(with_lost_bounds(given), LABEL), LABEL, {})
    if not times.is_dated(field) or "time" not in field.dims:
        raise InputError("The reference needs dated fields of several years.")
    field = times.with_periods(field)
    ratio = (times.step_of(field) or 0) / (times.step_of(coarse) or 1)
    if not 0.8 < ratio < 1.25:
        theirs, ours = (times.length_text(times.step_of(each) or 0) for each in (field, coarse))
        raise InputError(
            f"The reference has steps of {theirs}, and the model of {ours}. Match them."
        )
    statistics = [times.statistic_of(each) for each in (field, coarse)]
    if len({*statistics} & {"minimum", "mean", "maximum"}) > 1:
        raise InputError("Each reference value is a {}, and the model's a {}.".format(*statistics))
    if math.prod(grid_of(field).cell_km()) > 2 * math.prod(grid_of(coarse).cell_km()):
        raise InputError("The reference is coarser than the model. Downscale it, and give that.")
    return field


@dataclass(frozen=True, eq=False)
class Reference:
    """A coarse cell gets the reference's mean over its terrain, as downscaling expects."""

    variable: Variable
    field: xr.DataArray  # cut to the terrain, and unread
    coarse: xr.DataArray  # the same, with a margin
    counts: sparse.csr_array  # (coarse cell, reference's cell): the terrain's cells in both
    land: np.ndarray  # (coarse cell,): the terrain's cells in each

    @classmethod
    def of(cls, given: xr.DataArray, inputs: Inputs) -> Reference:
        fine, field = inputs.grid, _checked(given, inputs.coarse)
        skip = math.ceil(math.sqrt(inputs.terrain.size / MOST_PLACES))
        heights = np.stack([row.values[::skip] for row in inputs.terrain.variable[::skip]])
        rows, columns = skip * np.array(np.nonzero(np.isfinite(heights)))
        middle, cut, cells = fine.lonlat_at(*fine.middle())[0].item(), [], []
        for label, whole, margin in (("The model", inputs.coarse, MARGIN), (LABEL, field, 0)):
            grid = grid_of(whole := centred(whole, middle))
            positions = np.stack(grid.positions_of(fine, rows, columns)).round(4)
            window, own = _cells(grid, positions, margin)
            if window is None:
                raise InputError(
                    f"{label} covers {grid.describe()}, and the terrain {fine.describe()}. "
                    "They must overlap."
                )
            cut.append(whole[:, *window])
            cells.append(own)
        (coarse, field), (owners, sources) = cut, cells
        both, shape = (owners >= 0) & (sources >= 0), (coarse[0].size, field[0].size)
        counts = sparse.csr_array((np.ones(both.sum()), (owners[both], sources[both])), shape)
        land = np.bincount(owners[owners >= 0], minlength=shape[0])
        return cls(inputs.variable, field, coarse, counts, land)

    def means(self, steps: np.ndarray) -> np.ndarray:
        """(step, coarse cell); missing where the reference lacks a tenth of the cell's terrain."""
        values = fields.read_variable(self.field[fields.indexer(steps)], self.variable, LABEL)
        values = values.reshape(len(steps), -1).T
        sums, counts = self.counts @ np.nan_to_num(values), self.counts @ np.isfinite(values)
        is_covered = (counts > 0) & (counts >= COVERED * self.land[:, None])
        return (sums / np.where(is_covered, counts, np.nan)).T.astype(np.float32)
