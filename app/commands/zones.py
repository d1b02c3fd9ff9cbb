"""`finefield zones`: a result's means or indices over polygons, as a table."""

import argparse
import sys
from pathlib import Path

from finefield.app.commands import flags, inputs, zone_flags
from finefield.app.commands.progress import progress_bar
from finefield.app.commands.work import work_folder
from finefield.zones.tables import check_table_path, write_table, zone_table


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", type=Path, help="What `downscale` wrote: NetCDF or Zarr.")
    zone_flags.add_zones(parser, required=True)
    zone_flags.add_indices(parser, required=False)
    flags.add_output_file(parser, "The table to write: .csv or .parquet.")


def run(arguments: argparse.Namespace) -> None:
    inputs.check_apart(arguments.out, arguments)
    check_table_path(arguments.out, overwrite=arguments.overwrite)
    zones = zone_flags.read_zones(arguments)
    options = {"freq": arguments.freq, "statistic": arguments.statistic}
    with work_folder(arguments) as work:
        with progress_bar() as progress:
            table = zone_table(
                arguments.result, zones, arguments.index, work=work, progress=progress, **options
            )
        write_table(table, arguments.out, overwrite=arguments.overwrite)
    for note in table.attrs["notes"]:
        print(note, file=sys.stderr)
    print(f"Wrote {arguments.out}")
