"""Where a grid's cells lie on Earth. Rows and columns are fractional, and whole at cell centres."""

import abc
from dataclasses import dataclass

import numpy as np

from finefield.core.observations import Window
from finefield.errors import InputError
from finefield.settings import Cells, Region

EARTH_RADIUS = 6371.0  # km
SAME_CELL = 0.02  # cells: coordinates this close differ only by rounding, as in float32
STRIP = 1 << 18  # cells placed at once
Pair = tuple[np.ndarray, np.ndarray]


def strips(rows: np.ndarray, columns: np.ndarray) -> list[np.ndarray]:
    """The rows, in parts whose temporaries stay small."""
    return np.array_split(rows, max(1, min(len(rows), 1 + rows.size * columns.size // STRIP)))


def eastward(longitudes: np.ndarray) -> np.ndarray:
    """The same meridians, numbered so that they run without a jump from the widest gap on."""
    ring = np.sort(longitudes % 360, axis=None)
    gaps = np.diff(ring, prepend=ring[-1] - 360)
    west = longitudes[longitudes % 360 == ring[gaps.round(3).argmax()]].min()
    return longitudes - 360 * np.floor((longitudes - west) / 360)


def near(longitudes: np.ndarray, middle: float) -> np.ndarray:
    """The same meridians, numbered within 180 degrees of `middle`."""
    return longitudes - 360 * np.round((longitudes - middle) / 360)


def _along(values: np.ndarray, known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Linear interpolation that carries on past both ends."""
    inner = np.interp(values, known, wanted)
    first, last = ((wanted[j] - wanted[i]) / (known[j] - known[i]) for i, j in ((0, 1), (-2, -1)))
    return inner + first * (values - known[0]).clip(max=0) + last * (values - known[-1]).clip(0)


def vectors(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """(3, ...) on the unit sphere, where neither the date line nor a pole is special."""
    lon, lat = np.broadcast_arrays(np.radians(lon), np.radians(lat))
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


@dataclass(frozen=True, eq=False)
class Grid(abc.ABC):
    y: np.ndarray  # ascending
    x: np.ndarray

    @abc.abstractmethod
    def lonlat_at(self, rows: np.ndarray, columns: np.ndarray) -> Pair:
        """Arguments and results broadcast against each other."""

    @abc.abstractmethod
    def locate(self, lon: np.ndarray, lat: np.ndarray) -> Pair:
        """Rows and columns; past the ends, or NaN, for a place off the grid."""

    def positions_of(self, other: Grid, rows: np.ndarray, columns: np.ndarray) -> Pair:
        """Where places on another grid lie on this one."""
        return self.locate(*other.lonlat_at(rows, columns))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.y), len(self.x)

    def _axes_at(self, rows: np.ndarray, columns: np.ndarray) -> Pair:
        height, width = map(np.arange, self.shape)
        return _along(columns, width, self.x), _along(rows, height, self.y)

    def _cells_at(self, x: np.ndarray, y: np.ndarray) -> Pair:
        height, width = map(np.arange, self.shape)
        return _along(y, self.y, height), _along(x, self.x, width)

    def cells(self, window: Window | None = None) -> Pair:
        """A window's rows, (y, 1), and columns, (1, x)."""
        rows, columns = window or (slice(None), slice(None))
        return np.arange(len(self.y))[rows, None], np.arange(len(self.x))[None, columns]

    def middle(self, window: Window | None = None) -> Pair:
        rows, columns = self.cells(window)
        return rows.mean(keepdims=True), columns.mean(keepdims=True)

    def lonlat(self, window: Window | None = None) -> Pair:
        """Each (y, x), with longitudes that run without a jump."""
        rows, columns = self.cells(window)
        parts = [np.broadcast_arrays(*self.lonlat_at(s, columns)) for s in strips(rows, columns)]
        lon, lat = (np.concatenate(axis) for axis in zip(*parts, strict=True))
        return near(lon, self.lonlat_at(*self.middle())[0].item()), lat

    def _sides(self, rows: np.ndarray, columns: np.ndarray) -> Pair:
        """Vectors in km along a cell's height and its width."""

        def across(down: float, right: float) -> np.ndarray:
            ends = [vectors(*self.lonlat_at(rows + s * down, columns + s * right)) for s in (0, 1)]
            return EARTH_RADIUS * (ends[1] - ends[0]) / (down + right)

        return across(0.01, 0), across(0, 0.01)

    def cell_km(self, window: Window | None = None) -> tuple[float, float]:
        """The height and width of a window's middle cell."""
        height, width = (float(np.linalg.norm(side)) for side in self._sides(*self.middle(window)))
        return height, width

    def areas(self, window: Window | None = None) -> np.ndarray:
        """(y, x), in km²."""
        return np.linalg.norm(np.cross(*self._sides(*self.cells(window)), axis=0), axis=0)

    def _outline(self, most: int = 257) -> Pair:
        """Some rows and columns, from one end of the grid to the other."""
        rows, columns = (
            np.linspace(0, n - 1, min(n, most)).round().astype(int) for n in self.shape
        )
        return rows[:, None], columns[None]

    def extent(self) -> Region:
        """The box around the cells' centres."""
        lon, lat = self.lonlat_at(*self._outline())
        lon = near(lon, self.lonlat_at(*self.middle())[0].item())
        return float(lon.min()), float(lat.min()), float(lon.max()), float(lat.max())

    def holds(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Whether positions lie on the grid, whose edges are half a cell past its centres."""
        height, width = (np.array(self.shape) - 1) / 2
        reach = 0.5 + SAME_CELL
        return (abs(rows - height) <= height + reach) & (abs(columns - width) <= width + reach)

    def overlaps(self, other: Grid) -> bool:
        pairs = (self, other), (other, self)
        return any(a.holds(*a.positions_of(b, *b._outline(33))).any() for a, b in pairs)

    def describe(self) -> str:
        return "{0:g} to {2:g} east and {1:g} to {3:g} north".format(*self.extent())

    def _between(self, region: Region, lon: np.ndarray, lat: np.ndarray) -> Pair:
        """Whether each latitude, and each longitude, is within the region's."""
        west, south, east, north = region
        slack = SAME_CELL * np.degrees(self.cell_km()[0] / EARTH_RADIUS)
        width = east - west if east > west else (east - west) % 360
        between = (lat >= south - slack) & (lat <= north + slack)
        return between, (lon - west + slack) % 360 <= width + 2 * slack

    def within(self, region: Region | Cells, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Whether each cell's centre lies in the region."""
        if isinstance(region, Cells):
            (bottom, top), (left, right) = region.rows, region.columns
            return (rows >= bottom) & (rows < top) & (columns >= left) & (columns < right)
        return np.logical_and(*self._between(region, *self.lonlat_at(rows, columns)))

    def _candidates(self, region: Region) -> Window:
        """A window that holds the region, found without placing every cell of a large grid."""
        rows, columns = self._outline()
        found = np.stack(np.broadcast_arrays(rows, columns))[:, self.within(region, rows, columns)]
        west, south, east, north = region
        lon = np.linspace(west, east + 360 * (east < west), 33)
        located = np.stack(self.locate(*np.meshgrid(lon, np.linspace(south, north, 33))))
        located = located[:, np.isfinite(located).all(0)]
        points = np.concatenate([found, located], axis=1)
        if not points.size:
            return slice(0, 0), slice(0, 0)
        down, across = (
            slice(max(0, int(axis.min()) - n // 128 - 2), max(0, int(axis.max()) + n // 128 + 3))
            for axis, n in zip(points, self.shape, strict=True)
        )
        return down, across

    def _occupied(self, region: Region) -> Pair:
        """The rows and the columns that have a cell in the region."""
        rows, columns = self.cells(self._candidates(region))
        inside = np.concatenate([self.within(region, s, columns) for s in strips(rows, columns)])
        return rows[inside.any(1), 0], columns[0, inside.any(0)]

    def cells_in(self, region: Region | Cells | None) -> Window:
        """The smallest window that holds the cells whose centres lie in the region."""
        if region is None:
            return slice(0, len(self.y)), slice(0, len(self.x))
        if isinstance(region, Cells):
            down = np.arange(len(self.y))[slice(*region.rows)]
            across = np.arange(len(self.x))[slice(*region.columns)]
        else:
            down, across = self._occupied(region)
        if not len(down) or not len(across):
            raise InputError(f"The region {region} is empty: the terrain covers {self.describe()}.")
        if across[-1] - across[0] >= len(across):
            raise InputError(
                f"The region {region} takes in both ends of the terrain, which covers "
                f"{self.describe()}. Check that west comes before east."
            )
        return slice(int(down[0]), int(down[-1]) + 1), slice(int(across[0]), int(across[-1]) + 1)
