"""Adjusting a climate model's bias against a fine reference, on the model's own cells."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr
from scipy import ndimage

from finefield.data import blocks, fields, times
from finefield.data.description import describe
from finefield.data.free_running import SIGN
from finefield.data.grid_file import GridFile
from finefield.data.inputs import ADJUSTED, COARSE, Inputs
from finefield.data.lazy import origin_of
from finefield.data.reading import expand
from finefield.downscaler import Field, as_field
from finefield.errors import InputError, Option
from finefield.progress import Progress, no_progress
from finefield.projections.quantiles import adjusted_month, spells_of_years
from finefield.projections.reference import Reference, open_reference
from finefield.runs.frame import LATITUDE, LONGITUDE
from finefield.variables import VARIABLES

FEWEST_YEARS = 5  # with fewer, the two series differ more by their weather than by any bias
ADVISED_YEARS = 20
READING_SHARE = 0.5


def _years_and_months(field: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """Annual values have no month, wherever their stamps lie."""
    years, months = field["time"].dt.year.values, field["time"].dt.month.values
    is_annual = (times.step_of(field) or 0) >= 360 * times.DAY
    return years, np.zeros_like(months) if is_annual else months


def _shared(
    coarse: xr.DataArray, reference: xr.DataArray, years: tuple[int, int] | None
) -> list[np.ndarray]:
    """For each series, whether a step lies in a month of a year that both have."""
    calendars = [_years_and_months(field) for field in (coarse, reference)]
    keys = [13 * year + month for year, month in calendars]
    both = np.intersect1d(*keys)
    if years is not None:
        both = both[(both // 13 >= years[0]) & (both // 13 <= years[1])]
    enough = np.flatnonzero(np.bincount(both % 13, minlength=13) >= FEWEST_YEARS)
    if not len(enough):
        ours, theirs = (f"{year.min()} to {year.max()}" for year, _ in calendars)
        raise InputError(
            f"The model runs from {ours}, and the reference from {theirs}. They must share "
            f"{FEWEST_YEARS} years or more, within any ",
            Option("reference_years"),
            ", or weather would pass for bias.",
        )
    return [np.isin(own, both[np.isin(both % 13, enough)]) for own in keys]


def _nearest_known(known: np.ndarray) -> np.ndarray:
    """(y, x) -> (cell,): for each cell, the nearest one that is known."""
    if not known.any():
        raise InputError("The reference covers no coarse cell. It must cover the terrain.")
    nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    return np.ravel_multi_index(tuple(nearest), known.shape).ravel()


def _check_adjustable(inputs: Inputs) -> None:
    coarse = inputs.coarse
    if not times.is_dated(coarse) or (times.step_of(coarse) or 0) < times.SHORTEST_DAY:
        raise InputError("Bias is adjusted in a dated series of days, months or years.")
    if inputs.coarse_terrain is not None:
        reason = ", as the reference already corrects for the model's heights."
        raise InputError("Leave out ", Option("coarse_terrain"), reason)


def adjusted(
    inputs: Inputs,
    reference: GridFile | xr.Dataset | xr.DataArray,
    years: tuple[int, int] | None = None,
    work: Path | None = None,
    progress: Progress = no_progress,
) -> Inputs:
    """With the coarse field adjusted, and cut to the terrain's surroundings. See `adjust_bias`."""
    _check_adjustable(inputs)
    variable, given = inputs.variable, open_reference(reference, inputs)
    fine = Reference.of(given, inputs)
    is_past, is_used = _shared(fine.coarse, fine.field, years)
    steps, parts = np.flatnonzero(is_used), []
    for part in blocks.slices(len(steps), fine.field[0].size):
        read = functools.partial(fine.means, steps[part])
        parts.append(blocks.remembered(work, f"reference-{part.start}", read))
        progress(READING_SHARE * part.stop / len(steps))
    observed, observed_months = np.concatenate(parts), _years_and_months(fine.field)[1][steps]

    year, month = _years_and_months(fine.coarse)
    is_kept = np.isin(month, observed_months)
    is_daily = (times.step_of(fine.coarse) or times.DAY) < 2 * times.DAY
    values = fields.read_variable(fine.coarse, variable, COARSE).reshape(len(year), -1)
    is_known = (np.isfinite(observed).mean(0) >= 0.5) & np.isfinite(values[is_past]).any(0)
    sources = _nearest_known(is_known.reshape(fine.coarse.shape[1:]))

    def of_month(number: int) -> np.ndarray:
        now = month == number
        past, truth = values[now & is_past], observed[observed_months == number]
        spells = spells_of_years(year[now], is_past[now])
        adjust = functools.partial(
            adjusted_month, is_daily=is_daily, is_amount=variable.accumulates
        )
        found = [
            adjust(values[now, cells], past[:, sources[cells]], truth[:, sources[cells]], spells)
            for cells in blocks.slices(len(sources), int(now.sum()))
        ]
        return np.concatenate(found, axis=1)

    months = np.unique(observed_months).tolist()
    for done, number in enumerate(months, 1):
        compute = functools.partial(of_month, number)
        values[month == number] = blocks.remembered(work, f"month-{number}", compute)
        progress(READING_SHARE + (1 - READING_SHARE) * done / len(months))

    method = "quantile delta mapping" if is_daily else "the mean's correction"
    span = f"{year[is_past].min()}–{year[is_past].max()}"
    notes = [f"The model's bias was adjusted by {method}, against the reference's {span}."]
    if (count := len(np.unique(year[is_past]))) < ADVISED_YEARS:
        notes.append(f"With {count} years, some of that bias is the weather of those years.")
    if borrowing := int((~is_known & (fine.land > 0)).sum()):
        notes.append(f"{borrowing} coarse cell(s) lack the reference, and take the nearest's bias.")
    if not is_kept.all():
        notes.append(f"Left out {(~is_kept).sum():,} times, in months that the reference lacks.")
    attrs = {
        "standard_name": variable.standard_names[0],
        "units": variable.units,
        "note": " ".join(notes),
        ADJUSTED: f"xsdba: {method}, {span}",
        SIGN: inputs.free_running,
    }
    statistic = "sum" if variable.accumulates else times.statistic_of(inputs.coarse)
    if statistic != "point":
        attrs["cell_methods"] = f"time: {statistic}"
    coarse = fine.coarse.copy(deep=False, data=values.reshape(fine.coarse.shape))
    coarse.attrs, coarse.encoding = attrs, origin_of(fine.coarse)
    read_as = inputs.read_as | {"reference": describe(given, values=fine.field)}
    # The reference is of the land, so the model's share of sea has been corrected too.
    whole = replace(inputs, coarse=coarse, coarse_land=None, read_as=read_as)
    return whole if is_kept.all() else whole.at(np.flatnonzero(is_kept).tolist())


def as_dataset(inputs: Inputs) -> xr.Dataset:
    """An adjusted coarse field as a CF dataset, which `downscale` and `project` take."""
    coarse = inputs.coarse
    field = coarse.drop_vars(times.COORDINATES[1:], errors="ignore").drop_encoding()
    dataset = field.to_dataset(name=coarse.name or inputs.variable.name)
    dataset["time"].encoding = {"units": times.EPOCH, "dtype": "float64", "_FillValue": None}
    if "period" in coarse.coords:
        bounds = times.to_stamps(np.stack(times.spans_of(coarse), axis=1), coarse)
        dataset["time_bounds"] = ("time", "bounds"), bounds
        dataset["time"].attrs = {"standard_name": "time", "bounds": "time_bounds"}
    if "lat" in dataset.coords:
        dataset["lat"].attrs, dataset["lon"].attrs = LATITUDE, LONGITUDE
    if "crs" in dataset.coords:
        dataset[next(iter(dataset.data_vars))].attrs["grid_mapping"] = "crs"
    return dataset.assign_attrs(Conventions="CF-1.10")


def adjust_bias(
    coarse: Field,
    terrain: Field,
    reference: Field,
    *,
    variable: str = "temperature",
    reference_years: Sequence[int] | None = None,
    work: Path | None = None,
    progress: Progress = no_progress,
) -> xr.Dataset:
    """A climate model's field without its bias against a reference, and with its change kept.

    Args:
        coarse: the model's days, months or years, both of the reference's years and of any others.
        terrain: that it will be downscaled to. The result is cut to its surroundings.
        reference: a fine archive, or a result of `downscale`, that shares five years or more.
        variable: "temperature" or "precipitation".
        reference_years: the first and the last to learn from. By default, all that are shared.
        work: a folder from which the same call resumes. Other arguments need another folder.
    """
    if variable not in VARIABLES:
        raise InputError(f"There is no variable {variable!r}. Choose {' or '.join(VARIABLES)}.")
    own = VARIABLES[variable]
    grids = as_field(coarse, "coarse", own), as_field(terrain, "terrain", own)
    opened = (
        reference
        if isinstance(reference, xr.Dataset | xr.DataArray)
        else GridFile(tuple(expand(reference)))
    )
    years = None if reference_years is None else (reference_years[0], reference_years[-1])
    return as_dataset(adjusted(Inputs.of(*grids, variable=own), opened, years, work, progress))
