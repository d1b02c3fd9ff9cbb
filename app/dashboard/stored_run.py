"""A finished run on disk, which a later run may overwrite while it is being served."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xarray as xr

from finefield.app.plots.geography import Chart
from finefield.data import fields, times
from finefield.data.extremes import is_pair
from finefield.data.grids import grid_of
from finefield.data.stored import open_result
from finefield.errors import InputError
from finefield.hazards.results import variable_of

_opened: dict[Path, StoredRun] = {}
_opening = threading.Lock()


def _version(path: Path) -> tuple[int, int] | None:
    """Whatever overwrites a Zarr store begins by rewriting its attributes."""
    # Those of Zarr's version 2, which `downscale` writes, and of version 3, which xarray does.
    for file in (path / ".zattrs", path / "zarr.json") if path.is_dir() else (path,):
        with suppress(FileNotFoundError):
            stat = file.stat()
            return stat.st_ino, stat.st_mtime_ns
    return None


class StoredRun:
    """The result that was at a path when it was opened. Its values are read lazily."""

    def __init__(self, path: Path) -> None:
        self.path, self.version = path, _version(path)
        self.result = open_result(path)
        if is_pair(self.result):
            raise InputError(
                f"{path.name} holds minima and maxima, and this page shows one. Save one with "
                "finefield.data.extremes.one_extreme."
            )
        self.variable = variable_of(self.result, "posterior_mean")
        self.mean = times.with_bounds(self.field("posterior_mean"), self.result)
        self.chart = Chart.of(grid_of(self.mean))

    def field(self, layer: str, member: int = 1) -> xr.DataArray:
        field = self.result[layer].isel(member=member - 1, missing_dims="ignore")
        return fields.canonical(field, "The result")

    def _check(self) -> None:
        if _version(self.path) != self.version:
            raise InputError(
                f"{self.path.name} has been overwritten or removed since this page was opened. "
                "Reload the page to see what is there now."
            )

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Whatever is read within is of this run, or else an `InputError` says that it is gone."""
        self._check()
        try:
            yield
        finally:
            self._check()


def latest_run(path: Path) -> StoredRun:
    """What is at a path now. Visitors share it."""
    with _opening:
        if path in _opened and _opened[path].version != _version(path):
            _opened.pop(path).result.close()
        if path not in _opened:
            _opened[path] = StoredRun(path)
        return _opened[path]
