"""`finefield downscale`: files in, one NetCDF file, GeoTIFF file or Zarr store out."""

import argparse
import dataclasses
import json
import sys
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from finefield.app.commands import flags, inputs, station_flags, zone_flags
from finefield.app.commands.progress import progress_bar
from finefield.app.commands.work import work_folder
from finefield.data.record_file import open_record
from finefield.data.stored import open_result
from finefield.data.writing import GEOTIFF, check_destination, write_points, write_result
from finefield.downscaler import load_model
from finefield.errors import InputError
from finefield.files import check_writable
from finefield.methods import METHODS
from finefield.progress import Progress
from finefield.runs.job import ONLY, Job
from finefield.runs.memory import in_memory
from finefield.runs.tiling.layout import TILE
from finefield.settings import REPRESENTS, SCHEDULES, STATISTICS, Settings
from finefield.zones.tables import check_table_path, write_table

SPELLING: dict[str, dict[str, Any]] = {
    "method": {"choices": ["auto", *METHODS]},
    "guidance": {"type": flags.guidance},
    "statistic": {"choices": STATISTICS},
    "represents": {"choices": REPRESENTS},
    "steps": {"type": int},
    "schedule": {"choices": SCHEDULES},
    "region": {"type": float, "nargs": 4, "metavar": tuple("WSEN")},
}
MEMBERS_FOR_INTERVAL = 19  # the fewest whose range holds 90% of the cases


def add_flags(parser: argparse.ArgumentParser) -> None:
    inputs.add_flags(parser, required=["terrain"])
    station_flags.add_flags(parser)
    station_flags.add_point_flags(parser)
    flags.add_record(parser)
    flags.add_model(parser)
    flags.add_device(parser)
    flags.add_output_file(
        parser,
        ".nc for NetCDF, .tif for GeoTIFF, or .zarr for a run of any size that can be resumed.",
    )
    parser.add_argument(
        "--points-out",
        type=Path,
        metavar="FILE",
        help="The CSV of the values at --points. Default: --out, with .points.csv added.",
    )
    flags.add_fields(parser, Settings, SPELLING)
    parser.add_argument(
        "--no-scores", action="store_true", help="Skip the leave-one-out scores at the stations."
    )
    add = parser.add_argument_group("large runs").add_argument
    add("--tile", type=int, default=TILE, help="Cells along a tile's side. Default: %(default)s.")
    add("--workers", type=int, help="Local processes, for .zarr. Default: one for each core.")
    add("--scheduler", metavar="ADDRESS", help="A Dask cluster's, for .zarr, in place of those.")


def configure(parser: argparse.ArgumentParser) -> None:
    add_flags(parser)
    parser.add_argument(
        "--only",
        choices=ONLY,
        help="Keep less, which is quicker: the maps of the mean and the spread, or just --points.",
    )
    zone_flags.add_zones(parser, "With these, --out is a .csv or .parquet table of their means.")


def open_job(
    arguments: argparse.Namespace, only: str | None = None
) -> tuple[Job, pd.DataFrame | None]:
    settings, downscaler = (
        flags.read_fields(arguments, Settings),
        load_model(arguments.model, arguments.device),
    )
    variable = downscaler.model.variable
    stations = station_flags.read(arguments, variable)
    opened = inputs.open_inputs(arguments, variable, stations, settings)
    assert opened is not None
    inputs.print_read_as(opened.read_as)
    tables = {name: getattr(arguments, name) for name in ("stations", "points", "record")}
    sources = opened.sources | {name: str(path) for name, path in tables.items() if path}
    opened, points = (
        dataclasses.replace(opened, sources=sources),
        station_flags.read_points(arguments),
    )
    record = open_record(arguments.record) if arguments.record else None
    scores = not arguments.no_scores
    job = Job(downscaler, opened, settings, arguments.tile, scores, points, record, only)
    if (places := job.checked_points) is not None:
        heights = f"{places['elevation'].count():,} with an elevation"
        inputs.print_read_as({"points": f"{arguments.points.name}: {len(places):,}, {heights}."})
    return job, stations


def is_store(path: Path) -> bool:
    return path.suffix.lower() == ".zarr"


def points_path_of(arguments: argparse.Namespace) -> Path | None:
    """Where the points' CSV goes, checked as --out is."""
    out = arguments.out
    if arguments.points is None:
        if arguments.points_out:
            raise InputError("--points-out needs places. Name their table with --points.")
        return None
    path = arguments.points_out or Path(f"{out}.points.csv")
    if path.suffix.lower() != ".csv" or path.resolve().is_relative_to(out.resolve()):
        raise InputError(f"--points-out must end in .csv, and lie outside {out}.")
    inputs.check_apart(path, arguments)
    is_rerun = is_store(out) and out.exists()  # which may find the CSV that it wrote before
    check_writable(path, overwrite=arguments.overwrite or is_rerun)
    return path


def _to_file(
    arguments: argparse.Namespace, job: Job, stations: pd.DataFrame | None, progress: Progress
) -> xr.Dataset:
    if arguments.scheduler is not None or arguments.workers is not None:
        raise InputError("--scheduler and --workers fill a Zarr store. End --out in .zarr.")
    if job.only == "points" and arguments.out.suffix.lower() in GEOTIFF:
        raise InputError("GeoTIFF holds only maps. With --only points, end --out in .nc or .zarr.")
    maps = (2 if job.only else job.settings.members + 2) * len(job.inputs.dates)
    check_destination(arguments.out, job.inputs.grid, maps, overwrite=arguments.overwrite)
    result = in_memory(job, stations, progress)
    write_result(result, arguments.out, overwrite=arguments.overwrite)
    return result


def to_store(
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


def _to_table(
    arguments: argparse.Namespace, job: Job, stations: pd.DataFrame | None, progress: Progress
) -> xr.Dataset:
    from finefield.zones.run import zones_only  # it imports Dask too

    if arguments.scheduler is not None or arguments.workers is not None:
        raise InputError("--scheduler and --workers fill a Zarr store, and --zones writes none.")
    check_table_path(arguments.out, overwrite=arguments.overwrite)
    zones = zone_flags.read_zones(arguments)
    with work_folder(arguments) as work:
        table, result = zones_only(job, zones, stations, work, progress)
        write_table(table, arguments.out, overwrite=arguments.overwrite)
    return result.assign_attrs(notes="\n".join(table.attrs["notes"]))


def print_scores(result: xr.Dataset, units: str) -> None:
    scores = pd.DataFrame.from_dict(json.loads(result.attrs["leave_one_out"]), orient="index")
    scores["coverage"] = scores["coverage"].astype(float).map("{:.0%}".format, na_action="ignore")
    print(f"Each station predicted from the others, in {units}:")
    print(scores.to_string(float_format="{:.2f}".format, na_rep="-"))
    print("Coverage is the share of readings in the 90% interval. Outliers are not scored.")


def run(arguments: argparse.Namespace) -> None:
    inputs.check_apart(arguments.out, arguments)
    points_path = points_path_of(arguments)
    job, stations = open_job(arguments, arguments.only)
    if points_path and arguments.overwrite and is_store(arguments.out):
        points_path.unlink(missing_ok=True)  # with the old store, so that a rerun can resume
    write = to_store if is_store(arguments.out) else _to_file
    if arguments.zones:
        write = _to_table
    with progress_bar() as progress:
        result = write(arguments, job, stations, progress)
    if result.attrs["notes"]:
        print(result.attrs["notes"], file=sys.stderr)
    if "leave_one_out" in result.attrs:
        print_scores(result, job.inputs.variable.difference_units)
    print(f"Wrote {arguments.out}")
    if points_path:
        write_points(result, points_path, overwrite=arguments.overwrite)
        print(f"Wrote {points_path}")
        if job.inputs.variable.accumulates and 1 < result.sizes["member"] < MEMBERS_FOR_INTERVAL:
            print(
                "Its p05 and p95 are the lowest and highest member. A 90% interval takes "
                f"--members {MEMBERS_FOR_INTERVAL} or more.",
                file=sys.stderr,
            )
