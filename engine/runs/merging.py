"""Several finished stores as one, which appears only when it is whole."""

import shutil
from collections.abc import Callable
from pathlib import Path

import xarray as xr

from finefield.data.stored import open_result
from finefield.errors import InputError, Option
from finefield.files import resumable

DATES_AT_ONCE = 8  # that are copied into a store, so that Dask's graph stays small
Merge = Callable[[list[xr.Dataset]], xr.Dataset]  # keeps maps that are Dask arrays so


def parts_of(path: Path) -> Path:
    """The folder in which stores wait to be merged into the one at `path`."""
    return path.with_name(f"{path.name}.parts")


def check_replaceable(
    path: Path, is_same_kind: Callable[[xr.Dataset], bool], kind: str, *, overwrite: bool
) -> None:
    if not path.exists():
        return
    if not is_same_kind(open_result(path)):
        raise InputError(f"{path} exists, and is no run of {kind}. Choose another name.")
    if not overwrite and not parts_of(path).exists():  # or else its replacement is under way
        raise InputError(
            f"{path} is finished. Choose another name, or start again with ",
            Option("overwrite"),
            ".",
        )


def _lazy(result: xr.Dataset) -> xr.Dataset:
    """With its maps in the store's own chunks."""
    result = result.copy()
    for variable in result.variables.values():
        if variable.dtype.kind in "OUT":  # with the encoding that was read, Zarr cannot read it
            variable.encoding = {}
    maps = {name: array for name, array in result.items() if "grid_mapping" in array.encoding}
    return result.assign({n: a.chunk(a.encoding["preferred_chunks"]) for n, a in maps.items()})


def _copy(results: list[xr.Dataset], merge: Merge, draft: Path) -> None:
    from finefield.runs.store import ZARR_FORMAT  # Dask and Zarr are slow to import

    shutil.rmtree(draft, ignore_errors=True)
    for start in range(0, results[0].sizes.get("time", 1), DATES_AT_ONCE):
        dates = {"time": slice(start, start + DATES_AT_ONCE)}
        part = merge([_lazy(result.isel(dates, missing_dims="ignore")) for result in results])
        if start:
            part = part.drop_vars(
                [name for name in part.variables if "time" not in part[name].dims]
            )
            part.to_zarr(draft, append_dim="time", zarr_format=ZARR_FORMAT)
        else:
            part.to_zarr(draft, zarr_format=ZARR_FORMAT)


def merged_into_store(results: list[xr.Dataset], merge: Merge, path: Path) -> xr.Dataset:
    """`results` lie in `parts_of(path)`, which is then removed."""
    parts = parts_of(path)
    draft, old = parts / "merged.zarr", parts / "old.zarr"
    with resumable():
        _copy(results, merge, draft)
        if path.exists():
            shutil.rmtree(old, ignore_errors=True)
            path.rename(old)
        draft.rename(path)
    shutil.rmtree(parts)
    return open_result(path)
