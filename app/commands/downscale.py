"""`finefield downscale`: files in, one NetCDF or GeoTIFF file out."""

import argparse
import dataclasses
import json
import sys
from typing import Any

import pandas as pd
from tqdm import tqdm

from finefield.app.commands import flags, inputs, station_flags
from finefield.data.writing import check_destination, write_result
from finefield.downscaler import load_model
from finefield.methods import METHODS
from finefield.settings import STATISTICS, Settings

SPELLING: dict[str, dict[str, Any]] = {
    "method": {"choices": METHODS},
    "guidance": {"type": flags.guidance},
    "statistic": {"choices": STATISTICS},
    "region": {"type": float, "nargs": 4, "metavar": tuple("WSEN")},
}


def configure(parser: argparse.ArgumentParser) -> None:
    inputs.add_flags(parser)
    station_flags.add_flags(parser)
    flags.add_model(parser)
    flags.add_output_file(parser, "The file to write: .nc for NetCDF, or .tif for GeoTIFF.")
    flags.add_fields(parser, Settings, SPELLING)
    parser.add_argument(
        "--no-scores", action="store_true", help="Skip the leave-one-out scores at the stations."
    )


def run(arguments: argparse.Namespace) -> None:
    settings = flags.read_fields(arguments, Settings)
    downscaler = load_model(arguments.model)
    job = inputs.open_inputs(arguments, downscaler.model.variable)
    assert job is not None
    maps = (settings.members + 2) * len(job.dates)
    check_destination(arguments.out, job.grid, maps, overwrite=arguments.overwrite)
    stations = station_flags.read(arguments, job.variable)
    if stations is not None:
        job = dataclasses.replace(job, sources=job.sources | {"stations": str(arguments.stations)})
    with tqdm(total=1, delay=2, bar_format="{l_bar}{bar}| {elapsed}<{remaining}") as bar:
        result = downscaler.run(
            job,
            settings,
            stations,
            scores=not arguments.no_scores,
            progress=lambda done: bar.update(done - bar.n),
        )
    write_result(result, arguments.out, overwrite=arguments.overwrite)
    if result.attrs["notes"]:
        print(result.attrs["notes"], file=sys.stderr)
    if "leave_one_out" in result.attrs:
        scores = pd.DataFrame.from_dict(json.loads(result.attrs["leave_one_out"]), orient="index")
        print(f"Each station predicted from the others, in {job.variable.difference_units}:")
        print(scores.to_string(float_format="{:.2f}".format))
    print(f"Wrote {arguments.out}")
