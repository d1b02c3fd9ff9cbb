"""`finefield indices`: maps of xclim's indices, from a result of `finefield downscale`."""

import argparse
import sys
from pathlib import Path

from finefield.app.commands import flags, inputs, zone_flags
from finefield.app.commands.progress import progress_bar
from finefield.app.commands.work import work_folder
from finefield.data.writing import write_result
from finefield.errors import InputError
from finefield.files import check_writable
from finefield.zones.maps import index_maps


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", type=Path, help="What `downscale` wrote: NetCDF or Zarr.")
    zone_flags.add_indices(parser, required=True)
    flags.add_output_file(parser, "The NetCDF file to write.")


def run(arguments: argparse.Namespace) -> None:
    inputs.check_apart(arguments.out, arguments)
    check_writable(arguments.out, overwrite=arguments.overwrite)
    if arguments.out.suffix.lower() != ".nc":
        raise InputError(f"{arguments.out} must end in .nc. `finefield zones` writes tables.")
    options = {"freq": arguments.freq, "statistic": arguments.statistic}
    with work_folder(arguments) as work:
        with progress_bar() as progress:
            maps = index_maps(
                arguments.result, arguments.index, work=work, progress=progress, **options
            )
        write_result(maps, arguments.out, overwrite=arguments.overwrite)
    if maps.attrs["notes"]:
        print(maps.attrs["notes"], file=sys.stderr)
    print(f"Wrote {arguments.out}")
