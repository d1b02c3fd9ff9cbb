"""Rebuild assets/outlines.nc from the Natural Earth files in Debian's libmagics++-data.

python -m finefield.training.builders.outlines /usr/share/magics assets/outlines.nc
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapefile
import xarray as xr

LAYERS = (
    "50m/ne_50m_land",
    "50m/ne_50m_admin_0_boundary_lines_land",
    "10m/ne_10m_admin_1_states_provinces_lines",
)
STEP = 0.02  # degrees; points are rounded to this, about half a sample cell


def lines(path: Path) -> Iterator[np.ndarray]:
    """Each line as (point, 2) longitudes and latitudes, ended by a row of NaN."""
    for shape in shapefile.Reader(path, encodingErrors="replace").iterShapes():
        if shape.points:
            for part in np.split(np.round(np.array(shape.points) / STEP), shape.parts[1:]):
                moved = np.diff(part, axis=0, prepend=np.nan).any(axis=1)
                yield np.vstack([part[moved] * STEP, [np.nan, np.nan]])


def build(folder: str, out: str) -> None:
    lon, lat = np.concatenate([line for name in LAYERS for line in lines(Path(folder, name))]).T
    outlines = xr.Dataset({"lon": ("point", lon), "lat": ("point", lat)})
    outlines.attrs["source"] = "Natural Earth, public domain"
    packed = {"dtype": "int16", "scale_factor": STEP, "_FillValue": -32767, "zlib": True}
    outlines.to_netcdf(out, encoding={"lon": packed, "lat": packed})


if __name__ == "__main__":
    build(*sys.argv[1:])
