"""A run of minima and a run of maxima, with correlated noise, as one result."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import xarray as xr

from finefield.data.extremes import NAMES, is_pair, paired, shared_days
from finefield.errors import InputError, Option
from finefield.progress import Progress, part_of
from finefield.runs.job import Job
from finefield.runs.merging import check_replaceable, merged_into_store, parts_of
from finefield.settings import Settings

# Of the errors of a day's minimum and maximum, by what the field represents. Measured by
# `benchmarks/extremes.py DATA constants`, on training data.
CORRELATIONS = {"air": 0.2, "analysis": 0.2}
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
    return parts_of(path) / f"{NAMES[statistic]}.zarr"


def both_into_store(
    jobs: Mapping[str, Job], run: Run, path: Path, progress: Progress, *, overwrite: bool
) -> xr.Dataset:
    """`run` fills, or resumes, the store at `part_path`. The one at `path` appears when whole."""
    check_replaceable(path, is_pair, "both extremes", overwrite=overwrite)
    return merged_into_store(_run_both(jobs, run, progress), lambda both: paired(*both), path)
