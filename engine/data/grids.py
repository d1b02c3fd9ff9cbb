"""The kinds of grid: latitude-longitude, projected and curvilinear."""

import json
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import xarray as xr
from scipy.spatial import KDTree

from finefield.core.observations import Window
from finefield.data.places import EARTH_RADIUS, Grid, Pair, near, vectors
from finefield.errors import InputError
from finefield.settings import Region


def spacing(axis: np.ndarray) -> float:
    return float(axis[-1] - axis[0]) / (len(axis) - 1)


class Geographic(Grid):
    """Axes of latitude and longitude. Rows and columns stay apart, which keeps it quick."""

    def lonlat_at(self, rows: np.ndarray, columns: np.ndarray) -> Pair:
        return self._axes_at(rows, columns)

    def locate(self, lon: np.ndarray, lat: np.ndarray) -> Pair:
        return self._cells_at(near(np.asarray(lon), (self.x[0] + self.x[-1]) / 2), np.asarray(lat))

    def areas(self, window: Window | None = None) -> np.ndarray:
        rows, columns = self.cells(window)
        (west, south), (east, north) = (self._axes_at(rows + s, columns + s) for s in (-0.5, 0.5))
        low, high = (np.sin(np.radians(edge.clip(-90, 90))) for edge in (south, north))
        return EARTH_RADIUS**2 * (high - low) * np.radians(east - west)

    def _occupied(self, region: Region) -> Pair:
        rows, columns = self._between(region, self.x, self.y)
        return np.flatnonzero(rows), np.flatnonzero(columns)


@lru_cache(maxsize=16)
def _transformer(mapping: str) -> Any:
    import pyproj  # slow to import, and latitude-longitude grids do without it

    # Naming the meridian spares pyproj a search of its database that takes half a second.
    attrs = {"longitude_of_prime_meridian": 0.0} | json.loads(mapping)
    try:
        return pyproj.Transformer.from_crs(pyproj.CRS.from_cf(attrs), 4326, always_xy=True)
    except (pyproj.exceptions.ProjError, KeyError) as error:
        raise InputError(f"its grid mapping is not valid CF: {error}") from None


@dataclass(frozen=True, eq=False)
class Projected(Grid):
    """Axes of a map projection, or around a rotated pole."""

    mapping: str  # the attributes of its CF grid mapping, as JSON

    @property
    def crs(self) -> Any:
        return _transformer(self.mapping).source_crs

    def lonlat_at(self, rows: np.ndarray, columns: np.ndarray) -> Pair:
        x, y = np.broadcast_arrays(*self._axes_at(rows, columns))
        lon, lat = np.reshape(_transformer(self.mapping).transform(x, y), (2, *x.shape))
        return lon, lat

    def locate(self, lon: np.ndarray, lat: np.ndarray) -> Pair:
        places = np.broadcast_arrays(lon, lat)
        found = np.array(_transformer(self.mapping).transform(*places, direction="INVERSE"))
        x, y = np.where(np.isfinite(found), found, np.nan).reshape(2, *places[0].shape)
        if self.crs.is_geographic:
            x = near(x, self.x.mean())
        return self._cells_at(x, y)

    def positions_of(self, other: Grid, rows: np.ndarray, columns: np.ndarray) -> Pair:
        if isinstance(other, Projected) and other.crs == self.crs:
            return self._cells_at(*other._axes_at(rows, columns))
        return super().positions_of(other, rows, columns)


@dataclass(frozen=True, eq=False)
class Curvilinear(Grid):
    """A latitude and a longitude for every cell."""

    lon: np.ndarray  # (y, x)
    lat: np.ndarray

    @cached_property
    def _nodes(self) -> np.ndarray:
        return vectors(self.lon.astype(float), self.lat.astype(float)).reshape(3, -1)

    def _surface(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, ...]:
        """The bilinear surface through the centres, and its slopes along rows and columns."""
        height, width = self.shape
        row, column = rows.clip(0, height - 2).astype(int), columns.clip(0, width - 2).astype(int)
        a, b, c, d = (self._nodes[:, row * width + column + n] for n in (0, 1, width, width + 1))
        twist = a - b - c + d
        up, right = c - a + twist * (columns - column), b - a + twist * (rows - row)
        return a + (b - a) * (columns - column) + up * (rows - row), up, right

    def lonlat_at(self, rows: np.ndarray, columns: np.ndarray) -> Pair:
        x, y, z = self._surface(*np.broadcast_arrays(rows, columns))[0]
        return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))

    def locate(self, lon: np.ndarray, lat: np.ndarray) -> Pair:
        """Gauss-Newton steps, from the nearest of a lattice of centres."""
        wanted = vectors(lon, lat)
        shape, wanted = wanted.shape[1:], np.nan_to_num(wanted.reshape(3, -1))
        rows, columns = self._outline()
        lattice = (rows * len(self.x) + columns).ravel()
        nearest = KDTree(self._nodes[:, lattice].T, balanced_tree=False).query(wanted.T, eps=1)[1]
        found = np.array(np.divmod(lattice[nearest], len(self.x)), float)
        moving = np.arange(len(nearest))
        for _ in range(8):
            place, up, right = self._surface(*found[:, moving])
            miss = wanted[:, moving] * np.linalg.norm(place, axis=0) - place
            pairs = (up, up), (up, right), (right, right), (up, miss), (right, miss)
            uu, ur, rr, um, rm = ((a * b).sum(0) for a, b in pairs)
            step = np.stack([rr * um - ur * rm, uu * rm - ur * um]) / (uu * rr - ur**2 + 1e-300)
            found[:, moving] = (found[:, moving] + step).clip(-1e5, 1e5)
            moving = moving[np.abs(step).max(0) > 1e-3]
        place = self._surface(*found)[0]
        # The steps also settle for the far side of the globe.
        found[:, (place * wanted).sum(0) < 0.999 * np.linalg.norm(place, axis=0)] = np.nan
        return found[0].reshape(shape), found[1].reshape(shape)


def mapping_text(attrs: dict[Any, Any]) -> str:
    return json.dumps({key: np.asarray(value).tolist() for key, value in attrs.items()})


def grid_of(field: xr.DataArray) -> Grid:
    """The grid of a canonical field."""
    y, x = (field[dim].values for dim in field.dims[-2:])
    if "lat" in field.dims:
        return Geographic(y, x)
    if "lat" in field.coords:
        return Curvilinear(y, x, field["lon"].values, field["lat"].values)
    return Projected(y, x, mapping_text(field["crs"].attrs))
