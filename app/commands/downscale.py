"""`finefield downscale`: files in, one NetCDF file out."""

import argparse
import dataclasses
import sys
from pathlib import Path
from typing import Any

from tqdm import tqdm

from finefield.app.commands import flags
from finefield.data.fields import open_field
from finefield.data.tables import read_stations
from finefield.downscaler import load_model
from finefield.files import check_writable, replacing
from finefield.methods import METHODS
from finefield.settings import Settings

SPELLING: dict[str, dict[str, Any]] = {
    "method": {"choices": METHODS},
    "guidance": {"type": flags.guidance},
    "coarse_error": {"type": float},
    "statistic": {},
    "region": {"type": float, "nargs": 4, "metavar": tuple("WSEN")},
}


def configure(parser: argparse.ArgumentParser) -> None:
    def add_file(flag: str, meaning: str, required: bool = False) -> None:
        parser.add_argument(flag, type=Path, required=required, metavar="FILE", help=meaning)

    add_file("--coarse", "Coarse temperature, NetCDF.", required=True)
    parser.add_argument("--variable", help="The variable of --coarse, if it holds several.")
    add_file("--terrain", "Heights on the output grid, NetCDF.", required=True)
    add_file("--stations", "A table of lon, lat, value, and optionally time and elevation.")
    parser.add_argument("--station-units", help="degC, degF or K; needed with --stations.")
    add_file("--climatology", "The usual field for the season, on the terrain's grid.")
    add_file("--coarse-terrain", "The coarse model's own orography.")
    flags.add_model(parser)
    flags.add_output_file(parser, "The NetCDF file to write.")
    for field in dataclasses.fields(Settings):
        default = "" if field.default is None else " Default: %(default)s."
        parser.add_argument(
            f"--{field.name.replace('_', '-')}",
            default=field.default,
            help=field.metadata["help"] + default,
            **SPELLING.get(field.name, {"type": type(field.default)}),
        )


def run(arguments: argparse.Namespace) -> None:
    settings = Settings(
        **{f.name: getattr(arguments, f.name) for f in dataclasses.fields(Settings)}
    )
    check_writable(arguments.out, overwrite=arguments.overwrite)
    stations, orography = arguments.stations, arguments.coarse_terrain
    inputs = {
        "coarse": open_field(arguments.coarse, variable=arguments.variable),
        "terrain": open_field(arguments.terrain, "surface_altitude"),
        "observations": stations and read_stations(stations, arguments.station_units),
        "climatology": arguments.climatology and open_field(arguments.climatology),
        "coarse_terrain": orography and open_field(orography, "surface_altitude"),
    }
    with tqdm(total=1, delay=2, bar_format="{l_bar}{bar}| {elapsed}<{remaining}") as bar:
        result = load_model(arguments.model).downscale(
            **inputs, **dataclasses.asdict(settings), progress=lambda done: bar.update(done - bar.n)
        )
    with replacing(arguments.out) as draft:
        result.to_netcdf(draft, engine="netcdf4")
    if result.attrs["notes"]:
        print(result.attrs["notes"], file=sys.stderr)
    print(f"Wrote {arguments.out}")
