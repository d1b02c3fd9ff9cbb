"""Opening a result again, from a NetCDF file or a finished Zarr store."""

from pathlib import Path

import xarray as xr

from finefield.errors import InputError

# Of a result, however it is stored. From 2 on, a store's maps are rounded, `spread` may be the
# posterior's own, and a result has only the maps that were asked for.
FORMAT_VERSION = 2
UNFINISHED = "unfinished"  # the attribute of a store that still lacks maps


def check_finished(dataset: xr.Dataset, path: Path) -> xr.Dataset:
    if "finefield_format" in dataset.attrs and UNFINISHED in dataset.attrs:
        raise InputError(
            f"{path} is unfinished. Run the same `finefield downscale` again to complete it."
        )
    return dataset


def open_result(path: str | Path) -> xr.Dataset:
    """Opens a NetCDF or Zarr result. Values are read only where they are indexed."""
    if not (path := Path(path)).exists():
        raise InputError(f"There is no file {path}.")
    how = {"engine": "zarr", "consolidated": True} if path.is_dir() else {"engine": "netcdf4"}
    try:
        result = xr.open_dataset(path, chunks=None, cache=False, decode_coords="all", **how)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as a NetCDF or Zarr result: {error}") from None
    if (version := result.attrs.get("finefield_format")) is None:
        raise InputError(f"{path} is not a result of `finefield downscale`.")
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} is in result format {version}, and this release reads up to format "
            f"{FORMAT_VERSION}. Upgrade Finefield."
        )
    return check_finished(result, path)
