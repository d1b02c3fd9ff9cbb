"""The hidden folder beside --out from which a command resumes."""

import argparse
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from finefield.app.commands import inputs
from finefield.data.reading import expand
from finefield.files import resumable
from finefield.runs import identity


@contextmanager
def work_folder(arguments: argparse.Namespace) -> Iterator[Path]:
    """One for these flags, files and release. It is removed once the block has finished."""
    unfinished = arguments.out.with_name(f".{arguments.out.name}.unfinished")
    files = expand(inputs.paths(arguments))
    for shapefile in [file for file in files if file.suffix.lower() == ".shp"]:
        files += sorted(file for file in shapefile.parent.iterdir() if file.stem == shapefile.stem)
    flags = {name: value for name, value in vars(arguments).items() if name != "overwrite"}
    with resumable():
        yield unfinished / identity.digest(identity.of_files(files, flags), identity.of_code())
    if unfinished.exists():
        shutil.rmtree(unfinished)
