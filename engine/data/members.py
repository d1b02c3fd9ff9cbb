"""The members of a coarse ensemble, each as a coarse field of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import xarray as xr

from finefield.data.formats import open_datasets
from finefield.data.grid_file import GridFile
from finefield.data.reading import expand
from finefield.data.tables.sheet import listed
from finefield.errors import InputError, Option

FILES = "files"  # in place of a dimension: each file or pattern is a member
MOST_MEMBERS = 128


def _counted[Member](members: Mapping[str, Member], count: int) -> Mapping[str, Member]:
    if len(members) < count:
        raise InputError("Two coarse members have the same name. Give each once.")
    if not 2 <= count <= MOST_MEMBERS:
        raise InputError(f"An ensemble has 2 to {MOST_MEMBERS} coarse members, not {count}.")
    return members


def _labels(sources: Sequence[xr.Dataset | xr.DataArray], along: str) -> list[str]:
    for source in sources:
        if along in source.dims:
            return source[along].values.astype(str).tolist()
    dims = listed(dict.fromkeys(str(dim) for source in sources for dim in source.dims))
    raise InputError(
        f"The coarse field has no dimension {along[:40]}. Give ",
        Option("coarse_members"),
        f" one of {dims}, or {FILES} if each file is a member.",
    )


def member_files(coarse: GridFile, along: str) -> Mapping[str, GridFile]:
    """By label. `along` is a dimension, or `FILES`; then a pattern joins one member's files."""
    if along == FILES:
        labels = [path.name for path in coarse.paths]
        if len(set(labels)) < len(labels):
            labels = [str(Path(path.parent.name, path.name)) for path in coarse.paths]
        files = (replace(coarse, paths=(path,)) for path in coarse.paths)
        return _counted(dict(zip(labels, files, strict=True)), len(labels))
    labels = _labels(open_datasets(expand(coarse.paths)[0]), along)
    others = f"{coarse.select}," if coarse.select else ""
    members = {label: replace(coarse, select=f"{others}{along}={label}") for label in labels}
    return _counted(members, len(labels))


def members_of(coarse: Any, along: str | None) -> Mapping[str, Any]:
    """From what Python is given: fields by name, or one field and its dimension."""
    if isinstance(coarse, dict):
        return _counted({str(label): field for label, field in coarse.items()}, len(coarse))
    if along is None:
        raise InputError("Give the members as a dict, or name ", Option("coarse_members"), ".")
    if not isinstance(coarse, xr.Dataset | xr.DataArray):
        paths = [coarse] if isinstance(coarse, str | Path) else coarse
        return member_files(GridFile(tuple(map(Path, paths))), along)
    labels = _labels([coarse], along)
    members = {label: coarse.isel({along: index}, drop=True) for index, label in enumerate(labels)}
    return _counted(members, len(labels))
