"""The flags that name gridded inputs, and their opening, for every command that takes them."""

import argparse
import hashlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from finefield.app.commands import flags
from finefield.data.inputs import Inputs
from finefield.data.reading import expand, find_field, open_field
from finefield.errors import InputError
from finefield.settings import CHOICES, Preparation
from finefield.variables import Variable

OWN = "the model's variable"


class Role(NamedTuple):
    quantity: str | None
    meaning: str


ROLES = {
    "coarse": Role(OWN, "The coarse field. Several files make one series."),
    "terrain": Role("height", "Heights, on the grid of the output."),
    "truth": Role(OWN, "Fine fields of the same times, to score against."),
    "climatology": Role(OWN, "The usual fine field: one map, 12 months, or one per time."),
    "archive": Role(OWN, "Fine fields of other dates, to build a climatology from."),
    "land": Role("land", "1 on land and 0 at sea, which is left out."),
    "coarse_terrain": Role("height", "The coarse model's own orography or geopotential."),
    "coarse_land": Role("land", "Its land-sea mask. Default: the one in --coarse, if any."),
    "covariates": Role(None, "Further rasters, whose effect is fitted to the stations."),
}
FACTS = {
    "variable": "Its name in the file, if that holds several.",
    "units": "In place of the file's own.",
    "crs": "In place of the file's own, such as EPSG:27700.",
    "start": "The date of the first map, if the file has none.",
    "step": "How long each value covers, such as 1h or 1D.",
}
SPELLING: dict[str, dict[str, Any]] = {
    "resolution": {"type": float, "metavar": "KM"},
    "dates": {"nargs": 2, "metavar": ("FIRST", "LAST")},
    **{name: {"choices": choices} for name, choices in CHOICES.items()},
}


def _flag(role: str) -> str:
    return "--" + role.replace("_", "-")


def add_flags(
    parser: argparse.ArgumentParser,
    required: bool | Collection[str] = True,
    truth: bool = False,
    roles: Collection[str] | None = None,
) -> None:
    """`required` names the files that must be given; True is the coarse field and the terrain.

    `roles` names the files that may be; by default all, but the truth only if `truth` is set.
    """
    roles = roles or [role for role in ROLES if truth or role != "truth"]
    needed = ("coarse", "terrain") * required if isinstance(required, bool) else required
    group = parser.add_argument_group(
        "grids",
        "NetCDF, Zarr, GRIB or GeoTIFF, each on any grid. Every file takes the five flags shown "
        "for --coarse, as in --terrain-units m.",
    )
    for role in roles:
        meaning = ROLES[role].meaning
        flag, files = _flag(role), {"type": Path, "nargs": "+", "metavar": "FILE"}
        group.add_argument(flag, required=role in needed, help=meaning, **files)  # type: ignore[arg-type]
        for fact, hint in FACTS.items():
            if role == "coarse":
                group.add_argument(f"{flag}-{fact}", f"--{fact}", metavar=fact.upper(), help=hint)
            else:
                group.add_argument(f"{flag}-{fact}", help=argparse.SUPPRESS)
    flags.add_fields(group, Preparation, SPELLING)


def open_grids(arguments: argparse.Namespace, variable: Variable) -> dict[str, Any]:
    """The files that were given, as keywords of `Inputs.of`."""

    def opened(role: str, paths: list[Path]) -> xr.DataArray:
        facts = {fact: getattr(arguments, f"{role}_{fact}") for fact in FACTS}
        quantity = ROLES[role].quantity
        quantity = variable.name if quantity == OWN else quantity
        return open_field(paths, quantity, flag=_flag(role), **facts)

    grids: dict[str, Any] = {}
    for role in ROLES:
        if paths := getattr(arguments, role, None):
            apart = role == "covariates"
            grids[role] = [opened(role, [p]) for p in paths] if apart else opened(role, paths)
    if "coarse" in grids and "coarse_land" not in grids and not variable.accumulates:
        grids["coarse_land"] = find_field(arguments.coarse[0], "land", arguments.coarse_crs)
    return grids


def open_inputs(arguments: argparse.Namespace, variable: Variable) -> Inputs | None:
    """None if no file was given."""
    if not (grids := open_grids(arguments, variable)):
        return None
    if not {"coarse", "terrain"} <= grids.keys():
        raise InputError("Your own files need both --coarse and --terrain.")
    preparation = flags.read_fields(arguments, Preparation)
    return Inputs.of(variable=variable, preparation=preparation, **grids)


def digest(paths: Sequence[Path], facts: object) -> str:
    """Of files' names, sizes and times, be they many as in a Zarr store, and of `facts`.

    Their contents may be terabytes, which a rerun should not have to read.
    """
    files = (file for path in expand(paths) for file in (path, *sorted(path.rglob("*"))))
    found = ((file.name, file.stat()) for file in files if file.is_file())
    stats = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in found]
    return hashlib.sha256(repr((facts, stats)).encode()).hexdigest()[:16]


def digests(arguments: argparse.Namespace) -> dict[str, str]:
    """For each flag that names grids."""
    return {
        _flag(role): digest(paths, [getattr(arguments, f"{role}_{fact}") for fact in FACTS])
        for role in ROLES
        if (paths := getattr(arguments, role, None))
    }


def from_anywhere(arguments: argparse.Namespace) -> argparse.Namespace:
    """With paths that a process in another folder can open."""
    files = {role: getattr(arguments, role, None) for role in ROLES}
    absolute = {
        role: [p.absolute() for p in expand(paths)] for role, paths in files.items() if paths
    }
    return argparse.Namespace(**vars(arguments) | absolute)
