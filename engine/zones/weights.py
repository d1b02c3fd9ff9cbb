"""The area that each zone has in each cell of a grid."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from finefield.core.observations import Window
from finefield.data.places import EARTH_RADIUS, Grid
from finefield.errors import InputError, Option
from finefield.extras import impact_library
from finefield.zones.reading import EDGE_DEGREES, Zones

ROUNDING = 1e-9  # of a cell


def cell_shares(shape: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, columns and covered shares of the cells under a polygon whose units are cells.

    It is exact, by Green's theorem. The outline is cut at the cells' edges, and each piece adds its
    rise to every cell on its left, and to its own cell the part of that which lies on its left.
    """
    shapely = impact_library("shapely")
    shape = shapely.orient_polygons(shapely.segmentize(shape, 0.99))
    places, ring = shapely.get_coordinates(
        shapely.get_rings(shapely.get_parts(shape)), return_index=True
    )
    is_edge = ring[1:] == ring[:-1]
    starts, steps = places[:-1][is_edge], np.diff(places, axis=0)[is_edge]
    # An edge is shorter than a cell, so it crosses at most one line of each kind.
    lines = np.floor(np.maximum(starts, starts + steps))
    crossings = np.divide(lines - starts, steps, out=np.zeros_like(steps), where=steps != 0)
    cuts = np.sort(np.column_stack([crossings.clip(0, 1), np.tile([0, 1], (len(steps), 1))]))
    middles = starts[:, None] + steps[:, None] * (cuts[:, 1:] + cuts[:, :-1])[..., None] / 2
    x, y = middles.reshape(-1, 2).T
    rises = (steps[:, 1:] * np.diff(cuts)).ravel()

    rows, columns = np.floor(y).astype(int), np.floor(x).astype(int)
    cells = rows - rows.min(), columns - columns.min()
    whole, partial = np.zeros((2, cells[0].max() + 1, cells[1].max() + 1))
    np.add.at(whole, cells, rises)
    np.add.at(partial, cells, rises * (x - columns))
    shares = whole[:, ::-1].cumsum(axis=1)[:, ::-1] - whole + partial
    down, across = np.nonzero(shares > ROUNDING * min(1, shape.area))
    return down + rows.min(), across + columns.min(), shares[down, across]


def _surroundings(grid: Grid) -> tuple[float, float, float, float]:
    """A box of degrees around the grid. Far from it, a projection may not be defined."""
    west, south, east, north = grid.extent()
    margin = 2 * np.degrees(max(grid.cell_km()) / EARTH_RADIUS) + 0.02 * (north - south)
    south, north = max(south - margin, -90), min(north + margin, 90)
    widening = 1 / max(np.cos(np.radians(max(-south, north))), 1e-3)
    middle, reach = (west + east) / 2, min((east - west) / 2 + margin * widening, 180 - 1e-6)
    return middle - reach, south, middle + reach, north


def _in_cells(shape: Any, grid: Grid, box: Any, window: Window) -> list[Any]:
    """The polygons of a zone that lie in the window, in cells from the window's corner."""
    shapely, (rows, columns) = impact_library("shapely"), window

    def cells(places: np.ndarray) -> np.ndarray:
        down, across = grid.locate(*places.T)
        return np.stack([across - columns.start, down - rows.start], axis=1) + 0.5

    found, frame = [], shapely.box(0, 0, columns.stop - columns.start, rows.stop - rows.start)
    for turn in (-360, 0, 360):  # either may count longitudes from -180 or from 0
        moved = shapely.transform(box, lambda places, turn=turn: places + np.array([turn, 0]))
        if part := shapely.intersection(shape, moved):
            part = shapely.transform(shapely.segmentize(part, EDGE_DEGREES), cells)
            part = shapely.intersection(shapely.make_valid(part, method="structure"), frame)
            found += [polygon for polygon in shapely.get_parts(part) if polygon.area]
    return found


@dataclass(frozen=True, eq=False)
class Weights:
    zones: Zones
    cells: np.ndarray  # those that any zone touches, as indices into a flattened map
    areas: sparse.csr_array  # (zone, cell), km²

    @classmethod
    def of(cls, zones: Zones, grid: Grid, window: Window | None = None) -> Weights:
        """For maps of a window of a canonical grid, by default all of it."""
        shapely, window = impact_library("shapely"), window or grid.cells_in(None)
        box, cell_areas = shapely.box(*_surroundings(grid)), grid.areas(window)
        entries = []
        for zone, shape in enumerate(zones.shapes):
            for polygon in _in_cells(shape, grid, box, window):
                rows, columns, shares = cell_shares(polygon)
                cells = np.ravel_multi_index((rows, columns), cell_areas.shape, mode="clip")
                entries.append((np.full(len(cells), zone), cells, shares * cell_areas.flat[cells]))
        if not entries:
            west, south, east, north = shapely.total_bounds(zones.shapes)
            raise InputError(
                f"No zone lies on the grid. They cover {west:g} to {east:g} east and {south:g} to "
                f"{north:g} north, and the grid {grid.describe()}. Check ",
                Option("crs", "zones"),
                ".",
            )
        owners, cells, areas = map(np.concatenate, zip(*entries, strict=True))
        touched, places = np.unique(cells, return_inverse=True)
        matrix = sparse.csr_array((areas, (owners, places)), (len(zones.names), len(touched)))
        return cls(zones, touched, matrix)

    def means(self, values: np.ndarray) -> np.ndarray:
        """(n, cell) -> (2, n, zone): means over the cells that have a value, and their area."""
        known = np.isfinite(values)
        sums, areas = (self.areas @ part.T for part in (np.where(known, values, 0), known))
        return np.stack([sums / np.where(areas > 0, areas, np.nan), areas]).transpose(0, 2, 1)
