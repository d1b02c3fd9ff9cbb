"""`finefield ensemble`: each member of a coarse ensemble downscaled, in one result."""

import argparse
import functools
import sys

from finefield.app.commands import downscale, inputs
from finefield.app.commands.progress import progress_bar
from finefield.data.writing import write_points, write_result
from finefield.errors import InputError
from finefield.files import check_writable
from finefield.progress import part_of
from finefield.runs import merging, pooling
from finefield.runs.memory import in_memory


def configure(parser: argparse.ArgumentParser) -> None:
    downscale.add_flags(parser)
    inputs.add_members(parser, required=True)


def run(arguments: argparse.Namespace) -> None:
    out, overwrite = arguments.out, arguments.overwrite
    inputs.check_apart(out, arguments)
    if downscale.is_store(out):
        merging.check_replaceable(out, pooling.is_pooled, "coarse members", overwrite=overwrite)
    elif out.suffix.lower() != ".nc" or arguments.workers or arguments.scheduler:
        raise InputError(f"{out} must end in .zarr, or without --workers in .nc.")
    else:
        check_writable(out, overwrite=overwrite)
    points_path, members, jobs = downscale.points_path_of(arguments), inputs.members(arguments), {}
    for number, (label, own) in enumerate(members.items()):
        own.out = merging.parts_of(out) / f"{number}.zarr"
        job, stations = downscale.open_job(own)
        jobs[label] = pooling.member_job(job, number)
    pooling.check_poolable(jobs, in_memory=not downscale.is_store(out))
    results = []
    with progress_bar() as progress:
        for number, (label, job) in enumerate(jobs.items()):
            report = part_of(progress, number / len(jobs), 1 / len(jobs))
            if downscale.is_store(out):
                results.append(downscale.to_store(members[label], job, stations, report))
            else:
                results.append(in_memory(job, stations, report))
    merge = functools.partial(pooling.pooled, list(jobs))
    if downscale.is_store(out):
        result = merging.merged_into_store(results, merge, out)
    else:
        write_result(result := merge(results), out, overwrite=overwrite)
    if result.attrs["notes"]:
        print(result.attrs["notes"], file=sys.stderr)
    print(f"Wrote {out}")
    if points_path:
        write_points(result, points_path, overwrite=overwrite)
        print(f"Wrote {points_path}")
