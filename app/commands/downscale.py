"""`finefield downscale`: files in, one NetCDF file, GeoTIFF file or Zarr store out."""

import argparse
import dataclasses
import json
import sys
from typing import Any

import pandas as pd
import xarray as xr

from finefield.app.commands import flags, inputs, station_flags
from finefield.app.commands.progress import progress_bar
from finefield.data.stored import open_result
from finefield.data.writing import check_destination, write_result
from finefield.downscaler import load_model
from finefield.errors import InputError
from finefield.methods import METHODS
from finefield.progress import Progress
from finefield.runs.job import Job
from finefield.runs.memory import in_memory
from finefield.runs.tiling.layout import TILE
from finefield.settings import REPRESENTS, STATISTICS, Settings

SPELLING: dict[str, dict[str, Any]] = {
    "method": {"choices": METHODS},
    "guidance": {"type": flags.guidance},
    "statistic": {"choices": STATISTICS},
    "represents": {"choices": REPRESENTS},
    "region": {"type": float, "nargs": 4, "metavar": tuple("WSEN")},
}


def configure(parser: argparse.ArgumentParser) -> None:
    inputs.add_flags(parser, required=["terrain"])
    station_flags.add_flags(parser)
    flags.add_model(parser)
    flags.add_output_file(
        parser,
        ".nc for NetCDF, .tif for GeoTIFF, or .zarr for a run of any size that can be resumed.",
    )
    flags.add_fields(parser, Settings, SPELLING)
    parser.add_argument(
        "--no-scores", action="store_true", help="Skip the leave-one-out scores at the stations."
    )
    add = parser.add_argument_group("large runs").add_argument
    add("--tile", type=int, default=TILE, help="Cells along a tile's side. Default: %(default)s.")
    add("--workers", type=int, help="Local processes, for .zarr. Default: one for each core.")
    add("--scheduler", metavar="ADDRESS", help="A Dask cluster's, for .zarr, in place of those.")


def _open_job(arguments: argparse.Namespace) -> tuple[Job, pd.DataFrame | None]:
    settings, downscaler = flags.read_fields(arguments, Settings), load_model(arguments.model)
    variable = downscaler.model.variable
    stations = station_flags.read(arguments, variable)
    opened = inputs.open_inputs(arguments, variable, stations, settings)
    assert opened is not None
    inputs.print_read_as(opened.read_as)
    if arguments.stations is not None:
        sources = opened.sources | {"stations": str(arguments.stations)}
        opened = dataclasses.replace(opened, sources=sources)
    return Job(downscaler, opened, settings, arguments.tile, not arguments.no_scores), stations


def _to_file(
    arguments: argparse.Namespace, job: Job, stations: pd.DataFrame | None, progress: Progress
) -> xr.Dataset:
    if arguments.scheduler is not None or arguments.workers is not None:
        raise InputError("--scheduler and --workers fill a Zarr store. End --out in .zarr.")
    maps = (job.settings.members + 2) * len(job.inputs.dates)
    check_destination(arguments.out, job.inputs.grid, maps, overwrite=arguments.overwrite)
    result = in_memory(job, stations, progress)
    write_result(result, arguments.out, overwrite=arguments.overwrite)
    return result


def _to_store(
    arguments: argparse.Namespace, job: Job, stations: pd.DataFrame | None, progress: Progress
) -> xr.Dataset:
    from finefield.runs.cluster import into_store  # Dask is slow to import

    if arguments.scheduler is not None and arguments.workers is not None:
        raise InputError("--workers is for a local cluster. Leave it out with --scheduler.")
    into_store(
        job,
        inputs.files(arguments),
        stations,
        arguments.out,
        scheduler=arguments.scheduler,
        workers=arguments.workers,
        overwrite=arguments.overwrite,
        progress=progress,
    )
    return open_result(arguments.out)


def run(arguments: argparse.Namespace) -> None:
    inputs.check_apart(arguments.out, arguments)
    job, stations = _open_job(arguments)
    write = _to_store if arguments.out.suffix.lower() == ".zarr" else _to_file
    with progress_bar() as progress:
        result = write(arguments, job, stations, progress)
    if result.attrs["notes"]:
        print(result.attrs["notes"], file=sys.stderr)
    if "leave_one_out" in result.attrs:
        scores = pd.DataFrame.from_dict(json.loads(result.attrs["leave_one_out"]), orient="index")
        print(f"Each station predicted from the others, in {job.inputs.variable.difference_units}:")
        print(scores.to_string(float_format="{:.2f}".format))
    print(f"Wrote {arguments.out}")
