"""The flags that name a table of stations or of points, and say what it does not."""

import argparse
import dataclasses
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from finefield.app.commands.inputs import print_read_as
from finefield.data import tables
from finefield.errors import InputError
from finefield.variables import Variable

HINTS = {field.name: field.metadata for field in dataclasses.fields(tables.Hints)}
POINT_HINTS = ("columns", "elevation_units", "missing")


def _add_hints(group: Any, prefix: str, names: Iterable[str]) -> None:
    for name in names:
        action = "extend" if "nargs" in HINTS[name] else "store"
        group.add_argument(f"--{prefix}-{name.replace('_', '-')}", action=action, **HINTS[name])


def _given(arguments: argparse.Namespace, prefix: str, names: Iterable[str]) -> dict[str, Any]:
    flags = {name: getattr(arguments, f"{prefix}_{name}") for name in names}
    return {name: value for name, value in flags.items() if value is not None}


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("station table")
    add = group.add_argument
    add("--stations", type=Path, metavar="FILE", help="Readings, as text or Parquet.")
    add("--station-places", type=Path, metavar="FILE", help="A table of the stations' coordinates.")
    _add_hints(group, "station", HINTS)


def table_of(arguments: argparse.Namespace, variable: Variable) -> pd.DataFrame | None:
    """The table that the flags describe, if they name one."""
    given, places = _given(arguments, "station", HINTS), arguments.station_places
    if arguments.stations is None:
        if given or places:
            raise InputError("The --station flags describe a table. Name it with --stations.")
        return None
    source = arguments.stations
    return tables.read_stations(source, hints(arguments), variable=variable, places=places)


def print_reading(table: pd.DataFrame) -> None:
    """How it was read. Its notes go to standard error."""
    print_read_as({"stations": table.attrs["read_as"]})
    for note in table.attrs["notes"]:
        print(note, file=sys.stderr)


def hints(arguments: argparse.Namespace) -> tables.Hints:
    return tables.Hints(**_given(arguments, "station", HINTS))


def read(arguments: argparse.Namespace, variable: Variable) -> pd.DataFrame | None:
    """`table_of`, with a word on how it was read."""
    if (table := table_of(arguments, variable)) is not None:
        print_reading(table)
    return table


def add_point_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("table of points")
    meaning = "Places at which to give values: lon, lat, and perhaps elevation and name."
    group.add_argument("--points", type=Path, metavar="FILE", help=meaning)
    _add_hints(group, "points", POINT_HINTS)


def read_points(arguments: argparse.Namespace) -> pd.DataFrame | None:
    given = _given(arguments, "points", POINT_HINTS)
    if arguments.points is None:
        if given:
            raise InputError("The --points flags describe a table. Name it with --points.")
        return None
    return tables.read_points(arguments.points, tables.Hints(**given))
