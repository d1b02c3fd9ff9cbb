"""A result as a Zarr store that is filled chunk by chunk, and remembers how far it has got."""

import json
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

import dask.array
import filelock
import numcodecs
import numpy as np
import pandas as pd
import torch
import zarr

from finefield.core.case import relative
from finefield.core.observations import Window
from finefield.data.fields import indexer
from finefield.data.stored import UNFINISHED
from finefield.errors import InputError, Option
from finefield.files import check_folder, replacing
from finefield.runs.frame import positions
from finefield.runs.identity import differences
from finefield.runs.job import Job
from finefield.runs.precision import precision_of
from finefield.runs.result import PER_TIME, Maps, Record, result_of
from finefield.runs.tiling.scratch import Scratch

WARNING = "Maps are still missing. Run the same `finefield downscale` again to complete them."
# Version 2 is what GDAL and the NetCDF library read, and its consolidated metadata is standard.
ZARR_FORMAT: Final = 2
# Rounded values end in zero bits, which the shuffle gathers.
COMPRESSOR = numcodecs.Blosc("zstd", 1, numcodecs.Blosc.BITSHUFFLE)
ROOT_FILES = (".zgroup", ".zmetadata", ".zattrs")


def unwritten(job: Job) -> Maps:
    return {
        n: dask.array.empty(shape, dtype=np.float32, chunks=-1) for n, shape in job.shapes.items()
    }


def _write_template(job: Job, identity: dict[str, Any], path: Path) -> None:
    """A store with its coordinates, and maps that have no chunks yet."""
    blank = Record(dict.fromkeys(PER_TIME, 0.0), np.zeros(0), np.zeros(0), {}, [])
    template = result_of(job, unwritten(job), [blank] * job.domain.steps, job.table(None))
    template = template.drop_vars(PER_TIME).drop_dims("point", errors="ignore")
    template.attrs |= {"finefield_run": json.dumps(identity), UNFINISHED: WARNING}
    for name in job.shapes:
        template[name].attrs["precision"] = precision_of(name, job.inputs.variable).statement
        template[name].encoding |= {
            "chunks": (1,) * (template[name].ndim - 2) + job.tiles[0].chunk_shape,
            "chunk_key_encoding": {"name": "v2", "separator": "/"},
            "compressors": (COMPRESSOR,),
        }
    template.to_zarr(path, zarr_format=ZARR_FORMAT, compute=False, safe_chunks=False)


@dataclass(frozen=True)
class Store:
    path: Path

    @property
    def work(self) -> Scratch:
        return Scratch(self.path / ".work")

    @property
    def attrs(self) -> dict[str, Any]:
        try:
            attrs = dict(zarr.open_group(self.path, mode="r", zarr_format=ZARR_FORMAT).attrs)
        except OSError, ValueError:
            attrs = {}
        if "finefield_run" not in attrs:
            raise InputError(
                f"{self.path} exists, and is not a Finefield run. Choose another name."
            )
        return attrs

    @property
    def _lock(self) -> Path:
        return self.work.folder / "lock"

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            lock = filelock.FileLock(self._lock).acquire(timeout=0)
        except filelock.Timeout:
            raise InputError(f"Another command is writing {self.path}. Let it finish.") from None
        with lock:
            yield

    @contextmanager
    def opened(self, job: Job, identity: dict[str, Any], *, overwrite: bool) -> Iterator[None]:
        """Starts the store, or resumes one whose `identity` is the same."""
        check_folder(self.path)
        if not (existed := self.path.exists()):
            with replacing(self.path) as draft:
                _write_template(job, identity, draft)
        changed = differences(identity, json.loads(self.attrs["finefield_run"]))
        if changed and not overwrite:
            raise InputError(
                f"{self.path} was made with another {', '.join(changed)}. Give the same to "
                "resume it, choose another name, or start again with ",
                Option("overwrite"),
                ".",
            )
        with self._locked():
            if existed and overwrite:
                self._start_again(job, identity)
            yield
        self.work.clear()

    def _start_again(self, job: Job, identity: dict[str, Any]) -> None:
        """In place, as Windows cannot delete the lock while it is held.

        The store is marked first, so that one that is half emptied cannot pass for a whole one.
        """
        attrs = {"finefield_run": '{"state": "being removed"}', UNFINISHED: WARNING}
        zarr.open_group(self.path, mode="r+").attrs.update(attrs)
        kept = {self.work.folder, self._lock, *(self.path / name for name in ROOT_FILES)}
        for part in {*self.path.iterdir(), *self.work.folder.iterdir()} - kept:
            if part.is_dir() and not part.is_symlink():
                shutil.rmtree(part)
            else:
                part.unlink()
        _write_template(job, identity, draft := self.work.folder / "draft")
        arrays = [part.name for part in draft.iterdir() if part.name not in ROOT_FILES]
        for name in (*arrays, *ROOT_FILES):
            (draft / name).replace(self.path / name)

    def write(self, step: int, job: Job, window: Window, maps: Maps) -> None:
        parts = zip(positions(job.domain), relative(window, job.domain.region), strict=True)
        rows, columns = (places[part] for places, part in parts)
        slot = (slice(int(axis.min()), int(axis.max()) + 1) for axis in (rows, columns))
        where: Any = (..., step, *slot) if "time" in job.domain.coarse.dims else (..., *slot)
        for name, values in maps.items():
            array = zarr.open_array(self.path / name, mode="r+", zarr_format=ZARR_FORMAT)
            ordered = values[..., indexer(rows.argsort()), :][..., indexer(columns.argsort())]
            array[where] = precision_of(name, job.inputs.variable).rounded(ordered)

    def has(self, step: int) -> bool:
        return str(step) in self.work / "dates"

    def keep(self, step: int, record: Record) -> None:
        rows = {"fates": torch.tensor(record.fates), "weights": torch.tensor(record.weights)}
        (self.work / "dates")[str(step)] = record._asdict() | rows

    def record(self, step: int) -> Record:
        kept = (self.work / "dates")[str(step)]
        return Record(**kept | {name: kept[name].numpy() for name in ("fates", "weights")})

    def finish(self, job: Job, table: pd.DataFrame) -> None:
        """Adds the variables that need every date, and then drops the `unfinished` attribute."""
        records = [self.record(step) for step in range(job.domain.steps)]
        result = result_of(job, unwritten(job), records, table)
        written = [name for name in result.coords if "point" not in result[name].dims]
        rest = result.drop_vars([*job.shapes, *written, "time_bounds"], errors="ignore")
        rest.attrs = self.attrs | rest.attrs
        for stray in self.path.rglob("*.partial"):  # of writers that were killed
            stray.unlink()
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of the work folder
            rest.to_zarr(self.path, mode="a", zarr_format=ZARR_FORMAT)
        self.seal()

    def seal(self) -> None:
        """It can be repeated, as a run may be killed between its two writes."""
        zarr.open_group(self.path, mode="r+").attrs.pop(UNFINISHED, None)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            zarr.consolidate_metadata(self.path)
