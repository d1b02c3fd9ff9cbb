"""The roles that a gridded file can have in a job, and the one way to open a job's files."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from finefield.data.grid_file import GridFile
from finefield.data.inputs import Inputs
from finefield.data.reading import expand, open_grid
from finefield.data.stations_alone import inputs_from_stations
from finefield.errors import InputError, Option
from finefield.settings import Preparation, Settings
from finefield.variables import Variable

InputFiles = Mapping[str, GridFile]  # by role
FACTS = {field.name: field.metadata["help"] for field in fields(GridFile) if field.name != "paths"}
OWN = "the model's variable"


class Role(NamedTuple):
    quantity: str | None
    meaning: str


ROLES = {
    "coarse": Role(OWN, "The coarse field. Several files make one series."),
    "terrain": Role("height", "Heights, on the grid of the output."),
    "truth": Role(OWN, "Fine fields, to score against or to train on."),
    "climatology": Role(OWN, "The usual fine field: one map, 12 months, or one per time."),
    "archive": Role(OWN, "Fine fields of other dates, to build a climatology from."),
    "projection": Role(OWN, "A climate model's run, for the dashboard's Projections tab."),
    "reference": Role(OWN, "A fine archive, or a result, against which to adjust a model's bias."),
    "land": Role("land", "1 on land and 0 at sea, which is left out."),
    "coarse_terrain": Role("height", "The coarse model's own orography or geopotential."),
    "coarse_land": Role("land", "Its land-sea mask. Default: the coarse file's own, if any."),
    "covariates": Role(None, "Further rasters, whose effect is fitted to the stations."),
    "population": Role(None, "People per cell of its own grid, or per km² if its units say so."),
    "humidity": Role("humidity", "Relative humidity at the same times, for the heat index."),
}
HAZARD_ROLES = ("population", "humidity")
PROJECTION_ROLES = ("projection", "reference")
APART = (*PROJECTION_ROLES, *HAZARD_ROLES)  # those that are no part of `Inputs`
DOWNSCALING_ROLES = tuple(role for role in ROLES if role not in ("truth", *APART))


def open_files(files: InputFiles, variable: Variable) -> dict[str, Any]:
    """A lazy field for each role. Covariates are a list, with one field for each path."""
    opened: dict[str, Any] = {}
    for role, file in files.items():
        quantity = variable.name if ROLES[role].quantity == OWN else ROLES[role].quantity
        if role == "covariates":
            rasters = [replace(file, paths=(path,)) for path in expand(file.paths)]
            opened[role] = [open_grid(raster, quantity, role) for raster in rasters]
        else:
            opened[role] = open_grid(file, quantity, role)
    return opened


def matched(
    grids: dict[str, Any],
    variable: Variable,
    preparation: Preparation,
    observations: pd.DataFrame | None = None,
    settings: Settings | None = None,
) -> Inputs:
    """Open fields, by role, matched to each other.

    Without a coarse field, the times are those at which `observations` has a reading that
    `settings` can use.
    """
    if "terrain" not in grids:
        raise InputError("Your own files need ", Option("terrain"), ", which gives the grid.")
    if "coarse" in grids:
        return Inputs.of(variable=variable, preparation=preparation, **grids)
    return inputs_from_stations(observations, grids, variable, preparation, settings or Settings())


def open_inputs(
    files: InputFiles,
    variable: Variable,
    preparation: Preparation,
    observations: pd.DataFrame | None = None,
    settings: Settings | None = None,
) -> Inputs:
    """`matched`, from files. Those that only hazards or projections need are left out."""
    needed = {role: file for role, file in files.items() if role not in APART}
    return matched(open_files(needed, variable), variable, preparation, observations, settings)


def located(files: InputFiles, folder: Path = Path()) -> dict[str, GridFile]:
    """With paths that start from `folder` made absolute, and patterns expanded."""
    found = {role: expand([folder / path for path in file.paths]) for role, file in files.items()}
    return {
        role: replace(files[role], paths=tuple(path.absolute() for path in paths))
        for role, paths in found.items()
    }


def _holds(outer: Path, inner: Path) -> bool:
    """Whether `outer` is `inner` or a folder above it, under any name or link."""
    inner = inner.resolve()
    return outer.exists() and any(p.exists() and p.samefile(outer) for p in (inner, *inner.parents))


def check_apart(destination: Path, inputs: Iterable[Path]) -> None:
    """Refuse to write over an input, over a folder that holds one, or into a store that is one."""
    for path in expand(list(inputs)):
        if _holds(destination, path) or (path.is_dir() and _holds(path, destination)):
            raise InputError(
                f"{destination} is or holds an input of this run, or lies inside one: {path}. "
                "Choose another name."
            )
