"""The flags that name gridded inputs and say how to prepare them, for every command."""

import argparse
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from finefield.app.commands import flags
from finefield.data import input_files
from finefield.data.grid_file import GridFile
from finefield.data.input_files import DOWNSCALING_ROLES, FACTS, ROLES
from finefield.data.inputs import Inputs
from finefield.data.members import FILES, member_files
from finefield.downscaler import model_path
from finefield.errors import InputError, Option
from finefield.settings import CHOICES, Preparation, Settings
from finefield.variables import Variable

SPELLING: dict[str, dict[str, Any]] = {
    "resolution": {"type": float, "metavar": "KM"},
    "dates": {"nargs": 2, "metavar": ("FIRST", "LAST")},
    **{name: {"choices": choices} for name, choices in CHOICES.items()},
}
NOT_INPUTS = ("out", "points_out", "maps", "data", "cache")  # paths that are not read as files


def add_files(
    parser: argparse.ArgumentParser, roles: Sequence[str], required: Collection[str] = ()
) -> None:
    """A flag for each role, and for each fact of a `GridFile`. Only the first's facts are shown."""
    group = parser.add_argument_group(
        "grids",
        "NetCDF, Zarr, GRIB or GeoTIFF, each on any grid. Every file takes the further flags that "
        "are shown for the first, under its own name.",
    )
    for role in roles:
        flag, meaning = "--" + role.replace("_", "-"), ROLES[role].meaning
        group.add_argument(
            flag, type=Path, nargs="+", metavar="FILE", required=role in required, help=meaning
        )
        for fact, hint in FACTS.items():
            names = [f"{flag}-{fact}", f"--{fact}"] if role == "coarse" else [f"{flag}-{fact}"]
            shown = hint if role == roles[0] else argparse.SUPPRESS
            group.add_argument(*names, metavar=fact.upper(), help=shown)


def add_flags(
    parser: argparse.ArgumentParser,
    required: Collection[str] = (),
    roles: Sequence[str] = DOWNSCALING_ROLES,
) -> None:
    """The files, and the fields of `Preparation`."""
    add_files(parser, roles, required)
    flags.add_fields(parser.add_argument_group("preparation"), Preparation, SPELLING)


def files(arguments: argparse.Namespace) -> dict[str, GridFile]:
    """The files that the flags describe, by role."""
    given, described = vars(arguments), {}
    for role in ROLES:
        facts = {fact: given[f"{role}_{fact}"] for fact in FACTS if given.get(f"{role}_{fact}")}
        if given.get(role):
            described[role] = GridFile(tuple(given[role]), **facts)
        elif facts:
            raise InputError(
                Option(min(facts), role), " describes a file. Name it with ", Option(role), "."
            )
    return described


def add_members(parser: argparse.ArgumentParser, *, required: bool = False) -> None:
    parser.add_argument(
        "--coarse-members",
        metavar="DIMENSION",
        required=required,
        help=f"Take an ensemble of coarse members: along this dimension, or with '{FILES}' one "
        "for each file or quoted pattern of --coarse.",
    )


def members(arguments: argparse.Namespace) -> dict[str, argparse.Namespace]:
    """The flags of a run of each coarse member alone, by its label."""
    if arguments.coarse_members is None:
        return {"": arguments}
    if not arguments.coarse:
        raise InputError("--coarse-members needs an ensemble. Name it with --coarse.")
    found = {}
    for label, file in member_files(files(arguments)["coarse"], arguments.coarse_members).items():
        own = {"coarse": list(file.paths), "coarse_select": file.select, "coarse_members": None}
        found[label] = argparse.Namespace(**vars(arguments) | own)
    return found


def open_inputs(
    arguments: argparse.Namespace,
    variable: Variable,
    observations: pd.DataFrame | None = None,
    settings: Settings | None = None,
) -> Inputs | None:
    """None if no grid was given. Without a coarse field, the stations give the times."""
    if not (named := files(arguments)):
        return None
    preparation = flags.read_fields(arguments, Preparation)
    return input_files.open_inputs(named, variable, preparation, observations, settings)


def print_read_as(read_as: Mapping[str, str]) -> None:
    for role, sentence in read_as.items():
        print(f"Read {role.replace('_', ' ')}: {sentence}", flush=True)


def paths(arguments: argparse.Namespace) -> list[Path]:
    """Every file that the command reads: grids, tables, results and models."""
    found = []
    for name, values in vars(arguments).items():
        for value in values if isinstance(values, list) else [values]:
            if name == "model" and value is not None:
                found.append(model_path(value))
            elif isinstance(value, Path) and name not in NOT_INPUTS:
                found.append(value)
    return found


def check_apart(destination: Path, arguments: argparse.Namespace) -> None:
    """Refuse a destination that would damage any file that the command reads."""
    input_files.check_apart(destination, paths(arguments))
