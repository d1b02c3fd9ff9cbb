"""`finefield extremes`: each day's minimum and maximum in one result."""

import argparse
import dataclasses
import sys
from pathlib import Path
from typing import Any

import xarray as xr

from finefield.app.commands import downscale, flags, inputs, station_flags
from finefield.app.commands.progress import progress_bar
from finefield.data import extreme_inputs
from finefield.data.extremes import NAMES, one_extreme
from finefield.data.reading import open_grid
from finefield.data.writing import write_points, write_result
from finefield.errors import InputError
from finefield.files import check_writable
from finefield.progress import Progress
from finefield.runs.extremes import both_in_memory, both_into_store, part_path, settings_for
from finefield.runs.memory import in_memory
from finefield.settings import Preparation, Settings

FILES: dict[str, Any] = {"type": Path, "nargs": "+", "metavar": "FILE"}
OWN: dict[str, dict[str, Any]] = {  # the flags that each extreme may have for itself
    "day_start": {"type": float, "metavar": "HOUR"},
    "coarse": FILES,
    "coarse_variable": {"metavar": "NAME"},
    "climatology": FILES,
    "archive": FILES,
    "stations": {"type": Path, "metavar": "FILE"},
    "station_value": {"metavar": "HEADING"},
    "record": {"type": Path, "metavar": "FILE"},
}


def configure(parser: argparse.ArgumentParser) -> None:
    downscale.add_flags(parser)
    group = parser.add_argument_group("for one extreme", "Each replaces the flag that it ends in.")
    for statistic in NAMES:
        for name, how in OWN.items():
            group.add_argument(f"--{statistic}-{name.replace('_', '-')}", **how)


def _arguments_for(shared: argparse.Namespace, statistic: str) -> argparse.Namespace:
    """Those of `finefield downscale` for one extreme."""
    given = {n: value for n in OWN if (value := getattr(shared, f"{statistic}_{n}")) is not None}
    own, coarse = argparse.Namespace(**vars(shared) | given), None
    if file := inputs.files(own).get("coarse"):
        file = extreme_inputs.file_for(file, statistic)
        own.coarse_variable, coarse = file.variable, open_grid(file, "temperature", "coarse")
    if own.stations:
        hints = extreme_inputs.hints_for(own.stations, station_flags.hints(own), statistic)
        own.station_value = hints.value
    how = {field.name: getattr(own, field.name) for field in dataclasses.fields(Preparation)}
    is_shared = not given.keys() & {"coarse", "coarse_variable"}
    own.daily = extreme_inputs.preparation_for(coarse, how, statistic, is_shared=is_shared).daily
    settings = settings_for(flags.read_fields(own, Settings), statistic)
    own.statistic, own.extremes_correlation = statistic, settings.extremes_correlation
    if path := downscale.points_path_of(shared):
        own.points_out = path.with_suffix(f".{NAMES[statistic]}.csv")
        own.points_out = downscale.points_path_of(own)
    own.out = part_path(shared.out, statistic)
    return own


def run(arguments: argparse.Namespace) -> None:
    out, overwrite = arguments.out, arguments.overwrite
    inputs.check_apart(out, arguments)
    if not downscale.is_store(out):
        if out.suffix.lower() != ".nc" or arguments.workers or arguments.scheduler:
            raise InputError(f"{out} must end in .zarr, or without --workers in .nc.")
        check_writable(out, overwrite=overwrite)
    own, jobs, stations = {}, {}, {}
    for statistic in NAMES:
        print(f"The {statistic}:")
        own[statistic] = _arguments_for(arguments, statistic)
        jobs[statistic], stations[statistic] = downscale.open_job(own[statistic])
        named = (getattr(arguments, f"{statistic}_{n}") for n in ("stations", "station_value"))
        if not any(named):
            stations[statistic] = extreme_inputs.readings_for(stations[statistic], statistic)

    def one(statistic: str, progress: Progress) -> xr.Dataset:
        if downscale.is_store(out):
            return downscale.to_store(
                own[statistic], jobs[statistic], stations[statistic], progress
            )
        return in_memory(jobs[statistic], stations[statistic], progress)

    with progress_bar() as progress:
        if downscale.is_store(out):
            result = both_into_store(jobs, one, out, progress, overwrite=overwrite)
        else:
            result = both_in_memory(jobs, one, progress)
            write_result(result, out, overwrite=overwrite)
    if result.attrs["notes"]:
        print(result.attrs["notes"], file=sys.stderr)
    for statistic in NAMES:
        part = one_extreme(result, statistic)
        if "leave_one_out" in part.attrs:
            print(f"The {statistic}:")
            downscale.print_scores(part, "K")
        if path := own[statistic].points_out:
            write_points(part, path, overwrite=overwrite)
            print(f"Wrote {path}")
    print(f"Wrote {out}")
