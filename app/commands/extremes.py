"""`finefield extremes`: each day's minimum and maximum in one result."""

import argparse
import sys

import pandas as pd
import xarray as xr

from finefield.app.commands import downscale, extreme_flags, inputs
from finefield.app.commands.progress import progress_bar
from finefield.data.extreme_inputs import readings_for
from finefield.data.extremes import NAMES, one_extreme
from finefield.data.writing import write_points, write_result
from finefield.errors import InputError
from finefield.files import check_writable
from finefield.progress import Progress
from finefield.runs.extremes import both_in_memory, both_into_store, part_path
from finefield.runs.job import Job
from finefield.runs.memory import in_memory


def configure(parser: argparse.ArgumentParser) -> None:
    downscale.add_flags(parser)
    extreme_flags.add_flags(parser)


def _open(
    shared: argparse.Namespace, statistic: str
) -> tuple[argparse.Namespace, Job, pd.DataFrame | None]:
    """One extreme's flags, as `finefield downscale` would have them, its job and its stations."""
    print(f"The {statistic}:")
    given = extreme_flags.given_for(shared, statistic)
    own = extreme_flags.arguments_for(shared, statistic, given)
    if path := downscale.points_path_of(shared):
        own.points_out = path.with_suffix(f".{NAMES[statistic]}.csv")
        downscale.points_path_of(own)
    own.out = part_path(shared.out, statistic)
    job, stations = downscale.open_job(own)
    if not given.keys() & {"stations", "station_value"}:
        stations = readings_for(stations, statistic)
    return own, job, stations


def run(arguments: argparse.Namespace) -> None:
    out, overwrite = arguments.out, arguments.overwrite
    inputs.check_apart(out, arguments)
    if not downscale.is_store(out):
        if out.suffix.lower() != ".nc" or arguments.workers or arguments.scheduler:
            raise InputError(f"{out} must end in .zarr, or without --workers in .nc.")
        check_writable(out, overwrite=overwrite)
    runs = {statistic: _open(arguments, statistic) for statistic in NAMES}
    jobs = {statistic: job for statistic, (_, job, _) in runs.items()}

    def one(statistic: str, progress: Progress) -> xr.Dataset:
        own, job, stations = runs[statistic]
        if downscale.is_store(out):
            return downscale.to_store(own, job, stations, progress)
        return in_memory(job, stations, progress)

    with progress_bar() as progress:
        if downscale.is_store(out):
            result = both_into_store(jobs, one, out, progress, overwrite=overwrite)
        else:
            result = both_in_memory(jobs, one, progress)
            write_result(result, out, overwrite=overwrite)
    if result.attrs["notes"]:
        print(result.attrs["notes"], file=sys.stderr)
    for statistic, (own, _, _) in runs.items():
        part = one_extreme(result, statistic)
        if "leave_one_out" in part.attrs:
            print(f"The {statistic}:")
            downscale.print_scores(part, "K")
        if path := own.points_out:
            write_points(part, path, overwrite=overwrite)
            print(f"Wrote {path}")
    print(f"Wrote {out}")
