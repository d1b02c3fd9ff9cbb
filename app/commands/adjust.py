"""`finefield adjust`: a climate model and a reference in, the model without its bias out."""

import argparse
import dataclasses
import sys
from pathlib import Path

from finefield.app.commands import flags, inputs
from finefield.app.commands.progress import progress_bar
from finefield.app.commands.work import work_folder
from finefield.data.inputs import Inputs
from finefield.data.writing import write_result
from finefield.errors import InputError
from finefield.files import check_writable
from finefield.projections import bias
from finefield.projections.periods import parse_years
from finefield.variables import VARIABLES

ROLES = ("coarse", "terrain", "reference", "land")


def add_years(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--reference-years",
        metavar="YEARS",
        help="Those to learn the bias from, such as 1991-2020. Default: all that both have.",
    )


def years_of(arguments: argparse.Namespace) -> tuple[int, int] | None:
    return parse_years(arguments.reference_years) if arguments.reference_years else None


def configure(parser: argparse.ArgumentParser) -> None:
    inputs.add_flags(parser, required=ROLES[:3], roles=ROLES)
    parser.add_argument("--quantity", choices=VARIABLES, default="temperature")
    flags.add_statistic(parser)
    add_years(parser)
    flags.add_output_file(parser, "The NetCDF file to write, which is then given as --coarse.")


def adjusted(arguments: argparse.Namespace, opened: Inputs, work: Path) -> Inputs:
    reference = inputs.files(arguments)["reference"]
    with progress_bar("Adjusting") as progress:
        found = bias.adjusted(opened, reference, years_of(arguments), work, progress)
    inputs.print_read_as({"reference": found.read_as["reference"]})
    return found


def run(arguments: argparse.Namespace) -> None:
    inputs.check_apart(arguments.out, arguments)
    check_writable(arguments.out, overwrite=arguments.overwrite)
    if arguments.out.suffix.lower() != ".nc":
        raise InputError(f"{arguments.out} must end in .nc.")
    opened = inputs.open_inputs(arguments, VARIABLES[arguments.quantity])
    assert opened is not None
    if arguments.statistic:
        coarse = opened.coarse.assign_attrs(cell_methods=f"time: {arguments.statistic}")
        opened = dataclasses.replace(opened, coarse=coarse)
    inputs.print_read_as(opened.read_as)
    with work_folder(arguments) as work:
        found = adjusted(arguments, opened, work)
        write_result(bias.as_dataset(found), arguments.out, overwrite=arguments.overwrite)
    print(found.coarse.attrs["note"], file=sys.stderr)
    print(f"Wrote {arguments.out}")
