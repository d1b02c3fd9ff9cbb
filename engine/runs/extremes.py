"""A run of minima and a run of maxima, with correlated noise, as one result."""

from collections.abc import Callable, Mapping
from pathlib import Path

import xarray as xr

from finefield.data.extremes import NAMES, is_pair, paired, shared_days
from finefield.data.fields import indexer
from finefield.errors import InputError
from finefield.progress import Progress, part_of
from finefield.runs.job import Job
from finefield.runs.merging import check_replaceable, merged_into_store, parts_of

Run = Callable[[str, Progress], xr.Dataset]  # gives one extreme's result


def _run_both(jobs: Mapping[str, Job], run: Run, progress: Progress) -> list[xr.Dataset]:
    """Their results on the dates that they share."""
    minima, maxima = (jobs[statistic] for statistic in NAMES)
    if minima.inputs.variable.accumulates:
        raise InputError(f"{minima.inputs.variable.name} has no minima and maxima.")
    steps = shared_days(minima.inputs.coarse, maxima.inputs.coarse)
    results = [run(name, part_of(progress, n / 2, 0.5)) for n, name in enumerate(NAMES)]
    is_series = all("time" in result.dims for result in results)
    for number, (result, own) in enumerate(zip(results, steps, strict=True)):
        if left_out := result.sizes.get("time", 1) - len(own):
            note = f"Left out {left_out} date(s) that the other extreme lacks."
            result.attrs["notes"] = "\n".join([*result.attrs["notes"].splitlines(), note])
        results[number] = result.isel(
            time=indexer(own) if is_series else own[0], missing_dims="ignore"
        )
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
