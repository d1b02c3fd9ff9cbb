"""Digests of what a run depends on. Work is resumed, or served from a cache, only if they match."""

import functools
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from finefield.data.input_files import InputFiles, located


def digest(*parts: object) -> str:
    """Of bytes, or of values whose `repr` is complete."""
    encoded = (part if isinstance(part, bytes) else repr(part).encode() for part in parts)
    return hashlib.sha256(b"".join(encoded)).hexdigest()[:16]


@functools.cache
def of_code() -> str:
    """Of the engine's source files."""
    engine = Path(__file__).resolve().parents[1]
    others = engine / "app", engine / "training", engine / "assets"
    files = (f for f in sorted(engine.rglob("*.py")) if not any(map(f.is_relative_to, others)))
    return digest(*(file.read_text("utf-8") for file in files))


def of_files(paths: Iterable[Path], facts: object = None) -> str:
    """Of `facts`, and of the names, sizes and modification times of files or folders of files.

    Their contents may be terabytes, which a rerun should not have to read.
    """
    files = (file for path in paths for file in (path, *sorted(path.rglob("*"))))
    found = ((file.name, file.stat()) for file in files if file.is_file())
    return digest(facts, [(name, stat.st_size, stat.st_mtime_ns) for name, stat in found])


def of_inputs(files: InputFiles) -> dict[str, str]:
    """Of each role's files, and of what the user said about them."""
    found = located(files)
    return {role: of_files(file.paths, replace(file, paths=())) for role, file in found.items()}


def of_table(table: pd.DataFrame) -> str:
    rows = pd.util.hash_pandas_object(table).to_numpy().tobytes()
    return digest(list(table), rows)


def of_record(record: xr.Dataset) -> str:
    names = "error", "amplitude", "time", "lon", "lat"
    return digest(*(record[name].values.tobytes() for name in names))


def differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    return [name for name in {**ours, **theirs} if ours.get(name) != theirs.get(name)]
