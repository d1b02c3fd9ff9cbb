"""The Copernicus DEM, averaged by area onto a grid of latitude and longitude.

The 90 m product is used, as the 30 m one lacks some land and adds nothing to kilometre cells.
"""

import functools
import math
from pathlib import Path

import numpy as np
import rasterio
import xarray as xr
from scipy import sparse

from finefield.errors import InputError, Option
from finefield.fetch.bucket import Bucket, in_parallel
from finefield.fetch.order import HEIGHT, Order, write_grid
from finefield.files import replacing

BUCKET = "copernicus-dem-90m"
CREDIT = (
    "Copernicus DEM GLO-90, © DLR e.V. 2010-2014 and © Airbus Defence and Space GmbH 2014-2018, "
    "provided under COPERNICUS by the European Union and ESA"
)
MOST_CELLS = 50_000_000
OVERHANG = 0.005  # degrees; a tile starts half a pixel west and north of its whole degrees


def stem(west: int, south: int) -> str:
    """The tile with this south-west corner. COG_30 is 3.0 arc seconds, which is 90 m."""
    west = (west + 180) % 360 - 180
    lat = f"S{-south:02}" if south < 0 else f"N{south:02}"
    lon = f"W{-west:03}" if west < 0 else f"E{west:03}"
    return f"Copernicus_DSM_COG_30_{lat}_00_{lon}_00_DEM"


def _edges(centres: np.ndarray) -> np.ndarray:
    half = (centres[-1] - centres[0]) / (len(centres) - 1) / 2
    return np.linspace(centres[0] - half, centres[-1] + half, len(centres) + 1)


def overlaps(cells: np.ndarray, pixels: np.ndarray) -> tuple[slice, sparse.csr_array]:
    """The cells that the pixels touch, and the share of each that each pixel covers.

    Both are given by their ascending edges.
    """
    cuts = np.union1d(cells, pixels)
    cuts = cuts[(cuts >= max(cells[0], pixels[0])) & (cuts <= min(cells[-1], pixels[-1]))]
    cell, pixel = (np.searchsorted(edges, cuts[:-1], "right") - 1 for edges in (cells, pixels))
    first, stop = (cell[0], cell[-1] + 1) if len(cell) else (0, 0)
    shares = np.diff(cuts) / np.diff(cells)[cell]
    shape = (stop - first, len(pixels) - 1)
    return slice(first, stop), sparse.csr_array((shares, (cell - first, pixel)), shape)


def _averaged(tiles: list[tuple[Path, int]], lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """The land's mean height in each cell that is mostly land. Each tile comes with its west."""
    total, land = np.zeros((2, len(lat), len(lon)), np.float32)
    for path, west in tiles:
        with rasterio.open(path) as tile:  # its size is read, as it narrows toward the poles
            heights, box = tile.read(1, masked=True).filled(0)[::-1], tile.bounds
        turn = 360 * round((west - box.left) / 360)
        rows, down = overlaps(_edges(lat), np.linspace(box.bottom, box.top, len(heights) + 1))
        pixels = turn + np.linspace(box.left, box.right, heights.shape[1] + 1)
        columns, across = overlaps(_edges(lon), pixels)
        total[rows, columns] += down @ heights @ across.T
        land[rows, columns] += down @ (heights != 0) @ across.T  # the sea is exactly 0
    return np.divide(total, land, out=np.full_like(total, np.nan), where=land >= 0.5)


def _grids(order: Order) -> dict[Path, tuple[np.ndarray, np.ndarray]]:
    """The latitudes and longitudes of each file to write. AORC comes without a terrain."""
    step = order.arc_seconds / 3600
    west, south, east, north = (round(edge / step, 6) for edge in order.bounds())
    lat, lon = (
        (np.arange(math.floor(low), math.ceil(high)) + 0.5) * step
        for low, high in ((south, north), (west, east))
    )
    if min(len(lat), len(lon)) < 2 or len(lat) * len(lon) > MOST_CELLS:
        raise InputError(
            f"The terrain would have {len(lat):,} x {len(lon):,} cells, not 2 x 2 to "
            f"{MOST_CELLS:,}. Change ",
            Option("region"),
            " or ",
            Option("arc_seconds"),
            ".",
        )
    grids = {order.folder / "terrain.nc": (lat, lon)}
    if day := min((order.folder / "aorc").glob("*.nc"), default=None):
        with xr.open_dataset(day) as aorc:
            if min(aorc.sizes["lat"], aorc.sizes["lon"]) > 1:
                grids[order.folder / "aorc-terrain.nc"] = aorc["lat"].values, aorc["lon"].values
    return {path: axes for path, axes in grids.items() if not path.exists()}


def _download(bucket: Bucket, path: Path) -> None:
    with replacing(path) as draft:
        draft.write_bytes(bucket.require(f"{path.stem}/{path.name}"))
        try:
            with rasterio.open(draft) as tile:
                tile.read(1)
        except rasterio.errors.RasterioError:
            raise InputError(f"{path.name} came damaged. Run the command again.") from None


def fetch_dem(order: Order) -> None:
    grids = _grids(order)
    if not grids:
        return
    bucket = Bucket(BUCKET, order.mirror)
    on_land = set(bucket.require("tileList.txt").decode(errors="replace").split())
    for path, (lat, lon) in grids.items():
        souths, wests = (
            range(math.floor(edges[0] - OVERHANG), math.floor(edges[-1] + OVERHANG) + 1)
            for edges in (_edges(lat), _edges(lon))
        )
        names = [(stem(west, south), west) for west in wests for south in souths]
        folder = order.folder / "dem-tiles"
        tiles = [(folder / f"{name}.tif", west) for name, west in names if name in on_land]
        absent = sorted({tile for tile, _ in tiles if not tile.exists()})
        in_parallel(functools.partial(_download, bucket), absent, "dem", order.progress)
        heights = _averaged(tiles, lat, lon)
        if np.isnan(heights).all():
            raise InputError(Option("region"), " holds no land. Give west, south, east, north.")
        terrain = xr.DataArray(heights, {"lat": lat, "lon": lon}, attrs=HEIGHT)
        write_grid(terrain.to_dataset(name="elevation"), path, CREDIT)
