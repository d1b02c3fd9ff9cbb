"""The flags that name a station table and say what it does not."""

import argparse
import dataclasses
import sys
from pathlib import Path

import pandas as pd

from finefield.app.commands.inputs import print_read_as
from finefield.data.tables import Hints, read_stations
from finefield.errors import InputError
from finefield.variables import Variable


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("station table").add_argument
    add("--stations", type=Path, metavar="FILE", help="Readings, as text or Parquet.")
    add("--station-places", type=Path, metavar="FILE", help="A table of the stations' coordinates.")
    for field in dataclasses.fields(Hints):
        action = "extend" if "nargs" in field.metadata else "store"
        add(f"--station-{field.name.replace('_', '-')}", action=action, **field.metadata)


def read(arguments: argparse.Namespace, variable: Variable) -> pd.DataFrame | None:
    """The table that the flags describe, if they name one. Its notes go to standard error."""
    flags = {f.name: getattr(arguments, f"station_{f.name}") for f in dataclasses.fields(Hints)}
    given = {name: value for name, value in flags.items() if value is not None}
    if arguments.stations is None:
        if given or arguments.station_places:
            raise InputError("The --station flags describe a table. Name it with --stations.")
        return None
    table = read_stations(
        arguments.stations, Hints(**given), variable=variable, places=arguments.station_places
    )
    print_read_as({"stations": table.attrs["read_as"]})
    for note in table.attrs["notes"]:
        print(note, file=sys.stderr)
    return table
