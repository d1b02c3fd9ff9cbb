"""What to fetch, and the folder of files that holds it."""

import datetime
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from finefield.errors import InputError, Option
from finefield.files import check_writable, replacing
from finefield.progress import Progress, no_progress
from finefield.variables import TEMPERATURE, Variable

FORMAT = 1
RECORD = "fetch.json"
AXES = {
    "lat": {"standard_name": "latitude", "units": "degrees_north", "axis": "Y"},
    "lon": {"standard_name": "longitude", "units": "degrees_east", "axis": "X"},
}
HEIGHT = {"standard_name": "surface_altitude", "units": "m"}


@dataclass(frozen=True)
class Order:
    folder: Path
    box: tuple[float, float, float, float]  # west, south, east, north
    start: datetime.date | None = None
    end: datetime.date | None = None  # the last day, included
    variables: tuple[Variable, ...] = (TEMPERATURE,)
    arc_seconds: float = 30.0  # the terrain's cell
    mirror: str | None = None  # a server that has each bucket as a folder
    progress: Progress = no_progress

    def __post_init__(self) -> None:
        west, south, east, north = self.box
        if not (-90 <= south < north <= 90 and -180 <= west <= 360 and -180 <= east <= 360):
            raise InputError(Option("region"), " is west, south, east and north, in degrees.")
        if (east - west) % 360 == 0:
            raise InputError(Option("region"), " must be wider than a line, and not the globe.")
        if str(self.start) > str(self.end) or (self.start is None) != (self.end is None):
            raise InputError("Give ", Option("start"), " and ", Option("end"), ", in that order.")
        if not 3 <= self.arc_seconds <= 3600:
            raise InputError(Option("arc_seconds"), " lies between 3, the DEM's pixel, and 3600.")
        if self.mirror and not self.mirror.startswith(("http://", "https://")):
            raise InputError(Option("mirror"), " must start with https:// or http://.")

    @property
    def days(self) -> list[datetime.date]:
        return list(pd.date_range(self.start, self.end).date)

    def bounds(self, margin: float = 0) -> tuple[float, float, float, float]:
        """The box, with an east that lies past 180 if it crosses the date line."""
        west, south, east, north = self.box
        start = (west + 180) % 360 - 180
        return start - margin, south - margin, start + (east - west) % 360 + margin, north + margin

    def unwrapped(self, lon: np.ndarray, margin: float = 0) -> np.ndarray:
        """Longitudes shifted into the 360 degrees that start at the box's west."""
        return lon - 360 * np.floor((lon - self.bounds(margin)[0] + 1e-9) / 360)

    def holds(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        _, south, east, north = self.bounds()
        return (self.unwrapped(lon) <= east) & (lat >= south) & (lat <= north)

    def claim_folder(self) -> None:
        """A file that exists counts as done, so a folder may only ever hold one box and period."""
        path = self.folder / RECORD
        check_writable(path, overwrite=True)
        record: dict[str, Any] = {"format": FORMAT, "region": list(self.box)}
        record["arc_seconds"] = self.arc_seconds
        if self.start:
            record["period"] = [str(self.start), str(self.end)]
        if any(file.is_file() and file != path for file in self.folder.rglob("*")):
            try:
                earlier = json.loads(path.read_text("utf-8"))
            except OSError, ValueError:
                raise InputError(f"{self.folder} holds other files. Name a new folder.") from None
            for key in record.keys() & earlier.keys():
                if record[key] != earlier[key]:
                    raise InputError(
                        f"{self.folder} was fetched with the {key} {earlier[key]}. "
                        "Repeat that, or name a new folder."
                    )
            record |= earlier
        with replacing(path) as draft:
            draft.write_text(json.dumps(record) + "\n", "utf-8")


def write_grid(grid: xr.Dataset, path: Path, source: str) -> None:
    """As CF NetCDF, without the archive's packing, which would spread to what is derived."""
    grid = grid.drop_encoding().assign_attrs(Conventions="CF-1.11", source=source)
    for name, attributes in AXES.items():
        grid[name].attrs, grid[name].encoding = attributes, {"_FillValue": None}
    for field in grid.data_vars.values():
        if "lat" in field.dims:
            field.encoding = {"dtype": "float32", "zlib": True, "complevel": 1}
    if "time" in grid.dims:
        grid["time"].encoding = {"units": "hours since 1900-01-01", "dtype": "int32"}
    with replacing(path) as draft:
        grid.to_netcdf(draft, engine="netcdf4")
