"""A run of minima and a run of maxima, with correlated noise, as one result."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import xarray as xr

from finefield.data.extremes import NAMES, is_pair, paired, shared_days
from finefield.data.stored import open_result
from finefield.errors import InputError, Option
from finefield.files import resumable
from finefield.progress import Progress, part_of
from finefield.runs.job import Job
from finefield.settings import Settings

# Of the errors of a day's minimum and maximum, by what the field represents. Measured by
# `benchmarks/extremes.py DATA constants`, on training data.
CORRELATIONS = {"air": 0.2, "analysis": 0.2}
DATES_AT_ONCE = 8  # that are copied into a store, so that Dask's graph stays small
Run = Callable[[str, Progress], xr.Dataset]  # gives one extreme's result


def settings_for(settings: Settings, statistic: str) -> Settings:
    if settings.statistic is not None:
        raise InputError("Each extreme has its own statistic. Leave out ", Option("statistic"), ".")
    if (correlation := settings.extremes_correlation) is None:
        correlation = CORRELATIONS[settings.represents]
    return replace(settings, statistic=statistic, extremes_correlation=correlation)


def _run_both(jobs: Mapping[str, Job], run: Run, progress: Progress) -> list[xr.Dataset]:
    """Their results on the dates that they share."""
    minima, maxima = (jobs[statistic] for statistic in NAMES)
    if minima.inputs.variable.accumulates:
        raise InputError(f"{minima.inputs.variable.name} has no minima and maxima.")
    steps = shared_days(minima.inputs.coarse, maxima.inputs.coarse)
    results = [run(name, part_of(progress, n / 2, 0.5)) for n, name in enumerate(NAMES)]
    for number, own in enumerate(steps):
        result = results[number]
        if left_out := result.sizes.get("time", 1) - len(own):
            note = f"Left out {left_out} date(s) that the other extreme lacks."
            result.attrs["notes"] = "\n".join([*result.attrs["notes"].splitlines(), note])
        if "time" in result.dims and (left_out or own.tolist() != sorted(own)):
            result = result.isel(time=own)
        if "time" in result.dims and len(own) == 1:  # the other may have no such dimension
            result = result.isel(time=0)
        results[number] = result
    return results


def both_in_memory(jobs: Mapping[str, Job], run: Run, progress: Progress) -> xr.Dataset:
    return paired(*_run_both(jobs, run, progress))


def part_path(path: Path, statistic: str) -> Path:
    """The store in which one extreme waits for the other."""
    return path.with_name(f"{path.name}.parts") / f"{NAMES[statistic]}.zarr"


def _lazy(result: xr.Dataset) -> xr.Dataset:
    """With its maps in the store's own chunks."""
    maps = {name: array for name, array in result.items() if "grid_mapping" in array.encoding}
    return result.assign({n: a.chunk(a.encoding["preferred_chunks"]) for n, a in maps.items()})


def _copy(results: list[xr.Dataset], draft: Path) -> None:
    shutil.rmtree(draft, ignore_errors=True)
    for start in range(0, results[0].sizes.get("time", 1), DATES_AT_ONCE):
        dates = {"time": slice(start, start + DATES_AT_ONCE)}
        part = paired(*(_lazy(result.isel(dates, missing_dims="ignore")) for result in results))
        if start:
            part = part.drop_vars(
                [name for name in part.variables if "time" not in part[name].dims]
            )
            part.to_zarr(draft, append_dim="time", zarr_format=2)
        else:
            part.to_zarr(draft, zarr_format=2)


def both_into_store(
    jobs: Mapping[str, Job], run: Run, path: Path, progress: Progress, *, overwrite: bool
) -> xr.Dataset:
    """`run` fills, or resumes, the store at `part_path`. The one at `path` appears when whole."""
    parts = part_path(path, "minimum").parent
    if path.exists():
        if not is_pair(open_result(path)):
            raise InputError(f"{path} exists, and is no run of both extremes. Choose another name.")
        if not overwrite:
            raise InputError(
                f"{path} is finished. Choose another name, or start again with ",
                Option("overwrite"),
                ".",
            )
    draft, old = parts / "both.zarr", parts / "old.zarr"
    results = _run_both(jobs, run, progress)
    with resumable():
        _copy(results, draft)
        if path.exists():
            shutil.rmtree(old, ignore_errors=True)
            path.rename(old)
        draft.rename(path)
    shutil.rmtree(parts)
    return open_result(path)
