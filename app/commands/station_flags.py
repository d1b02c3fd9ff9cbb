"""The flags that name a station table and say what it does not."""

import argparse
import dataclasses
import sys
from pathlib import Path

import pandas as pd

from finefield.data.tables import Hints, read_stations
from finefield.errors import InputError
from finefield.variables import Variable


def _assignment(text: str) -> tuple[str, str]:
    role, equals, heading = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write ROLE=HEADING, such as lat=Y, not {text}")
    return role.lower(), heading


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("station table").add_argument
    add("--stations", type=Path, metavar="FILE", help="Readings, in a long or a wide table.")
    add(
        "--station-units",
        metavar="UNITS",
        help="degC, degF, K, mm or inch; '0.1 degC' for tenths. Needed unless the table says.",
    )
    add("--station-value", metavar="HEADING", help="The column, or the element, to read.")
    add("--station-places", type=Path, metavar="FILE", help="A table of the stations' coordinates.")
    add(
        "--station-at",
        type=float,
        nargs="+",
        metavar="NUMBER",
        help="Longitude, latitude and perhaps elevation, for a table of one station.",
    )
    add(
        "--station-time-zone",
        metavar="ZONE",
        help="Of times without an offset, such as Europe/Zurich or UTC-5.",
    )
    add("--station-date-order", choices=("dmy", "mdy"), help="Of dates such as 01/02/2024.")
    for flag, kind, metavar, meaning in (
        ("columns", _assignment, "ROLE=HEADING", "Unusual headings, such as lat=Y name=Logger."),
        ("missing", str, "CODE", "Further codes for no reading."),
        ("good-flags", str, "FLAG", "The quality flags of readings to use."),
    ):
        add(
            f"--station-{flag}",
            type=kind,
            nargs="+",
            action="extend",
            metavar=metavar,
            help=meaning,
        )


def read(arguments: argparse.Namespace, variable: Variable) -> pd.DataFrame | None:
    """The table that the flags describe, if they name one. Its notes go to standard error."""
    flags = {f.name: getattr(arguments, f"station_{f.name}") for f in dataclasses.fields(Hints)}
    given = {name: value for name, value in flags.items() if value is not None}
    if arguments.stations is None:
        if given or arguments.station_places:
            raise InputError("The --station flags describe a table. Name it with --stations.")
        return None
    hints = Hints(**{**given, "columns": dict(given.get("columns", ()))})
    table = read_stations(
        arguments.stations, hints, variable=variable, places=arguments.station_places
    )
    for note in table.attrs["notes"]:
        print(note, file=sys.stderr)
    return table
